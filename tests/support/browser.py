"""A real browser for the tests of pages: Chromium, or Firefox with `ONNXKIT_BROWSER=firefox`."""

import os
import shutil

import pytest

IN_FIREFOX = os.environ.get("ONNXKIT_BROWSER") == "firefox"
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running, so a browser is not kept past its module."""
    names = ("firefox", "firefox-esr") if IN_FIREFOX else ("chromium", "chromium-browser")
    path = next(filter(None, map(shutil.which, names)), None)
    if os.environ.get("CI"):
        assert path, f"{names[0]} is not on PATH"
        from playwright import sync_api
    else:
        sync_api = pytest.importorskip("playwright.sync_api")
        if not path:
            pytest.skip(f"{names[0]} is not on PATH")
    with sync_api.sync_playwright() as playwright:
        if IN_FIREFOX:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=path, args=["--offline"])
        else:
            yield playwright.chromium.launch(executable_path=path, args=_QUIET)


def pinch(page, x, y, start, end):
    """Two fingers on either side of a point go from one distance apart to another."""
    if IN_FIREFOX:
        pytest.skip("Playwright can send several touches only to Chromium")
    session = page.context.new_cdp_session(page)
    for kind, apart in ("touchStart", start), ("touchMove", (start + end) / 2), ("touchMove", end):
        points = [{"x": x + side * apart / 2, "y": y} for side in (-1, 1)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@pytest.fixture
def browse(browser, tmp_path):
    """Open HTML from a file. An error, a dialog or a request for anything else fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, offline=True)
    context.set_default_timeout(15_000)
    faults = []

    def open_page(html):
        path = tmp_path / f"page-{len(context.pages)}.html"
        path.write_text(html, "utf-8")
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on(
            "request",
            lambda request: request.url.partition("#")[0] != path.as_uri() and faults.append(request.url),
        )
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert faults == []
