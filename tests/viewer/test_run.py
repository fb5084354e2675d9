"""A run's page: the tree, the detail, following a live run, forking, and the dialogs that act on a run."""

import asyncio
import re
from contextlib import asynccontextmanager, suppress

import pytest
from playwright.async_api import expect
from server.test_api import echo, serving
from viewer.browser import HOSTILE
from viewer.people import lose_next_reply

import moot
from moot import Agent, Budget, Graph, Human, Journal, Map, Model, MootError, Node, Parallel, Pipeline, tool
from moot.evaluation import Evaluation
from moot.testing import Fault, MockService, ScriptedModel, call

pytestmark = pytest.mark.slow

WIDE, PHONE = {"width": 1400, "height": 900}, {"width": 390, "height": 780}


@pytest.fixture
def opened(browsing):
    @asynccontextmanager
    async def opened(client, id, viewport=WIDE, **options):
        async with browsing(f"{client.url}/#token=secret", viewport=viewport, **options) as page:
            await page.wait_for_url(lambda url: "token" not in url)
            await page.goto(f"{client.url}/#/runs/{id}")
            await expect(page.get_by_role("tree")).to_be_visible()
            yield page

    return opened


def status(page):
    return page.locator(".run-head .pill")


def row(page, text):
    return page.get_by_role("treeitem").filter(has_text=text)


def press(within, name):
    return within.get_by_role("button", name=name, exact=True).click()


class Writer:
    """A model that streams what it is given, until it is given None."""

    name = "writer-model"

    def __init__(self):
        self.pieces = asyncio.Queue()

    async def complete(self, request):
        while piece := await self.pieces.get():
            request.on_text(piece)
        return "草稿"


async def test_the_tab_and_the_step_have_addresses_and_the_tree_follows_the_keyboard(opened):
    flow = Pipeline([echo("first"), echo("second")], name="flow")
    await flow.run("hello", id="r")
    async with serving(flow) as client, opened(client, "r") as page:
        title = page.locator(".detail-head h2")
        await row(page, "second").click()
        await page.get_by_role("tab", name="Cost").click()
        await page.reload()
        await expect(title).to_have_text("second")
        await expect(page.get_by_role("tab", selected=True)).to_have_text("Cost")
        await page.go_back()
        await expect(page.get_by_role("tab", selected=True)).to_have_text("Conversation")
        other = await page.context.new_page()
        await other.goto(page.url)
        await expect(other.locator(".detail-head h2")).to_have_text("second")
        await other.close()

        await page.get_by_role("tree").press("ArrowLeft")
        await expect(page.get_by_role("treeitem")).to_have_count(4)
        for key in "ArrowLeft", "ArrowDown", "ArrowRight":
            await page.keyboard.press(key)
        await expect(page.locator(".detail")).to_contain_text("Your name is first.")
        await page.keyboard.press("Escape")
        await expect(title).to_have_count(0)
        await page.goto(f"{client.url}/#/runs/r?step=999")
        await expect(title).to_have_text("This run has no such step")


async def test_a_long_run_draws_few_rows_and_any_step_is_found(opened):
    batch = Map(tool(lambda n: f"<{n}>", name="work"), name="batch")
    await batch.run([*range(1, 501)], id="r")
    async with serving(batch) as client, opened(client, "r") as page:
        assert await page.get_by_role("treeitem").count() < 120
        await page.get_by_role("tree").press("End")
        await expect(page.get_by_role("treeitem", selected=True)).to_contain_text("item 500")
        await expect(page.get_by_role("treeitem", selected=True)).to_be_in_viewport()
        await page.get_by_label("Find a step").press_sequentially("<377>")
        await row(page, "item 377").click()
        await expect(page.locator(".detail .plain").last).to_have_text("<377>")
        await expect(page.get_by_role("treeitem")).to_have_count(3)


