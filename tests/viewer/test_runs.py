"""The list of runs, the comparison of two, and a run in a shared file."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.async_api import expect
from server.test_api import serving
from viewer.browser import HOSTILE

from moot import Agent, Model, MootError, Pipeline, Price
from moot.testing import Fault, MockService, ScriptedModel

PHONE = {"width": 390, "height": 800}
FITS = "document.documentElement.scrollWidth <= innerWidth"
RANDOM_DIFFS = """async () => {
  const { diff } = await import("./diff.js");
  let seed = 11;
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  const some = (pieces, count) => Array.from({ length: count }, () => pieces[random(pieces.length)]);
  const spelt = (parts, side) => parts.map((part) => part.same ?? part[side]).join("");
  const holds = (before, after) => {
    const { parts } = diff(before, after);
    return spelt(parts, "removed") === before && spelt(parts, "added") === after
      && parts.every((part) => Object.values(part).every((text) => text.isWellFormed()));
  };
  const pieces = ["a", "bb ", " ", "\\n", "。", "退", "款", "😀", "😁", "."];
  for (let round = 0; round < 2000; round++) {
    const [before, after] = [0, 1].map(() => some(pieces, random(25)).join(""));
    if (!holds(before, after)) return [before, after];
  }
  const [one, other] = [0, 1].map(() => some(pieces, 600_000).join(""));
  const lines = Array.from({ length: 40_000 }, (_, place) => `第 ${place} 行：同意退款`);
  const edited = lines.map((line, place) => (place % 10 ? line : line.replace("同意", "拒绝")));
  const large = diff(lines.join("\\n"), edited.join("\\n"));
  return {
    unlike: holds(one, other) && diff(one, other).isCoarse,
    unbroken: holds("x".repeat(2_000_000), `${"x".repeat(2_000_000)}y`),
    changes: large.parts.filter((part) => part.removed === "同意" && part.added === "拒绝").length,
  };
}"""

echo = Agent("echo", model=ScriptedModel(lambda request: request.last.text))


def agent(name, reply, instructions=""):
    return Agent(name, instructions=instructions, model=ScriptedModel(lambda request: reply, price=Price(1, 1)))


def shared(id):
    path = Path("run.html").resolve()
    path.write_bytes(subprocess.check_output([sys.executable, "-m", "moot", "show", id, "--html"]))
    return path.as_uri()


@pytest.mark.usefixtures("either_store")
@pytest.mark.slow
async def test_the_search_status_page_and_ticks_outlast_back_and_reload(browsing):
    await echo.run("pears", id="other")
    for number in range(52):
        await echo.run(f"red apples {number}", id=f"r{number}")
    async with serving() as client, browsing(f"{client.url}/#token=secret") as page:
        await page.get_by_label("Compare r51").check()
        await page.keyboard.press("/")
        await page.keyboard.type("red apples")
        await page.get_by_label("Status").select_option("done")
        await page.get_by_role("link", name="Older").click()
        await expect(page.locator("tbody tr")).to_have_count(2)
        await page.get_by_label("Compare r0").check()
        await page.get_by_role("button", name="Compare two").click()
        await expect(page.locator(".pair")).to_contain_text("red apples 51")
        for leave in (page.go_back, page.reload):
            await leave()
            await expect(page.locator("tbody tr")).to_have_count(2)
            await expect(page.get_by_label("Search")).to_have_value("red apples")
            await expect(page.get_by_label("Status")).to_have_value("done")
            await expect(page.get_by_label("Compare r0")).to_be_checked()
        await page.goto(f"{client.url}/#/?page=-1&status=odd")
        await expect(page.locator("tbody tr")).to_have_count(50)


@pytest.mark.slow
async def test_a_new_run_does_not_move_the_row_under_the_pointer_and_a_phone_shows_the_task(browsing):
    await echo.run("the first task " * 9, id="first")
    async with serving() as client, browsing(f"{client.url}/#token=secret", viewport=PHONE) as page:
        first = page.get_by_role("link", name="the first task")
        await first.hover()
        place = await first.bounding_box()
        assert place["width"] > 280
        assert await page.evaluate(FITS)
        await echo.run("the second task")
        await expect(page.get_by_role("button", name="Show changes")).to_be_visible()
        assert await first.bounding_box() == place
        await page.get_by_role("button", name="Show changes").click()
        await expect(page.locator("tbody tr").first).to_contain_text("the second task")


@pytest.mark.usefixtures("either_store")
@pytest.mark.slow
async def test_a_comparison_keeps_members_that_share_a_name_and_marks_what_changed(browsing):
    writer = agent("writer", "初稿")
    before = [writer, agent("editor", "二稿", "Be brief."), writer, agent("judge", "我们同意退款。")]
    after = [writer, agent("editor", "二稿", "Be kind."), writer, agent("judge", "我们拒绝退款。", "Be strict.")]
    await Pipeline(before, name="desk").run(HOSTILE, id="a")
    await Pipeline(before, name="desk").run(HOSTILE, id="again")
    rerun = await Pipeline([*after, agent("clerk", HOSTILE)], name="desk").rerun("a")
    async with serving() as client, browsing(f"{client.url}/#token=secret", viewport=PHONE) as page:
        marks = page.locator(".compared .pill")
        await page.goto(f"{client.url}/#/compare/a/again")
        await expect(marks).to_have_text(["same"] * 5)
        await page.goto(f"{client.url}/#/compare/{rerun.run_id}/a")
        await expect(page.locator(".compared .member")).to_have_text(
            ["desk", "writer", "editor", "writer (2)", "judge", "clerk"]
        )
        await expect(marks).to_have_text(["changed", "reused", "changed", "reused", "changed", "only later"])
        await page.locator(".compared > a", has_text="editor").click()
        await expect(page.locator(".diff :is(del, ins)")).to_have_text(["brief", "kind"])
        await page.locator(".compared > a", has_text="judge").click()
        await page.reload()
        await expect(page.locator(".diff").last.locator("del, ins")).to_have_text(["同意", "拒绝"])
        await page.locator(".verdicts").get_by_role("link", name="only later").click()
        await page.locator(".compared > a", has_text="clerk").click()
        await expect(marks).to_have_count(1)
        await expect(page.locator(".diff ins").last).to_have_text(HOSTILE)
        assert await page.evaluate(FITS)


@pytest.mark.slow
async def test_a_diff_spells_both_texts_and_gives_up_only_on_large_unlike_ones(browsing):
    async with serving() as client, browsing(f"{client.url}/") as page:
        assert await page.evaluate(RANDOM_DIFFS) == {"unlike": True, "unbroken": True, "changes": 4000}


@pytest.mark.slow
async def test_a_shared_file_shows_a_failure_and_a_request_on_a_phone_and_in_chinese(browsing):
    checker = Agent("checker", model=ScriptedModel(lambda request: Fault(400, HOSTILE)))
    with pytest.raises(MootError):
        await Pipeline([agent(HOSTILE, HOSTILE), checker]).run(HOSTILE, id="a")
    async with browsing(shared("a"), viewport=PHONE) as page:
        await expect(page.locator(".notice h2").first).to_contain_text("checker failed")
        await expect(page.locator("main strong").last).to_have_text("bold")
        assert await page.locator("main img, main script, a[href^='javascript']").count() == 0
        assert await page.evaluate(FITS)
        await page.get_by_role("button", name="中文").click()
        await expect(page.locator(".pill.failed").first).to_have_text("失败")


async def test_a_shared_file_gives_a_call_the_name_and_parameters_of_the_model_that_answered(browsing):
    with MockService(Fault(401), "from the spare") as service:
        spare = Model("spare", base_url=service.url, max_tokens=77)
        first = Model("first", base_url=service.url, temperature=0.1, fallbacks=[spare])
        await Agent("checker", model=first).run("Check the refund.", id="a")
    async with browsing(shared("a")) as page:
        await page.get_by_role("treeitem").last.click()
        for said in ("Failed before it: first", "max_tokens: 77", "Your name is checker.", "Check the refund."):
            await expect(page.locator("aside")).to_contain_text(said)
        await expect(page.locator("aside")).not_to_contain_text("temperature")
