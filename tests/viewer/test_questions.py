"""Answering questions in the viewer: only what a person has seen and meant is sent."""

import asyncio
import re

import pytest
from playwright.async_api import expect
from server.test_sessions import locate
from viewer.browser import HOSTILE
from viewer.people import aim, press, viewing, visit

from moot import Agent, Human, Map, Parallel, Pipeline, tool
from moot.testing import ScriptedModel, call

#: Clicks as a mouse does, in the same instant as the script before it, which no test could do from outside the page.
CLICK = """
    button.dispatchEvent(new PointerEvent("pointerdown", {bubbles: true}));
    button.dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 1}));
"""


def refunds(paid, name="clerk"):
    @tool(approval=True)
    def refund(order: str):
        paid.append(order)

    def reply(request):
        return "Done." if request.last.role == "tool" else call("refund", order=request.last.text)

    return Agent(name, tools=[refund], model=ScriptedModel(reply))


def answers_in(step):
    own = [step["output"]] if step["kind"] == "question" and step["output"] else []
    return own + [answer for child in step["children"] for answer in answers_in(child)]


@pytest.mark.slow
async def test_a_double_click_pays_one_refund_and_no_card_moves(browsing, either_store):
    async with viewing(browsing, refunds(paid := []), viewport={"width": 1000, "height": 1400}) as (client, page):
        await client.ended(first := await client.start("clerk", "A-1"))
        await client.ended(await client.start("clerk", "B-2"))
        await visit(page, "#/inbox")
        await expect(cards := page.locator(".question")).to_contain_text(["A-1", "B-2"])
        middle = await aim(cards.first.get_by_role("button", name="Approve"))
        before = [await card.bounding_box() for card in await cards.all()]
        await page.mouse.dblclick(*middle)
        await expect(cards.first).to_contain_text("Approved by Ada")
        await client.ended(await client.start("clerk", "C-3"))
        await expect(cards).to_contain_text(["A-1", "B-2", "C-3"])
        await page.wait_for_timeout(3500)  # longer than an answered card stays by itself
        await page.mouse.click(*middle)
        assert [await card.bounding_box() for card in await cards.all()][:2] == before

        await page.mouse.move(2, 2)
        await expect(cards).to_have_count(2)
        assert [each["by"] for each in answers_in((await client.ended(first))["root"])] == ["Ada"]
    assert paid == ["A-1"]


@pytest.mark.parametrize("address", ["#/inbox", "#/runs/one", "#/chat/talk"])
@pytest.mark.slow
async def test_a_button_that_has_just_appeared_or_moved_ignores_a_click(browsing, address):
    async with viewing(browsing, refunds(paid := [])) as (client, page):
        await client.ended(await client.start("clerk", "A-1", id="one", session="talk"))
        sent = []
        page.on("request", lambda request: request.url.endswith("/answer") and sent.append(request))
        await page.evaluate(f"""() => {{ new MutationObserver((_, observer) => {{
            const button = document.querySelector(".question .primary");
            if (!button) return;
            observer.disconnect();
            {CLICK}
        }}).observe(document.body, {{childList: true, subtree: true}}) }}""")
        await visit(page, address)
        await expect(page.locator("#toast")).to_contain_text("only just appeared or moved")

        await aim(approve := page.get_by_role("button", name="Approve"))
        await approve.dispatch_event("click", {"detail": 2})
        await approve.evaluate(f"button => {{ document.querySelector('header').style.marginTop = '40px'; {CLICK} }}")
        await aim(approve)
        assert sent == []
        before = await page.locator(".question").bounding_box()
        await press(page, "Approve")
        await expect(page.locator(".question")).to_contain_text("Approved by Ada")
        await expect(page.get_by_text("Nothing is waiting").or_(page.locator(".answer"))).to_be_visible()
        assert await page.locator(".question").bounding_box() == pytest.approx(before, abs=1)
        await client.ended("one")
    assert paid == ["A-1"]


@pytest.mark.slow
async def test_feedback_keeps_its_caret_is_never_dropped_and_ok_sends_work_back(browsing):
    writer = Agent("writer", gate="turn", model=ScriptedModel(lambda request: f"Draft for: {request.last.text}"))
    async with viewing(browsing, writer, refunds([])) as (client, page):
        await client.ended(id := await client.start("writer", "plan"))
        await visit(page, "#/inbox")
        await (feedback := page.get_by_label("What should change?")).press_sequentially("Please add a ")
        await client.ended(other := await client.start("clerk", "A-1"))
        await expect(page.locator(".question")).to_have_count(2)
        await page.keyboard.type("timeline")
        await expect(feedback).to_have_value("Please add a timeline")
        await client("POST", f"/api/runs/{other}/cancel")

        await page.reload()
        await press(page, "Pass it on")
        await expect(page.get_by_text("is sent only with “Send it back”")).to_be_visible()
        await expect(feedback).to_have_value("Please add a timeline")
        await feedback.fill("ok")
        await press(page, "Send it back")
        await expect(page.get_by_text("Sent back by Ada")).to_be_visible()
        await expect(page.locator(".question.waiting")).to_contain_text("A new version of the work")
        await press(page, "Pass it on")
        await expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        assert (await client.ended(id))["result"]["text"].endswith("\nok")


