"""A tiny run of `make soak`, and that its gauges can fail."""

import subprocess
import sys

import pytest

from support import REPOSITORY

pytestmark = pytest.mark.slow

SOAK = REPOSITORY / "tests/soak"
LEAK = """
import gauges, itertools, soak
more, count = itertools.count(), gauges.count
gauges.count = lambda pid, what: count(pid, what) + (next(more) if what == "fd" else 0)
raise SystemExit(soak.main())
"""


def soak(esq, *words):
    env = {**esq.env, "PYTHONPATH": f"{REPOSITORY}/tests/e2e/lib:{SOAK}"}
    argv = [sys.executable, *map(str, words)]
    return subprocess.run(argv, env=env, capture_output=True, text=True)


def test_a_short_soak_is_right_and_flat(esq):
    result = soak(esq, SOAK / "soak.py", "--commands", 200, "--clients", 8, "--cycles", 4)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("no wrong byte") == 2 and "cut off" in result.stdout


def test_a_leak_fails_it(esq):
    result = soak(esq, "-c", LEAK, "--commands", 1, "--cycles", 0)
    [row] = [line for line in result.stdout.splitlines() if "Owner's descriptors" in line]
    assert result.returncode == 1 and row.endswith("| NO |")
