import json
import runpy
import shlex
import signal
from pathlib import Path

from moot import Journal


def sent():
    return Path("sent.txt").read_text("utf-8").splitlines() if Path("sent.txt").exists() else []


def answers(record):
    return [(event.text, event.data["by"]) for event in record.events() if event.kind == "answer"]


def test_a_waiting_run_never_reads_stdin_and_prints_the_commands_that_answer_it(moot):
    process = moot.start("run", "flows.py:both", "致 CEO", "--id", "week 1's", "--journal", "my runs.db")
    assert process.wait() == 4
    stdout, stderr = process.communicate()
    assert stdout == "" and 'text = "致 CEO"' in stderr and "Which title?" in stderr
    commands = [shlex.split(line)[1:] for line in stderr.splitlines() if line.startswith("moot answer")]
    run = ["answer", "week 1's", "--journal", "my runs.db"]
    assert "2 open questions" in moot(*run, "yes", status=2).stderr
    moot(*next(command for command in commands if "yes" in command), "--by", "lin", status=4)
    assert sent() == ["致 CEO"]
    [left] = json.loads(moot(*run, "--json").stdout)
    assert "give the answer after it" in moot(*run, left["id"], status=2).stderr
    assert moot(*run, "no", "--by", "wu").stdout == "send: sent\n\nEditor: no\n"
    assert sent() == ["致 CEO"]
    assert answers(Journal("my runs.db").read("week 1's")) == [("true", "lin"), ("no", "wu")]


def test_a_run_begun_from_python_needs_its_team_and_other_text_denies_with_that_reason(moot):
    runpy.run_path("flows.py")["send"].run("hello", id="r").wait()
    assert "--team" in moot("resume", "r", status=2).stderr
    denied = moot("answer", "r", "yes, but not today", "--team", "flows.py:send", status=3)
    assert "not approved: yes, but not today" in denied.stderr
    assert sent() == []


def test_one_flag_says_whether_an_interrupted_call_happened(moot):
    moot("run", "flows.py:crash", "hello", "--id", "r", status=9)
    assert "was done" in moot("resume", "r", "--happened", "yes").stdout
    assert sent() == ["hello"]


def test_a_call_that_always_times_out_is_not_made_for_ever(moot):
    runpy.run_path("flows.py")["hang"].run("hello", id="r").wait()
    assert "Did it happen?" in moot("resume", "r", "--happened", "no", "--team", "flows.py:hang", status=4).stderr
    assert sent() == ["hello"] * 4


def test_a_terminal_asks_in_place(moot):
    terminal = moot.terminal("run", "flows.py:twice", "draft")
    terminal.expect("answer > ")
    terminal.type("\n周报\n")
    terminal.expect("why not > ")
    assert 'text = "周报"' in terminal.text and sent() == []
    terminal.type("y\n")
    assert terminal.finish() == 0
    assert sent() == ["周报"]


def test_end_of_input_leaves_every_question_waiting(moot):
    terminal = moot.terminal("run", "flows.py:both", "draft", "--id", "r")
    terminal.expect(" > ")
    terminal.type("\x04")
    assert terminal.finish() == 4
    assert len(Journal().read("r").questions) == 2 and "moot answer r q" in terminal.text


def test_ctrl_c_at_a_question_stops_cleanly(moot):
    terminal = moot.terminal("run", "flows.py:send", "draft", "--id", "r")
    terminal.expect("why not > ")
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.finish() == 3
    assert terminal.text.endswith("moot resume r\n") and sent() == []


def test_a_paste_is_one_answer_and_what_is_typed_ahead_approves_nothing(moot):
    terminal = moot.terminal("run", "flows.py:twice", "x")
    terminal.type("yes\n")
    terminal.expect("answer > ")
    terminal.type("长" * 2000 + "\n")
    terminal.expect("truncated that line")
    terminal.type("Fix the totals.\nok\nThanks")
    terminal.expect("why not > ")
    assert not Path("sent.txt").exists()
    terminal.type("yes\n")
    assert (terminal.finish(), Path("sent.txt").read_text()) == (0, "Fix the totals.\nok\nThanks\n")
