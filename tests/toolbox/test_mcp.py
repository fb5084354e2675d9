import asyncio
import os
import shutil
import socket
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from moot import MCP, Agent, InputError, Journal, MootError
from moot.teamfile import load
from moot.testing import ScriptedModel, call

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it checks on processes as POSIX does")
SERVER = str(Path(__file__).with_name("shop_server.py"))
KEY = "made-up-key"


def shop(**options):
    return MCP(sys.executable, [SERVER], **options)


def logged(word):
    lines = Path("server.log").read_text().splitlines() if Path("server.log").exists() else []
    return [line.split()[-1] for line in lines if line.startswith(word)]


def assert_gone(servers):
    assert len(logged("pid")) == servers
    for pid in logged("pid"):
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def journalled():
    Journal().export("it", "it.jsonl")
    return Path("it.jsonl").read_text("utf-8")


def heard(model):
    return [each["content"] for each in model.requests[-1].messages if each["role"] == "tool"]


async def test_a_team_file_gives_a_servers_tools_with_their_schemas_and_a_replay_needs_no_server(monkeypatch):
    monkeypatch.setenv("THE_KEY", KEY)
    monkeypatch.setenv("OTHER", "not for the server")
    Path("team").mkdir()
    shutil.copy(SERVER, "team")
    Path("team/team.yaml").write_text(f"""
agents:
  clerk:
    tools:
      - mcp:
          command: {sys.executable}
          args: [shop_server.py]
          env: {{SHOP_KEY: "${{THE_KEY}}", REGION: "${{UNSET:-east-china}}"}}
          exclude: [die, hang]
          approval: [refund]
          prefix: shop_
team: clerk
""")
    clerk = load("team/team.yaml").member
    calls = [call("shop_price", item="茶", count=2), call("shop_price", item="ale"), call("shop_price")]
    model = ScriptedModel([*calls, call("shop_settings"), call("shop_die")], "Done.")
    await clerk.run("Go.", model=model, id="it")
    price, *others = model.requests[0].setup.tools
    assert (price.description, price.parameters["required"]) == ("What something costs.", ["item"])
    assert [each.name for each in others] == ["shop_refund", "shop_settings"]
    cost, failed, wrong, settings, excluded = heard(model)
    assert cost == "6 元" and failed.startswith("Error:") and "no ale here" in failed and "required" in wrong
    assert settings == "[hidden] east-china -\n[audio content, which cannot be shown]" and "unknown tool" in excluded
    assert KEY not in journalled()
    monkeypatch.delenv("THE_KEY")
    assert (await clerk.replay("it")).text == "Done."
    monkeypatch.chdir("team")
    assert_gone(1)


@pytest.mark.slow
async def test_a_server_that_dies_is_started_again_and_a_side_effect_in_doubt_is_asked_about():
    def clerk(**options):
        return Agent("Clerk", tools=[shop(env={"SHOP_KEY": KEY}, **options)], model=model)

    model = ScriptedModel(call("die"), call("die", again=1), "Done.")
    result = await clerk().run("Go.", id="it")
    assert (
        result.status == "stopped" and "out of tea [hidden]" in result.reason and "may have happened" in result.reason
    )
    (question,) = (await clerk().resume("it")).questions
    assert (question.kind, question.tool, KEY in journalled()) == ("happened", "die", False)

    model = ScriptedModel(call("die"), call("price", item="茶"), "Done.")
    await clerk(idempotent=["die"]).run("Go.")
    assert "was lost" in heard(model)[0] and heard(model)[1] == "3 元"
    assert_gone(3)


async def test_cancelling_ends_the_server_and_leaves_no_task():
    before = asyncio.all_tasks()
    run = Agent("Clerk", tools=[shop()]).run("Go.", model=ScriptedModel(call("hang")))
    running = asyncio.ensure_future(run)
    while not (logged("hanging") or running.done()):
        await asyncio.sleep(0.02)
    run.cancel()
    assert (await running).status == "stopped" and asyncio.all_tasks() == before
    assert_gone(1)


async def test_a_server_that_never_answers_is_given_up_and_ended():
    import mcp  # noqa: F401  so that loading it takes none of the time

    mute = MCP("sh", ["-c", "echo pid $$ > server.log; exec cat 3>&1 > /dev/null"], timeout=0.5)
    with pytest.raises(MootError, match=r"did not list its tools in 0\.5 seconds"):
        await Agent("Clerk", tools=[mute]).run("Go.", model=ScriptedModel())
    assert_gone(1)


@pytest.mark.parametrize(
    ("server", "said"),
    [
        (MCP("./no-such-server"), "could not be reached.*no-such-server"),
        (MCP(Path("no-such-server")), "could not be reached.*no-such-server"),
        (MCP("sh", ["-c", "echo bad key $K >&2"], env={"K": KEY}), r"error ends with: bad key \[hidden\]"),
        (MCP("sh", env={"K": "${NOT_SET}"}), "environment variable NOT_SET is not set"),
    ],
)
async def test_a_server_that_cannot_start_fails_the_run_with_the_cause(server, said):
    with pytest.raises(MootError, match=said):
        await Agent("Clerk", tools=[server]).run("Go.", model=ScriptedModel())


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, number = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", listener.fileno()
        process = subprocess.Popen([sys.executable, SERVER, str(number)], pass_fds=[number], cwd=folder)
    with process:
        yield url, folder / "server.log"
        process.kill()


def remote(http, **options):
    return Agent("Clerk", tools=[MCP(url=http[0], headers={"Authorization": f"Bearer {KEY}"}, **options)])


async def test_over_http_a_call_waits_for_approval(http):
    clerk = remote(http, only=["refund"], approval={"refund": lambda amount: amount > 100})
    model = ScriptedModel(call("refund", amount=5), call("refund", amount=500), "Done.")
    (question,) = (await clerk.run("Go.", model=model, id="it")).questions
    assert question.arguments == {"amount": 500} and "refund 500" not in http[1].read_text()
    assert (await clerk.resume("it", answers={question.id: True}, model=model)).text == "Done."
    assert http[1].read_text().splitlines()[-2:] == ["refund 5", "refund 500"] and KEY not in journalled()
    assert [each.name for each in model.requests[0].setup.tools] == ["refund"]


async def test_a_call_that_times_out_is_asked_about(http):
    await remote(http).run("Go.", model=ScriptedModel("The server is up."))
    result = await remote(http, timeout=1).run("Go.", model=ScriptedModel(call("hang")))
    assert [each.kind for each in result.questions] == ["happened"]


@pytest.mark.parametrize("option", ["only", "exclude", "approval", "idempotent"])
async def test_a_misspelt_tool_is_refused(http, option):
    with pytest.raises(InputError, match="did you mean 'refund'"):
        await remote(http, **{option: ["refnud"]}).run("Go.", model=ScriptedModel())


@pytest.mark.parametrize(("key", "said"), [("a-wrong-key", "HTTP 401"), ("a-wrong-key\n", "could not be reached")])
async def test_a_refused_key_is_not_shown(http, key, said):
    server = MCP(url=f"{http[0]}?key={key.strip()}", headers={"Authorization": f"Bearer {key}"})
    with pytest.raises(MootError, match=said) as caught:
        await Agent("Clerk", tools=[server]).run("Go.", model=ScriptedModel(), id="it")
    assert "a-wrong-key" not in "".join(traceback.format_exception(caught.value)) + journalled()


@pytest.mark.parametrize(
    "options",
    [{}, {"command": "a", "url": "b"}, {"command": "a", "headers": {"b": "c"}}, {"command": "a", "only": "b"}],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(InputError):
        MCP(**options)
