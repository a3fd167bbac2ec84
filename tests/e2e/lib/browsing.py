"""Drives the pages in the system's Chromium: the `browser` and `page` fixtures."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, ConsoleMessage, Page, ViewportSize, expect, sync_playwright

PATIENCE_MS = 120_000
PHONE: ViewportSize = {"width": 390, "height": 760}
# Chromium may reach the test's own server and nothing else.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """In a new profile. An uncaught error or a breach of the page's policy fails the test."""
    faults: list[str] = []

    def on_console(message: ConsoleMessage) -> None:
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    with browser.new_context(
        viewport={"width": 1180, "height": 680},
        device_scale_factor=2 if os.environ.get("ESQ_TEST_SCREENSHOTS") else 1,
        permissions=["clipboard-read", "clipboard-write"],
    ) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", on_console)
        yield page
    assert not faults


def screenshot(page: Page, name: str) -> None:
    """Saves the page in both themes, if ESQ_TEST_SCREENSHOTS names a directory."""
    if directory := os.environ.get("ESQ_TEST_SCREENSHOTS"):
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            page.screenshot(path=Path(directory, f"{name}-{scheme}.png"))
