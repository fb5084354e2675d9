"""Conversations through /v1, with the official client."""

import asyncio
import re
from itertools import count

import openai
import pytest
from server.test_api import Held, serving

from moot import Agent, Context, Guardrail, Human, Journal, Network, Pipeline, team, tool
from moot.testing import Fault, MockService, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("either_store")
SYSTEM = {"role": "system", "content": "Be brief."}


class Chat:
    """A client that keeps its history, and sends all of it every time."""

    def __init__(self, api, model, *messages, **options):
        self.api, self.options, self.messages = api, {"model": model, **options}, [*messages]

    async def say(self, text, *, stream=False):
        self.messages.append({"role": "user", "content": text})
        return await self.send(stream=stream)

    async def send(self, *, stream=False):
        self.pieces = []
        async with self.api.openai() as client:
            reply = await client.chat.completions.create(messages=self.messages, stream=stream, **self.options)
            if stream:
                async for last in reply:
                    self.pieces.append(last.choices[0].delta.content or "")
            else:
                last, self.pieces = reply, [reply.choices[0].message.content]
        self.id, self.status = last.id, last.moot["status"]
        self.messages.append({"role": "assistant", "content": "".join(self.pieces)})
        return self.messages[-1]["content"]


def heard(agent):
    return " ".join(turn.text for turn in agent.model.requests[-1].last.chain())


def clerk_with_tickets(tickets):
    """It takes a ticket on the first turn, and never says its number."""

    def take_ticket() -> str:
        return f"ticket-{next(tickets)}"

    def reply(request):
        return call("take_ticket") if request.last.text.endswith("Hi") and not request.last.before else "Noted."

    return Agent("clerk", tools=[take_ticket], model=ScriptedModel(reply), memory="notes")


def clerk_with_refunds(paid, approval=True):
    @tool(approval=approval)
    def refund(amount: int) -> str:
        paid.append(amount)
        return "refunded"

    def reply(request):
        return call("refund", amount=80) if request.last.text.endswith("Refund me") else "Noted."

    return Agent("clerk", tools=[refund], model=ScriptedModel(reply))


async def approve(api):
    [question] = await api("GET", "/api/questions")
    await api("POST", f"/api/runs/{question['run']['id']}/answer", answers={question["id"]: True})
    await api.ended(question["run"]["id"])


async def test_the_answer_is_streamed_while_the_model_is_still_writing():
    draft = Agent("draft", model=ScriptedModel("not for the client"))
    async with serving(Pipeline([draft, Agent("a", model=(model := Held()))], name="p")) as api, api.openai() as client:
        stream = await client.chat.completions.create(
            model="p", messages=[{"role": "user", "content": "go"}], stream=True
        )
        first = (await asyncio.wait_for(anext(stream), 10)).choices[0].delta
        assert (first.role, first.content) == ("assistant", "前半")
        model.go.set()
        assert [chunk.choices[0].delta.content async for chunk in stream] == ["后半", None]


@pytest.mark.parametrize("then", ["Quite another answer.", Fault(400)], ids=["another answer", "a failure"])
async def test_text_from_a_service_that_breaks_off_is_withdrawn_with_an_error(then):
    with MockService(Fault("broken", after="The refund is on its way"), then, token_latency=0.02) as service:
        async with serving(Agent("a", model=service.model())) as api:
            with pytest.raises(openai.APIError, match="withdrawn") as raised:
                await (chat := Chat(api, "a")).say("go", stream=True)
    assert raised.value.code == "withdrawn"
    assert chat.pieces and "The refund is on its way".startswith("".join(chat.pieces))


@pytest.mark.parametrize("stream", [False, True])
async def test_a_blocked_message_is_an_error_that_has_its_reason_code(stream):
    guarded = Agent("a", model=ScriptedModel("hi"), middleware=[Guardrail(task=lambda text: False)])
    async with serving(guarded) as api:
        with pytest.raises(openai.APIError) as raised:
            await Chat(api, "a").say("go", stream=stream)
    assert (raised.value.code, raised.value.body["reason_code"]) == ("stopped", "blocked")


async def test_a_second_attempt_that_begins_with_the_same_text_is_not_doubled():
    with MockService(Fault("broken", after="One two "), "One two three.", token_latency=0.02) as service:
        async with serving(Agent("a", model=service.model())) as api:
            assert await Chat(api, "a").say("go", stream=True) == "One two three."


