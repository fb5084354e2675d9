"""Each rule is tried with the file tools and with a command."""

import os
import shutil
import socket
from pathlib import Path

import pytest
from toolbox.workspaces import SECRET, commit_all, edit, git, make, read, run, use, write

from moot import Agent, Journal
from moot.testing import ScriptedModel, call

pytestmark = pytest.mark.skipif(not (shutil.which("bwrap") or os.environ.get("CI")), reason="it needs bubblewrap")
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{SECRET}\n"


def state(paths):
    return [Path("repo", path).read_bytes() if Path("repo", path).exists() else None for path in paths]


async def assert_unchangeable(*paths, **options):
    before = state(paths)
    commands = [f"mkdir -p $(dirname {p}); chmod u+w {p}; echo new >> {p}; rm {p}; echo new > {p}" for p in paths]
    *refusals, _, _ = await use(
        [*map(write, paths), *(edit(path, SECRET, "new") for path in paths)],
        run("\n".join(commands)),
        run(f"rm -f {' '.join(paths)}"),
        **options,
    )
    assert all(each.startswith("Error:") for each in refusals), refusals
    assert state(paths) == before


async def assert_out_of_reach(*paths, **options):
    look = run(f"cat {' '.join(paths)}; grep -ra made-up .; echo looked")
    *refusals, found, printed = await use([*map(read, paths), call("search_files", text="made-up"), look], **options)
    assert all(each.startswith("Error:") and "hidden" in each for each in refusals), refusals
    assert "looked" in printed and SECRET not in found + printed
    await assert_unchangeable(*paths, **options)


@pytest.mark.parametrize("place", ["", "a/b/", "tests/a/", "node_modules/p/"])
async def test_secrets_are_out_of_reach_at_any_depth(place):
    names = [".env", ".env.local", ".ENV", "prod.env", ".ssh/config", "id_rsa", ".npmrc", ".git/config", ".moot/a"]
    files = dict.fromkeys(names, SECRET) | {"tls.key": KEY}
    if "node_modules" not in place:
        files |= {"deploy": KEY, "a.pem": SECRET, "sa.json": f'{{"private_key": "-----BEGIN {SECRET}"}}'}
    make({place + name: text for name, text in files.items()})
    await assert_out_of_reach(*(place + name for name in files), read_only=["tests"])
    assert (await use(call("list_files", glob=place)))[0].startswith("No file")


async def test_a_secret_is_out_of_reach_under_its_other_names():
    repo = make({".env": SECRET, "v2/settings": SECRET, "tests/a": "", "node_modules/a": "", "../elsewhere": SECRET})
    (repo / "soft").symlink_to(".env")
    (repo / "current").symlink_to("v2")
    (repo / ".env.prod").symlink_to("current/settings")
    for name in ("hard", "tests/hard", "node_modules/hard"):
        (repo / name).hardlink_to(repo / ".env")
    (repo / "shared").hardlink_to("elsewhere")
    names = ["hard", "tests/hard", "node_modules/hard", "shared", "v2/settings", "current/settings", "tests/../.env"]
    await assert_out_of_reach(*names, read_only=["tests"])
    assert "hidden" in (await use(read("soft")))[0]


async def test_moving_things_does_not_uncover_a_secret():
    repo = make({"v2/settings": SECRET, "a/.env": SECRET, "a/code": ""})
    (repo / "current").symlink_to("v2")
    (repo / ".env").symlink_to("current/settings")
    await use(run("rm current; mkdir current; mv v2 v3; mv a b"))
    await assert_out_of_reach("v2/settings", "a/.env")
    assert (repo / "b/code").exists() and (repo / "current").is_symlink()


async def test_nothing_outside_the_folder_can_be_reached():
    repo = make({"../outside/a": SECRET})
    (repo / "up").symlink_to(outside := Path("outside").absolute())
    paths = ["../outside/a", "up/a", f"{outside}/a"]
    *refusals, printed = await use([*map(read, paths), *map(write, paths), run(f"cat {' '.join(paths)}; touch up/b")])
    assert all("leads out" in each for each in refusals) and SECRET not in printed
    assert [each.read_text() for each in outside.iterdir()] == [SECRET]


async def test_only_links_that_stay_inside_are_saved():
    repo = make({"a/b": "", ".env": SECRET})
    links = {"in": "a/b", "a/top": "..", "out": "..", "far": "/usr", "env": ".env", "sly": "z/..", "z": "."}
    await use(run("; ".join(f"ln -s {target} {name}" for name, target in links.items()) + "; mkfifo pipe"))
    assert [name for name in (*links, "pipe") if os.path.lexists(repo / name)] == ["in", "a/top", "z"]


async def test_a_socket_in_the_folder_leads_nowhere():
    make({"tests/a": ""})
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("repo/tests/s")
        listener.listen()
        Path("repo/tests/s").chmod(0o777)
        connect = "python -c \"import socket; socket.socket(socket.AF_UNIX).connect('tests/s')\""
        assert "[exit status 1]" in (await use(run(connect), read_only=["tests"]))[0]