async def test_a_failure_leads_to_its_traceback_and_text_stays_text(opened):
    def divide(text: str) -> float:
        return len(text) / 0

    flow = Pipeline([Agent(HOSTILE, model=ScriptedModel(HOSTILE)), divide], name="flow")
    with pytest.raises(MootError):
        await flow.run(HOSTILE, id="r")
    permissions = ["clipboard-read", "clipboard-write"]
    async with serving(flow) as client, opened(client, "r", permissions=permissions) as page:
        await expect(page.locator(".notice h2").first).to_have_text("flow › divide failed")
        await page.get_by_role("link", name="Inspect").first.click()
        await expect(page.locator(".traceback")).to_contain_text("return len(text) / 0")
        await press(page.locator(".traceback"), "Copy")
        await expect(page.locator(".traceback [data-copied]")).to_be_visible()
        assert "ZeroDivisionError" in await page.evaluate("navigator.clipboard.readText()")
        await row(page, "model scripted").click()
        await expect(page.locator(".detail .plain").filter(has_text=HOSTILE).first).to_be_visible()
        await expect(page.locator("main img, main script, a[href^='javascript']")).to_have_count(0)


async def test_a_call_names_the_model_that_answered_and_those_that_failed(opened):
    with MockService(Fault(402, "no credit")) as poor, MockService("fine") as rich:
        spare = Model("spare", base_url=rich.url, api_key="k", temperature=0.25, max_tokens=77)
        agent = Agent("a", model=Model("main", base_url=poor.url, api_key="k", temperature=0.9, fallbacks=[spare]))
        await agent.run("x", id="r")
    async with serving() as client, opened(client, "r") as page:
        await row(page, "model").click()
        await expect(page.locator(".answered-by b")).to_have_text("spare")
        for text in "Failed before it: main", "temperature: 0.25", "max_tokens: 77", "no credit":
            await expect(page.locator(".detail")).to_contain_text(text)


async def test_a_node_whose_retry_succeeded_is_done_but_a_failed_item_is_not_hidden(opened):
    flaky = Agent("flaky", model=ScriptedModel(Fault(400, "no"), "fine"))
    await Graph({"flaky": Node(flaky, retries=1, backoff=0)}).run("x", id="graph")
    await Map(tool(lambda n: 1 / n, name="item"), max_parallel=1, on_error="keep").run([1, 0, 2], id="batch")
    async with serving() as client, opened(client, "graph") as page:
        await expect(page.locator(".node.done")).to_contain_text("flaky")
        await expect(page.locator(".diagram .failed")).to_have_count(0)
        await expect(page.locator(".tree .failed").first).to_be_visible()
        await page.goto(f"{client.url}/#/runs/batch")
        await expect(page.locator(".node.failed")).to_contain_text("item")


@pytest.mark.parametrize("viewport", [WIDE, PHONE], ids=["wide", "phone"])
async def test_a_live_run_streams_in_place_ticks_is_steered_and_is_answered(opened, viewport):
    writer, editor = Writer(), ScriptedModel("# 定稿")
    flow = Pipeline([Agent("writer", model=writer), Human("boss"), Agent("editor", model=editor)], name="flow")
    async with serving(flow) as client, opened(client, await client.start("flow"), viewport) as page:
        writer.pieces.put_nowait("正在😀")
        await expect(page.locator(".speaker .streaming")).to_have_text("正在😀")
        clock = row(page, "writer-model").locator(".number")
        await expect(clock).not_to_have_text(await clock.inner_text())

        places = "[...document.querySelectorAll('main button, [role=tab]')].map((e) => e.getBoundingClientRect().y)"
        await page.get_by_label("Steer the run").press_sequentially("Please add a ")
        before = await page.evaluate(places)
        writer.pieces.put_nowait("起草\n" * 80 + "完")
        await expect(page.locator(".speaker .streaming")).to_contain_text("完")
        assert await page.evaluate(places) == before
        await page.keyboard.type("timeline\n")
        await expect(page.get_by_text("Sent: Please add a timeline")).to_be_visible()
        await expect(page.get_by_label("Steer the run")).to_have_value("")

        writer.pieces.put_nowait(None)
        writer.pieces.put_nowait(None)  # it is called again, to hear the message
        await expect(status(page)).to_have_text("waiting")
        await page.get_by_label("Your answer").fill("可以")
        await page.keyboard.press("Control+Enter")
        await page.get_by_role("dialog").get_by_role("textbox").fill("Ada")
        await page.keyboard.press("Enter")
        await expect(page.locator(".answer")).to_contain_text("定稿")
        await expect(page.get_by_role("textbox", name="Reply")).to_be_visible()
        assert await page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        await row(page, "editor").click()
        await expect(page.locator(".detail-head")).to_be_in_viewport()
        await expect(page.get_by_role("treeitem", selected=True)).to_be_in_viewport()


