"""--display and esq desktop on Alpine, seen from the frame buffer and /dev/input."""

import base64
import json
import os
import random
import re
import string
import struct
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browsing import screenshot
from cpus import ARCH
from images import refusal
from mcp_client import connect
from sandboxes import Box, qemu_wrapper, qemus_of
from screens import HEIGHT, WIDTH, Desktop, Picture, decode_png
from support import wait_until

HEADER = Path("/usr/include/linux/input-event-codes.h").read_text()
CODES = {name: int(code, 0) for name, code in re.findall(r"#define (\w+)\s+(0x\w+|\d+)\b", HEADER)}
HIDE_CURSOR = r"printf '\033[?25l' >/dev/tty1"
EVENT = struct.Struct("<16xHHi")
QUICKSAND_KEYS = {
    **{name: name.upper() for name in string.ascii_lowercase + string.digits},
    **{f"f{number}": f"F{number}" for number in range(1, 13)},
    **{f"kp_{number}": f"KP{number}" for number in range(10)},
    **{
        name.partition("=")[0]: name.rpartition("=")[2].upper().replace("_", "")
        for name in """shift=leftshift ctrl=leftctrl alt=leftalt shift_r=rightshift ctrl_r=rightctrl
        alt_r=rightalt meta_l=leftmeta meta_r=rightmeta caps_lock num_lock scroll_lock ret=enter
        spc=space tab backspace esc delete insert home end pgup=pageup pgdn=pagedown up down left
        right minus equal bracket_left=leftbrace bracket_right=rightbrace backslash semicolon
        apostrophe grave_accent=grave comma dot slash print=sysrq pause menu=compose kp_add=kpplus
        kp_subtract=kpminus kp_multiply=kpasterisk kp_divide=kpslash kp_decimal=kpdot
        kp_enter""".split()
    },
}


def make_desktop(esq, name, *options, **run_options):
    desktop = Desktop.create(esq, name, *options, **run_options)
    desktop.sh(HIDE_CURSOR)
    return desktop


@pytest.fixture(scope="module")
def desktop(module_esq):
    return make_desktop(module_esq, "screen", "--display")


def paint(desktop, seed):
    """Fills the frame buffer with noise, and waits until the screen shows exactly that."""
    pixels = random.Random(seed).randbytes(4 * WIDTH * HEIGHT)
    rgb = bytearray(3 * WIDTH * HEIGHT)
    for channel in range(3):
        rgb[channel::3] = pixels[2 - channel :: 4]
    picture = Picture(WIDTH, HEIGHT, bytes(rgb))
    # In one write: Linux does not show one that lies within a line and reaches its end.
    write = ("dd", "of=/dev/fb0", f"bs={len(pixels)}", "iflag=fullblock")
    desktop.do("exec", "--", *write, input=pixels, text=False)
    wait_until(lambda: desktop.picture() == picture, "the picture")
    return picture


@pytest.mark.slow
def test_the_pointer_s_position(desktop):
    for x, y in ((WIDTH - 1, HEIGHT - 1), (0, 0), (301, 77)):
        desktop.esq.run("desktop", "move", desktop.name, x, y)
        assert desktop.esq.run("desktop", "position", desktop.name).stdout == f"{x} {y}\n"


class Recording:
    def __init__(self, desktop):
        self.desktop = desktop

    def events(self):
        data = self.desktop.do("exec", "--", "cat", "/tmp/events", text=False).stdout
        events = list(EVENT.iter_unpack(data[: len(data) - len(data) % EVENT.size]))
        assert (CODES["EV_SYN"], CODES["SYN_DROPPED"], 0) not in events
        return events

    def keys(self):
        return [(code, value) for kind, code, value in self.events() if kind == CODES["EV_KEY"]]

    def gestures(self):
        """Each press, release and notch, with the pixel that the pointer was at."""
        at, found = [None, None], []
        for kind, code, value in self.events():
            if kind == CODES["EV_ABS"]:
                at[code] = value * (WIDTH, HEIGHT)[code] // 32768
            elif kind != CODES["EV_SYN"]:
                found.append((code, value, *at))
        return found

    def settle(self, read, expected):
        """The reader may have read the last events, but not yet written them."""
        wait_until(lambda: len(read()) >= len(expected), "the events")
        assert read() == expected


