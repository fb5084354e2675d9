"""Times every team, command and endpoint: python -m benchmarks.everything [teams] [commands] [endpoints] [memory]

Each is timed once, small, large and at ten times that, with the journal on disk and a model that answers at once.
Times are the CPU of the process that does the work. Linux only.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from benchmarks import patterns
from benchmarks.trials import SCRATCH, children_cpu
from moot import Journal

SIZES, TASK = (3, 300, 3000), "写一份周报。"
TEAMS = Path(patterns.__file__)
SERVER = """
import importlib, socket, sys, uvicorn
from benchmarks.patterns import BUDGET
from moot.server import create_app
module = importlib.import_module(sys.argv[1])
app = create_app(*(getattr(module, name) for name in sys.argv[2:]), budget=BUDGET, token="t")
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
"""


def moot(*arguments, status=0, typed=None):
    """Milliseconds of CPU that a command takes."""
    before = children_cpu()
    command = [sys.executable, "-m", "moot", *map(str, arguments)]
    done = subprocess.run(command, input=typed, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"moot {arguments} ended with {done.returncode}:\n{done.stderr[-1000:]}")
    return 1000 * (children_cpu() - before)


@contextmanager
def server(*names, module=patterns.__name__):
    """Gives a function that makes requests, and says how many milliseconds of CPU the server spent on them."""
    with subprocess.Popen([sys.executable, "-c", SERVER, module, *names], stdout=subprocess.PIPE) as process:
        url = f"http://127.0.0.1:{int(process.stdout.readline())}"

        def spent():
            # This is Linux's id for the CPU clock of a process. That clock also counts the threads that have ended.
            return 1000 * time.clock_gettime(~process.pid << 3 | 2)

        def timed(*requests):
            before = spent()
            for method, path, body in requests:
                headers = {"authorization": "Bearer t", "content-type": "application/json"}
                headers |= {"accept": "application/json, text/event-stream", "a2a-version": "1.0"}
                with urlopen(Request(url + path, body and json.dumps(body).encode(), headers, method=method)) as reply:
                    if b'"error"' in (opening := reply.read()[:60]):
                        sys.exit(f"{path} answered {opening}")
            return spent() - before

        try:
            timed(("GET", "/api/teams", None))
            yield timed
        except HTTPError as error:
            sys.exit(f"{error.url} answered {error.code}: {error.read().decode()}")
        finally:
            process.terminate()


def started(name, id):
    return ("POST", "/api/runs", {"team": name, "task": TASK, "id": id}), ("GET", f"/api/runs/{id}/events", None)


def table(title, rows, sizes=SIZES):
    print(f"\n| {title} |", *(f"{size:,} |" for size in sizes), "Growth |\n|---|--:|--:|--:|--:|")
    for label, figures in rows:
        print(f"| {label} |", *(f"{each:,.0f} |" for each in figures), f"{figures[2] / figures[1]:.1f} |", flush=True)


def teams():
    def python(name):
        before = time.process_time()
        getattr(patterns, name).run(TASK, id=f"python-{name}", budget=patterns.BUDGET).wait().finished()
        return 1000 * (time.process_time() - before)

    def rows():
        for pattern in os.environ.get("PATTERNS", "").split() or patterns.PATTERNS:
            names = [f"{pattern}_{size}" for size in SIZES]
            python(f"{pattern}_4")
            yield f"{pattern}, Python", [*map(python, names)]
            yield f"{pattern}, command", [moot("run", f"{TEAMS}:{n}", TASK, "--max-calls", 10**6) for n in names]
            with server(*names) as timed:
                yield f"{pattern}, HTTP", [timed(*started(name, f"http-{name}")) for name in names]
            if unfinished := [info for info in Journal().list(limit=3) if info.status != "done"]:
                sys.exit(f"{unfinished[0]} is not done")

    table("Team, in ms", rows())


def fill(size):
    """A journal of its own, with ten times `size` short runs, and one of `size` steps. Gives that one's team."""
    os.environ["MOOT_JOURNAL"] = f"{tempfile.mkdtemp(dir='.')}/runs.db"

    async def short():
        for _ in range(10):
            await asyncio.gather(*(patterns.loop_1.run(TASK) for _ in range(size)))

    asyncio.run(short())
    moot("run", team := f"{TEAMS}:graph_{size}", TASK, "--id", "r", "--max-calls", 10**6)
    Path("team.yaml").write_text(
        "agents:\n" + "".join(f"  a{n}: {{instructions: Do your part.}}\n" for n in range(size))
        + f"team:\n  pipeline: [{', '.join(f'a{n}' for n in range(size))}]\n"
    )  # fmt: skip
    return team


