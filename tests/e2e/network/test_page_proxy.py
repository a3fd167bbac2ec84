"""The page at /proxy, in Chromium, with a real guest making the requests."""

import json
import re

import pytest
from playwright.sync_api import expect

from browsing import PHONE, screenshot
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


def denied(page, server, url):
    """The Allow button of a request that the guest has just been refused."""
    page.mouse.move(0, 0)  # The log stands still while the pointer is on a button.
    assert status_of(server, url) == "403"
    # The log may still show an earlier test's origin that had the same port.
    return page.get_by_role("button", name=f"Allow {url}", exact=True).first


def test_the_page_carries_the_token_of_the_api(server):
    reply = server.request("GET", "/proxy")
    token = re.search(r'<meta name="proxy-token" content="([\w-]{43})">', reply.body.decode())[1]
    assert "unsafe" not in reply.headers["Content-Security-Policy"]
    assert server.request("GET", "/proxy/api", headers={"X-Proxy-Token": token}).status == 200


def test_a_command_goes_on_during_a_visit_to_this_page(page, server):
    page.goto(server.listening["pageUrl"])
    page.get_by_role("textbox", name="Command").fill("echo before; read x; echo got $x; exit 3")
    page.keyboard.press("Enter")
    expect(page.locator(".output")).to_have_text("before")
    page.get_by_role("link", name="Proxy").click()
    page.get_by_role("link", name="Terminal").click()
    expect(page.get_by_label("Standard input")).to_be_focused()
    page.get_by_role("link", name="Proxy").click()
    expect(page.locator("#policy-state")).to_have_text("In force")
    page.go_back()
    expect(page.get_by_label("Standard input")).to_be_focused()
    page.keyboard.type("it\n")
    expect(page.locator("article .badge")).to_contain_text("exit 3")
    assert "".join(page.locator(".stdout").all_text_contents()) == "before\ngot it\n"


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

    page.set_viewport_size(PHONE)
    screenshot(page, "proxy-phone")
    expect(newest).to_be_in_viewport(ratio=1)
    assert newest.locator(".request").bounding_box()["width"] > 300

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

    for misspelt, line in [
        ({"allow": [], "guestenv": {}}, '"guestenv": {}'),
        ({"allow": [origin.rule(), {"origin": "http://a.test", "7": 1, "x": 2}]}, '"7": 1,'),
        (
            {"allow": [{"origin": "https://a.test", "credential": {"header": "a", "prefx": ""}}]},
            '"prefx": ""',
        ),
    ]:
        apply(page, json.dumps(misspelt, indent=2))
        expect(refused).to_have_text(line)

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


def test_apply_keeps_what_has_changed_since_the_edit_began(page, server, origin):
    kept, dropped, closed, typed, late = ({"origin": f"http://{n}.test"} for n in "abcde")
    server.control("PUT", "/proxy/api", {"allow": [kept, dropped, closed]})
    box = open_page(page, server.listening["pageUrl"])
    narrowed = {**kept, "methods": ["GET"]}
    box.fill(json.dumps({"allow": [narrowed, closed, typed]}))
    denied(page, server, origin.url).click()
    expect(box).to_have_value(re.compile(re.escape(origin.url)))

    server.control("POST", "/esq/v1/network/deny", {"origins": closed["origin"]})
    server.control("POST", "/esq/v1/network/allow", {"origins": late["origin"]})
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#policy-state")).to_have_text("In force")
    assert rules(server) == [narrowed, typed, origin.rule(), late]


def test_only_the_key_pairs_a_secret_with_an_origin_or_allows_loopback(page, server, origin):
    credential = {"header": "x-key", "placeholder": "fake", "secretEnv": "HOST_SECRET"}
    text = json.dumps({"allow": [{"origin": "https://origin.test", "credential": credential}]})
    open_page(page, server.url)
    apply(page, text)
    expect(page.locator("#policy-notice")).to_be_visible()
    assert rules(server) == []

    # A rule that is added without the key could never reach the host's loopback.
    allow = denied(page, server, origin.url)
    allow.click()
    expect(page.locator("#request-notice")).to_contain_text(f"esq network allow {origin.url}")
    expect(allow).to_be_visible()
    assert rules(server) == []

    allow = denied(page, server, "http://public.test")
    allow.click()
    expect(allow).to_be_hidden()
    assert rules(server) == [{"origin": "http://public.test"}]

    open_page(page, server.listening["pageUrl"])
    apply(page, text)
    expect(page.locator("#policy-state")).to_have_text("In force")
    assert rules(server)[0]["credential"]["secretEnv"] == "HOST_SECRET"