@contextmanager
def recording(desktop, device, reader="exec cat"):
    desktop.sh("rm -f /tmp/events")
    script = f"""echo $$ >/tmp/reader
        name=$(grep -l 'Virtio {device}' /sys/class/input/event*/device/name | cut -d/ -f5)
        exec </dev/input/$name >/tmp/events
        {reader}"""
    desktop.do("exec", "-d", "--", "sh", "-c", script)
    desktop.sh("until [ -e /tmp/events ]; do sleep 0.05; done")
    try:
        yield Recording(desktop)
    finally:
        desktop.sh("kill -9 -$(cat /tmp/reader)")


def taps(*chords):
    """The events of pressing each chord, such as "LEFTCTRL L"."""
    events = []
    for chord in chords:
        codes = [CODES[f"KEY_{name}"] for name in chord.split()]
        events += [(code, 1) for code in codes] + [(code, 0) for code in reversed(codes)]
    return events


def clicks(button, x, y):
    return [(CODES[f"BTN_{button}"], down, x, y) for down in (1, 0)]


def test_a_screenshot_has_the_guests_pixels(desktop):
    picture = paint(desktop, 1)
    assert desktop.act("size") == "1280x800\n"
    assert json.loads(desktop.act("size", "--json")) == {"width": WIDTH, "height": HEIGHT}
    report = json.loads(desktop.act("screenshot", "écran 1.PNG", "--json"))
    assert (report["path"], report["width"]) == ("écran 1.PNG", WIDTH)
    assert decode_png((desktop.esq.cwd / "écran 1.PNG").read_bytes()) == picture


def mib_for_a_checkpoint(desktop, tag):
    before = desktop.mib_on_disk()
    desktop.do("checkpoint", tag)
    return desktop.mib_on_disk() - before


def check_the_screen_comes_back(desktop):
    first = paint(desktop, 2)
    desktop.do("checkpoint", "first")
    second = paint(desktop, 3)
    sizes = [mib_for_a_checkpoint(desktop, "second")]
    paint(desktop, 8)
    sizes.append(mib_for_a_checkpoint(desktop, "third"))
    # Either may write the memory afresh, as the changed pages pile up, but not both.
    assert min(sizes) < 32
    for tag, picture in (("first", first), ("second", second)):
        desktop.do("revert", tag)
        assert desktop.picture() == picture
    paint(desktop, 4)
    return first


@pytest.mark.slow
def test_reverts_and_forks_keep_the_screen(desktop):
    first = check_the_screen_comes_back(desktop)
    desktop.do("fork", "twin", "--from", "first")
    twin = Desktop(desktop.esq, "twin")
    assert twin.picture() == first
    twin.do("stop")
    twin.do("start")
    twin.sh(HIDE_CURSOR)
    paint(twin, 5)
    twin.act("key", "a")
    twin.do("stop")


def test_every_character_reaches_the_console(desktop):
    text = "".join(map(chr, range(32, 127))) + "\t\n"
    script = "exec </dev/tty1; echo ready; head -n 2"
    reader = desktop.esq.start("exec", desktop.name, "--", "sh", "-c", script)
    assert reader.stdout.readline() == "ready\n"
    desktop.act("type", "--", f"-\r\n{text}")
    assert reader.stdout.read() == f"-\n{text}"


def test_quicksands_key_names_and_chords(desktop):
    with recording(desktop, "Keyboard") as tape:
        # An even number of times, so that the locks end up off.
        names = 2 * list(QUICKSAND_KEYS) + 40 * ["caps_lock"]
        desktop.act("key", " ".join(names))
        desktop.act("key", "Ctrl+L ctrl++ alt+shift+Enter")
        chords = ("LEFTCTRL L", "LEFTCTRL LEFTSHIFT EQUAL", "LEFTALT LEFTSHIFT ENTER")
        tape.settle(tape.keys, taps(*map(QUICKSAND_KEYS.get, names), *chords))


