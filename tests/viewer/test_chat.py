"""Talking to a team in the viewer."""

import asyncio
import json
from pathlib import Path

import pytest
from playwright.async_api import expect
from server.test_api import echo
from tiny_model import TINY
from viewer.browser import HOSTILE
from viewer.people import aim, downloaded, lose_next_reply, press, viewing, visit
from viewer.test_questions import refunds

from moot import Agent, Context, Human, Model, Parallel, Pipeline, tool
from moot.testing import ScriptedModel

NOTES = {"name": "笔记.txt", "mimeType": "text/plain", "buffer": "预算是 42 元".encode()}
LINES = "".join(f"Line **{number}** 😀\n\n" for number in range(60))
GAP = "box => box.scrollHeight - box.scrollTop - box.clientHeight"


class Dictated:
    """A model that writes the pieces that it is given, up to a None."""

    def __init__(self):
        self.pieces, self.heard = asyncio.Queue(), []

    def write(self, *pieces):
        for piece in pieces:
            self.pieces.put_nowait(piece)

    async def complete(self, request):
        self.heard.append(request.last.text)
        text = ""
        while (piece := await self.pieces.get()) is not None:
            request.on_text(piece)
            text += piece
        return text


def historian():
    """It answers with all that the person has said."""
    model = ScriptedModel(lambda request: " | ".join(each.text for each in request.last.chain() if each.role == "user"))
    return Agent("historian", model=model)


async def say(page, text, label="Message"):
    await page.get_by_label(label, exact=True).fill(text)
    await page.keyboard.press("Enter")


async def runs_of(client):
    return (await client("GET", "/api/runs"))["runs"]


@pytest.mark.slow
async def test_a_chat_with_a_chosen_team_takes_files_remembers_and_is_listed(browsing, either_store):
    async with viewing(browsing, echo(), historian()) as (client, page):
        await visit(page, "#/chat")
        await page.get_by_role("radio", name="historian").check()
        await page.get_by_label("Attach files").set_input_files(NOTES)
        await say(page, "Read this")
        await expect(page.locator(".answer")).to_contain_text("预算是 42 元")
        await expect(page.locator(".mine")).to_have_text("Read this笔记.txt")

        await page.get_by_label("Message").fill(HOSTILE)
        for composing in ({"isComposing": True}, {"keyCode": 229}):
            await page.get_by_label("Message").dispatch_event("keydown", {"key": "Enter", **composing})
        await page.get_by_role("link", name="New chat").click()
        await expect(page.get_by_role("heading", name="New chat")).to_be_visible()
        await page.locator(".chat-entry").click()
        await expect(page.get_by_label("Message")).to_have_value(HOSTILE)
        assert len(await runs_of(client)) == 1
        await page.get_by_label("Message").press("Enter")
        await expect(page.locator(".answer").nth(1)).to_contain_text("Read this")
        await expect(page.locator(".answer strong")).to_have_text("bold")
        await expect(page.get_by_label("Message")).to_have_value("")
        await expect(page.locator("main img, main script, a[href^='javascript']")).to_have_count(0)


async def test_markdown_streams_and_the_end_is_followed_only_by_a_reader_who_is_there(browsing):
    async with viewing(browsing, Agent("writer", model=(model := Dictated()))) as (_, page):
        await visit(page, "#/chat")
        await say(page, "Write")
        model.write(LINES)
        await expect(page.locator(".growing strong").last).to_have_text("59")
        await expect(page.locator(".growing strong").last).to_be_in_viewport()
        await (box := page.get_by_role("log")).evaluate("box => { box.scrollTop = 300 }")
        before = await page.locator(".theirs strong").nth(12).bounding_box()
        model.write("# More\n\n")
        await expect(page.locator(".growing h1")).to_have_text("More")
        model.write("The end.", None)
        await expect(page.locator(".answer")).to_contain_text("The end.")
        assert await page.locator(".theirs strong").nth(12).bounding_box() == before
        await expect(page.locator(".theirs")).to_have_count(1)
        await page.get_by_role("button", name="Jump to the latest").click()
        assert await box.evaluate(GAP) <= 1


