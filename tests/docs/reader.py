"""Someone who follows one page, in a folder of their own: saves its files, types its commands and runs its code."""

import argparse
import csv
import json
import multiprocessing
import os
import re
import shlex
import shutil
import sys
import time
import tomllib
import urllib.request
from pathlib import Path
from string import Template

import servers
from docs.pages import ROOT
from ruamel.yaml import YAML

from docs import child
from moot.models._providers import PROVIDERS

# Forked from a process that has done the imports, a command takes a tenth of the time.
PROCESSES = multiprocessing.get_context("forkserver")
PRELOADED = """
pytest chardet genai_prices.data openpyxl ruamel.yaml uvicorn moot.cli._launch moot.cluster._worker
moot.models._chat moot.models._transport moot.server._a2a moot.server._app moot.server._mcp moot.teamfile._schema
"""
PROCESSES.set_forkserver_preload(PRELOADED.split())
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
SECTIONS = {"models", "agents", "people", "teams", "team", "budget"}
#: What a command that never ends prints once it is ready.
READY = {"serve": "http://127.0.0.1", "worker": "working on"}
DATA = {
    "json": json.loads,
    "jsonl": lambda text: [json.loads(line) for line in text.splitlines()],
    "csv": lambda text: [*csv.reader(text.splitlines(), strict=True)],
    "toml": tomllib.loads,
}


