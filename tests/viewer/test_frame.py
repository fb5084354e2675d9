"""The token, outages, the language and the person's name."""

import asyncio
import socket
from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import quote

import pytest
import uvicorn
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from playwright.async_api import expect
from server.test_api import serving

from moot import Agent, Human, Journal, Pipeline
from moot.server import create_app
from moot.testing import ScriptedModel

pytestmark = pytest.mark.slow

echo = Agent("echo", model=ScriptedModel(lambda request: request.last.text))
AWAY = "The server is away, so"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@asynccontextmanager
async def serving_at(port, token):
    app = create_app(echo, token=token)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    server.config.load()
    server.lifespan = server.config.lifespan_class(server.config)
    with socket.create_server(("127.0.0.1", port)) as listener:
        await server.startup([listener])
        try:
            yield
        finally:
            await app.state.service.close()
            await server.shutdown([listener])


async def test_a_new_tab_gets_the_token_from_an_open_one_and_nothing_lasting_holds_it(browsing):
    await echo.run("apples", id="first")
    async with serving() as client, browsing(f"{client.url}/#token=secret") as page:
        await expect(page.get_by_role("link", name="apples")).to_be_visible()
        tab = await page.context.new_page()
        await tab.goto(f"{client.url}/#/?search=apples")
        await expect(tab.get_by_role("link", name="apples")).to_be_visible()
        assert "secret" not in f"{page.url} {tab.url} {await page.context.storage_state()}"


async def test_a_tab_alone_asks_for_the_token_and_keeps_its_address(browsing):
    await echo.run("apples", id="first")
    async with serving() as client, browsing(f"{client.url}/#/?search=apples") as page:
        for wrong in ("guess", "令牌"):
            await page.get_by_label("Link or token").fill(wrong)
            await page.keyboard.press("Enter")
            await expect(page.get_by_text("does not take that token")).to_be_visible()
        await page.goto(f"{client.url}/#token=secret")
        await expect(page.get_by_role("link", name="apples")).to_be_visible()
        assert page.url.endswith("#/?search=apples")


@pytest.mark.parametrize("token", ["old", "new+/="])
async def test_a_page_says_that_the_server_is_away_and_carries_on_after_a_restart(browsing, port, token):
    url = f"http://127.0.0.1:{port}/"
    await echo.run("apples", id="first")
    async with AsyncExitStack() as first:
        await first.enter_async_context(serving_at(port, "old"))
        async with browsing(f"{url}#token=old") as page:
            await page.get_by_label("Search").fill("apples")
            await first.aclose()
            await expect(page.get_by_text(AWAY)).to_be_visible()
            await echo.run("more apples", id="second")
            async with serving_at(port, token):
                if token != "old":
                    await page.get_by_label("Link or token").fill(f" {url}#token={quote(token, safe='')} ")
                    await page.keyboard.press("Enter")
                await expect(page.locator("tbody tr")).to_have_count(2)
                await expect(page.get_by_text(AWAY)).to_have_count(0)
                await expect(page.get_by_label("Search")).to_have_value("apples")


async def test_another_program_on_the_port_is_not_sent_the_token(browsing, port):
    heard = asyncio.Queue()

    async def answer(request):
        heard.put_nowait(request.headers.get("authorization"))
        return web.json_response([])

    async with AsyncExitStack() as first:
        await first.enter_async_context(serving_at(port, "old"))
        async with browsing(f"http://127.0.0.1:{port}/#token=old") as page:
            await expect(page.get_by_text("No runs yet")).to_be_visible()
            await first.aclose()
            await expect(page.get_by_text(AWAY)).to_be_visible()
            async with RawTestServer(answer, port=port):
                await page.get_by_label("Search").fill("apples")
                act = "import('./api.js').then(({ api }) => api('runs', { body: {} })).catch((error) => error.message)"
                assert "is away" in await page.evaluate(act)
                assert [await heard.get() for _ in range(2)] == [None, None]


async def test_the_language_follows_the_browser_until_it_is_switched_and_the_inbox_is_counted(browsing):
    await Pipeline([Human("editor")]).run("Is it good?", journal=Journal())
    async with serving() as client, browsing(f"{client.url}/#token=secret", locale="zh-CN") as page:
        await expect(page.get_by_role("heading", name="运行记录")).to_be_visible()
        await expect(page.locator("#waiting")).to_have_text("1")
        await page.get_by_role("button", name="切换浅色或深色").click()
        await page.get_by_role("button", name="English").click()
        await expect(page.get_by_role("heading", name="Runs")).to_be_visible()
        await expect(page.locator("html")).to_have_attribute("data-theme", "dark")


async def test_the_name_is_asked_once(browsing):
    ask = "import('./person.js').then(({ personName }) => personName()).catch((error) => error.name)"
    async with serving() as client, browsing(f"{client.url}/#token=secret") as page:
        asking = asyncio.create_task(page.evaluate(ask))
        await page.get_by_role("button", name="Cancel").click()
        assert await asking == "AbortError"
        asking = asyncio.create_task(page.evaluate(ask))
        await page.get_by_role("button", name="OK", exact=True).click()
        await expect(page.get_by_text("Give a name.")).to_be_visible()
        await page.get_by_label("Your name").fill(" 王芳 ")
        await page.keyboard.press("Enter")
        assert await asking == "王芳"
        await page.reload()
        assert await page.evaluate(ask) == "王芳"


async def test_a_wrong_address_says_so(browsing):
    async with serving() as client, browsing(f"{client.url}/#token=secret") as page:
        for address, said in {"constructor": "no such page", "compare/a/%": "no run", "compare/a": "needs two"}.items():
            await page.goto(f"{client.url}/#/{address}")
            await expect(page.locator("main")).to_contain_text(said)


async def test_a_link_opened_in_another_tab_unlocks_a_page_whose_token_is_old(browsing):
    async with serving() as client, browsing(f"{client.url}/#token=old") as page:
        await expect(page.get_by_text("the token that this page had")).to_be_visible()
        await (await page.context.new_page()).goto(f"{client.url}/#token=secret")
        await expect(page.get_by_text("No runs yet")).to_be_visible()


async def test_a_stream_that_breaks_goes_on_after_its_last_whole_event(browsing):
    bodies = [
        'id: 1\ndata: {"kind":"start"}\n\ndata: {"kind":"text","text":"退款"}\n\nid: 2\ndata: {"ki',
        'data: {"kind":"text","text":"退款已到账"}\n\nid: 2\ndata: {"kind":"end"}\n\ndata: {"kind":"status"}\n\n',
    ]
    asked = []
    follow = """async () => {
      const { follow } = await import("./api.js"), heard = [];
      await follow("broken", new AbortController().signal, (event) => heard.push(event.text ?? event.kind));
      return heard;
    }"""

    async def answer(route):
        asked.append(route.request.headers["last-event-id"])
        await route.fulfill(body=bodies.pop(0))

    async with serving() as client, browsing(f"{client.url}/#token=secret") as page:
        await page.route("**/api/broken", answer)
        assert await page.evaluate(follow) == ["start", "退款", "已到账", "end", "status"]
    assert asked == ["0", "1"]
