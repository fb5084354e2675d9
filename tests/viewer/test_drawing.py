"""The patcher and the dialog, on which every page stands."""

import pytest
from playwright.async_api import expect
from server.test_api import serving

from moot import Agent

SHUFFLE = """async () => {
  const { h, mount } = await import("./dom.js");
  const box = document.body.appendChild(document.createElement("div"));
  let seed = 7;
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  const show = (keys) => mount(box, () => h("ul",
    random(2) > 0 && h("li", "head"),
    keys.map((key) => h("li", { key, id: `k${key}` }, h("input"))),
    h("li", { id: "foot" })));
  show([0]);
  const typing = box.querySelector("input"), foot = box.querySelector("#foot");
  typing.value = "Please add a timeline";
  typing.focus();
  typing.setSelectionRange(6, 6);
  for (let round = 0; round < 300; round++) {
    const keys = [];
    for (let key = 0; key < 8; key++) if (key === 0 || random(3)) keys.splice(random(keys.length + 1), 0, key);
    show(keys);
    const drawn = [...box.querySelectorAll("[id]")].map((each) => each.id).join();
    if (drawn !== [...keys.map((key) => `k${key}`), "foot"].join()) return `${drawn} for ${keys}`;
    if (document.activeElement !== typing || typing.selectionStart !== 6) return `the caret moved for ${keys}`;
    if (box.querySelector("#foot") !== foot) return "the foot was made again";
  }
  return "held";
}"""
ASK = """async () => {
  const { dialog } = await import("./dialogs.js");
  const parse = (text) => { if (!(text > 0)) throw new Error("Give a number."); return Number(text); };
  dialog({ title: "Limit", fields: [{ name: "n", label: "Calls", parse }] }).then((got) => { document.title = got.n; });
}"""


@pytest.fixture
async def page(browsing):
    async with serving(Agent("a")) as client, browsing(f"{client.url}/") as page:
        yield page


async def test_a_list_that_changes_at_random_keeps_its_order_and_the_caret(page):
    assert await page.evaluate(SHUFFLE) == "held"


async def test_a_dialog_stays_open_until_its_fields_are_valid(page):
    await page.evaluate(ASK)
    await page.get_by_label("Calls").fill("many")
    await page.get_by_role("button", name="OK", exact=True).click()
    await expect(page.get_by_text("Give a number.")).to_be_visible()
    await page.get_by_label("Calls").fill("12")
    await page.keyboard.press("Enter")
    await expect(page).to_have_title("12")
