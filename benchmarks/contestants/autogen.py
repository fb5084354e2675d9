"""Microsoft AutoGen AgentChat: RoundRobinGroupChat for chat and teams, GraphFlow for the graph."""

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient

from benchmarks.contestants import GRAPH, KEY, NAMES, PLAIN, SLOW, STREAMING, SYSTEM, TASK, TOOLING, TOOLS, URL

INFO = {
    "vision": False,
    "function_calling": True,
    "json_output": False,
    "structured_output": False,
    "family": "unknown",
}


def model(name):
    return OpenAIChatCompletionClient(model=name, base_url=URL, api_key=KEY, model_info=INFO)


def agent(name, llm, **options):
    return AssistantAgent(name, llm, system_message=SYSTEM, **options)


def team(llm, turns):
    from autogen_agentchat.teams import RoundRobinGroupChat

    return RoundRobinGroupChat([agent(name, llm) for name in NAMES], max_turns=turns)


def startup():
    async def run():
        return (await agent("alice", model(PLAIN)).run(task=TASK)).messages[-1].content

    return run


def tools():
    from autogen_core.tools import FunctionTool

    llm, functions = model(TOOLING), [FunctionTool(t, "Look up records.") for t in TOOLS]
    return lambda: agent("alice", llm, tools=functions, max_tool_iterations=20).run(task=TASK)


effects = tools  # it treats all tools alike


def chat():
    llm = model(PLAIN)
    return lambda turns: team(llm, turns).run(task=TASK)


def teams():
    llm = model(SLOW)
    return lambda: team(llm, 3).run(task=TASK)


def stream():
    from autogen_agentchat.messages import ModelClientStreamingChunkEvent

    llm = model(STREAMING)

    async def run():
        events = agent("alice", llm, model_client_stream=True).run_stream(task=TASK)
        return len([1 async for e in events if isinstance(e, ModelClientStreamingChunkEvent) and e.content])

    return run


def graph():
    from autogen_agentchat.agents import BaseChatAgent
    from autogen_agentchat.base import Response
    from autogen_agentchat.messages import TextMessage
    from autogen_agentchat.teams import DiGraphBuilder, GraphFlow

    class Join(BaseChatAgent):
        produced_message_types = (TextMessage,)

        async def on_messages(self, messages, cancellation_token):
            return Response(chat_message=TextMessage(content="done", source=self.name))

        async def on_reset(self, cancellation_token):
            pass

    models = {node: model(name) for node, name in GRAPH.items()}

    async def run():
        builder = DiGraphBuilder()
        for node in [*(agent(n, m) for n, m in models.items()), Join("join", "join")]:
            builder.add_node(node)
        for edge in [("A1", "A2"), ("B1", "B2"), ("A2", "join"), ("B2", "join")]:
            builder.add_edge(*edge)
        await GraphFlow(builder.get_participants(), graph=builder.build()).run(task=TASK)

    return run
