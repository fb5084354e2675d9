"""One Chromium for all the viewer's tests. Each test gets a profile of its own in it."""

import os
import shutil
import subprocess
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

QUIET = "--no-first-run --disable-gpu --disable-background-networking --disable-component-update --disable-sync"
HOSTILE = (
    "**bold** <img src=x onerror=alert(1)> </script><script>alert(2)</script> "
    "[link](javascript:alert(3)) ![pixel](http://127.0.0.1:9/pixel.png)"
)


class Browser:
    def __init__(self, folder):
        self._folder = folder

    def __enter__(self):
        if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
        options = ["--headless", "--remote-debugging-port=0", f"--user-data-dir={self._folder}", *QUIET.split()]
        options += ["--no-sandbox"] if os.geteuid() == 0 else []
        self._process = subprocess.Popen([program, *options], stderr=subprocess.PIPE, text=True)
        self._address = next(line for line in self._process.stderr if "DevTools listening" in line).split()[-1]
        self._process.stderr.close()
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    @asynccontextmanager
    async def browsing(self, url, **options):
        """Fails on a script's error, on the browser's own dialogs, and on a request to anywhere else."""
        async with async_playwright() as playwright:
            browser = await playwright.chromium.connect_over_cdp(self._address)
            context, faults = await browser.new_context(**{"locale": "en-US"} | options), []
            allowed = url.partition("#")[0], "data:", "blob:"
            context.on("weberror", lambda fault: faults.append(fault.error))
            context.on("dialog", lambda dialog: faults.append(dialog.message))
            context.on("request", lambda request: request.url.startswith(allowed) or faults.append(request.url))
            expect.set_options(timeout=20_000)
            page = await context.new_page()
            try:
                await page.goto(url)
                yield page
            finally:
                await context.close()
                assert not faults, faults