@pytest.mark.slow
def test_a_slow_reader_loses_no_key(desktop):
    text = "".join(random.Random(6).choices("abcXYZ", k=400))
    with recording(desktop, "Keyboard", "while dd bs=1536 count=1; do sleep 0.02; done") as tape:
        desktop.act("type", text)
        chords = [f"LEFTSHIFT {key}" if key.isupper() else key.upper() for key in text]
        tape.settle(tape.keys, taps(*chords))


@pytest.mark.slow
def test_a_reader_that_hangs_is_an_error_and_leaves_no_key_down(desktop):
    with recording(desktop, "Keyboard", "exec sleep 1000"):
        error = refusal(desktop.esq, "desktop", "click", desktop.name, "--hold", "shift")
    assert re.search(r"cut short: the guest's sleep \(process \d+\) has not read", error)
    with recording(desktop, "Keyboard") as tape:
        desktop.act("key", "shift")
        tape.settle(tape.keys, taps("LEFTSHIFT"))


def test_a_revert_does_not_wait_for_input_that_is_stuck(desktop):
    with recording(desktop, "Keyboard", f"dd bs={EVENT.size} count=1; exec sleep 1000") as tape:
        desktop.do("checkpoint", "listening")
        stuck = desktop.esq.start("desktop", "key", desktop.name, "shift")
        wait_until(tape.events, "the first event")
        desktop.do("revert", "listening")
        assert stuck.wait() == 1
        assert "cut short: the sandbox is reverting" in stuck.stderr.read()


def test_the_pointer(desktop):
    with recording(desktop, "Tablet") as tape:
        desktop.act("click", 0, 0)
        desktop.act("move", WIDTH - 1, HEIGHT - 1)
        desktop.act("click", "--button", "right")
        desktop.act("click", 641, 399, "--double", "--button", "middle")
        desktop.act("drag", 10, 700, 900, 20)
        desktop.act("scroll", "down", 5, 6)
        desktop.act("scroll", "up", "--count", 100)
        desktop.act("click", "--button", "wheel-down")
        left, wheel = CODES["BTN_LEFT"], CODES["REL_WHEEL"]
        expected = clicks("LEFT", 0, 0) + clicks("RIGHT", WIDTH - 1, HEIGHT - 1)
        expected += 2 * clicks("MIDDLE", 641, 399) + [(left, 1, 10, 700), (left, 0, 900, 20)]
        expected += [(wheel, notch, 5, 6) for notch in 3 * [-1] + 100 * [1] + [-1]]
        tape.settle(tape.gestures, expected)


def test_a_refused_action_presses_nothing(desktop):
    cases = [
        (("type", "abc é"), 1, "cannot type 'é', character 5"),
        (("type", "a\x1b"), 1, "character 2"),
        (("type", "a" * 32769), 1, "at most 32768 bytes"),
        (("key", "a ctrl+entr"), 1, "did you mean 'enter'?"),
        (("key", "ctrl+"), 1, "no key named ''"),
        (("click", WIDTH, 0, "--hold", "ctrl"), 1, "from 0 to 1279"),
        (("drag", 1, 1, 1, HEIGHT), 1, "'y2' must be a pixel of the screen, from 0 to 799"),
        (("click", "--button", "fourth"), 1, "must be left, middle"),
        (("scroll", "sideways"), 1, "up or down"),
        (("move", "1.5", 2), 2, "whole number of pixels"),
        (("screenshot", "shot.jpg"), 2, "must end in .png"),
        (("screenshot", "missing/shot.png"), 1, "missing"),
    ]
    with recording(desktop, "Keyboard") as tape:
        for (action, *words), status, message in cases:
            args = ("desktop", action, desktop.name, *words)
            assert message in refusal(desktop.esq, *args, status=status)
        desktop.act("click", "--hold", "ctrl+shift")
        tape.settle(lambda: [key for key in tape.keys() if key[1] != 2], taps("LEFTCTRL LEFTSHIFT"))


