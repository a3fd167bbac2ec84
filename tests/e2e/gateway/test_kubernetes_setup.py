"""What needs no cluster: the manifests, and stand-ins for kubectl and the API server."""

import json
import os
import shutil
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from gateway import read_exports
from images import refusal
from origins import Origin

MANIFESTS = ("gateway", "manifests", "--container-image", "example.test/esq:1")
STORE = ("--store", "s3://bucket/prefix")


def test_the_manifests_carry_the_options_and_any_secret(esq):
    secret = 'a"b\n${IMAGE}: c'
    login = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": secret}
    options = (*MANIFESTS, *STORE, "--memory", "1G", "--ready", 500, "--kvm-resource", "a.test/kvm")
    lines = [line.strip() for line in esq.run(*options, env=login).stdout.splitlines()]

    def values(key):
        return [json.loads(line[len(key) :]) for line in lines if line.startswith(key)]

    pod, gateway = values("args: ")
    assert pod == ["gateway", "pod", "--memory=1G"]
    assert {"--kubernetes", "--memory=1G", "--ready=500", "=".join(STORE)} <= set(gateway)
    assert values("stringData: ")[0].items() >= login.items()
    assert 'limits: {"a.test/kvm":1}' in lines and 'value: "kvm"' in lines

    plain = esq.run(*MANIFESTS, *STORE, env={"AWS_ACCESS_KEY_ID": None})
    assert "stringData" not in plain.stdout and "esq-store" in plain.stderr
    assert "kvm" not in plain.stdout


@pytest.mark.parametrize(
    "words, named",
    [
        (MANIFESTS, "--store"),
        (("gateway", "manifests", *STORE), "--container-image"),
        (("gateway", *STORE), "--kubernetes"),
        (("gateway", "--kubernetes", *STORE, "--max-sandboxes", 1), "ResourceQuota"),
        (("gateway", "--kubernetes", *STORE), "only in a pod"),
    ],
)
def test_what_is_missing_is_named(esq, words, named):
    esq.env.pop("KUBERNETES_SERVICE_HOST", None)
    assert named in refusal(esq, *words, status=2)


KUBECTL = """#!/bin/sh
echo "$*" >>"$HOME/calls"
case $* in
*"$FAILS"*) echo "refused: $FAILS" >&2 && exit 1 ;;
config*) echo "$SERVER" ;;
*port-forward*) echo "Forwarding from" && sleep 600 ;;
*"key add") echo "export E2B_API_URL='http://elsewhere'"; echo "export E2B_API_KEY='e2b_12'" ;;
esac
"""


@pytest.fixture
def kubectl_calls(esq, tmp_path):
    (tmp_path / "kubectl").write_text(KUBECTL)
    (tmp_path / "kubectl").chmod(0o755)
    esq.env |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SERVER": "one", "FAILS": "nothing"}
    yield esq.home / "calls"
    esq.run("gateway", "forward", "--stop", check=False)


def test_a_key_is_never_made_for_the_forward_to_another_cluster(esq, kubectl_calls):
    exports = read_exports(esq.run("gateway", "forward", "--namespace", "own").stdout)
    assert (exports["E2B_API_URL"], exports["E2B_API_KEY"]) == ("http://127.0.0.1:8690", "e2b_12")
    assert "--namespace own port-forward" in kubectl_calls.read_text()
    other = refusal(esq, "gateway", "forward", "--namespace", "own", env={"SERVER": "two"})
    assert "the namespace 'own' at one" in other and "--stop" in other
    assert kubectl_calls.read_text().count("key add") == 1
    esq.run("gateway", "forward", "--stop")
    assert "no port is forwarded" in refusal(esq, "gateway", "forward", "--stop")


@pytest.mark.parametrize("step", ["rollout", "config", "port-forward", "key add"])
def test_a_forward_that_fails_shows_what_kubectl_said(esq, kubectl_calls, step):
    result = esq.run("gateway", "forward", check=False, env={"FAILS": step})
    assert (result.returncode, result.stdout) == (1, "")
    assert f"refused: {step}" in result.stderr


def test_a_new_token_a_retry_after_and_pages(esq, authority, tmp_path):
    shutil.copy(authority.file, tmp_path / "ca.crt")
    (tmp_path / "namespace").write_text("own")
    (tmp_path / "token").write_text("old")
    times = []

    def page(name, more):
        items = [{"metadata": {"name": f"esq.keys.{name}.{'0' * 64}", "resourceVersion": "3"}}]
        return json.dumps({"metadata": {"resourceVersion": "7", "continue": more}, "items": items})

    def secrets(request):
        if request.headers["Authorization"] != "Bearer new":
            (tmp_path / "token").write_text("new")
            return request.answer(b"{}", status=401)
        times.append(time.monotonic())
        if len(times) == 1:
            return request.answer(b"{}", "Retry-After: 1", status=429)
        goes_on = parse_qs(urlsplit(request.path).query).get("continue") == ["a+b="]
        return request.answer((page("second", "") if goes_on else page("first", "a+b=")).encode())

    with Origin(authority, host="127.0.0.1") as server:
        server.handlers["/api/v1/namespaces/own/secrets"] = secrets
        pod = {
            "ESQ_POD_ADDRESS": "127.0.0.1",
            "ESQ_KUBERNETES_ACCOUNT": tmp_path,
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(server.port),
        }
        assert esq.run("gateway", "key", "ls", env=pod).stdout == "first\nsecond\n"
    assert len(times) == 3 and times[1] - times[0] >= 1
