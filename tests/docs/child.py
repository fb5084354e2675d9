"""The process that a sample runs in. Every model is the mock service, and it can connect only to the test's servers."""

import ast
import asyncio
import gc
import inspect
import os
import re
import runpy
import sys
from types import ModuleType

import pytest

import moot
from moot.cli import _terminal as terminal, main
from moot.models import _transport as transport
from moot.models._local import LocalModel

TASK = "Sales were 120, against 100 last year."
#: Samples may use these agents without defining them.
CAST = """
analyst archive con critic designer editor forecaster judge lawyer legal moderator policy pro refunds researcher
reviewer scientist screener searcher secretary style support writer
"""

NOT_RUN = type, moot.MCP


def enter(folder, environment, mock, ports, log, output, work, *arguments):
    gc.freeze()  # a collection would copy every page of the process that this was forked from
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in ((1, output or log), (2, log)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)

    own = []  # servers that the sample starts

    def guard(event, given):
        if event == "socket.bind":
            own.append(given[0])
        if event == "socket.getaddrinfo" and given[0] != "127.0.0.1":
            raise RuntimeError(f"a sample looked up {given[0]}")
        if event == "socket.connect":
            listening = [each.getsockname() for each in own if each.fileno() >= 0]
            if given[1] not in [*listening, *(("127.0.0.1", port) for port in ports)]:
                raise RuntimeError(f"a sample tried to connect to {given[1]}")

    def rerouted(address, *rest, post=transport.post):
        path = re.search(r"/(chat/completions|api/\w+|\w+)$", address)[0]
        return post(address if address.startswith("http://127.0.0.1:") else mock + path, *rest)

    sys.addaudithook(guard)
    transport.post = rerouted
    LocalModel.check = lambda self: None
    LocalModel.complete = lambda self, request, send: send(request, mock, "", "local")
    work(*arguments)


def command(arguments):
    sys.argv = ["moot", *arguments]
    terminal.out.terminal = terminal.err.terminal = False  # they were made before the log took their place
    main()


def script(name):
    sys.path.insert(0, "")
    runpy.run_path(name, run_name="__main__")


def tests(arguments):
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # the reader has installed pytest alone
    sys.exit(pytest.main(arguments))


def python(blocks, given):
    sys.path.append("")  # a sample may import a file that its page has saved
    names = vars(sys.modules.setdefault("sample", ModuleType("sample")))
    names |= {"task": TASK, **given, **{name: moot.Agent(name, "Do your part.") for name in CAST.split()}}
    with asyncio.Runner() as runner:
        for block in blocks:
            before, only_builds = dict(names), not re.search(r"(?m)^\S.*\.run\(|^async with|^def test_", block.text)
            code = compile("\n" * block.line + block.text, block.page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(outcome := eval(code, names)):
                runner.run(outcome)
            for name, value in [pair for pair in names.items() if before.get(pair[0]) is not pair[1]]:
                if name.startswith("test_") and inspect.iscoroutine(outcome := value()):
                    runner.run(outcome)
                # A team that its sample only builds is run too.
                if only_builds and getattr(value, "kind", "") in ("agent", "team") and not isinstance(value, NOT_RUN):
                    value = value.run(TASK).wait()
                if isinstance(value, moot.Result):
                    assert value.status == "done", f"{block}: {name} is {value.status}: {value.reason}"
