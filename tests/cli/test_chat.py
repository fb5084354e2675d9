import readline
import shlex
import signal
import time
from pathlib import Path

import pytest

from moot import Journal
from moot.testing import Fault, call

REFUND = call("refund", order="007", amount=100)
UP, LEFT, BACKSPACE, CTRL_D = "\x1b[A", "\x1b[D", "\x7f", "\x04"


def echo(request):
    return f"<{request.last.text}>"


def open_chat(moot, *options):
    terminal = moot.terminal("chat", "team.yaml", "--session", "s", *options, LC_ALL="C.UTF-8", INPUTRC="/dev/null")
    terminal.expect(" > ")
    return terminal


def say(terminal, keys):
    """Type, and wait for the next prompt."""
    seen = len(terminal.text)
    terminal.type(keys)
    while not terminal.text[seen:].endswith("\nyou > "):
        assert terminal.read(), terminal.text


def leave(terminal):
    terminal.type(CTRL_D)
    assert terminal.finish() == 0


def test_piped_lines_are_turns_and_the_printed_command_comes_back_to_them(moot):
    service = moot.serve_clerk(echo)
    first = moot("chat", "team.yaml", "--journal", "my runs.db", "--max-calls", "1", input="我是林\n\n第二句".encode())
    assert first.stdout == "<我是林>\n<第二句>\n"
    again = shlex.split(first.stderr.splitlines()[-1].removeprefix("to come back: moot "))
    assert moot(*again, "--encoding", "gb18030", input="我是谁\r\n".encode("gb18030")).stdout == "<我是谁>\n"
    heard = [message["content"] for message in service.requests[-1]["messages"] if message["role"] != "system"]
    assert heard == ["我是林", "<我是林>", "第二句", "<第二句>", "我是谁"]


def test_a_piped_line_is_answered_before_the_next_is_sent(moot):
    moot.serve_clerk(echo)
    process = moot.start("chat", "team.yaml")
    print("one", file=process.stdin, flush=True)
    assert process.stdout.readline() == "<one>\n"


def test_a_piped_yes_approves_nothing_and_the_chat_goes_on(moot):
    moot.serve_clerk(REFUND, "It waits.", tools="flows.py:refund")
    done = moot("chat", "team.yaml", input=b"Refund it.\nyes\n", status=4)
    assert done.stdout == "It waits.\n" and "moot answer " in done.stderr and not Path("sent.txt").exists()


@pytest.mark.skipif("libedit" in readline.__doc__, reason="libedit has no bracketed paste")
def test_a_line_can_be_edited_recalled_and_pasted(moot):
    service = moot.serve_clerk(echo)
    terminal = open_chat(moot)
    say(terminal, f"你好世间{BACKSPACE}界{LEFT}{LEFT}，\r")
    say(terminal, f"{UP}!\r")
    say(terminal, "\x1b[200~two\rlines\x1b[201~\r")
    leave(terminal)
    assert [body["messages"][-1]["content"] for body in service.requests] == ["你好，世界", "你好，世界!", "two\nlines"]
    assert terminal.screen[-1] == "to come back: moot chat team.yaml --session s"


def test_a_reopened_session_shows_its_turns_as_text_and_recalls_them(moot):
    service = moot.serve_clerk("红\x1b]0;title\x07", "again \x1b[5m")
    moot("run", "team.yaml", "第一句", "--session", "s")
    terminal = open_chat(moot)
    terminal.expect("you > ", 2)
    say(terminal, f"{UP}\r")
    leave(terminal)
    assert terminal.screen[2:7] == [
        "you > 第一句",
        "  红\\u001b]0;title\\u0007",
        "",
        "you > 第一句",
        "again \\u001b[5m",
    ]
    assert service.calls == 2 and b"\x1b]" not in terminal.raw


def test_ctrl_c_interrupts_a_streaming_turn_and_the_chat_goes_on(moot):
    service = moot.serve_clerk(Fault("silent", after="half a thought"), "Short.")
    terminal = open_chat(moot)
    terminal.type("Tell all.\r")
    terminal.expect("half a thought")
    terminal.process.send_signal(signal.SIGINT)
    terminal.expect("you > ", 2)
    say(terminal, "Be brief.\r")
    leave(terminal)
    assert terminal.screen[3:6] == ["half a thought", "the text above is not a finished answer", "interrupted"]
    assert "Short." in terminal.screen and "Tell all." in str(service.requests[1])


