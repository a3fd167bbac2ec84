"""The page at /, in Chromium and over plain HTTP."""

import http.server
import re
import threading

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus

from browsing import PHONE, screenshot
from support import TEST_CACHE, wait_until

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
# For a label that shows only for a moment.
KEEP_NEXT_LABEL = """(button) => new MutationObserver(
    () => (button.dataset.label ??= button.textContent)
).observe(button, { childList: true })"""
KEYED_ROUTES = [
    ("POST", "/page/xterm"),
    ("GET", "/page/process"),
    ("GET", "/page/jobs"),
    ("POST", "/page/allow"),
    ("GET", "/page/checkpoints"),
    ("POST", "/page/checkpoints"),
    ("POST", "/page/revert"),
    ("POST", "/page/diff"),
]


@pytest.fixture(scope="module")
def server(module_serve):
    return module_serve()


@pytest.fixture
def terminal(page, server):
    page.goto(server.listening["pageUrl"])
    expect(page.locator("#facts")).to_contain_text("running")
    yield page
    # The next test would take a shell over.
    for job in running_jobs(server):
        server.esq.run("job", "kill", "-s", "KILL", job)
    wait_for_jobs(server, 0)


def running_jobs(server):
    jobs = server.control("GET", "/esq/v1/jobs").json()["jobs"]
    return [job["id"] for job in jobs if job["running"]]


def wait_for_jobs(server, count):
    wait_until(lambda: len(running_jobs(server)) == count, f"{count} running jobs")


def key_of(server):
    return server.listening["pageUrl"].removeprefix(f"{server.url}/#key=")


def token_of(server):
    html = server.request("GET", "/").body.decode()
    return re.search(r'<meta name="terminal-token" content="([\w-]{43})">', html)[1]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def start(page, command):
    page.get_by_role("textbox", name="Command").fill(command)
    page.keyboard.press("Enter")
    entry = page.locator("article").last
    expect(entry.locator("code")).to_have_text(command)
    return entry


def run(page, command, outcome="exit 0"):
    entry = start(page, command)
    expect(entry.locator(".badge")).not_to_have_text("running")
    assert entry.locator(".badge").text_content().startswith(outcome), entry.text_content()
    return entry.locator(".output").text_content()


def open_shell(page):
    page.get_by_role("tab", name="Shell").click()
    screen = page.locator(".xterm-rows")
    expect(screen).to_contain_text("/workspace")
    return screen


@pytest.mark.parametrize("path", ["/", "/terminal.js", "/assets/page.css", "/assets/icon.svg"])
def test_files_carry_the_security_headers_and_never_the_key(server, path):
    reply = server.request("GET", path)
    assert reply.status == 200
    assert reply.headers["Content-Security-Policy"].startswith(
        "default-src 'none'; script-src 'self';"
    )
    assert reply.headers["X-Frame-Options"] == "DENY"
    assert reply.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert reply.headers["Cache-Control"] == "no-store"
    assert key_of(server).encode() not in reply.body + server.request("GET", "/health").body
    assert server.request("GET", path, headers={"Sec-Fetch-Site": "cross-site"}).status == 403


@pytest.mark.parametrize(
    "path", ["/assets/../index.html", "/assets/none.js", "/xterm/../../x", "/index.html", "/proxy"]
)
def test_no_other_file_is_served(server, path):
    assert server.request("GET", path).status == 404


@pytest.mark.parametrize(("method", "path"), KEYED_ROUTES)
def test_actions_beyond_revision_1_need_the_key_and_our_origin(server, method, path):
    key = {"X-Esq-Key": key_of(server)}
    for headers in (
        {},
        {"X-Esq-Key": ""},
        {"X-Esq-Key": token_of(server)},
        {**key, "Origin": "http://example.test"},
        {**key, "Host": "example.test"},
        {**key, "Sec-Fetch-Site": "same-site"},
    ):
        assert server.request(method, path, {}, headers).status == 403, headers
    assert server.request(method, path, {}, {**key, "Origin": server.url}).status != 403


