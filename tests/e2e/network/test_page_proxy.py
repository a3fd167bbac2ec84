"""The page at /proxy, in Chromium, with a real guest making the requests."""

import json
import re

import pytest
from playwright.sync_api import expect

from browsing import screenshot
from origins import Origin


@pytest.fixture(scope="module")
def server(module_serve):
    return module_serve("--proxy", env={"HOST_SECRET": "never-for-the-guest"})


@pytest.fixture
def origin():
    with Origin(host="127.0.0.1") as origin:
        yield origin


@pytest.fixture(autouse=True)
def empty_policy(server):
    assert server.control("PUT", "/proxy/api", {"allow": []}).status == 200


def open_page(page, address):
    page.goto(address)
    page.get_by_role("link", name="Proxy").click()
    expect(page.locator("#policy-state")).to_have_text("In force")
    return page.get_by_label("Policy as JSON")


def status_of(server, url):
    return server.sh(f"curl -sgo /dev/null -w '%{{http_code}}' '{url}'")


def rules(server):
    return server.control("GET", "/proxy/api").json()["policy"]["allow"]


def apply(page, text):
    page.get_by_label("Policy as JSON").fill(text)
    page.get_by_role("button", name="Apply").click()


def test_the_page_carries_the_token_of_the_api(server):
    reply = server.request("GET", "/proxy")
    token = re.search(r'<meta name="proxy-token" content="([\w-]{43})">', reply.body.decode())[1]
    assert "unsafe" not in reply.headers["Content-Security-Policy"]
    assert server.request("GET", "/proxy/api", headers={"X-Proxy-Token": token}).status == 200


def test_a_denied_origin_shows_at_once_and_one_click_allows_it(page, server, origin):
    box = open_page(page, server.listening["pageUrl"])
    assert status_of(server, f"{origin.url}/<b>x</b>") == "403"
    newest = page.locator("#requests tr").first
    expect(newest).to_contain_text(f"GET {origin.url}/<b>x</b>")
    expect(newest).to_contain_text("403 denied")
    assert not origin.requests

    allow = page.get_by_role("button", name=f"Allow {origin.url}")
    allow.click()
    expect(allow).to_be_hidden()
    assert json.loads(box.input_value()) == {"allow": [origin.rule()]}
    assert status_of(server, f"{origin.url}/again") == "200"
    expect(newest).to_contain_text("200 allowed")

    page.get_by_label("Only denied").check()
    expect(newest).to_be_hidden()


def test_a_click_cannot_lift_the_limits_of_a_rule_for_subdomains(page, server):
    rule = {"origin": "http://narrow.test", "subdomains": True, "methods": ["HEAD"]}
    server.control("PUT", "/proxy/api", {"allow": [rule]})
    for host in ("a.narrow.test", "anarrow.test"):
        assert status_of(server, f"http://{host}/") == "403"
    open_page(page, server.listening["pageUrl"])
    expect(page.get_by_role("button", name="Allow http://anarrow.test")).to_be_visible()
    expect(page.get_by_role("button", name="Allow http://a.narrow.test")).to_be_hidden()


def test_errors_are_shown_at_their_line_and_change_nothing(page, server, origin):
    box = open_page(page, server.listening["pageUrl"])
    notice, refused = page.locator("#policy-notice"), page.locator(".refused")

    apply(page, '{\n  "allow": [\n    oops\n  ]\n}')
    expect(notice).to_contain_text("line 3")
    expect(refused).to_have_text("oops")

    policy = {"allow": [origin.rule(), {"methods": ["GET"], "origin": "https://*.origin.test"}]}
    apply(page, json.dumps(policy, indent=2))
    expect(notice).to_contain_text("wildcard")
    expect(refused).to_have_text('"origin": "https://*.origin.test"')
    assert rules(server) == []
    status_of(server, f"{origin.url}/simple/requests/")
    expect(page.locator("#requests tr").first).to_contain_text("/simple/requests/")
    screenshot(page, "proxy")

    del policy["allow"][1]
    apply(page, json.dumps(policy))
    expect(page.locator("#policy-state")).to_have_text("In force")
    expect(notice).to_be_hidden()
    assert rules(server) == json.loads(box.input_value())["allow"] == [origin.rule()]


def test_a_change_made_elsewhere_does_not_overwrite_an_edit(page, server, origin):
    box = open_page(page, server.listening["pageUrl"])
    box.fill("half an edit")
    server.control("PUT", "/proxy/api", {"allow": [origin.rule()]})
    expect(page.locator("#policy-state")).to_contain_text("changed elsewhere")
    expect(box).to_have_value("half an edit")
    page.get_by_role("button", name="Discard").click()
    assert json.loads(box.input_value()) == {"allow": [origin.rule()]}


def test_only_the_key_pairs_a_secret_with_an_origin(page, server, origin):
    credential = {"header": "x-key", "placeholder": "fake", "secretEnv": "HOST_SECRET"}
    text = json.dumps({"allow": [{"origin": "https://origin.test", "credential": credential}]})
    open_page(page, server.url)
    apply(page, text)
    expect(page.locator("#policy-notice")).to_be_visible()
    assert rules(server) == []

    status_of(server, origin.url)
    # The log may still show an earlier test's origin that had the same port.
    allow = page.get_by_role("button", name=f"Allow {origin.url}").first
    allow.click()
    expect(allow).to_be_hidden()
    assert rules(server) == [{"origin": origin.url}]

    open_page(page, server.listening["pageUrl"])
    apply(page, text)
    expect(page.locator("#policy-state")).to_have_text("In force")
    assert rules(server)[0]["credential"]["secretEnv"] == "HOST_SECRET"
