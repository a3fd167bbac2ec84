"""`esq image key`. test_docs_examples.py runs the recipe of docs/ci.md."""

import json
import re

from images import refusal
from running import dead_end


def key(esq, *args, **options):
    return esq.run("image", "key", *args, **options).stdout


def test_a_key_needs_no_cache_network_or_qemu_and_writes_nothing(esq, tmp_path):
    usual = key(esq, "--packages", "git,nodejs")
    assert re.fullmatch(r"esq-linux-\w+-[0-9a-f]{24}\n", usual)
    with dead_end() as proxy:
        bare = {"ESQ_CACHE_DIR": tmp_path / "cache", "PATH": "", "https_proxy": proxy}
        assert key(esq, "--packages", "nodejs,git,bash", env=bare, cwd=tmp_path) == usual
    assert not [*tmp_path.iterdir(), *esq.state.iterdir(), *esq.home.iterdir()]
    (esq.cwd / ".esq.toml").write_text('packages = ["git", "nodejs"]\nboot_timeout = 9\n')
    assert key(esq) == usual
    described = json.loads(key(esq, "--json"))
    assert described["key"] == usual.strip() and "nodejs" in described["inputs"]["packages"]


def test_a_key_changes_with_all_that_the_cache_depends_on(esq):
    for name in ("a", "b"):
        (esq.cwd / name).write_text(f"echo {name}")
    (esq.cwd / "same-as-a").write_bytes(b"\xef\xbb\xbfecho a")
    choices = [
        "",
        "--packages git",
        "--packages make",
        "--run a",
        "--run b",
        "--mirror http://mirror.test",
        "--mirror-key a",
        "--image not-yet-imported",
        "--image python:3.13-slim",
        "--base-version 0.9.12",
        "--image agent",
        "--image agent --parent ubuntu@0.10.0",
        f"--image agent --sha256 {'0' * 64}",
        "--memory 2G",
        "--cpus 1",
        "--disk-size 40G",
        "--accel tcg-single",
    ]
    assert len({key(esq, *choice.split()) for choice in choices}) == len(choices)
    assert key(esq, "--run", "same-as-a") == key(esq, "--run", "a")


def test_what_prepare_would_refuse_has_no_key(esq):
    assert "--run" in refusal(esq, "image", "key", "--run", "missing.sh")
    assert "cannot be a package's name" in refusal(esq, "image", "key", "--packages", "A")
