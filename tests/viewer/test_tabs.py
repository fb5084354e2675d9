"""The views of one run: its conversation, timeline, cost, state, failures and scores."""

import asyncio
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from playwright.async_api import expect
from server.test_api import Held, serving
from viewer.browser import HOSTILE

from moot import Agent, Approve, Context, GroupChat, Leader, Map, Parallel, Pipeline, Price, tool
from moot.evaluation import Evaluation
from moot.testing import ScriptedModel, call

pytestmark = pytest.mark.slow

PHONE = {"width": 390, "height": 800}
SPEAKERS = ".is-turn .said > .row > a"
#: Whatever sticks out of the page, or has to be scrolled sideways.
TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll(".fitting, .conversation, .timeline")]
  .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.className || each.tagName)"""


@pytest.fixture
def viewing(browsing):
    @asynccontextmanager
    async def viewing(address, **options):
        async with serving() as client, browsing(f"{client.url}/#token=secret", **options) as page:
            await expect(page.locator("a[href*='#/runs/']").first).to_be_visible()
            await page.goto(f"{client.url}/#/runs/{address}")
            yield page

    return viewing


def saying(name, text=None, **options):
    return Agent(name, model=ScriptedModel(lambda request: text or f"{name} speaks", **options))


def refunds():
    pay = tool(lambda order, amount: "paid", name="pay", approval=True)
    clerk = Agent("clerk", tools=[pay], model=ScriptedModel(call("pay", order=7, amount=300), "Paid."))
    boss = Agent("boss", model=ScriptedModel(call("delegate", to="clerk", task="Refund order 7."), "It is refunded."))
    return Leader(boss, [clerk], name="desk")


async def test_turns_are_in_the_order_that_they_ended(viewing):
    ended, turns = [], [asyncio.Event() for _ in range(13)]
    turns[12].set()

    def member(place):
        async def work(text: str):
            await turns[place + 1].wait()
            ended.append(f"m{place}")
            turns[place].set()
            return text

        return tool(work, name=f"m{place}")

    await Parallel([*map(member, range(12))]).run("go", id="r")
    async with viewing("r") as page:
        await expect(page.locator(SPEAKERS)).to_have_text(ended)
    assert ended[0] == "m11"


async def test_a_delegation_and_an_edited_approval_are_told_in_order(viewing):
    desk = refunds()
    [asked] = (await desk.run("Refund it.", id="r")).questions
    await desk.resume("r", answers={asked.id: Approve(amount=30)}, by="Mei")
    async with viewing("r") as page:
        await expect(page.locator(".entry")).to_contain_text(
            [
                "Refund it.",
                "boss asked clerkr1Refund order 7.",
                "Mei approved with changesamount: 300 → 30",
                'clerk: pay("order":7,"amount":30) · done',
                "Paid.",
                "It is refunded.",
            ]
        )


async def test_nested_chats_are_grouped_fold_and_open_alone(viewing):
    rooms = [GroupChat([saying(f"{room}1"), saying(f"{room}2")], max_turns=2, name=room) for room in "ab"]
    await Pipeline([Parallel(rooms, name="rooms"), saying("editor")]).run("Discuss.", id="r")
    async with viewing("r") as page:
        await expect(page.locator(SPEAKERS)).to_have_text(["a1", "a2", "b1", "b2", "editor"])
        await page.locator(".conversation").get_by_role("button", name="a", exact=True).click()
        await expect(page.locator(SPEAKERS)).to_have_text(["b1", "b2", "editor"])
        await page.get_by_role("button", name="Fold all").click()
        await expect(page.locator(SPEAKERS)).to_have_text(["editor"])
        await page.get_by_role("button", name="Unfold all").click()
        await expect(page.locator(SPEAKERS)).to_have_text(["a1", "a2", "b1", "b2", "editor"])
        await page.get_by_role("link", name="Show only this").last.click()
        await page.reload()
        await expect(page.locator(SPEAKERS)).to_have_text(["b1", "b2"])
        await expect(page.locator(".scope")).to_contain_text("rooms › b")
        await page.goto(re.sub(r"within=\d+", "within=nowhere", page.url))
        await expect(page.get_by_text("This run has no step nowhere.")).to_be_visible()


async def test_only_a_models_prose_is_markdown(viewing):
    data = tool(lambda text: {"sum": "2*3*4", "id": 1234567890123456789}, name="data")
    members = [data, tool(lambda text: "5*6*7", name="text"), saying("json", '["8*9*1"]'), saying("prose", HOSTILE)]
    await Parallel(members).run("1*2*3", id="r")
    async with viewing("r") as page:
        said = page.locator(".conversation")
        await expect(said.locator("strong")).to_have_text("bold")
        for text in "1*2*3", '"2*3*4"', "1234567890123456789", "5*6*7", '"8*9*1"':
            await expect(said).to_contain_text(text)
        await expect(said.locator("em, img, script, a[href^='javascript']")).to_have_count(0)


async def test_a_pause_is_a_narrow_band_that_is_named(viewing):
    desk = refunds()
    [asked] = (await desk.run("Refund it.", id="r")).questions
    await asyncio.sleep(0.5)
    await desk.resume("r", answers={asked.id: True})
    async with viewing("r?tab=timeline") as page:
        await expect(page.locator(".legend")).to_contain_text("Paused for")
        parts = ".pauses .pause", "a.lane .track", "a.lane .bar"
        pause, track, run = [await page.locator(part).first.bounding_box() for part in parts]
        last_call = await page.locator("a.lane .bar").last.bounding_box()
        assert 0 < pause["width"] < track["width"] / 10
        assert run["width"] == pytest.approx(track["width"], abs=2)
        assert last_call["x"] >= pause["x"] + pause["width"] - 1


async def test_the_critical_path_goes_through_the_branch_that_ended_last(viewing):
    is_over = asyncio.Event()

    async def slow(text: str):
        await is_over.wait()
        await asyncio.sleep(0.01)
        return text

    async def quick(text: str):
        is_over.set()
        return text

    await Pipeline([Parallel([slow, quick], name="both"), saying("editor")], name="all").run("go", id="r")
    async with viewing("r?tab=timeline") as page:
        critical = page.locator("a.lane:has(.critical) > .clip")
        await expect(critical).to_have_text(["all", "both", "slow", "editor", "model scripted"])
        await critical.nth(2).click()
        await expect(page.locator(".lane[aria-current]")).to_contain_text("slow")


async def test_a_live_call_keeps_time_and_a_fold_outlasts_new_turns(browsing):
    held = Held()
    team = Pipeline([Pipeline([saying("first")], name="inner"), Agent("second", model=held)], name="team")
    async with serving(team) as client, browsing(f"{client.url}/#token=secret") as page:
        id = await client.start("team")
        await page.locator(f"a[href*='{id}']").first.click()
        await page.get_by_role("tab", name="Timeline").click()
        clock = page.locator("a.lane:has(.bar.running) .number").last
        await expect(clock).not_to_have_text(await clock.inner_text())
        await page.get_by_role("tab", name="Conversation").click()
        await page.locator(".fold").click()
        held.go.set()
        await expect(page.locator(SPEAKERS)).to_have_text(["second"])


async def test_cost_is_ordered_by_cost_and_namesakes_are_kept_apart(viewing):
    members = [
        saying("unpriced", "word " * 900),
        Pipeline([saying("writer", "word " * 500, price=Price(1, 1))], name="draft"),
        Pipeline([saying("writer", "word", price=Price(90_000, 90_000))], name="draft"),
    ]
    await Parallel(members).run("go", id="r")
    async with viewing("r?tab=cost") as page:
        await expect(page.locator(".spending td a")).to_have_text(["draft (2) › writer", "draft › writer", "unpriced"])
        await expect(page.locator(".spending td:nth-child(2)")).to_have_text([">99%", "<1%", "unknown"])
        await expect(page.locator(".spending td:nth-child(3)").last).to_have_text("unknown")


async def test_state_shows_the_newest_version_first_and_can_show_them_all(viewing):
    async def 计数(text: str, ctx: Context):
        for count in range(25):
            await ctx.state.set("tally", {"count": count})
        return text

    await Pipeline([计数]).run("go", id="r")
    async with viewing("r?tab=state") as page:
        await expect(page.locator(".history tbody tr").first).to_contain_text(re.compile("计数.*count: 24"))
        await page.locator(".history").get_by_role("button", name="Show more").click()
        await expect(page.locator(".history tbody tr")).to_have_count(25)


async def test_a_maps_failures_are_stated_from_one_and_listed_alone(viewing):
    numbers = [0 if line in (1, 377) else line for line in range(1, 401)]
    await Map(tool(lambda n: 1 / n, name="invert"), on_error="skip", name="batch").run(numbers, id="r")
    async with viewing("r?tab=cost") as page:
        await expect(page.locator(".failures h2")).to_have_text("batch: 2 of 400 items failed")
        await expect(page.locator(".failures .row")).to_contain_text("item 1item 377ZeroDivisionError")
        await page.get_by_role("link", name="List only the failures").click()
        await expect(page.get_by_text("Failed items: 2")).to_be_in_viewport()
        await page.reload()
        await expect(page.locator(".failed-item a")).to_have_text(["invert · item 1", "invert · item 377"])
        await page.get_by_role("link", name="Show the whole run").click()
        await expect(page.locator(SPEAKERS)).to_have_count(200)  # the rest are drawn when they are asked for


async def test_an_evaluation_shows_its_scores_and_a_case_opens_its_own_conversation(browsing):
    echo = Agent("echo", model=ScriptedModel(lambda request: request.last.text))
    cases = [{"input": "北京", "expected": "北京"}, {"id": HOSTILE, "input": HOSTILE, "expected": "no"}]
    await Evaluation({"echo": echo, HOSTILE: lambda text: 1 / 0}, repeats=2).run(cases, id="e")
    shared = Path("run.html").resolve()
    shared.write_bytes(subprocess.check_output([sys.executable, "-m", "moot", "show", "e", "--html"]))
    async with browsing(shared.as_uri()) as page:
        await expect(page.locator("tbody tr").first).to_contain_text("2 passed2 wrong50.0%9.5% to 90.5%")
        await expect(page.locator("tbody tr").first).to_contain_text("unknown")
        await expect(page.get_by_text(f"than {HOSTILE}: +50.0 points")).to_be_visible()
        await expect(page.locator(".case h2").first).to_have_text(f"Case {HOSTILE}")
        await expect(page.locator(".attempt").nth(2)).to_contain_text("failedZeroDivisionError")
        await expect(page.locator("img")).to_have_count(0)
        await page.locator(".attempt:has(.passed)").first.click()
        await expect(page.locator(".scope")).to_contain_text("Case 1")
        await expect(page.locator(".scope")).to_be_in_viewport()
        await expect(page.locator(".is-turn .markdown")).to_have_text(["北京"])
        await page.go_back()
        await expect(page.locator(".case")).to_have_count(2)


async def test_every_view_fits_a_phone_and_is_in_chinese(viewing):
    async def note(text: str, ctx: Context):
        await ctx.state.set("k" * 200, {"text": "长" * 300})
        return "x" * 500

    inner = Pipeline([note, saying("a_member_with_a_long_name" * 3, price=Price(1, 2, currency="CNY"))], name="内层")
    await Pipeline([inner, saying("编辑")]).run("写" * 200, id="r")
    views = {
        "conversation": (".conversation", "全部折叠"),
        "timeline": (".timeline", re.compile(r"关键路径.*\d 毫?秒")),
        "cost": (".spending", re.compile("¥.*未知")),
        "state": (".history", re.compile(r"\d+月\d+日")),
    }
    async with viewing("r", viewport=PHONE, locale="zh-CN") as page:
        for tab, (view, text) in views.items():
            await page.goto(f"{page.url.partition('?')[0]}?tab={tab}")
            await expect(page.locator(view)).to_contain_text(text)
            assert await page.evaluate(TOO_WIDE) == []


async def test_figures_are_not_rounded_into_falsehoods(browsing):
    figures = """async () => {
      const { cost, duration, percent } = await import("./format.js");
      return [...[0.9996, 59.96, 3599.7, 200000].map(duration), percent(0.001), percent(0.999),
        cost({ costs: { USD: 0 }, unpriced: 1 }), cost({ costs: { USD: 0.0000123, CNY: 2 }, unpriced: 0 })];
    }"""
    async with serving() as client, browsing(f"{client.url}/") as page:
        shown = await page.evaluate(figures)
    assert shown == ["1.0 s", "1 min 0 s", "1 h 0 min", "2 d 7 h", "<1%", ">99%", "unknown", "$0.0000123 + ¥2"]
