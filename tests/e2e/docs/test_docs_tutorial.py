"""The tutorial, with the real Node and packages from npm, and the review in the README."""

import json
import os

import pytest

from reading import typing, wait_for_ports

HELLO, WELCOME = "<h1>Hello</h1>\n", "<h1>Welcome</h1>\n"


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.follows(
    "docs/tutorial.md",
    "mkdir",
    "esq create",
    "esq exec site -- npm install",
    "esq exec -d",
    "esq exec site -- sed",
    "esq diff",
    "esq checkpoint",
    "esq apply",
    "esq rm",
)
def test_the_tutorial(reader, debian, module_cache):
    esq, site = reader.esq, reader.esq.cwd / "site"
    # The stand-in for Alpine's mirror has no real Node, so the guest is Debian.
    reader.configure(f'image = "{debian(esq)}"')
    esq.env["ESQ_CACHE_DIR"] = str(module_cache)
    # The reader starts cut off from the registries, which this page needs.
    esq.env["ESQ_UPSTREAM_PROXY"] = os.environ.get("ESQ_UPSTREAM_PROXY", "")
    reader.follow()
    written = sorted(site.rglob("*"))
    wait_for_ports(8080)
    reader.follow()

    assert "pass 1" in reader.follow()["npm test"]
    assert sorted(site.rglob("*")) == written
    assert reader.follow()["curl"] == HELLO

    shown = reader.follow()
    assert (shown["curl"], shown["cat"]) == (WELCOME, HELLO)
    shown = reader.follow()
    assert "package-lock.json" in shown["--stat"] and "node_modules" not in shown["--stat"]
    assert f"-{HELLO}+{WELCOME}" in shown["-- public"] and shown["cat"] == WELCOME
    assert "node_modules/sirv" in (site / "package-lock.json").read_text()

    shown = reader.follow()
    assert "404 Not Found" in shown["curl -sI"] and shown["# Welcome"] == WELCOME
    reader.run("esq exec site -- test -f node_modules/sirv/package.json")

    assert reader.follow()["cat"] == HELLO
    assert sorted(site.rglob("*")) == written

    reader.follow({"esq rm": typing("[y/N]", "y\n")})
    assert json.loads(reader.run("esq ls --all --json")) == []


@pytest.mark.follows("README.md", "esq create work")
def test_the_readmes_review(reader):
    def look(reader):
        assert not (reader.esq.cwd / "notes.txt").exists()

    shown = reader.follow({"esq diff": look})
    assert "+hello" in shown["esq diff"] and not (reader.esq.cwd / "notes.txt").exists()
    reader.run("esq apply work --redo")
    assert (reader.esq.cwd / "notes.txt").read_text() == "hello\n"