def test_the_terminal_token_does_not_open_the_shell(server):
    for offer in (f"sandbox-token.{token_of(server)}", f"esq-key.{token_of(server)}"):
        with pytest.raises(InvalidStatus, match="403"):
            server.websocket(
                "/page/process", origin=server.url, subprotocols=["sandbox-terminal", offer]
            )


def test_output_streams_as_text_and_input_reaches_the_command(terminal):
    entry = start(terminal, f"echo '{MARKUP}'; echo oops >&2; tr a-z A-Z; exit 3")
    expect(entry.locator(".stdout")).to_have_text(MARKUP)
    expect(entry.locator(".stderr")).to_have_text("oops")
    expect(entry.locator(".badge")).to_have_text("running")
    terminal.keyboard.type("café\nlast")
    screenshot(terminal, "running")
    button(terminal, "Send EOF").click()
    expect(entry.locator(".badge")).to_contain_text("exit 3")
    assert "".join(entry.locator(".stdout").all_text_contents()) == f"{MARKUP}\nCAFé\nLAST"
    assert entry.locator("img, b").count() == 0


def test_cancel_the_time_limit_and_the_working_directory(terminal, server):
    entry = start(terminal, "echo started; sleep 1000")
    expect(entry.locator(".output")).to_have_text("started")
    button(terminal, "Cancel").click()
    expect(entry.locator(".badge")).to_contain_text("cancelled")
    wait_for_jobs(server, 0)

    terminal.get_by_label("Working directory").fill("/etc")
    assert run(terminal, "pwd") == "/etc\n"
    terminal.get_by_label("Working directory").fill("/missing")
    assert "/missing" in run(terminal, "pwd -P", "failed")
    terminal.get_by_label("Working directory").fill("")
    terminal.get_by_label("Time limit").fill("1")
    run(terminal, "sleep 1000", "timed out")


def test_history_and_output_outlive_a_reload_and_the_session_can_be_copied(terminal):
    assert "key" not in terminal.url
    run(terminal, "printf one")
    run(terminal, "echo two; false", "exit 1")
    button(terminal, "Copy session").evaluate(KEEP_NEXT_LABEL)
    button(terminal, "Copy session").click()
    expect(terminal.locator("#copy")).to_have_attribute("data-label", "Copied")
    copied = re.sub(" · .*]", "]", terminal.evaluate("navigator.clipboard.readText()"))
    assert copied == "$ printf one\none\n[exit 0]\n\n$ echo two; false\ntwo\n[exit 1]\n"

    terminal.reload()
    expect(terminal.locator(".output")).to_have_text(["one", "two"])
    expect(terminal.locator("article .badge")).to_contain_text(["exit 0", "exit 1"])
    box = terminal.get_by_role("textbox", name="Command")
    box.fill("draft")
    for key, text in [
        ("ArrowUp", "echo two; false"),
        ("ArrowUp", "printf one"),
        ("ArrowDown", "echo two; false"),
        ("ArrowDown", "draft"),
    ]:
        box.press(key)
        expect(box).to_have_value(text)


def test_a_flood_of_output_keeps_only_its_end(terminal):
    output = run(terminal, "yes 'a line of é' | head -c 3000000; echo end")
    assert output.startswith("[earlier output is not shown]\n")
    assert output.endswith("end\n")
    assert len(output) < 101_000
    assert "\ufffd" not in output[:-10]


def test_a_flood_of_short_lines_is_laid_out_only_where_it_is_seen(terminal):
    entry = start(terminal, "yes | head -c 300000; echo end; sleep 1000")
    lines = entry.locator(".stdout")
    expect(lines.last).to_contain_text("end")
    terminal.keyboard.press("Control+c")
    expect(entry.locator(".badge")).to_contain_text("cancelled")
    expect(lines.last).to_be_in_viewport()
    laid_out = lines.evaluate_all("""(spans) => spans
        .filter((span) => span.checkVisibility({ contentVisibilityAuto: true }))
        .reduce((sum, span) => sum + span.textContent.length, 0)""")
    assert 0 < laid_out < 5000


