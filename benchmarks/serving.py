"""The HTTP server under load, in a process of its own: `python -m benchmarks.serving [first-piece | events]`.

It exits with 1 on a lost event.
"""

import asyncio
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import aiohttp
from aiohttp import web

from moot import Agent, Budget, Journal, Pipeline, Reply, team

RUNS, PIECES, LISTED, CALLS = 500, 50, 10_000, 2_000
CLIENTS, TURNS = 100, 5


class Streaming:
    """A stand-in model: it says its task back in numbered pieces, 20 ms apart."""

    name = "streaming"

    async def complete(self, request):
        pieces = [f"{request.last.text[:8]}.{n} " for n in range(PIECES)]
        for piece in pieces:
            await asyncio.sleep(0.02)
            request.on_text(piece)
        return Reply("".join(pieces))


class Instant:
    name = "instant"

    async def complete(self, request):
        return Reply(f"A reply of some length to task {request.last.text}. " * 4)


streamed = Pipeline([Agent(name, model=Streaming()) for name in "abc"], name="streamed")
quick = Agent("quick", model=Instant())


@team
async def long(task: str) -> str:
    for n in range(CALLS):  # five events each
        await quick.run(str(n))
    return task


async def read(http, id, after=0, most=None):
    events, number = [], after
    async with http.get(f"/api/runs/{id}/events", headers={"last-event-id": str(after)}) as response:
        async for line in response.content:
            if line.startswith(b"id:"):
                number = int(line[3:])
            elif line.startswith(b"data:"):
                events.append(json.loads(line[5:]))
                if len(events) == most:
                    break
    return events, number


async def one(http, n):
    """Every other client drops its connection part of the way through, and resumes."""
    async with http.post("/api/runs", json={"team": "streamed", "task": f"{n:08}"}) as response:
        id = (await response.json())["id"]
    events, number = await read(http, id, most=n % 150 + 1 if n % 2 else None)
    if events[-1]["kind"] != "status":
        events += (await read(http, id, number))[0]
    return id, events


def whole(record, events):
    """Whether a client got the journal's events in order, and pieces that add up to each reply."""
    texts = {}
    for event in events:
        if event["kind"] == "text":
            texts[event["step"]] = texts.get(event["step"], "")[: event["offset"]] + event["text"]
    recorded = record.events()
    got = [(event["kind"], event["step"], event["text"]) for event in events[:-1] if event["kind"] != "text"]
    return (
        record.status == "done"
        and got == [(event.kind, event.step, event.text) for event in recorded if event.kind != "text"]
        and texts == {event.step: event.text for event in recorded if event.kind == "reply"}
    )


async def measure(url, token, journal):
    headers, connector = {"authorization": f"Bearer {token}"}, aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(url, headers=headers, connector=connector) as http:
        began = time.perf_counter()
        streams = await asyncio.gather(*(one(http, n) for n in range(RUNS)))
        seconds = time.perf_counter() - began
        lost = sum(not whole(journal.read(id), events) for id, events in streams)
        spans = [(info.started, info.updated) for info in journal.list()]
        peak = max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)
        count = sum(len(events) for _, events in streams)
        print(f"{RUNS} streamed runs, {peak} at once: {count:,} events in {seconds:.1f} s; {lost} runs lost any")

        for first in range(RUNS, LISTED, 500):
            await asyncio.gather(*(quick.run(f"task {n}", journal=journal) for n in range(first, first + 500)))
        await long.run("go", id="long", journal=journal, budget=Budget(calls=CALLS))
        print(f"{len(journal.list()):,} runs; the long one has {len(journal.read('long').events()):,} events")
        for path in (
            "",
            "?offset=9950",
            "?search=00000007",
            "?search=reply+7777",
            "?status=waiting",
            "/long",
            "/long/events",
        ):
            times = []
            for _ in range(5):
                began = time.perf_counter()
                async with http.get(f"/api/runs{path}", raise_for_status=True) as response:
                    size = len(await response.read())
                times.append((time.perf_counter() - began) * 1000)
            print(
                f"/api/runs{path:18} median {statistics.median(times):4.0f} ms, worst {max(times):4.0f}, {size:,} bytes"
            )
    return lost