def test_mcp_tools(desktop):
    picture = paint(desktop, 7)
    with connect(desktop.esq, desktop.name) as session:
        tools = {tool.name: tool for tool in session.portal.call(session.client.list_tools).tools}
        assert tools["desktop_move"].input_schema["properties"]["x"]["minimum"] == 0
        image, note = session.start("desktop_screenshot").result().content
        assert (image.type, image.mime_type) == ("image", "image/png")
        assert decode_png(base64.b64decode(image.data)) == picture
        assert note.text == session.call("desktop_size") == "The screen is 1280x800 pixels"
        assert "cannot type" in session.call("desktop_type", text="ß", fails=True)
        with recording(desktop, "Keyboard") as tape:
            session.call("desktop_type", text="Q")
            session.call("desktop_key", keys="ctrl+l")
            tape.settle(tape.keys, taps("LEFTSHIFT Q", "LEFTCTRL L"))
        with recording(desktop, "Tablet") as tape:
            session.call("desktop_move", x=0, y=9)
            session.call("desktop_click")
            session.call("desktop_scroll", direction="up", count=1, x=None)
            session.call("desktop_drag", x=1, y=2, x2=3, y2=4, button="right")
            right = CODES["BTN_RIGHT"]
            rest = [(CODES["REL_WHEEL"], 1, 0, 9), (right, 1, 1, 2), (right, 0, 3, 4)]
            tape.settle(tape.gestures, clicks("LEFT", 0, 9) + rest)


@pytest.fixture
def view(desktop):
    process = desktop.esq.start("desktop", "view", desktop.name, "--json")
    yield json.loads(process.stdout.readline())["url"]
    process.terminate()
    assert process.wait(120) == 0


def test_the_view_is_closed_without_its_key(desktop, view, page):
    def status(path, body=None, **headers):
        headers["Content-Type"] = "application/json"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(urllib.request.Request(origin + path, body, headers)) as reply:
                assert key.encode() not in reply.read()
                return reply.status
        except urllib.error.HTTPError as error:
            return error.code

    origin, key = view.split("/#key=")
    keyed = {"X-Esq-Key": key}
    assert status("/") == status("/screen/none", **keyed) == 200
    for headers in ({}, {"X-Esq-Key": key[::-1]}, {**keyed, "Origin": "http://example.test"}):
        assert status("/screen/none", **headers) == status("/health", **headers) == 403
        assert status("/input/key", b'{"keys": "a"}', **headers) == 403
    for path in ("/exec", "/esq/v1/stop", "/input/../stop", "/input/size"):
        assert status(path, b"{}", **keyed) in (404, 405)
    assert "url" not in desktop.report("inspect")
    page.goto(origin)
    expect(page.get_by_role("alert")).to_contain_text("the whole address")
    expect(page.locator("#screen")).to_be_hidden()


