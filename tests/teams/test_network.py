import itertools

import pytest

from moot import Agent, Budget, Human, InputError, Network
from moot.testing import MockService, ScriptedModel, call


def peer(name, *script, **options):
    return Agent(name, model=ScriptedModel(*script, latency=options.pop("latency", 0)), **options)


def offered(agent, request=0):
    tools = agent.model.requests[request].setup.tools
    return {tool.name: tool.parameters["properties"].get("to", {}).get("enum") for tool in tools}


def repeat(request):
    return request.last.text


async def test_an_answer_goes_to_the_peer_who_asked_and_idleness_ends_it(echo):
    result = await Network([peer("a", call("ask", to="b", text="Safe?"), repeat), echo("b")]).run("x")
    assert (result.text, result.reason) == ("b(a asks you: Safe?)", "all are idle, and a holds the task")


async def test_mail_arrives_in_order_and_none_is_lost_when_a_peer_finishes():
    numbers = itertools.count()
    sends = [call("send", to="b", text=f"m{n}") for n in range(6)]
    a = peer("a", sends[0], sends[1:4], [*sends[4:], call("finish", answer="over")])
    b = peer("b", lambda request: f"read {next(numbers)}", latency=0.02)
    result = await Network([a, b]).run("x", journal="runs.db")
    heard = " ".join(message["content"] for message in b.model.requests[-1].messages if message["role"] == "user")
    assert [word for word in heard.split() if word[0] == "m"] == [f"m{n}" for n in range(6)]
    assert (result.text, result.reason) == ("over", "a finished")
    assert (await Network([a, b]).replay(result.run_id, journal="runs.db")).text == "over"


async def test_every_call_is_answered_before_a_handoff_moves_control_with_the_task():
    log = []

    def note(text: str):
        log.append(text)

    def reply(request):
        if "name is a" in request.setup.instructions:
            return [call("handoff", to="b", text="yours"), call("note", text="noted")] if not log else "answered"
        log.append(request.last.text)
        return call("finish", answer="done") if request.last.role == "tool" else call("ask", to="a", text="why?")

    with MockService(reply) as service:
        result = await Network([Agent("a", tools=[note]), Agent("b")]).run("the task", model=service.model())
    assert (result.text, log, service.refused) == (
        "done",
        ["noted", "the task\n\na hands off to you: yours", "answered"],
        [],
    )


async def test_peers_waiting_on_each_other_are_named_at_once():
    a, b = peer("a", call("ask", to="b", text="?"), repeat), peer("b", call("ask", to="c", text="?"), repeat)
    c = peer("c", call("ask", to="a", text="?"), repeat)
    result = await Network([a, b, c, peer("d")]).run("x")
    assert offered(c) == {"send": ["a", "d"], "ask": ["d"]}
    assert ("deadlock: c -> a -> b -> c" in result.text, result.details["deadlocks"]) == (True, [["c", "a", "b"]])


async def test_only_allowed_links_are_used():
    a = peer("a", call("send", to="c", text="psst"), repeat)
    assert "unknown name 'c'" in (await Network([a, peer("b"), peer("c")], links={"a": ["b"]}).run("x")).text
    with pytest.raises(InputError, match="unknown member"):
        Network([a], links={"a": ["z"]})


@pytest.mark.parametrize(
    ("verb", "reason", "calls"), [("handoff", "stalled: a hands off to b", 5), ("send", "turn limit", 60)]
)
async def test_peers_cannot_pass_the_work_back_and_forth_for_ever(verb, reason, calls):
    numbers = itertools.count()

    def to(name):
        return lambda request: call(verb, to=name, text=str(next(numbers))) if request.last.role == "user" else "ok"

    result = await Network([peer("a", to("b")), peer("b", to("a"))]).run("x")
    assert (result.status, result.reason.startswith(reason), result.usage.calls <= calls) == ("stopped", True, True)


