"""AG2. The chat is a Hub's discussion channel.

Two defaults are changed to make the work comparable: one shared HTTP client instead of a new one for each call, and
the whole transcript instead of its last six messages.
"""

import asyncio

import openai
from ag2 import Agent
from ag2.config import OpenAIConfig

from benchmarks.contestants import KEY, NAMES, PLAIN, SLOW, STREAMING, SYSTEM, TASK, TOOLING, TOOLS, URL


def model(name, **options):
    return OpenAIConfig(model=name, base_url=URL, api_key=KEY, http_client=openai.DefaultAsyncHttpxClient(), **options)


def startup():
    async def run():
        return (await Agent("alice", SYSTEM, config=model(PLAIN)).ask(TASK)).body

    return run


def tools():
    agent = Agent("alice", SYSTEM, config=model(TOOLING), tools=TOOLS)
    return lambda: agent.ask(TASK)


effects = tools  # it treats all tools alike


def chat():
    from ag2.events import ModelMessage, ModelResponse
    from ag2.knowledge import MemoryKnowledgeStore
    from ag2.network import EV_TEXT, Hub, NamedTranscript
    from ag2.network.adapters.base import AdapterResult
    from ag2.network.adapters.discussion import DiscussionAdapter
    from ag2.network.channel import ChannelState

    class WholeTranscript(NamedTranscript):
        async def project(self, *args, **options):
            # An agent's own turns are projected as bare ModelMessages, which AG2's OpenAI client leaves out.
            events = await super().project(*args, **options)
            return [ModelResponse(message=event) if isinstance(event, ModelMessage) else event for event in events]

    config = model(PLAIN)

    async def run(turns):
        done = asyncio.Event()

        class Bounded(DiscussionAdapter):
            def default_view_policy(self, *args):
                return WholeTranscript()

            def on_accepted(self, metadata, envelope, state):
                if envelope.event_type == EV_TEXT and state.turn_count > turns:
                    done.set()
                    return AdapterResult(next_state=ChannelState.CLOSED, auto_close_reason="max_turns")
                return super().on_accepted(metadata, envelope, state)

        hub = await Hub.open(MemoryKnowledgeStore(), ttl_sweep_interval=0)
        hub.register_adapter(Bounded())
        members = [await hub.register(Agent(name, SYSTEM, config=config), attach_plugin=False) for name in NAMES]
        channel = await members[0].open(type="discussion", target=NAMES[1:])
        await channel.send(TASK)
        await asyncio.wait_for(done.wait(), 100)
        await hub.close()

    return run


def teams():
    config = model(SLOW)
    agents = [Agent(name, SYSTEM, config=config) for name in NAMES]

    async def run():
        text = TASK
        for agent in agents:
            text = (await agent.ask(text)).body

    return run


def stream():
    from ag2.events import ModelMessageChunk
    from ag2.stream import MemoryStream

    agent = Agent("alice", SYSTEM, config=model(STREAMING, streaming=True))

    async def run():
        events, parts = MemoryStream(), []

        async def collect(event: ModelMessageChunk):
            parts.append(event.content)

        events.where(ModelMessageChunk).subscribe(collect)
        await agent.ask(TASK, stream=events)
        return sum(map(bool, parts))

    return run