async def model_service(request):
    """Chat Completions over real HTTP. It waits as many seconds as it is told, and its first piece is the time."""
    latency = float((await request.json())["messages"][-1]["content"])
    await (response := web.StreamResponse(headers={"content-type": "text/event-stream"})).prepare(request)

    async def send(text, finish_reason=None):
        choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish_reason}
        await response.write(b"data: %b\n\n" % json.dumps({"choices": [choice]}).encode())

    await asyncio.sleep(latency)
    await send(f"{time.monotonic():.6f};")
    for _ in range(PIECES):
        await asyncio.sleep(0.02)
        await send(" word")
    await send("", "stop")
    await response.write(b"data: [DONE]\n\n")
    return response


async def chat_turn(http, path, messages, latency):
    """Take a turn, and give the milliseconds to its first piece: from the model's, and from the request."""
    messages.append({"role": "user", "content": str(latency)})
    began, times, text = time.monotonic(), None, ""
    async with http.post(path, json={"model": "chat", "messages": messages, "stream": True}) as response:
        async for line in response.content:
            if line.startswith(b"data: {"):
                text += json.loads(line[5:])["choices"][0]["delta"].get("content", "")
                if times is None and text:
                    times = [(time.monotonic() - since) * 1000 for since in (float(text.partition(";")[0]), began)]
    assert text.count("word") == PIECES
    messages.append({"role": "assistant", "content": text})
    return times


async def measure_first_piece(folder):
    """All the clients send each turn at the same moment. Calling the model directly shows this program's own delay."""
    (app := web.Application()).router.add_post("/v1/chat/completions", model_service)
    await (runner := web.AppRunner(app)).setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener, backlog=CLIENTS * 2).start()
    model = f"http://127.0.0.1:{listener.getsockname()[1]}"
    Path(folder, "chat.py").write_text(
        f"from moot import Agent, Model\nchat = Agent('chat', model=Model('stand-in', base_url='{model}/v1'))\n"
    )
    with serve(f"{folder}/chat.py:chat", Path(folder, "chats.db")) as (url, token):
        headers, connector = {"authorization": f"Bearer {token}"}, aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(headers=headers, connector=connector, raise_for_status=True) as http:
            await chat_turn(http, f"{url}/v1/chat/completions", [], 0)  # loads what the first request loads
            for latency in (0.5, 0):
                for name, root in (("through /v1", url), ("directly", model)):
                    chats, times, path = [[] for _ in range(CLIENTS)], [], f"{root}/v1/chat/completions"
                    for _ in range(TURNS):
                        times += await asyncio.gather(*(chat_turn(http, path, chat, latency) for chat in chats))
                    delays, waits = zip(*times, strict=True)
                    print(f"{CLIENTS} clients {name}, with a model that starts after {latency} s")
                    print(f"  from the model's first piece: {spread(delays)}\n  from the request: {spread(waits)}")
    await runner.cleanup()


def spread(times):
    high = statistics.quantiles(times, n=20)[-1]
    return f"median {statistics.median(times):.0f} ms, 95th percentile {high:.0f}, worst {max(times):.0f}"


@contextmanager
def serve(team, journal):
    """Gives the server's address and token."""
    command = [sys.executable, "-c", "from moot.cli import main; main()", "serve", team]
    with subprocess.Popen([*command, "--port", "0", "--journal", journal], stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"(http\S+)/#token=(\S+)", server.stderr.readline()).groups()
        finally:
            server.terminate()


def main():
    parts = sys.argv[1:] or ["first-piece", "events"]
    if not {*parts} <= {"first-piece", "events"}:
        return "usage: python -m benchmarks.serving [first-piece | events]"
    with tempfile.TemporaryDirectory() as folder:
        if "first-piece" in parts:
            asyncio.run(measure_first_piece(folder))
        if "events" in parts:
            with serve(f"{__file__}:streamed", journal := Path(folder, "runs.db")) as (url, token):
                return int(asyncio.run(measure(url, token, Journal(journal))) > 0)
    return 0


if __name__ == "__main__":
    sys.exit(main())
