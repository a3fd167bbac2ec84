"""`esq rm` and `esq recreate` keep what the guest writes up to its very end."""

import pytest

from sandboxes import Box
from support import Esq

# Each number goes into the copy first, and then to the host.
COUNT = "n=0; while n=$((n + 1)); do echo $n >>/mnt/cow/count; echo $n >>/mnt/rw/count; done"


def counting(esq: Esq) -> Box:
    for name in ("cow", "rw"):
        (esq.cwd / name).mkdir()
    box = Box.create(esq, "box", "--mount-cow", "cow", "--mount-rw", "rw", "--no-write-config")
    box.sh("yes read after the count | head -c 4000000 >/mnt/cow/long")
    box.do("exec", "-d", "--", "sh", "-c", COUNT)
    box.sh("until [ -s /mnt/rw/count ]; do sleep 0.01; done")
    return box


def told_patch(said: str) -> list[str]:
    (line,) = (line for line in said.splitlines() if "git apply" in line)
    with open(line.split()[-1]) as patch:
        return patch.read().splitlines()


@pytest.mark.parametrize("verb", ["rm", pytest.param("recreate", marks=pytest.mark.slow)])
def test_a_busy_guest_goes_on_after_a_refusal_and_loses_no_write(esq, verb):
    box = counting(esq)
    box.sh("mkdir -p /mnt/cow/inner/.git/objects/ab; echo x >/mnt/cow/inner/.git/objects/ab/cd")
    assert "--discard" in box.do(verb, "--force", check=False).stderr
    box.sh("pgrep -f 'while [n]' && rm -r /mnt/cow/inner")
    patch = told_patch(box.do(verb, "--force").stderr)
    assert "+" + (esq.cwd / "rw/count").read_text().split()[-1] in patch


def test_a_recreate_that_fails_early_keeps_no_patch_that_would_go_stale(esq):
    box = Box.create(esq, "box", "--mount-cow", ".", "--no-write-config")
    box.sh("echo work >file")
    assert "absent" in box.do("recreate", "--force", "--image", "absent", check=False).stderr
    assert not list(esq.state.glob("esq/unapplied/*"))
