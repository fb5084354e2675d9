import pytest
from viewer.browser import Browser


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def browsing(chromium):
    """`async with browsing(url, viewport=..., locale=...) as page`. The keywords are those of Playwright's contexts."""
    return chromium.browsing
