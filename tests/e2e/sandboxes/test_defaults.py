"""What `esq create` keeps of the options for attaching."""

import json

import pytest

from origins import Origin
from running import KEY, STAND_IN, dead_end, holds, isolate
from sandboxes import Box


def test_every_command_gets_the_variables_and_no_passed_value_is_stored(esq):
    flags = ("-e", "SET=a b=c", "-e", "PASSED", "--keep-running", "--no-write-config")
    box = Box.create(esq, "box", *flags, env={"PASSED": "first-value"})
    show = "echo $SET ${PASSED-none}"
    assert box.sh(show) == "a b=c first-value\n"
    assert box.do("exec", "-e", "SET=own", "--", "sh", "-c", show).stdout == "own first-value\n"
    said = box.do("create", "-e", "SET=private").stderr
    assert "--env=SET has no effect" in said and "private" not in said

    box.do("stop")
    assert not holds(box, "first-value")
    assert "PASSED is not set here" in box.do("start").stderr
    assert box.sh(show) == "a b=c none\n"

    box.do("stop", "--force")
    box.do("shell", "-e", "SET=once", "--", "-c", "true", env={"PASSED": "second-value"})
    assert box.sh(show) == "a b=c second-value\n"

    box.do("stop", "--force")
    box.do("create", "-e", "SET=new", env={"PASSED": "third-value"})
    assert box.sh(show) == "new third-value\n"
    box.do("fork", "twin")
    assert Box(esq, "twin").sh(show) == "new third-value\n"


@pytest.mark.slow
def test_the_user_gets_the_sandbox_s_variables_and_root_can_take_their_place(esq):
    flags = ("--run-user", "dev", "-e", "SHELL=/bin/ash", "--mount", ".", "--no-write-config")
    box = Box.create(esq, "box", *flags)
    shown = box.do("shell", "--", "-c", "echo $SHELL $HOME").stdout
    assert shown == "/bin/ash /home/dev\n"
    assert "--run-user=root has no effect" in box.do("create", "--root").stderr
    box.do("recreate", "--force", "--root")
    assert box.do("shell", "--", "-c", "id -un").stdout == "root\n"
    assert box.do("create", "--root").stderr == ""


@pytest.mark.slow
def test_the_agent_s_key_stays_a_placeholder(esq, debian):
    (esq.home / "stand-in.sh").write_text(STAND_IN)
    prepare = ("image", "prepare", "--json", "--image", debian(esq), "--run")
    image = json.loads(esq.run(*prepare, esq.home / "stand-in.sh").stdout)["path"]
    with dead_end() as proxy, Origin(None, "localhost") as vendor:
        isolate(esq, proxy)
        flags = ("--agent", "pi", "-e", f"OPENAI_API_KEY={KEY}", "-e", "ANTHROPIC_API_KEY")
        env = {"ANTHROPIC_API_KEY": KEY, "OPENAI_BASE_URL": vendor.url}
        box = Box.create(esq, "box", "--image", image, "--memory", "1G", *flags, env=env)
        shown = box.sh(f'env; curl -sS -H "Authorization: Bearer $OPENAI_API_KEY" {vendor.url}')
    assert vendor.requests[-1].headers["authorization"] == f"Bearer {KEY}"
    assert "ANTHROPIC_API_KEY=sk-ant-api03-esq-placeholder" in shown
    assert KEY not in shown and not holds(box, KEY)