async def test_a_final_answer_has_its_peers_type_and_a_peer_can_be_a_person():
    a = peer(
        "a",
        call("ask", to="Human", text="How many?"),
        call("finish", answer="many"),
        call("finish", answer="7"),
        output=int,
    )
    network = Network([a, Human()])
    waiting = await network.run("x", budget=Budget(seconds=2))
    assert (await network.resume(waiting.run_id, answers={waiting.questions[0].id: "seven"})).output == 7


async def test_an_idle_network_ends_on_a_real_answer_and_keeps_its_mail_private():
    a, c = peer("a", call("send", to="b", text="secret"), "Waiting.", repeat, "Again."), peer("c", repeat)
    network = Network([c, a, peer("b", "Verdict.")], first="a")
    result = await network.run("x")
    assert result.text.startswith("b: Verdict.")
    await network.run("More.", after=result)
    assert "secret" in str(a.model.requests[-1].messages)  # it remembers what it sent
    assert c.model.requests == []


async def test_a_peer_that_is_asked_can_neither_end_nor_break_the_network():
    def all_heard(request):
        return "\n".join(turn.text for turn in request.last.chain())

    a = peer("a", [call("ask", to="b", text="2+2?"), call("ask", to="c", text="?")], all_heard)
    result = await Network([a, peer("b", call("finish", answer="four")), peer("c", ValueError("down"))]).run("x")
    assert ("four" in result.text, "c could not answer" in result.text, [*result.details["errors"]]) == (
        True,
        True,
        ["c"],
    )


async def test_a_peer_that_is_asked_by_its_only_peer_can_only_answer():
    a, b = peer("a", call("ask", to="b", text="?"), repeat), peer("b", "Yes.")
    await Network([a, b]).run("x")
    assert (offered(a), offered(b)) == (
        {"finish": None, "send": ["b"], "ask": ["b"], "handoff": ["b"]},
        {},
    )


@pytest.mark.parametrize(
    "echoed", ["You can reach these peers with your tools:\n- b, I think", "Name a food for a picnic, please.", "Sent."]
)
async def test_an_echo_is_never_the_answer(echoed):
    a = peer("a", call("finish", answer=echoed), "Bread.")
    assert (await Network([a, peer("b")]).run("Name a food for a picnic, please.")).text == "Bread."


async def test_a_peer_that_only_ever_echoes_its_brief_stops_the_network():
    a = peer("a", lambda request: request.setup.instructions.partition("\n\n")[0])
    assert (await Network([a, peer("b")]).run("x")).reason_code == "invalid_output"


async def test_a_move_that_was_not_offered_is_refused_with_its_reason():
    a, b = peer("a", call("ask", to="b", text="?"), repeat), peer("b", call("ask", to="a", text="?"), "Yes.")
    assert (await Network([a, b]).run("x")).details["deadlocks"] == [["b", "a"]]


async def test_no_mail_is_offered_once_no_turn_is_left_to_read_it():
    a, b = peer("a", call("ask", to="b", text="?"), "Settled."), peer("b", "Yes.")
    assert (await Network([a, b], max_turns=2).run("x")).text == "Settled."
    assert ("ask" in offered(a), offered(a, 1)) == (True, {"finish": None})


async def test_a_peer_who_has_been_asked_the_same_twice_is_no_longer_offered():
    a = peer("a", *[call("ask", to="b", text="?")] * 2, "Settled.")
    await Network([a, peer("b", "Yes.", "Still yes."), peer("c")]).run("x")
    assert (offered(a, 1)["ask"], offered(a, 2)["ask"]) == (["b", "c"], ["c"])


async def test_a_peer_that_has_made_calls_is_never_left_with_no_tools():
    a, b = peer("a", call("ask", to="b", text="?"), "Done."), peer("b", call("ask", to="c", text="?"), "Yes.")
    await Network([a, b, peer("c", "Yes.")], max_turns=3).run("x")
    assert offered(b, 1) == {"finish": None}