def test_ctrl_c_at_an_approval_runs_nothing_and_loses_no_later_line(moot):
    moot.serve_clerk(REFUND, "Left alone.", tools="flows.py:refund")
    terminal = open_chat(moot)
    terminal.type("Refund it.\r")
    terminal.expect("why not > ")
    terminal.process.send_signal(signal.SIGINT)
    terminal.expect("you > ", 2)
    say(terminal, "yes\r")
    leave(terminal)
    assert [info.task for info in Journal().turns("s")] == ["Refund it.", "yes"] and not Path("sent.txt").exists()


def test_an_approval_takes_changed_arguments_but_nothing_typed_ahead(moot):
    moot.serve_clerk(REFUND, "Refunded 60.", tools="flows.py:refund")
    terminal = open_chat(moot)
    terminal.type("Refund it.\ryes\r")
    terminal.expect("why not > ")
    terminal.type("yes amount=lots\r")
    terminal.expect("why not > ", 2)
    assert "cannot be approved" in terminal.text and not Path("sent.txt").exists()
    say(terminal, "同意 amount=60\r")
    leave(terminal)
    assert Path("sent.txt").read_text() == "('007', 60, '')\n" and "Refunded 60." in terminal.screen


def test_a_turn_that_was_left_waiting_is_asked_again_on_return(moot):
    moot.serve_clerk(REFUND, "Refunded.", tools="flows.py:refund")
    moot("chat", "team.yaml", "--session", "s", input=b"Refund it.\n", status=4)
    terminal = open_chat(moot)
    terminal.expect("why not > ")
    say(terminal, "yes\r")
    leave(terminal)
    assert "Refunded." in terminal.screen and [info.status for info in Journal().turns("s")] == ["done"]


def test_a_failed_turn_does_not_end_the_chat(moot):
    moot.serve_clerk(Fault(400, "no such thing"), "Fine.")
    done = moot("chat", "team.yaml", input=b"one\ntwo\n", status=1)
    assert done.stdout == "Fine.\n" and "no such thing" in done.stderr


@pytest.mark.slow
def test_sigterm_ends_the_chat_at_its_prompt(moot):
    moot.serve_clerk(echo)
    terminal = open_chat(moot)
    say(terminal, "one\r")
    time.sleep(0.3)  # until it reads a key, readline misses a signal that comes just as it has shown the prompt
    terminal.process.terminate()
    assert terminal.finish() == 3 and "to come back" in terminal.text


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["team.yaml", "--user", "wu"], "another user's"), (["flows.py:echo"], "not with 'echo'")]
)
def test_a_session_of_another_user_or_team_is_refused_unseen(moot, arguments, cause):
    moot.serve_clerk(echo)
    moot("run", "team.yaml", "my secret", "--session", "s", "--user", "lin")
    terminal = moot.terminal("chat", *arguments, "--session", "s")
    assert terminal.finish() == 2 and cause in terminal.text and "secret" not in terminal.text


def test_piped_text_in_another_encoding_is_refused(moot):
    service = moot.serve_clerk(echo)
    assert "--encoding" in moot("chat", "team.yaml", input="你好\n".encode("gb18030"), status=2).stderr
    assert service.calls == 0


@pytest.mark.slow
def test_a_chat_streams_approves_and_is_interrupted_through_a_cluster(moot, postgres, temporal):
    long = "Every word of this answer counts. " * 20
    service = moot.serve_clerk(REFUND, "Refunded.", Fault("silent", after=long), "Bye.", tools="flows.py:refund")
    worker = moot.start("worker", "team.yaml", "--temporal", temporal.address)
    assert worker.stderr.readline().startswith("working on")
    terminal = open_chat(moot, "--temporal", temporal.address)
    terminal.type("Refund it.\r")
    terminal.expect("why not > ")
    say(terminal, "yes amount=60\r")
    terminal.type("Tell all.\r")
    terminal.expect("Every word")
    terminal.process.send_signal(signal.SIGINT)
    terminal.expect("you > ", 3)
    say(terminal, "Thanks.\r")
    leave(terminal)
    assert {"Refunded.", "interrupted", "Bye."} <= {*terminal.screen} and "--temporal" in terminal.screen[-1]
    assert Path("sent.txt").read_text() == "('007', 60, '')\n" and "Refund it." in str(service.requests[-1])