def commands():
    lines = ["--help", "check team.yaml --offline", "diagram team.yaml", "runs", "runs --limit 0 --json", "show r"]
    lines += ["show r --json", "show r --html", "answer r", "resume r", "replay r", "rerun r", "export r r.jsonl"]
    lines += ["replay r.jsonl", "prune --status done"]
    columns = []
    for size in SIZES:
        fill(size)
        columns.append([moot(*line.split()) for line in lines])
    table("Command, in ms", zip((f"`{line}`" for line in lines), zip(*columns, strict=True), strict=True))


def endpoints():
    def requests(name):
        message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": TASK}]}
        rpc = {"jsonrpc": "2.0", "id": 1}
        reads = "teams", "runs", "runs?search=none", "questions", "runs/r", "runs/r/events", "openapi.json"
        return {f"GET /api/{path}": ("GET", f"/api/{path}", None) for path in reads} | {
            "POST /api/runs/r/resume": ("POST", "/api/runs/r/resume", {"budget": {}}),
            "POST /v1/chat/completions": (
                *("POST", "/v1/chat/completions"),
                {"model": name, "messages": [{"role": "user", "content": TASK}]},
            ),
            "POST /mcp": (
                "POST",
                "/mcp",
                rpc | {"method": "tools/call", "params": {"name": name, "arguments": {"task": TASK}}},
            ),
            "POST /a2a": ("POST", f"/a2a/{name}", rpc | {"method": "SendMessage", "params": {"message": message}}),
            "DELETE /api/runs/r": ("DELETE", "/api/runs/r", None),
        }

    columns = []
    for size in SIZES:
        fill(size)
        with server(name := f"graph_{size}", "graph_2") as timed:
            timed(*[*requests("graph_2").values()][-4:-1])  # the protocols' libraries load on first use
            columns.append(
                [
                    timed(request, *[("GET", "/api/runs/r/events", None)] * ("resume" in label))
                    for label, request in requests(name).items()
                ]
            )
    table("Endpoint, in ms", zip((f"`{label}`" for label in requests("")), zip(*columns, strict=True), strict=True))


def memory():
    """Resident memory of one process over 100,000 runs, 50 at a time, first on disk and then in memory."""

    async def runs(**options):
        for number in range(1, 1001):
            await asyncio.gather(*(patterns.map_2.run(TASK, **options) for _ in range(50)))
            await asyncio.gather(*(patterns.chat_3.run(TASK, **options) for _ in range(50)))
            if number in (10, 100, 500, 1000):
                print(f" {int(Path('/proc/self/statm').read_text().split()[1]) / 256:.1f} |", end="", flush=True)

    os.environ.pop("MOOT_JOURNAL", None)
    print("\n| Journal | MB after 1,000 runs | 10,000 | 50,000 | 100,000 |\n|---|--:|--:|--:|--:|")
    for label, options in (("On disk", {"journal": "memory.db"}), ("In memory", {"journal": False})):
        print(f"| {label} |", end="")
        asyncio.run(runs(**options))
        print()


if __name__ == "__main__":
    parts = {each.__name__: each for each in (memory, teams, commands, endpoints)}
    if not parts.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    SCRATCH.mkdir(exist_ok=True)
    os.environ["PYTHONPATH"] = str(TEAMS.parents[1])
    with tempfile.TemporaryDirectory(dir=SCRATCH) as home:
        os.chdir(home)
        for part in sys.argv[1:] or parts:
            parts[part]()
