"""One conversation, held through `moot chat`, the official `openai` client and the cluster."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import openai
import pytest

from moot import Approve, Journal, teamfile
from moot.testing import call

MOOT = [sys.executable, "-m", "moot"]
CARD = "4111 1111 1111 1111"
WHERE, TRACKING, REFUND = f"Where is order A1001? I paid with {CARD}.", "Its tracking number?", "Refund it, please."
NEWS, HOW_MUCH = f"Any news? The card is {CARD.replace(' ', '')}.", "How much did I get?"
SCRIPTS = {
    "triage": [call("handoff", to="orders", text="About A1001.")],
    "orders": [
        call("look_up_order", order="#a1001"),
        "It was lost.",
        "Here is the number.",
        call("handoff", to="refunds", text="Wants A1001 refunded."),
    ],
    "refunds": [call("refund", order="A1001", amount=39), "A manager is on it.", "It is paid.", "You got 30."],
}


@pytest.fixture
def shop(example):
    return example("customer_service", **SCRIPTS)


@contextmanager
def started(*arguments):
    """A command that goes on serving. Gives the first line that it prints."""
    with subprocess.Popen([*MOOT, *arguments], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline()
        finally:
            process.kill()


def paid():
    return [path.read_text() for path in Path().glob("refunds/*")]


def converse(shop, say, approve):
    """`say` gives the answer to a message, or None if that waits. `approve` lowers the refund to 30."""

    def last_request():
        return json.dumps(shop.service.requests[-1])

    assert say(WHERE) == "It was lost."
    assert "I paid with [card]." in last_request()

    # The specialist is still active, and has its lookup from the turn before.
    assert (say(TRACKING), shop.service.calls) == ("Here is the number.", 4)
    assert "ZX-4471" in last_request()

    assert (say(REFUND), paid()) == (None, [])
    assert (say(NEWS), paid()) == ("A manager is on it.", [])

    [waiting] = Journal().list(status="waiting")
    approve(waiting.id)
    assert (paid(), {info.status for info in Journal().list()}) == (["30.00\n"], {"done"})
    assert say(HOW_MUCH) == "You got 30."
    assert "Refunded 30.00" in last_request()

    assert [info.turn for info in Journal().sessions()] == [5]
    assert shop.service.refused == []
    assert not re.search(r"4111.?1111", json.dumps(shop.service.requests) + recorded())


def recorded():
    """Every run with the earlier turns that it uses. An export is plain text, however the journal packs it."""
    for number, info in enumerate(Journal().list()):
        Journal().export(info.id, f"{number}.jsonl")
    text = "".join(path.read_text("utf-8") for path in Path().glob("*.jsonl"))
    assert "[card]" in text
    return text + "".join(path.read_text("latin-1") for path in Path().glob(".moot/*") if path.is_file())


@pytest.mark.slow
def test_the_conversation_in_moot_chat(shop):
    def say(text):
        command = [*MOOT, "chat", "team.yaml", "--session", "lin"]
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
        assert done.returncode in (0, 4), done.stderr
        return done.stdout.strip() or None

    converse(shop, say, lambda id: shop.moot("answer", id, "yes", "amount=30"))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.slow
def test_the_conversation_through_the_openai_client(shop, stream):
    messages = []

    def say(text):
        messages.append({"role": "user", "content": text})
        reply = client.chat.completions.create(model="customer_service", messages=messages, stream=stream)
        parts = [choice.delta for chunk in reply for choice in chunk.choices] if stream else [reply.choices[0].message]
        messages.append({"role": "assistant", "content": (answer := "".join(part.content or "" for part in parts))})
        return None if "waiting for approval" in answer else answer

    with started("serve", "team.yaml", "--port", "0") as line:
        url, token = re.search(r"(http://127.0.0.1:\d+)/#token=(\S+)", line).groups()
        with openai.OpenAI(base_url=f"{url}/v1", api_key=token, max_retries=0) as client:
            converse(shop, say, lambda id: shop.moot("answer", id, "yes", "amount=30", "--team", "team.yaml"))


@pytest.mark.slow
def test_the_conversation_in_the_cluster(postgres, temporal, shop, monkeypatch):
    monkeypatch.setenv("MOOT_TEMPORAL", temporal.address)
    team = teamfile.load("team.yaml").member

    def say(text):
        result = team.run(text, session="lin").wait()
        return None if result.status == "waiting" else result.text

    def approve(id):
        [asked] = Journal().read(id).questions
        team.resume(id, answers={asked.id: Approve(amount=30)}, by="manager").wait()

    with started("worker", "team.yaml") as line:
        assert line.startswith("working on")
        converse(shop, say, approve)


@pytest.mark.parametrize(
    ("amount", "answer", "told", "receipts"),
    [
        (39, "yes", "Refunded 39.00", ["39.00\n"]),
        (39, "It was signed for.", "It was signed for.", []),
        (390, "yes", "not an amount that was paid", []),
    ],
)
@pytest.mark.slow
def test_the_suggested_command_waits_for_a_manager(example, amount, answer, told, receipts):
    triage, refunds = (
        [call("handoff", to="refunds", text="A1001")],
        [call("refund", order="A1001", amount=amount), "Bye."],
    )
    team = example("customer_service", triage=triage, refunds=refunds)
    assert "A1001" in team.run(status=4).stderr
    assert paid() == []
    assert team.moot("answer", "it", answer).stdout == "Bye.\n"
    assert told in team.heard["refunds"][1]
    assert paid() == receipts