async def test_a_fork_edits_an_output_and_is_safe_to_send_again(opened, either_store):
    def order(text: str) -> dict:
        return {"id": 1234567890123456789, "sum": "2*3*4"}

    @tool(idempotent=True)
    def confirm(order: dict) -> dict:
        return order

    flow = Pipeline([order, confirm], name="flow")
    await flow.run("x", id="r")

    async with serving(flow) as client, opened(client, "r") as page:
        await expect(page.locator(".answer")).to_contain_text('"2*3*4"')
        await row(page, "order").first.click()
        await press(page, "Fork from here")
        dialog = page.get_by_role("dialog")
        output = dialog.get_by_label("Output, as JSON")
        given = await output.input_value()
        await output.fill("{oops")
        await press(dialog, "Start the fork")
        await expect(dialog.get_by_role("alert")).to_contain_text("not valid JSON")

        await output.fill(given.replace("2*3*4", "二十四"))
        await lose_next_reply(page, "**/fork")
        await press(dialog, "Start the fork")
        await expect(dialog.get_by_role("alert")).to_contain_text("server")
        await expect(page.locator("#away")).to_be_hidden()
        await press(dialog, "Start the fork")
        await expect(page.locator(".answer")).to_contain_text('id: 1234567890123456789sum: "二十四"')
        [fork] = {run.id for run in Journal().list()} - {"r"}
        await expect(page.get_by_role("link", name="From run r")).to_have_attribute("href", "#/runs/r")
        await page.get_by_role("link", name="Compare with it").click()
        assert page.url.endswith(f"#/compare/r/{fork}")


async def test_a_step_is_taken_again_and_what_came_before_is_kept(opened):
    first, second = ScriptedModel("draft"), ScriptedModel("one", "two")
    flow = Pipeline([Agent("a", model=first), Agent("b", model=second)], name="flow")
    await flow.run("x", id="r")
    async with serving(flow) as client, opened(client, "r") as page:
        await row(page, "model").last.click()
        await press(page, "Take this step again")
        await press(page, "Start the fork")
        await expect(page.locator(".answer")).to_contain_text("two")
        await row(page, "model").first.click()
        await expect(page.locator(".detail")).to_contain_text("reused from an earlier run")
    assert len(first.requests) == 1


async def test_a_budget_is_raised_in_a_dialog_that_checks_the_number(opened):
    pair = Pipeline([echo("a"), echo("b")], name="pair")
    await pair.run("x", id="r", budget=Budget(calls=1))
    async with serving(pair) as client, opened(client, "r") as page:
        await expect(page.locator(".node.stopped")).to_contain_text("b")
        await press(page, "Resume")
        dialog = page.get_by_role("dialog")
        for typed, fault in ("lots", "above 1"), ("2.5", "whole number"), ("1", "above 1"):
            await dialog.get_by_label("New limit on model calls").fill(typed)
            await press(dialog, "Resume")
            await expect(dialog.get_by_role("alert")).to_contain_text(fault)
        await dialog.get_by_label("New limit on model calls").fill("10,000")
        await press(dialog, "Resume")
        await expect(status(page)).to_have_text("done")


async def test_a_run_is_resumed_after_a_members_own_budget_was_raised(opened):
    def clerk(calls):
        model = ScriptedModel(lambda request: "found" if request.last.role == "tool" else call("look"))
        agent = Agent("clerk", tools=[tool(lambda: "x", name="look")], model=model, budget=Budget(calls=calls))
        return Pipeline([agent], name="desk")

    await clerk(1).run("x", id="r")
    async with serving(clerk(5)) as client, opened(client, "r") as page:
        await press(page, "Resume")
        await expect(page.get_by_role("dialog")).to_contain_text("A member's own budget")
        await press(page.get_by_role("dialog"), "Resume")
        await expect(page.locator(".answer")).to_contain_text("found")
        await row(page, "desk").click()
        await expect(page.locator(".pause-note")).to_contain_text("Paused for")


async def test_cancelling_and_deleting_ask_first(opened):
    async with serving(Agent("a", model=Writer())) as client, opened(client, id := await client.start("a")) as page:
        await press(page, "Cancel")
        await page.keyboard.press("Escape")
        assert (await client("GET", f"/api/runs/{id}"))["status"] == "running"
        await press(page.locator(".run-actions"), "Cancel")
        await press(page, "Stop the run")
        await expect(page.locator(".notice h2")).to_have_text("a was cancelled")
        other = await page.context.new_page()
        await other.goto(page.url)
        await press(other, "Delete")
        await press(other.get_by_role("dialog"), "Delete")
        await expect(other).to_have_url(re.compile("#/$"))
        await other.close()
        await expect(page.get_by_text("This run was deleted")).to_be_visible()
    assert Journal().list() == []