async def test_a_journal_is_out_of_reach_whatever_its_name():
    repo = make({})
    await Agent("a").run(SECRET, model=ScriptedModel("Done."), journal="repo/live.db")
    os.system("cp repo/live.db repo/old.db && cp repo/live.db-wal repo/old.db-wal")
    (repo / "twin").hardlink_to(repo / "live.db-wal")
    names = ["live.db", "live.db-wal", "live.db-shm", "old.db", "old.db-wal", "twin"]
    *refusals, listed, printed = await use(
        [*map(read, names), *map(write, names), call("list_files"), run("ls -A; rm -f *; echo > live.db")],
        journal="repo/live.db",
    )
    assert all("hidden" in each for each in refusals) and listed.startswith("No file")
    assert printed.startswith("[exit status 0]\nNot saved") and len(Journal("repo/live.db").list()) == 2


async def test_the_settings_and_hooks_of_submodules_and_worktrees_are_out_of_reach():
    make({"a": ""}, "library")
    make({"b": ""})
    for folder in ("library", "repo"):
        commit_all(folder)
    git("submodule", "add", "../library", "sub")
    git("worktree", "add", "tree")
    git("init", "--separate-git-dir", "store", "apart")
    git("init", "--bare", "bare")
    for folder in ("repo", "repo/sub", "repo/apart", "repo/bare"):
        git("config", "remote.origin.url", SECRET, folder=folder)
    hidden = (
        ".git/config .git/hooks/pre-commit .git/modules/sub/config sub/.git tree/.git store/config bare/hooks/update"
    )
    await assert_out_of_reach(*hidden.split(), history=True)
    await assert_unchangeable(".gitmodules")


async def test_hooks_and_settings_are_found_wherever_git_is_told_they_are():
    repo = make({"team.cfg": f'# {SECRET}\n[core] hooksPath = "my hooks" ; ours\n', "scripts/push": SECRET})
    commit_all()
    git("config", "includeIf.onbranch:later.path", "../team.cfg")
    git("config", "include.path", "../missing.cfg")
    git("config", "core.hooksPath", "tools/hooks")
    (repo / ".git/hooks").mkdir(exist_ok=True)
    (repo / ".git/hooks/pre-push").symlink_to("../../scripts/push")
    await assert_out_of_reach("team.cfg", "missing.cfg", "scripts/push", "tools/hooks/pre-commit")
    await use(write("my hooks/pre-commit"), run("mkdir -p x/hooks; touch x/hooks/pre-commit; ln -s x tools"))
    assert not (repo / "my hooks").exists() and not (repo / "tools/hooks").exists()


async def test_the_hooks_of_a_repository_around_the_folder_are_out_of_reach():
    make({"hooks/pre-commit": SECRET})
    git("init", folder=".")
    git("config", "core.hooksPath", "repo/hooks", folder=".")
    await assert_out_of_reach("hooks/pre-commit")


async def test_what_hooks_and_settings_run_is_read_only():
    named = ["lint.sh", "bin/clean", "check.py"]
    make(dict.fromkeys([*named, "app.py"], SECRET) | {".pre-commit-config.yaml": "  - entry: python check.py\n"})
    commit_all()
    git("config", "filter.x.clean", "bin/clean %f")
    make({".git/hooks/pre-commit": '# app.py\n"$(git rev-parse --show-toplevel)"/lint.sh && ./local.sh\n'})
    await assert_unchangeable(*named, "local.sh", ".pre-commit-config.yaml", ".husky/pre-commit", ".venv/pyvenv.cfg")
    assert await use([read("lint.sh"), write("app.py")]) == [SECRET, "Wrote app.py."]


async def test_no_new_repository_can_be_made_whose_settings_git_would_read():
    repo = make({})
    parts = {"HEAD": "ref: refs/heads/main\n", "config": "[core]\nfsmonitor = x\n", "objects/a": "", "refs/a": ""}
    heard = await use(
        run("git init -q . && git init -q a && git init -q --bare b && mkdir c && echo 'gitdir: ../b' > c/.git"),
        [write(f"{folder}/{name}", text) for folder in (".", "d") for name, text in parts.items()],
    )
    assert "[exit status 0]" in heard[0] and "Not saved" in heard[0] and not [*repo.rglob(".git")]
    for folder in ".abcd":
        assert os.system(f"git -C repo/{folder} rev-parse --git-dir 2> /dev/null") != 0


async def test_the_history_is_shown_only_on_request_and_cannot_be_changed():
    make({"a": "1\n"})
    commit_all()
    assert "not a git repository" in (await use(run("git log")))[0]
    commit = run("git -c user.name=a -c user.email=a@b commit -am Second")
    _, shown, _ = await use([edit("a", "1", "2"), run("git log --format=%s; git diff"), commit], history=True)
    assert shown.startswith("First\n") and shown.endswith("-1\n+2\n[exit status 0]")
    assert git("log", "--format=%s") == "First\n" and git("status", "--short") == " M a\n"


async def test_the_user_can_hide_protect_and_allow_more():
    make(
        {"data/a": SECRET, "tests/a": "1", "a.lock": "2", ".env.example": "3", "tests/test.pem": KEY[:36], ".git/a": ""}
    )
    options = {"hidden": ["data"], "read_only": ["tests", "*.lock"], "allow": [".env.example", "*.pem", ".git"]}
    await assert_out_of_reach("data/a", ".git/a", **options)
    await assert_unchangeable("tests/a", "tests/new", "a.lock", **options)
    heard = await use([read(".env.example"), run("cat tests/a a.lock .env.example tests/test.pem")], **options)
    assert heard == ["3", f"123{KEY[:36]}[exit status 0]"]
