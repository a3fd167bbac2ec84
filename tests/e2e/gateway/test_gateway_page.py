"""The gateway's page, in a real browser."""

import pytest
from playwright.sync_api import expect

from browsing import screenshot
from guest_site import run_in, visit


def test_the_page_needs_no_key_but_its_data_does(gateway):
    page = visit(gateway, f"127.0.0.1:{gateway.port}")
    assert b"esq gateway" in page.read()
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    for method, path in (("GET", "/page/sandboxes"), ("POST", "/page/xterm")):
        assert gateway.call(method, path, headers={})[0] == 401


@pytest.mark.slow
def test_the_page_lists_sandboxes_and_opens_a_terminal_in_each(gateway, page):
    page.goto(gateway.url)
    expect(page.locator("#notice")).to_contain_text("#key=KEY")
    page.goto(f"{gateway.url}/#key={gateway.key}")
    expect(page.get_by_text("made with this key")).to_be_visible()
    assert gateway.key not in page.url + page.evaluate("JSON.stringify(localStorage)")

    boxes = [
        gateway.create(envs={"WHO": who}, metadata={"job": f"<b>{who}</b>"}, timeout=1800)
        for who in ("first", "second")
    ]
    rows = [page.get_by_role("row").filter(has_text=box.sandbox_id) for box in boxes]
    screen = page.locator(".xterm-rows")
    for row, who in zip(rows, ("first", "second"), strict=True):
        expect(row).to_contain_text(f"job=<b>{who}</b>")
        expect(row.locator("meter")).to_have_count(3)
        row.get_by_role("button", name="Terminal").click()
        expect(screen).not_to_contain_text("I am")
        expect(screen).to_contain_text("@")
        page.keyboard.type("echo $$ >/tmp/shell; echo I am $WHO on $(tty)\n")
        expect(screen).to_contain_text(f"I am {who} on /dev/pts/")
    run_in(gateway, boxes[0].sandbox_id, "while kill -0 $(cat /tmp/shell); do sleep 0.1; done")

    boxes[0].pause()
    expect(rows[0]).to_contain_text("paused")
    expect(rows[0].get_by_role("button")).to_be_disabled()
    screenshot(page, "gateway")
    page.keyboard.type("exit\n")
    expect(screen).to_contain_text("the shell ended")
    for box in boxes:
        box.kill()
    expect(page.locator("tbody tr")).to_have_count(0)