def test_colours_and_progress_show_as_on_a_terminal_and_typing_ahead_is_kept(terminal, server):
    entry = start(
        terminal,
        r"printf '\e]0;title\a\e[1;31mred\e[m \e[38;5;32mplain\e(B\e[0m\r\n10%%\r\e[K20%%\e[3';"
        r" read; printf '2m\r100%% |\b\e[0m\e[?25h\n'; until [ -e /tmp/go ]; do sleep .1; done",
    )
    expect(entry.locator(".output")).to_have_text("red plain 20%")
    button(terminal, "Send EOF").click()
    expect(entry.locator(".green")).to_have_text("100%")
    assert entry.locator(".output").text_content() == "red plain\n100% \n"
    assert entry.locator(".red.bold").all_text_contents() == ["red"]

    terminal.set_viewport_size(PHONE)
    terminal.keyboard.type("echo ty")
    screenshot(terminal, "running-phone")
    for name in ("Copy session", "Clear", "Cancel"):
        expect(button(terminal, name)).to_be_in_viewport(ratio=1)
    server.sh("touch /tmp/go")
    expect(entry.locator(".badge")).to_contain_text("exit 0")
    terminal.keyboard.type("ped\n")
    expect(terminal.locator(".output").last).to_have_text("typed")
    expect(terminal.locator(".busy")).to_have_count(0)
    button(terminal, "Clear").click()
    expect(terminal.locator("article")).to_have_count(0)


@pytest.mark.slow
def test_a_command_is_killed_for_too_much_output(terminal, server):
    run(terminal, "yes", "too much output")
    assert not running_jobs(server)


def test_vi_runs_in_the_shell_which_outlives_a_reload_and_follows_the_window(terminal, server):
    screen = open_shell(terminal)
    terminal.keyboard.type("vi note.txt\n")
    expect(screen).to_contain_text("- note.txt")
    terminal.keyboard.type("iwritten in vi")
    expect(screen).to_contain_text("written in vi")
    terminal.reload()
    expect(screen).to_contain_text("written in vi")
    screenshot(terminal, "shell")
    terminal.keyboard.press("Escape")
    expect(screen).to_contain_text("- note.txt [Modified]")
    terminal.keyboard.type(":wq\n")
    expect(screen).to_contain_text("vi note.txt")
    assert server.sh("cat note.txt") == "written in vi\n"

    rows = screen.locator("> div")
    before = rows.count()
    terminal.set_viewport_size({"width": 1000, "height": 500})
    expect(rows).not_to_have_count(before)
    # More than the first window of credit.
    terminal.keyboard.type("yes $(seq 30) | head -c 700000; echo rows=$(stty size)\n")
    expect(screen).to_contain_text(f"rows={rows.count()} ")

    terminal.keyboard.type("exit\n")
    expect(screen).to_contain_text("the shell ended")
    wait_for_jobs(server, 0)
    terminal.keyboard.press("Enter")
    wait_for_jobs(server, 1)


@pytest.mark.slow
def test_each_tab_has_its_own_shell_and_takes_over_that_of_a_closed_one(terminal, server):
    def new_tab():
        tab = terminal.context.new_page()
        tab.goto(server.url)
        return tab, open_shell(tab)

    open_shell(terminal)
    second, screen = new_tab()
    # It asks the terminal what it is, and then shows all that it gets.
    second.keyboard.type("stty -icanon; printf '\\e[c'; read -d c; echo asked-$((1+1)); cat\n")
    expect(screen).to_contain_text("asked-2")
    assert len(running_jobs(server)) == 2
    second.close()
    held = "navigator.locks.query().then(({ held }) => held.length)"
    wait_until(lambda: terminal.evaluate(held) == 1, "the closed tab to let go")

    third, screen = new_tab()
    expect(screen).to_contain_text("asked-2")
    third.keyboard.type("@")
    expect(screen).to_contain_text("@@")
    assert screen.text_content().split("asked-2")[1].strip() == "@@"
    assert len(running_jobs(server)) == 2