@pytest.mark.slow
async def test_a_live_turn_is_steered_once_despite_a_lost_reply_and_another_is_stopped(browsing):
    async with viewing(browsing, Agent("writer", model=(model := Dictated()))) as (client, page):
        await visit(page, "#/chat")
        await say(page, "Write")
        model.write("In dollars")
        await expect(page.locator(".growing")).to_have_text("In dollars")
        await lose_next_reply(page, "**/steer")
        await say(page, "Use yuan")
        await expect(page.get_by_text("It is safe to send again.")).to_be_visible()
        await expect(page.locator("#away")).to_be_hidden()
        await page.keyboard.press("Enter")
        await expect(page.get_by_label("Message")).to_have_value("")
        model.write(None, "In yuan", None)
        await expect(page.locator(".answer .markdown")).to_have_text("In yuan")
        await page.reload()
        await expect(page.locator(".bubble")).to_have_text(["Write", "Use yuan"])
        assert "Use yuan" in model.heard[1]

        await say(page, "Again")
        await press(page, "Stop")
        await expect(page.locator(".turn .pill")).to_have_text("stopped")
        assert [run["status"] for run in await runs_of(client)] == ["stopped", "done"]


@pytest.mark.slow
async def test_a_question_holds_still_and_is_answered_while_another_branch_writes(browsing):
    desk = Parallel([Agent("writer", model=(model := Dictated())), refunds(paid := [])], name="desk")
    phone = {"viewport": {"width": 390, "height": 800}, "locale": "zh-CN"}
    async with viewing(browsing, desk, **phone) as (_, page):
        await visit(page, "#/chat")
        await say(page, "订单 A-1", "消息")
        middle = await aim(approve := page.get_by_role("button", name="批准"))
        model.write(LINES)
        await expect(page.locator(".growing strong")).to_have_count(60)
        assert await aim(approve) == middle
        await page.mouse.click(*middle)
        await expect(page.locator(".question")).to_contain_text("Ada 已批准")
        await expect(page.locator(".theirs").last).to_contain_text("Done.")
        assert paid == ["订单 A-1"]
        model.write(None)
        await expect(page.locator(".answer")).to_contain_text("Line 59")
        assert await page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.slow
async def test_data_is_not_read_as_markdown_and_a_result_and_its_files_are_taken_away(browsing):
    async def work(text: str, ctx: Context):
        (report := Path("报告.txt").resolve()).write_text("二十四", encoding="utf-8")
        ctx.emit("file", str(report))
        return {"sum": "2*3*4", "id": 1234567890123456789}

    team = Pipeline([tool(work)], name="sums")
    async with viewing(browsing, team, permissions=["clipboard-read", "clipboard-write"]) as (_, page):
        await visit(page, "#/chat")
        await say(page, "Multiply")
        await expect(answer := page.locator(".answer")).to_contain_text('"2*3*4"')
        text = await downloaded(page, answer.get_by_role("button", name="Download", exact=True))
        assert json.loads(text) == {"sum": "2*3*4", "id": 1234567890123456789}
        await answer.get_by_role("button", name="Copy").click()
        await expect(answer.locator("[data-copied]")).to_have_count(1)
        assert await page.evaluate("navigator.clipboard.readText()") == text
        assert await downloaded(page, answer.get_by_role("button", name="Download 报告.txt")) == "二十四"


@pytest.mark.slow
async def test_a_start_whose_reply_was_lost_is_retried_without_a_second_run_and_is_replied_to(browsing):
    async with viewing(browsing, historian()) as (client, page):
        await visit(page, "#/start")
        await page.get_by_label("Task").fill("First")
        await page.get_by_label("Attach files").set_input_files(NOTES)
        await lose_next_reply(page, "**/api/runs")
        await page.get_by_role("button", name="Start").click()
        await expect(page.get_by_text("It is safe to send again.")).to_be_visible()
        await page.reload()
        await expect(page.get_by_text("Attach these again: 笔记.txt")).to_be_visible()
        await page.get_by_label("Attach files").set_input_files(NOTES)
        await page.get_by_role("button", name="Start").click()
        await expect(page.locator(".answer")).to_contain_text("预算是 42 元")
        assert len(await runs_of(client)) == 1

        await page.get_by_role("textbox", name="Reply").fill("Second")
        await page.keyboard.press("Control+Enter")
        await expect(page.locator(".answer")).to_contain_text("| Second")
        await expect(page.locator(".answer")).to_contain_text("First")