@pytest.mark.slow
def test_the_view_is_live_and_takes_input(desktop, view, page):
    def shown(x, y):
        read = f"canvas => [...canvas.getContext('2d').getImageData({x}, {y}, 1, 1).data]"
        return tuple(screen.evaluate(read)[:3])

    # At half size, so that positions have to be scaled.
    page.set_viewport_size({"width": WIDTH // 2 + 32, "height": 700})
    page.goto(view)
    screen = page.locator("#screen")
    for seed in (8, 9):
        corner = paint(desktop, seed).at(WIDTH - 1, HEIGHT - 1)
        wait_until(lambda corner=corner: shown(WIDTH - 1, HEIGHT - 1) == corner, "the frame")
    assert "key" not in page.url
    screenshot(page, "desktop")
    box = screen.bounding_box()
    assert (box["width"], box["height"]) == (WIDTH // 2, HEIGHT // 2)
    x, y = round(box["x"]) + 100, round(box["y"]) + 50
    at = (int(2 * (x - box["x"])), int(2 * (y - box["y"])))
    with recording(desktop, "Tablet") as tape:
        page.mouse.click(x, y, button="right")
        page.mouse.wheel(0, 120)
        page.mouse.down()
        page.mouse.move(1, 1, steps=5)
        page.mouse.up()
        left = CODES["BTN_LEFT"]
        rest = [(CODES["REL_WHEEL"], -1, *at), (left, 1, *at), (left, 0, 0, 0)]
        tape.settle(tape.gestures, clicks("RIGHT", *at) + rest)
    with recording(desktop, "Keyboard") as tape:
        page.keyboard.type("aB+ ")
        for chord in ("Control+l", "Shift+Tab", "ArrowUp"):
            page.keyboard.press(chord)
        page.get_by_label("Watch only").check()
        screen.press("z")
        page.get_by_label("Watch only").uncheck()
        for text in ("é", "k"):
            page.get_by_label("Text to type").fill(text)
            page.get_by_role("button", name="Type").click()
            expect(page.get_by_role("alert")).to_have_count(int(text == "é"))
        chords = ["A", "LEFTSHIFT B", "LEFTSHIFT EQUAL", "SPACE", "LEFTCTRL L", "LEFTSHIFT TAB"]
        tape.settle(tape.keys, taps(*chords, "UP", "K"))


@pytest.mark.parametrize("way", ["--enable-display", "config"])
def test_the_routes_are_on_the_unix_socket_only(esq, serve, way):
    if way == "config":
        (esq.cwd / ".esq.toml").write_text("display = true\n")
    server = serve(*([] if way == "config" else [way]))
    assert server.health()["display"] is True
    assert esq.run("desktop", "size").stdout == "1280x800\n"
    server.sh(HIDE_CURSOR)

    def is_still():
        first = server.control("GET", "/esq/v1/desktop/screenshot").json()
        again = server.control("GET", f"/esq/v1/desktop/screenshot?unless={first['digest']}")
        return "png" in first and "png" not in again.json()

    wait_until(is_still, "a screenshot to be left out")
    assert server.control("POST", "/esq/v1/desktop/key", {"keys": "a"}).json() == {}
    assert server.control("POST", "/esq/v1/desktop/key", {"key": "a"}).status == 400
    assert server.control("POST", "/esq/v1/desktop/wave", {}).status == 404
    keyed = {"X-Esq-Key": server.listening["pageUrl"].partition("#key=")[2]}
    assert server.request("GET", "/esq/v1/desktop/screenshot", headers=keyed).status == 404
    assert server.request("POST", "/esq/v1/desktop/key", {"keys": "a"}, keyed).status == 404


def test_a_sandbox_without_a_display_says_so(esq):
    Box.create(esq, "plain")
    for words in (("size",), ("view",), ("type", "a")):
        error = refusal(esq, "desktop", words[0], "plain", *words[1:])
        assert "has no display" in error and "--display" in error


def qemu_without(esq, pattern):
    line = f'case "$*" in {pattern}) exit 0 ;; esac; exec "$qemu" "$@"'
    return qemu_wrapper(esq, esq.home / "qemu", line)


def test_a_qemu_without_a_display_device_says_what_to_install(esq):
    env = {"ESQ_QEMU": qemu_without(esq, "*,help")}
    args = ("exec", "--image", "alpine", "--display", "--", "true")
    error = refusal(esq, *args, env=env, status=125)
    assert "has no display device" in error and "qemu-system-common" in error


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("options", [("--init", "image"), ARCH], ids=["own-init", "other-cpu"])
def test_other_guests(esq, options):
    desktop = make_desktop(esq, "other", "--display", "--boot-timeout", 900, *options)
    check_the_screen_comes_back(desktop)
    with recording(desktop, "Tablet") as tape:
        desktop.act("click", 7, 8)
        tape.settle(tape.gestures, clicks("LEFT", 7, 8))


@pytest.mark.slow
def test_the_wheels_qemu(esq, newer_host):
    create = esq.argv("create", "wheel", "--image", "alpine", "--display")
    subprocess.run([*newer_host, *create], env=esq.environment({"ESQ_QEMU": None}), check=True)
    desktop = Desktop(esq, "wheel")
    assert "/wheels/" in os.readlink(f"/proc/{qemus_of(desktop.pid)[0]}/exe")
    desktop.sh(HIDE_CURSOR)
    check_the_screen_comes_back(desktop)


@pytest.mark.slow
def test_a_qemu_with_only_a_virtio_gpu(esq):
    program = qemu_without(esq, "*bochs*")
    if b"xres" not in subprocess.check_output([program, "-device", "virtio-gpu-pci,help"]):
        pytest.skip("this QEMU has no virtio-gpu")
    esq.env["ESQ_QEMU"] = str(program)
    desktop = make_desktop(esq, "other", "--display")
    assert "virtio_gpu" in desktop.sh("cat /proc/modules")
    check_the_screen_comes_back(desktop)