@pytest.mark.slow
def test_checkpoints_branch_and_a_revert_undoes_the_damage(terminal, server):
    def take(tag):
        # A poll can show the last checkpoint before its reply comes and empties the box.
        expect(button(terminal, "Checkpoint")).to_be_enabled()
        terminal.get_by_label("Checkpoint name").fill(tag)
        button(terminal, "Checkpoint").click()

    def revert(tag, answer="Revert"):
        button(terminal, f"Revert to {tag}").click()
        button(terminal.get_by_role("dialog"), answer).click()

    current = terminal.locator(".checkpoint[aria-current] b")
    run(terminal, "uname -sr; head -n 3 /etc/os-release")
    take("fresh")
    expect(current).to_have_text("fresh")
    run(terminal, "seq 1000 | sha256sum | tee result.txt")
    entry = start(terminal, "echo waiting; sleep 1000")
    expect(entry.locator(".output")).to_have_text("waiting")
    take("results")
    expect(current).to_have_text("results")
    button(terminal, "Cancel").click()
    take("results")
    expect(terminal.locator("#checkpoint-notice")).to_contain_text("results")
    run(terminal, "rm -r result.txt /etc; cat result.txt", "exit 1")
    take("broken")
    expect(current).to_have_text("broken")

    screen = open_shell(terminal)
    revert("fresh", "Keep working")
    revert("results")
    expect(current).to_have_text("results")
    expect(screen).to_contain_text("press Enter for a shell")
    # The checkpoint holds the command that was cancelled after it.
    wait_for_jobs(server, 0)
    terminal.get_by_role("tab", name="Commands").click()
    assert run(terminal, "cat result.txt /etc/alpine-release").startswith("67d4ff71")
    expect(terminal.locator(".note")).to_have_text(["Reverted to results"])
    take("")
    expect(current).to_have_text("step-4")
    expect(terminal.locator("#tree > .checkpoint b")).to_have_text(["fresh", "results", "step-4"])
    expect(terminal.locator("#tree > .branch b")).to_have_text(["broken"])
    screenshot(terminal, "terminal")


def test_without_the_key_only_the_plain_terminal_works(page, server):
    page.goto(server.url)
    page.get_by_role("tab", name="Shell").click()
    expect(page.locator("#view-notice")).to_contain_text("open the pageUrl")
    expect(button(page, "Checkpoint")).to_be_disabled()
    entry = start(page, "tr a-z A-Z")
    page.keyboard.type("plain\n")
    button(page, "Send EOF").click()
    expect(entry.locator(".badge")).to_contain_text("exit 0")
    expect(entry.locator(".stdout")).to_have_text("PLAIN")
    entry = start(page, "sleep 1000")
    button(page, "Cancel").click()
    expect(entry.locator(".badge")).to_contain_text("cancelled")

    def leave(dialog):
        asked.append(dialog.type)
        dialog.accept()

    asked = []
    page.on("dialog", leave)
    page.reload()
    entry = start(page, "echo started; sleep 1001")
    expect(entry.locator(".output")).to_have_text("started")
    page.reload()
    expect(entry).to_contain_text("ended when the page was left")
    assert asked == ["beforeunload"]
    server.wait_for_commands(0)


def test_a_wrong_xterm_is_refused_and_the_page_says_why(page, serve, tmp_path):
    class Registry(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(bytes(1418562))

    asked = []
    for name in ("wheels", "snapshots"):
        (TEST_CACHE / "cache" / name).mkdir(parents=True, exist_ok=True)
        (tmp_path / name).symlink_to(TEST_CACHE / "cache" / name)
    with http.server.HTTPServer(("127.0.0.1", 0), Registry) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        env = {"npm_config_registry": f"http://127.0.0.1:{registry.server_port}/npm/"}
        server = serve("--cache-dir", tmp_path, env={**env, "ESQ_WHEEL_DIR": None})
        page.goto(server.listening["pageUrl"])
        assert server.request("GET", "/xterm/xterm.mjs").status == 404
        assert not asked
        page.get_by_role("tab", name="Shell").click()
        expect(page.locator("#view-notice")).to_contain_text("wrong SHA-256")
        registry.shutdown()
    assert asked == ["/npm/@xterm/xterm/-/xterm-6.0.0.tgz"]
    assert server.request("GET", "/xterm/xterm.mjs").status == 404
    assert run(page, "echo plain") == "plain\n"

    server.stop()
    expect(page.locator("#facts")).to_have_text("not reachable")