async def test_sending_a_withdrawn_turn_again_collects_its_answer():
    with MockService("Hello.", Fault("broken", after="It is on its way"), "Sorry.", token_latency=0.02) as service:
        async with serving(Agent("a", model=service.model())) as api:
            await (chat := Chat(api, "a")).say("Hi")
            with pytest.raises(openai.APIError, match="withdrawn"):
                await chat.say("Where is it?", stream=True)
            assert (await chat.send(stream=True), service.calls) == ("Sorry.", 3)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("opening", [[], [SYSTEM]], ids=["plain", "system"])
async def test_an_inner_agent_keeps_its_view_over_a_restart_and_hears_nothing_redacted(stream, opening):
    def redact(text: str) -> str:
        return re.sub(r"\d{16}", "[card]", text)

    desk = Pipeline([redact, clerk := clerk_with_tickets(count())], name="desk")
    async with serving(desk) as api:
        await (chat := Chat(api, "desk", *opening)).say("Hi", stream=stream)
        await chat.say("My card is 4111111111111111", stream=stream)
    async with serving(desk) as chat.api:
        await chat.say("And now?", stream=stream)
    assert "ticket-0" in heard(clerk) and "[card]" in heard(clerk) and "4111" not in heard(clerk)


async def test_a_handoff_stays_in_every_one_of_several_equal_conversations():
    triage = Agent("triage", model=ScriptedModel(lambda _: call("handoff", to="billing", text="Yours.")))
    billing = Agent("billing", model=ScriptedModel(lambda _: "Billing here."))
    async with serving(Network([triage, billing], links={"triage": ["billing"]}, name="desk")) as api:
        chats = [Chat(api, "desk") for _ in range(3)]
        for text in ("A bill", "It is wrong", "Thanks"):
            assert {*await asyncio.gather(*(chat.say(text) for chat in chats))} == {"Billing here."}
    assert len(triage.model.requests) == 3
    assert [info.turn for info in Journal().sessions()] == [3, 3, 3]


@pytest.mark.parametrize("users", [("lin", "wu"), (None, None)])
@pytest.mark.parametrize("same_tickets", [False, True])
async def test_conversations_with_the_same_opening_never_see_each_other(users, same_tickets):
    async with serving(clerk := clerk_with_tickets(iter("00" if same_tickets else "01"))) as api:
        first, second = (Chat(api, "clerk", user=user) for user in users)
        assert await first.say("Hi") == await second.say("Hi")
        await first.say("My code is 1111")
        assert "ticket-1" not in heard(clerk)
        await second.say("My code is 2222")
        assert "1111" not in heard(clerk) and (same_tickets or "ticket-0" not in heard(clerk))
        await first.say("What is my code?")
        assert "1111" in heard(clerk) and "2222" not in heard(clerk)


async def test_of_two_requests_at_once_on_one_history_neither_hears_the_other():
    async with serving(clerk := clerk_with_tickets(count())) as api:
        await (first := Chat(api, "clerk")).say("Hi")
        second = Chat(api, "clerk", *first.messages)
        await asyncio.gather(first.say("My code is 1111"), second.say("My code is 2222"))
        for chat, own, other in ((first, "1111", "2222"), (second, "2222", "1111")):
            await chat.say("What is my code?")
            assert "ticket-0" in heard(clerk) and own in heard(clerk) and other not in heard(clerk)


async def test_a_regenerated_or_edited_turn_branches_from_the_turn_before():
    tickets = count()
    async with serving(clerk := clerk_with_tickets(tickets)) as api:
        await (chat := Chat(api, "clerk")).say("Hi")
        await chat.say("Send it to Paris")
        before = chat.id
        del chat.messages[-1]
        await chat.send()
        assert chat.id != before and heard(clerk).count("Paris") == 1
        del chat.messages[-2:]
        await chat.say("Send it to Rome")
        await chat.say("Thanks")
    assert "ticket-0" in heard(clerk) and "Rome" in heard(clerk) and "Paris" not in heard(clerk)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("opening", [[], [SYSTEM]], ids=["plain", "system"])
async def test_a_waiting_approval_is_a_message_and_the_user_cannot_give_it(stream, opening):
    async with serving(clerk := clerk_with_refunds(paid := [])) as api:
        chat = Chat(api, "clerk", *opening, metadata={"ask_user": "true"})
        assert "waiting for approval of refund" in await chat.say("Refund me", stream=stream)
        assert chat.status == "waiting"
        assert (await chat.say("yes", stream=stream), chat.status, paid) == ("Noted.", "done", [])
        assert "is waiting for a person" in heard(clerk)
        await approve(api)
        await chat.say("Any news?")
    assert paid == [80] and "refunded" in heard(clerk)


