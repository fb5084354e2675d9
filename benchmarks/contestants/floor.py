"""The floor: the same requests from plain loops on aiohttp and orjson, with no framework and no journal."""

import asyncio
import functools

import aiohttp
import orjson

from benchmarks.contestants import GRAPH, KEY, NAMES, PLAIN, SLOW, STREAMING, SYSTEM, TASK, TOOLING, TOOLS, URL

PARAMETERS = {
    "type": "object",
    "required": ["query", "limit"],
    "properties": {
        "query": {"type": "string", "description": "What to look for."},
        "limit": {"type": "integer", "description": "Most records to return."},
    },
}


@functools.cache
def session():
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    return aiohttp.ClientSession(headers=headers, raise_for_status=True, connector=aiohttp.TCPConnector(limit=1000))


async def close():
    await session().close()


def post(**body):
    return session().post(f"{URL}/chat/completions", data=orjson.dumps(body))


async def ask(model, messages, **options):
    async with post(model=model, messages=messages, **options) as response:
        return orjson.loads(await response.read())["choices"][0]["message"]


def prompt(text=TASK):
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]


async def relay(*models):
    text = TASK
    for model in models:
        text = (await ask(model, prompt(text)))["content"]
    return text


def startup():
    return lambda: relay(PLAIN)


def tools():
    functions = {fn.__name__: fn for fn in TOOLS}
    schemas = [
        {"type": "function", "function": {"name": name, "description": "Look up records.", "parameters": PARAMETERS}}
        for name in functions
    ]

    async def run():
        messages = prompt()
        while (reply := await ask(TOOLING, messages, tools=schemas)).get("tool_calls"):
            messages.append(reply)
            for call in reply["tool_calls"]:
                result = await functions[call["function"]["name"]](**orjson.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    return run


effects = tools  # it treats all tools alike


def chat():
    async def run(turns):
        views = {name: prompt() for name in NAMES}
        for turn in range(turns):
            speaker = NAMES[turn % len(NAMES)]
            reply = await ask(PLAIN, views[speaker])
            heard = {"role": "user", "name": speaker, "content": reply["content"]}
            for name, view in views.items():
                view.append(reply if name == speaker else heard)

    return run


def teams():
    return lambda: relay(SLOW, SLOW, SLOW)


def stream():
    async def run():
        pending, pieces = b"", []
        async with post(model=STREAMING, messages=prompt(), stream=True) as response:
            async for block in response.content.iter_any():
                *lines, pending = (pending + block).split(b"\n")
                for line in lines:
                    if line.startswith(b"data: {"):
                        choices = orjson.loads(line[6:])["choices"]
                        if choices and (text := choices[0]["delta"].get("content")):
                            pieces.append(text)
        return len(pieces)

    return run


def graph():
    return lambda: asyncio.gather(relay(GRAPH["A1"], GRAPH["A2"]), relay(GRAPH["B1"], GRAPH["B2"]))
