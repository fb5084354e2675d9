"""What the tests of `Workspace` share."""

import subprocess
from pathlib import Path

from moot import Agent, Workspace
from moot.testing import ScriptedModel, call

SECRET = "made-up-secret"


def make(files, folder="repo"):
    Path(folder).mkdir(exist_ok=True)
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(folder).absolute()


async def use(*turns, task="Go.", journal=None, **options):
    """What the model heard of each call."""
    model = ScriptedModel(*turns, "Done.")
    agent = Agent("Coder", tools=[Workspace("repo", **options)], max_steps=len(turns) + 1, max_repeats=None)
    assert (await agent.run(task, model=model, journal=journal)).status == "done"
    return [turn.text for turn in model.requests[-1].last.chain() if turn.role == "tool"]


def read(path, **lines):
    return call("read_file", path=path, **lines)


def write(path, text="new"):
    return call("write_file", path=path, text=text)


def edit(path, old, new):
    return call("edit_file", path=path, old=old, new=new)


def run(command):
    return call("run_command", command=command)


def git(*arguments, folder="repo"):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]
    return subprocess.run(
        ["git", "-C", folder, *settings, *arguments], check=True, capture_output=True, text=True
    ).stdout


def commit_all(folder="repo"):
    for arguments in (["init"], ["add", "."], ["commit", "--allow-empty", "-m", "First"]):
        git(*arguments, folder=folder)