async def test_sending_a_waiting_turn_again_asks_for_no_second_approval():
    async with serving(clerk_with_refunds(paid := [])) as api:
        await (chat := Chat(api, "clerk")).say("Hello")
        notice = await chat.say("Refund me")
        del chat.messages[-1]
        assert await chat.send() == notice
        await approve(api)
        del chat.messages[-1]
        assert (await chat.send(), paid) == ("Noted.", [80])


async def test_after_a_failed_turn_the_agent_knows_what_it_did():
    clerk = clerk_with_refunds([], approval=False)
    model = ScriptedModel("Hello.", call("refund", amount=80), Fault(400), "It is done.")
    async with serving(clerk := Agent("clerk", tools=clerk.tools, model=model)) as api:
        await (chat := Chat(api, "clerk")).say("Hi")
        with pytest.raises(openai.UnprocessableEntityError):
            await chat.say("Refund me")
        assert await chat.send() == "It is done."
    assert "refunded" in heard(clerk)


@team
async def asking(task: str, ctx: Context) -> str:
    return f"order {await ctx.ask('Which order?')}, size {await ctx.ask('Which size?')}"


@pytest.mark.parametrize("session", [{}, {"session": "s"}], ids=["by history", "named"])
async def test_the_next_message_answers_a_question_that_is_the_users(session):
    async with serving(asking) as api:
        chat = Chat(api, "asking", metadata={"ask_user": "true", **session})
        replies = [await chat.say(text, stream=True) for text in ("Help", "7", "L")]
    assert replies == ["Which order?", "Which size?", "order 7, size L"]


@pytest.mark.parametrize(("name", "answered"), [("user", True), ("manager", False)])
async def test_only_a_human_called_user_is_the_end_user(name, answered):
    async with serving(Pipeline([Human(name, "Shall we pay?")], name="p")) as api:
        chat = Chat(api, "p")
        assert ("Shall we pay?" in await chat.say("Pay me")) == answered
        await chat.say("yes")
    assert (chat.status == "done") == answered


async def test_a_named_session_needs_no_history_and_belongs_to_its_user():
    async with serving(clerk := clerk_with_tickets(count())) as api:
        for text in ("Hi", "And now?"):
            await Chat(api, "clerk", user="lin", metadata={"session": "lin-42"}).say(text)
        assert "ticket-0" in heard(clerk) and len(Journal().turns("lin-42")) == 2
        for user in ("wu", None):
            with pytest.raises(openai.PermissionDeniedError, match="belongs to another user"):
                await Chat(api, "clerk", user=user, metadata={"session": "lin-42"}).say("Who am I?")


async def test_two_messages_that_begin_a_named_session_at_once_are_both_kept():
    async with serving(clerk := clerk_with_tickets(count())) as api:
        await asyncio.gather(*(Chat(api, "clerk", SYSTEM, metadata={"session": "s"}).say(t) for t in ("One", "Two")))
    assert [heard(clerk).count(text) for text in ("Be brief.", "One", "Two")] == [1, 1, 1]


async def test_a_chat_whose_session_was_deleted_goes_on_from_its_history_alone():
    async with serving(clerk := clerk_with_tickets(count())) as api:
        await (chat := Chat(api, "clerk")).say("Hi")
        await api("DELETE", f"/api/sessions/{Journal().sessions()[0].session}")
        await chat.say("And now?")
    assert "Noted." in heard(clerk) and "ticket-0" not in heard(clerk)


@pytest.mark.parametrize("options", [{"user": "lin"}, {"extra_headers": {"x-stainless-retry-count": "1"}}])
async def test_sending_a_first_message_again_repeats_no_side_effect(options):
    tools = clerk_with_refunds(paid := [], approval=False).tools
    model = ScriptedModel(call("refund", amount=80), Fault(400), "It is done.")
    async with serving(clerk := Agent("clerk", tools=tools, model=model)) as api:
        with pytest.raises(openai.UnprocessableEntityError):
            await (chat := Chat(api, "clerk", **options)).say("Refund me")
        assert await chat.send() == "It is done."
    assert paid == [80]
    assert "refunded" in heard(clerk)


async def test_a_chinese_user_is_told_in_chinese_that_an_approval_waits():
    async with serving(clerk_with_refunds([])) as api:
        assert "正在等待对 refund 的审批" in await Chat(api, "clerk").say("请把这笔订单的钱退给我。Refund me")
