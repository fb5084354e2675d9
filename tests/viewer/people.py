"""What the tests of questions and of the chat do as a person would."""

from contextlib import asynccontextmanager

from playwright.async_api import expect
from server.test_api import serving


@asynccontextmanager
async def viewing(browsing, *teams, name="Ada", **options):
    """Gives the API's client and a page. The browser already knows the person's `name`."""
    async with serving(*teams) as client, browsing(f"{client.url}/#token=secret", **options) as page:
        await page.wait_for_function("!location.hash.includes('token')")
        await page.evaluate("name => name && localStorage.setItem('name', name)", name)
        yield client, page


async def visit(page, address):
    await page.evaluate("address => { location.hash = address }", address)


async def press(within, name):
    """Click a button once it has been in view for long enough to be seen. Gives its middle."""
    button = within.get_by_role("button", name=name, exact=True)
    middle = await aim(button)
    await button.click()
    return middle


async def aim(button):
    await button.scroll_into_view_if_needed()
    await button.hover()
    await button.dispatch_event("pointerdown")  # which makes it notice at once that it was scrolled
    await expect(button).not_to_have_attribute("aria-disabled", "true")
    box = await button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def lose_next_reply(page, pattern):
    """The next POST there reaches the server, but its reply does not reach the page."""
    lost = []

    async def handle(route):
        if lost or route.request.method != "POST":
            await route.fallback()
        else:
            lost.append(await route.fetch())
            await route.abort()

    await page.route(pattern, handle)


async def downloaded(page, button):
    async with page.expect_download() as download:
        await button.click()
    return (await (await download.value).path()).read_text(encoding="utf-8")
