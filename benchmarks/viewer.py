"""How soon the viewer shows a journal of many runs, and a long run: `python -m benchmarks.viewer`.

It needs Playwright and Chromium. The server is a process of its own, and each reading has an empty browser cache.
"""

import asyncio
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile

from playwright.async_api import Browser, async_playwright

from moot import Agent, Journal, Map
from moot.testing import ScriptedModel

RUNS, ITEMS, READINGS = 10_000, 2_500, 5
#: For each page: its address, and what is there once it shows its first rows.
PAGES = {
    "the list": ("#/", "tbody tr"),
    "a search": ("#/?search=order+4321", "tbody tr"),
    "the long run": ("#/runs/long", "[role=tabpanel] *"),
    "its timeline": ("#/runs/long?tab=timeline", "[role=tabpanel] *"),
    "its comparison with a rerun": ("#/compare/long/{rerun}", ".compared"),
}
#: The seconds from the start of navigation to the frame after the one that holds the element.
SHOWN = """(selector) => new Promise(function look(resolve) {
  const isThere = document.querySelector(selector);
  requestAnimationFrame(() => (isThere ? resolve(performance.now() / 1000) : look(resolve)));
})"""


async def fill_journal() -> str:
    """Gives the id of the long run's rerun."""
    echo, journal = Agent("echo", model=ScriptedModel(lambda request: request.last.text)), Journal()
    for first in range(0, RUNS, 100):
        await asyncio.gather(*(echo.run(f"Check order {first + more}.", journal=journal) for more in range(100)))
    long = Map(echo).run([f"Item {number}" for number in range(ITEMS)], id="long", journal=journal)
    events = len([event async for event in long if event.kind != "text"])
    print(f"{RUNS:,} short runs, and one of {events:,} events")
    return (await Map(echo).rerun("long", journal=journal)).run_id


async def reading(browser: Browser, link: str, address: str, selector: str) -> float:
    url, _, token = link.partition("#token=")
    async with await browser.new_context() as context:
        await context.add_init_script(f"sessionStorage.token = {token!r}")
        page = await context.new_page()
        await page.goto(url + address, wait_until="commit")
        return float(await page.evaluate(SHOWN, selector))


async def measure(link: str, rerun: str) -> None:
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (address, selector) in PAGES.items():
            seconds = [await reading(browser, link, address.format(rerun=rerun), selector) for _ in range(READINGS)]
            print(f"{name}: {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MOOT_JOURNAL"] = f"{folder}/journal.db"
        rerun = asyncio.run(fill_journal())
        command = [sys.executable, "-m", "moot", "serve", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
            try:
                link = next(
                    found[0] for line in server.stdout or () if (found := re.search(r"http\S+#token=\S+", line))
                )
                asyncio.run(measure(link, rerun))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
