import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.drills.server import Server

OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
PATIENCE_MILLISECONDS = 60_000
expect.set_options(timeout=PATIENCE_MILLISECONDS)


# Not for the whole session: while Playwright runs, no other test can start an event loop.
@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("The browser tests need chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def page(browser, server):
    """The workbench. A test fails if a script throws, the security policy is broken, or another host is asked."""
    faults = []

    def watch_console(message):
        if message.type == "error" and "the server responded with a status of 4" not in message.text:
            faults.append(message.text)

    with browser.new_context(base_url=server.url, viewport={"width": 1280, "height": 860}) as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", watch_console)
        page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(sent.url))
        page.goto("/")
        yield page
    assert faults == []