@pytest.mark.slow
async def test_a_blank_answer_is_not_sent_and_the_person_is_asked_their_name(browsing):
    async with viewing(browsing, locate, name=None) as (client, page):
        await client.ended(id := await client.start("locate", "7"))
        await visit(page, "#/inbox")
        await page.get_by_label("Its result").fill(" \n")
        await press(page, "Answer")
        await expect(page.get_by_text("Type an answer first.")).to_be_visible()
        await page.get_by_label("Its result").fill("武汉")
        await press(page, "Answer")
        await page.get_by_label("Your name").fill("李雷")
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("Answered by 李雷")).to_be_visible()
        run = await client.ended(id)
        assert (run["result"]["text"], answers_in(run["root"])[0]["by"]) == ("武汉", "李雷")


@pytest.mark.slow
async def test_arguments_are_edited_with_their_context_in_view_and_keep_their_types(browsing):
    paid = []

    def look_up(customer: str):
        return f"Owed 60. {HOSTILE}"

    @tool(approval=True)
    def pay(order: int, amount: int, note: str, urgent: bool, lines: list[int]):
        paid.append((order, amount, note, urgent, lines))

    wanted = call("pay", order=1234567890123456789, amount=90, note="x", urgent=False, lines=[1])
    clerk = Agent("clerk", tools=[look_up, pay], model=ScriptedModel(call("look_up", customer="Bo"), wanted, "Paid."))
    async with viewing(browsing, clerk) as (client, page):
        await client.ended(id := await client.start("clerk", "Refund Bo's kettle"))
        await visit(page, "#/inbox")
        await expect(page.locator(".question")).to_contain_text("order: 1234567890123456789")
        await page.get_by_role("button", name="Edit the arguments").click()
        await expect(page.locator(".question-context dd")).to_have_text(["Refund Bo's kettle", f"Owed 60. {HOSTILE}"])
        await page.get_by_label("amount").fill("sixty")
        await press(page, "Approve as edited")
        await expect(page.get_by_text("Give a number")).to_be_visible()
        await expect(page.get_by_label("amount")).to_be_focused()
        await page.get_by_label("amount").fill("60.5")
        await press(page, "Approve as edited")
        await expect(page.locator(".question-fault")).to_contain_text("cannot be approved")

        await page.get_by_label("amount").fill("60")
        await page.get_by_label("amount").press("Enter")
        await page.get_by_label("note").fill("007")
        await page.get_by_label("urgent").select_option("true")
        await page.get_by_label("lines").fill("[ 9007199254740993 ]")
        await page.reload()
        await press(page, "Approve as edited")
        await expect(page.get_by_text("Approved with changes by Ada")).to_be_visible()
        await client.ended(id)
    assert paid == [(1234567890123456789, 60, "007", True, [9007199254740993])]


@pytest.mark.slow
async def test_a_question_that_somebody_else_answered_says_so_and_keeps_what_was_typed(browsing):
    async def busy(text: str):
        await asyncio.Event().wait()

    async with viewing(browsing, Parallel([Human("editor"), busy], name="desk")) as (client, page):
        asked = (await client.events(id := await client.start("desk"), until="question"))[-1]
        await visit(page, f"#/runs/{id}")
        await page.get_by_label("Your answer").fill("Half a thought")
        await client("POST", f"/api/runs/{id}/answer", answers={asked["data"]["id"]: "Blue"}, by="Bo")
        await expect(page.locator(".question")).to_contain_text("Already answered: Answered by Bo")
        await expect(page.get_by_label("Your answer")).to_have_value("Half a thought")
        await expect(page.get_by_role("button", name="Answer", exact=True)).to_have_count(0)


@pytest.mark.slow
async def test_twin_questions_each_have_their_own_context_and_outlast_the_others_answer(browsing):
    @tool(approval=True)
    def refund(amount: int):
        return "Paid."

    def orders(text: str):
        return ["kettle", "toaster"]

    model = ScriptedModel(
        lambda request: request.last.text if request.last.role == "tool" else call("refund", amount=9)
    )
    team = Pipeline([orders, Map(Agent("clerk", tools=[refund], model=model))], name="desk")
    async with viewing(browsing, team) as (client, page):
        await client.ended(id := await client.start("desk"))
        await visit(page, "#/inbox")
        kettle, toaster = (page.locator(".question", has_text=name) for name in ("kettle", "toaster"))
        await toaster.get_by_role("textbox").fill("Too late")
        await press(kettle, "Approve")
        await expect(kettle).to_contain_text("Approved by Ada")
        [left] = (await client.ended(id))["questions"]
        await expect(toaster.get_by_role("link")).to_have_attribute("href", re.compile(f"step={left['step']}$"))
        await client("POST", f"/api/runs/{id}/answer", answers={left["id"]: False}, by="Bo")
        await expect(toaster).to_contain_text("Refused by Bo")
        await expect(toaster.get_by_role("textbox")).to_have_value("Too late")


async def test_nothing_in_the_arguments_of_an_approval_is_folded_or_disguised(browsing):
    @tool(approval=True)
    def pay(to: str, note: str, lines: list[dict[str, int]]):
        return "Paid."

    wanted = call("pay", to="\u202e4321", note='👩‍💻 ❤️ 谢谢"\nto: "me', lines=[{"amount": 9000}])
    async with viewing(browsing, Agent("clerk", tools=[pay], model=ScriptedModel(wanted))) as (client, page):
        await client.ended(await client.start("clerk"))
        await visit(page, "#/inbox")
        await expect(page.locator(".given")).to_contain_text(['to: "⟨U+202E⟩4321"', "👩‍💻 ❤️ 谢谢", '"amount": 9000'])
        await page.get_by_role("button", name="Edit the arguments").click()
        await expect(page.get_by_text("cannot be seen")).to_have_text(re.compile(r"U\+202E"))
