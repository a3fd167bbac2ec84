"""A real X desktop on a Debian that esq prepares. The first run takes minutes to install it."""

import os
import random
import string
from pathlib import Path

import pytest

from browsing import screenshot
from reading import typing
from screens import Desktop, decode_png
from support import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

PACKAGES = "xserver-xorg-core,xserver-xorg-input-evdev,xinit,xterm,twm"
# With no OpenGL to set up, X starts several times sooner.
NO_GLAMOR = 'Section "Device"\nIdentifier "screen"\nOption "AccelMethod" "none"\nEndSection\n'
SESSION = """LC_ALL=C twm &
xterm -geometry 60x20+700+100 -bg '#402000' -fg white &
exec xterm -geometry 80x24+100+100 -bg '#002040' -fg white"""
BLACK, BLUE, BROWN, GREEN = (0, 0, 0), (0, 0x20, 0x40), (0x40, 0x20, 0), (0, 0x80, 0)
WHITE = (255, 255, 255)
IN_BLUE, IN_BROWN, ON_BLUE_TITLE = (570, 400), (1050, 350), (400, 110)


def see(desktop, name, expected):
    """Waits for these colours at these pixels, and for the screen to stand still."""

    def look():
        picture = desktop.picture()
        matches = all(picture.at(*pixel) == colour for pixel, colour in expected.items())
        return matches and desktop.picture() == picture and picture

    picture = wait_until(look, f"the screen to show {expected}", 600)
    if directory := os.environ.get("ESQ_TEST_SCREENSHOTS"):
        desktop.act("screenshot", Path(directory, f"x-{name}.png").resolve())
    return picture


def read_when_there(desktop, path):
    return desktop.sh(f"until [ -e {path} ]; do sleep 0.1; done; cat {path}")


@pytest.fixture(scope="module")
def prepared(module_esq, debian_base):
    module_esq.run("image", "prepare", "--image", debian_base(module_esq), "--packages", PACKAGES)


@pytest.mark.follows("docs/desktop.md", "esq create desk", "esq desktop click")
def test_the_manual(reader, prepared, debian_base):
    # The small Debian stands in for the one that is built, so that X is installed only once.
    (reader.esq.state / "esq/images" / debian_base(reader.esq)).with_name("debian").symlink_to(
        debian_base.entry
    )
    assert "/#key=" in reader.follow({"view": typing("Ctrl-C", "\3")})["view"]
    desktop = Desktop(reader.esq, "desk")
    empty = see(desktop, "manual", {IN_BLUE: WHITE, (50, 50): BLACK})
    reader.follow()
    assert decode_png((reader.esq.cwd / "hello.png").read_bytes()).at(*IN_BLUE) == WHITE
    third_line = slice(3 * 1280 * 150, 3 * 1280 * 160)
    wait_until(lambda: desktop.picture().rgb[third_line] != empty.rgb[third_line], "a new prompt")


@pytest.fixture(scope="module")
def desktop(module_esq, prepared):
    module_esq.run("create", "x", "--display")
    desktop = Desktop(module_esq, "x")
    desktop.do("exec", "--", "tee", "/etc/X11/xorg.conf", input=NO_GLAMOR)
    xinit = ("xinit", "/bin/sh", "-c", SESSION, "--", "-extension", "GLX", "-s", "0", "-dpms")
    desktop.do("exec", "-d", "--", *xinit)
    see(desktop, "start", {IN_BLUE: BLUE, IN_BROWN: BROWN, (50, 50): BLACK})
    wait_until(lambda: desktop.picture().at(*ON_BLUE_TITLE) not in (BLACK, BLUE), "a title bar")
    return desktop


def test_a_command_typed_into_a_terminal_runs(desktop):
    desktop.act("click", 900, 250)
    desktop.act("type", "WHERE=brown\n")
    desktop.act("click", 300, 250)
    command = r"""echo "Hello, ${WHERE:-Blue} World! <(A&B)> #1 @50% ~_^" | tee /tmp/Out.TXT; """
    desktop.act("type", command + r"printf '\e[48;2;0;128;0m\e[J\e[m'")
    desktop.act("key", "ret")
    see(desktop, "typed", {IN_BLUE: GREEN, IN_BROWN: BROWN})
    assert desktop.sh("cat /tmp/Out.TXT") == "Hello, Blue World! <(A&B)> #1 @50% ~_^\n"
    desktop.act("key", "ctrl+l")
    see(desktop, "cleared", {IN_BLUE: BLUE})


def test_long_text_loses_no_key(desktop):
    characters = random.Random(1).choices(string.printable[:95], k=1050)
    text = "".join("".join(characters[at : at + 70]) + "\n" for at in range(0, 1050, 70))
    desktop.act("click", 300, 250)
    desktop.act("type", "touch /tmp/ready; head -n 15 >/tmp/part; mv /tmp/part /tmp/long\n")
    read_when_there(desktop, "/tmp/ready")
    desktop.act("type", "--", text)
    assert read_when_there(desktop, "/tmp/long") == text


def test_a_checkpoint_reverts_with_its_windows(desktop):
    desktop.act("click", 300, 250)
    # No prompt follows, so the colour is the last thing to be drawn.
    desktop.act("type", r"clear; KEPT=Yes; printf 'Kept\e[48;2;0;128;0m\e[J\e[m'; read" + "\n")
    before = see(desktop, "before", {IN_BLUE: GREEN, IN_BROWN: BROWN})
    desktop.do("checkpoint", "windows")

    desktop.act("drag", *ON_BLUE_TITLE, 400, 460)
    see(desktop, "dragged", {IN_BLUE: BLACK, (570, 750): GREEN})
    desktop.act("click", 900, 250)
    desktop.act("type", "exit\n")
    see(desktop, "closed", {IN_BROWN: BLACK})

    desktop.do("revert", "windows")
    assert see(desktop, "reverted", {IN_BLUE: GREEN, IN_BROWN: BROWN}) == before
    desktop.act("click", 300, 250)
    desktop.act("type", "\necho $KEPT >/tmp/part; mv /tmp/part /tmp/kept\n")
    assert read_when_there(desktop, "/tmp/kept") == "Yes\n"


def test_a_person_uses_it_through_the_page_across_a_revert(desktop, page):
    view = desktop.esq.start("desktop", "view", desktop.name)
    page.set_viewport_size({"width": 1320, "height": 880})
    page.goto(view.stdout.readline().strip())
    screen = page.locator("#screen")
    screen.click(position={"x": 900, "y": 250})
    desktop.do("checkpoint", "watched")
    desktop.do("revert", "watched")
    page.keyboard.type("uname -sm | tee /tmp/Part; mv /tmp/Part /tmp/Page\n")
    assert read_when_there(desktop, "/tmp/Page").startswith("Linux ")
    picture = see(desktop, "page", {IN_BROWN: BROWN})
    column = "canvas => [...canvas.getContext('2d').getImageData(740, 0, 1, 800).data]"
    expected = [value for y in range(800) for value in (*picture.at(740, y), 255)]
    wait_until(lambda: screen.evaluate(column) == expected, "the page to catch up")
    screenshot(page, "x-view")