async def test_while_the_server_is_away_nothing_is_said_to_be_running(opened):
    writer = Writer()
    async with serving(Agent("a", model=writer)) as client, opened(client, await client.start("a")) as page:
        await expect(status(page)).to_have_text("running")
        await page.context.set_offline(True)
        await expect(status(page)).to_have_text("unknown")
        await expect(page.locator(".run .running")).to_have_count(0)
        writer.pieces.put_nowait(None)
        await page.context.set_offline(False)
        await expect(page.locator(".answer")).to_contain_text("草稿")


async def test_a_forks_edit_outlasts_its_dialog_and_what_it_replaced_is_skipped(opened):
    def order(text: str) -> str:
        return "old"

    writer = Writer()
    writer.pieces.put_nowait(None)
    flow = Pipeline([echo("first"), order, Agent("writer", model=writer)], name="flow")
    await flow.run("x", id="r")
    async with serving(flow) as client, opened(client, "r") as page:
        await row(page, "order").first.click()
        await press(page, "Fork from here")
        output = page.get_by_role("dialog").get_by_label("Output")
        await output.fill("新的")
        await page.keyboard.press("Escape")
        await page.reload()
        await press(page, "Fork from here")
        await expect(output).to_have_value("新的")
        await press(page, "Start the fork")
        for state in "running", "done":
            await expect(status(page)).to_have_text(state)
            await expect(row(page, "tool order")).to_have_attribute("title", "order · tool · skipped")
            await expect(row(page, "tool order").locator(".number")).to_have_text("0 ms")
            writer.pieces.put_nowait(None)
        await expect(page.locator(".node").first).to_have_text("firstreused")
        await expect(page.locator(".is-turn").first).to_contain_text("reused")
        await page.go_back()
        await press(page, "Fork from here")
        await expect(output).to_have_value("old")


async def test_a_call_that_a_budget_refused_is_stopped_while_the_run_goes_on(opened):
    tools = [tool(lambda: "x", name="look")]
    clerk = Agent("clerk", tools=tools, model=ScriptedModel(call("look")), budget=Budget(calls=1))

    @moot.team
    async def hurry(text: str):
        with suppress(MootError):
            await clerk.run(text)
        return text

    team = Pipeline([hurry, Agent("busy", model=Writer())], name="team")
    async with serving(team) as client, opened(client, await client.start("team")) as page:
        await expect(row(page, "writer-model")).to_have_attribute("title", re.compile("running"))
        await expect(row(page, "model scripted").last).to_have_attribute("title", re.compile("stopped"))


async def test_a_resumed_call_that_is_still_running_does_not_count_the_pause(opened):
    team = Parallel([Agent("busy", model=Writer()), Agent("flaky", model=ScriptedModel(Fault(400, "no"), "fine"))])
    with pytest.raises(MootError):
        await team.run("x", id="r")
    async with serving(team) as client, opened(client, "r") as page:
        await press(page, "Resume")
        await press(page.get_by_role("dialog"), "Resume")
        await expect(status(page)).to_have_text("running")
        await row(page, "writer-model").click()
        await expect(page.locator(".pause-note")).to_contain_text("Paused for")


async def test_failures_stand_above_the_result_and_inner_classes_are_not_named(opened):
    await Map(tool(lambda n: 1 / n, name="invert"), on_error="skip").run([1, 0], id="batch")
    await Evaluation({"echo": echo("a")}).run([{"input": "x", "expected": "x"}], id="scores")
    await Graph({"node": Node(echo("a"), retries=1)}).run("x", id="graph")
    async with serving() as client, opened(client, "batch") as page:
        await expect(page.locator(".run-main h2").first).to_contain_text("1 of 2 items failed")
        for id, name in ("scores", "attempt"), ("graph", "node"):
            await page.goto(f"{client.url}/#/runs/{id}?tab=conversation")
            await row(page, name).first.click()
            await expect(page.locator(".detail-head")).to_contain_text(name)
            await expect(page.locator(".run")).not_to_contain_text(re.compile("_Attempt|IsolatedRun|Placed"))