@pytest.mark.slow
async def test_a_message_edited_after_a_lost_reply_tells_of_the_run_that_it_started(browsing):
    async with viewing(browsing, echo()) as (client, page):
        await visit(page, "#/chat")
        await lose_next_reply(page, "**/api/runs")
        await say(page, "Pay 10")
        await expect(page.get_by_text("It is safe to send again.")).to_be_visible()
        await expect(page.locator("#away")).to_be_hidden()
        await say(page, "Pay 100")
        await expect(page.get_by_role("link", name="Open that run")).to_be_visible()
        assert [run["task"] for run in await runs_of(client)] == ["Pay 10"]


async def test_a_chat_with_the_local_model(browsing):
    model = Model(f"local:{TINY.name}", temperature=0, max_tokens=24)
    async with viewing(browsing, Agent("guide", "Answer in one short sentence.", model=model)) as (_, page):
        await visit(page, "#/chat")
        await say(page, "What is the capital of France?")
        await expect(page.locator(".answer")).to_contain_text("Paris", timeout=180_000)


@pytest.mark.slow
async def test_what_is_typed_while_a_chat_begins_is_in_its_box(browsing):
    async with viewing(browsing, echo()) as (_, page):
        held = asyncio.Queue()
        await page.route("**/api/runs", held.put)
        await visit(page, "#/chat")
        await say(page, "Hello")
        await page.keyboard.type("And ")
        await (await held.get()).continue_()
        await expect(page.locator(".answer")).to_contain_text("Hello")
        await page.keyboard.type("more")
        await expect(page.get_by_label("Message")).to_have_value("And more")
        await page.get_by_role("link", name="New chat").click()
        await expect(page.get_by_label("Message")).to_have_value("")


@pytest.mark.slow
async def test_words_typed_under_a_question_can_be_its_answer(browsing):
    async with viewing(browsing, Pipeline([Human("editor"), echo()], name="desk")) as (client, page):
        await visit(page, "#/chat")
        await say(page, "Which colour?")
        await expect(page.locator(".question")).to_be_visible()
        await say(page, "Blue")
        await press(page, "Send it as the answer")
        await expect(page.locator(".answer")).to_contain_text("Blue")
        await expect(page.get_by_label("Message")).to_have_value("")
        assert len(await runs_of(client)) == 1

        await say(page, "Which size?")
        await expect(page.locator(".question.waiting")).to_be_visible()
        await say(page, "Never mind")
        await expect(page.get_by_text("a message does not answer it")).to_be_visible()
        await page.keyboard.press("Enter")
        await expect(page.locator(".turn")).to_have_count(3)


@pytest.mark.slow
async def test_a_message_sent_under_a_waiting_approval_comes_into_view(browsing):
    clerk = refunds([])
    async with viewing(browsing, clerk, viewport={"width": 390, "height": 800}) as (_, page):
        await visit(page, "#/chat")
        await say(page, "A-1")
        await expect(page.locator(".question")).to_be_visible()
        await say(page, "B-2")
        await expect(page.locator(".turn").nth(1)).to_be_in_viewport(ratio=0.3)


async def test_files_sent_during_a_turn_are_the_next_turn(browsing):
    async with viewing(browsing, Agent("writer", model=(model := Dictated()))) as (_, page):
        await visit(page, "#/chat")
        await say(page, "Write")
        await expect(page.get_by_role("button", name="Stop")).to_be_visible()
        await page.get_by_label("Attach files").set_input_files(NOTES)
        await expect(page.get_by_text("It waits to be the next turn.")).to_be_visible()
        await say(page, "Read this")
        await expect(page.locator(".turn")).to_have_count(2)
        model.write("One", None, "Two", None)
        await expect(page.locator(".answer .markdown")).to_have_text(["One", "Two"])
        assert "预算是 42 元" in model.heard[1]


async def test_arithmetic_in_prose_keeps_its_asterisks(browsing):
    async with viewing(browsing, echo()) as (_, page):
        await visit(page, "#/chat")
        await say(page, "2*3*4 is *24*, and **2**10 < 2**11**")
        await expect(page.locator(".answer em")).to_have_text("24")
        await expect(page.locator(".answer strong")).to_have_text("2**10 < 2**11")
        await expect(page.locator(".answer")).to_contain_text("2*3*4 is 24")
