import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.html.driving import settle
from tests.support import require


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    require(path, "chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page offline. Any script error or request for another file fails the test."""
    context = browser.new_context(offline=True, viewport={"width": 1300, "height": 1600})
    page, faults, path = context.new_page(), [], tmp_path / "report.html"
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda r: r.url.startswith(path.as_uri()) or faults.append(r.url))

    def open_page(html, fragment="", size=None):
        if size:
            page.set_viewport_size(size)
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri() + fragment)
        settle(page)
        return page

    yield open_page
    context.close()
    assert not faults
