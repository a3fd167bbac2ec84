"""Logins and busy registries, by the documents of Docker's helpers and of the token protocol."""

import json
import time
from base64 import b64encode
from email.utils import formatdate
from urllib.parse import parse_qs

import pytest

from container_images import LOGIN, credential_helper, prints_login
from file_server import FileServer
from support import wait_until

NOT_FOUND = "echo credentials not found in native keychain; exit 1"
ODD = 'pä$(id) "w:o&r=d\r\nX-Injected: 1'


@pytest.fixture
def registry(tmp_path):
    """It has no image, so a pull that gets past the login ends with 404."""

    def answer_with_tokens(answer):
        if answer.path == "/token":
            server.logins.append(answer.request_fields.get("Authorization"))
            server.forms.append(parse_qs(answer.posted.decode()))
            answer.status, answer.body = 200, b'{"access_token": "t"}'
        elif answer.request_fields.get("Authorization") != "Bearer t":
            answer.status = 401
            answer.fields["WWW-Authenticate"] = f'Bearer realm="{server.url}/token",service="s"'
            answer.fields["www-authenticate"] = 'Basic realm="also"'

    with FileServer(tmp_path / "nothing") as server:
        server.host, server.logins, server.forms = server.url.removeprefix("http://"), [], []
        server.fault = answer_with_tokens
        yield server


def start_pull(esq, registry, config, env=None, **helpers):
    (esq.home / ".docker").mkdir(exist_ok=True)
    (esq.home / ".docker/config.json").write_text(json.dumps(config))
    for name, script in helpers.items():
        esq.env["PATH"] = credential_helper(esq.home, name, script)
    return esq.start("image", "import", f"{registry.host}/app", env=env)


def pull(*args, **more):
    return start_pull(*args, **more).communicate()[1]


def test_a_registrys_own_helper_comes_first_and_a_login_stays_text(esq, registry):
    config = {
        "credHelpers": {registry.host: "own", "other.test": "all"},
        "credsStore": "all",
        "auths": {registry.host: {"auth": LOGIN}},
    }
    said = pull(esq, registry, config, own=prints_login("me", ODD), all=prints_login("no", "no"))
    assert "answered 404" in said and "warning" not in said
    assert (esq.home / "asked").read_text() == f"own get {registry.host}\n"
    assert registry.logins == [f"Basic {b64encode(f'me:{ODD}'.encode()).decode()}"]


def test_the_file_counts_if_the_helper_has_no_login_and_only_for_that_registry(esq, registry):
    others = {f"{registry.host}1": {"auth": "bm8="}, f"a.test/{registry.host}": {"auth": "bm8="}}
    for auths in (others, others | {f"https://{registry.host}/v1/": {"auth": LOGIN}}):
        said = pull(esq, registry, {"credsStore": "all", "auths": auths}, all=NOT_FOUND)
        assert "warning" not in said
    assert registry.logins == [None, f"Basic {LOGIN}"]


def test_an_identity_token_is_posted_as_a_refresh_token(esq, registry):
    pull(esq, registry, {"credsStore": "all"}, all=prints_login("<token>", ODD))
    pull(esq, registry, {"auths": {registry.host: {"auth": LOGIN, "identitytoken": ODD}}})
    form = {"grant_type": "refresh_token", "refresh_token": ODD, "client_id": "esq"}
    form |= {"service": "s", "scope": "repository:app:pull"}
    assert registry.forms == [{key: [value] for key, value in form.items()}] * 2
    assert registry.logins == [None, None]


@pytest.mark.parametrize(
    ("name", "script", "warning"),
    [
        ("missing", "", "cannot run docker-credential-missing"),
        ("x/../all", "", "cannot hold a slash"),
        ("all", "printf 'locked\\033[2J'; exit 1", "failed with status 1: locked"),
        ("all", "echo log in again >&2; exit 3", "failed with status 3: log in again"),
        ("all", prints_login("me", "hunter2") + "; exit 1", "failed with status 1"),
        ("all", "echo hunter2", "printed no JSON with a Secret"),
        ("all", "exec yes hunter2", "printed more than 1 MiB"),
    ],
)
def test_a_broken_helper_does_not_stop_a_public_pull(esq, registry, name, script, warning):
    said = pull(esq, registry, {"credsStore": name}, all=script)
    assert warning in said and "answered 404" in said
    assert "hunter2" not in said and "\033" not in said
    assert registry.logins == [None]


@pytest.mark.parametrize("seconds", [59, 61])
def test_the_time_for_a_helper(esq, registry, clock, seconds):
    """Like gpg's agent, what it leaves behind still has its pipes."""
    waits = 'until [ -e "$HOME/{}" ]; do sleep 0.02; done'
    script = f"{waits.format('over')} & {waits.format('go')}; {prints_login('me', 'secret')}"
    process = start_pull(esq, registry, {"credsStore": "all"}, clock.env, all=script)
    try:
        wait_until((esq.home / "asked").exists, "the helper")
        clock.advance(process.pid, seconds)
        if seconds < 60:
            (esq.home / "go").touch()
        assert ("did not end in 60 s" in process.communicate()[1]) == (seconds > 60)
    finally:
        (esq.home / "over").touch()
    assert registry.logins == [None if seconds > 60 else f"Basic {LOGIN}"]


@pytest.mark.parametrize("path", ["/token", "/v2/app/manifests/latest"])
def test_a_redirect_leads_no_login_elsewhere(esq, registry, tmp_path, path):
    def redirect(answer):
        usual(answer)
        if answer.path == path:
            answer.status, answer.fields = 307, {"Location": f"{other.url}/there"}

    def ask_for_a_login(answer):
        heard.append((answer.path, answer.posted))
        answer.status = 401
        answer.fields["WWW-Authenticate"] = f'Bearer realm="{other.url}/token"'

    heard, usual = [], registry.fault
    with FileServer(tmp_path) as other:
        registry.fault, other.fault = redirect, ask_for_a_login
        assert "docker login" in pull(
            esq, registry, {"auths": {registry.host: {"identitytoken": "hunter2"}}}
        )
    assert set(heard) <= {("/there", b"")}


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_waited_for(esq, registry, status):
    def busy_once(answer):
        times.append(time.time())
        if len(times) == 1:
            date = formatdate(times[0] + 2, usegmt=True)
            answer.status, answer.fields["Retry-After"] = status, "1" if status == 429 else date

    times, registry.fault = [], busy_once
    said = pull(esq, registry, {})
    assert f"answered {status}; trying again in " in said and "answered 404" in said
    assert times[1] - times[0] >= 1


def test_a_long_retry_after(esq, registry):
    def busy(answer):
        answer.status, answer.fields["Retry-After"] = 429, seconds

    registry.fault, seconds = busy, "61"
    assert "asks you to try again in 61 s" in pull(esq, registry, {})
    assert len(registry.requests) == 1
    seconds = "60"
    process = start_pull(esq, registry, {})
    assert any("trying again in 60 s" in line for line in process.stderr)