class Reader:
    def __init__(self, stack, service, fixture):
        self.stack, self.service, self.fixture = stack, service, fixture
        self.folder, self.logs, self.port = Path.cwd(), 0, servers.free_port()
        self.ports = [self.port, int(re.search(r":(\d+)", service.url)[1])]
        self.environment = os.environ | {provider.key_variable or "LLM_KEY": "a-key" for provider in PROVIDERS.values()}
        self.environment |= {
            "MOOT_MODEL": "dashscope:qwen3.7-plus",
            "MOOT_TOKEN": "a-made-up-token",
            "SHOP_KEY": "a-key",
        }
        self.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        shutil.copytree(Path(__file__).with_name("stage"), ".", dirs_exist_ok=True)
        shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns(".*", "__pycache__"))
        shutil.copy(ROOT / "examples/sales_analysis/sales.xlsx", ".")
        Path("旧表.csv").write_text("地区,销售额\n华北,120\n", "gbk")
        for name in ("reports", "docs", "data", "exports"):
            Path(name).mkdir()
            shutil.copy("figures.csv", name)

    def follow(self, blocks):
        """Files are saved and commands are typed in the order of the page. Python comes last."""
        if (page := ROOT / blocks[0].page).parent.parent.name == "examples":
            shutil.copytree(page.parent.relative_to(ROOT), ".", dirs_exist_ok=True)
        for block in blocks:
            block.text = self.readdressed(block.text)
            if name := file_name(block):
                (self.folder / name).write_text(block.text, "utf-8")
            if block.language == "sh":
                self.shell(block)
            elif block.language == "yaml":
                self.yaml(block)
            elif block.language in DATA:
                DATA[block.language](block.text)
            else:
                assert block.language in ("python", "text", "mermaid"), f"{block}: no test for {block.language!r}"
        if code := [block for block in blocks if block.language == "python"]:
            given = {}
            if any("temporal=ADDRESS" in block.text for block in code):
                given = {"ADDRESS": self.fixture("temporal").address, "URL": self.postgres()}
            self.finish(code[0].page, *self.start(child.python, code, given))

    def readdressed(self, text):
        text = re.sub(r"postgresql://[^\s\"']+", lambda _: self.postgres(), text)
        text = re.sub(r"[\w.-]+:7233", lambda _: self.fixture("temporal").address, text)
        return text.replace("127.0.0.1:8765", f"127.0.0.1:{self.port}")

    def postgres(self):
        self.ports.append((server := self.fixture("postgres")).port)
        return server.url

    def yaml(self, block):
        data = YAML().load(block.text)
        assert data.keys() & SECTIONS, f"{block}: no test for YAML that is not a team file"
        for team in completed(dict(data)):
            YAML().dump(team, self.folder / "sample.yaml")
            self.moot(block, ["run", "sample.yaml", child.TASK, "--temporal", ""])

    def shell(self, block):
        lines = [line for line in block.text.replace("\\\n", "").splitlines() if shlex.split(line, comments=True)]
        for line, following in zip(lines, [*lines[1:], ""], strict=True):
            stated = re.search(r"#.*(?:exits with|退出码为) (\d)", line)
            waits = line.startswith("moot run") and following.startswith("moot answer")
            for part in re.split(" && ", line):
                self.type(block, shlex.split(part, comments=True), int(stated[1]) if stated else 4 * waits)

    def type(self, block, words, status):
        match words:
            case ["moot", *arguments, ">", output]:
                self.moot(block, arguments, status, output)
                assert (self.folder / output).stat().st_size
            case ["moot", *arguments]:
                self.moot(block, arguments, status)
            case ["export", *settings]:
                self.environment |= dict(setting.split("=", 1) for setting in settings)
            case ["cd", folder]:
                self.folder /= folder
                shutil.copy("mine.csv", self.folder)  # the reader's own file
            case ["python", script] if script.endswith(".py"):
                self.finish(block, *self.start(child.script, script))
            case ["pytest", *arguments]:
                self.finish(block, *self.start(child.tests, arguments))
            case ["cat", name]:
                assert (self.folder / name).is_file(), f"{block}: no such file as {name}"
            case ["curl", *arguments]:
                self.curl(block, [Template(each).substitute(self.environment) for each in arguments])
            # The rest take minutes or need the network, so only what they name is checked.
            case ["pip", "install", *_]:
                wanted = ",".join(re.findall(r"\[(.+?)\]", " ".join(words)))
                assert set(re.findall(r"\w+", wanted)) <= EXTRAS.keys(), f"{block}: no such extra"
            case [script, *_] if script.startswith("scripts/"):
                assert os.access(ROOT / script, os.X_OK), f"{block}: no such script"
            case ["python", "-m", module, *_] if module.startswith("benchmarks."):
                assert [*ROOT.glob(module.replace(".", "/") + "*")], f"{block}: no such module"
            case _:
                raise AssertionError(f"{block}: no test for the command {shlex.join(words)}")

    def moot(self, block, arguments, status=0, output=None):
        where = f"{block}: moot {shlex.join(arguments)}"
        if arguments[0] == "serve":
            arguments = [*arguments, "--port", str(self.port)]
        process, log = self.start(child.command, arguments, output=output)
        if arguments[0] not in READY:
            return self.finish(where, process, log, status)
        while READY[arguments[0]] not in log.read_text("utf-8"):
            assert process.is_alive(), f"{where}\n{log.read_text('utf-8')}"
            time.sleep(0.02)
        return None

    def curl(self, block, arguments):
        """Sends the request to the server that the page has started. A status of 400 or more raises."""
        parser = argparse.ArgumentParser("curl")
        parser.add_argument("url")
        parser.add_argument("-s", action="store_true")
        parser.add_argument("-H", dest="headers", action="append", default=[])
        parser.add_argument("-d", dest="body", type=str.encode)
        given = parser.parse_args(arguments)
        assert given.url.startswith(f"http://127.0.0.1:{self.port}/"), f"{block}: not the page's own server"
        request = urllib.request.Request(given.url, given.body, dict(each.split(": ", 1) for each in given.headers))
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            response.read()

    def start(self, work, *arguments, output=None):
        self.logs += 1
        (log := Path(f".{self.logs}.log").absolute()).touch()
        setting = self.folder, self.environment, self.service.url, self.ports, log, output
        process = PROCESSES.Process(target=child.enter, args=(*setting, work, *arguments))
        process.start()
        self.stack.callback(process.join)
        self.stack.callback(process.kill)
        return process, log

    def finish(self, where, process, log, status=0):
        process.join(60)
        assert (process.exitcode, self.service.refused) == (status, []), f"{where}\n{log.read_text('utf-8')}"


def file_name(block):
    """A first line such as `# team.yaml` names a file. A table has no comments, so the sentence before names it."""
    if block.language == "csv":
        before = "".join((ROOT / block.page).read_text("utf-8").splitlines()[: block.line - 1])
        named = re.search(r"`(\w+\.csv)`[:：]$", before)
    else:
        named = re.match(r"# (\w+\.(py|yaml))\n", block.text)
    return named and named[1]


def completed(data):
    """The team files that run a sample: its own team, and each other that it names. A part of a file gets the cast."""
    agents, teams = data.get("agents", {}), data.get("teams", {})
    if not agents:
        data = data | {"agents": {name: "Do your part." for name in child.CAST.split() if name not in teams}}
    shown = [*teams] if "team" in data else [*teams, *agents] or ["writer"]
    return [data] * ("team" in data) + [data | {"team": name} for name in shown if name != data.get("team")]
