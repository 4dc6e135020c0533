import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.app.browsing import HTML
from tests.server.clients import client_of
from tests.server.conftest import client, file, store  # noqa: F401


@pytest.fixture
def app(file):  # noqa: F811
    with client_of(file) as reader:
        reader.headers.update(HTML)
        # Or else the worker's start may load a bandit that the test is still making.
        reader.app.state.loaded.wait()
        yield reader


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A fresh tab. No script may fail in it, and nothing may be loaded from another machine."""
    context, faults = (
        browser.new_context(viewport={"width": 1280, "height": 900}, timezone_id="Asia/Tokyo"),
        [],
    )
    page = context.new_page()
    page.set_default_timeout(60_000)

    def note_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:")):
            faults.append(request.url)

    def note_message(message):
        if message.type == "error" and "responded with a status" not in message.text:
            faults.append(message.text)

    page.on("request", note_request)
    page.on("console", note_message)
    page.on("pageerror", lambda error: faults.append(error))
    yield page
    context.close()
    assert faults == []
