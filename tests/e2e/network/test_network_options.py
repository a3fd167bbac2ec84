"""Mistakes in the network options are named before any VM starts."""

import json

import pytest

CREDENTIAL = {"header": "a", "placeholder": "b", "secretEnv": "KEY"}
POLICY = {"allow": [{"origin": "https://a.test", "credential": CREDENTIAL}], "guestEnv": {"A": "é"}}
# Looking for this image is the step after the network options are accepted.
NO_IMAGE = "no-such-image"


def complaint(esq, *options, key="real-secret"):
    words = ("exec", "--image", NO_IMAGE, *options, "--", "true")
    result = esq.run(*words, check=False, env={"KEY": key})
    assert result.returncode == 125 and "real-secret" not in result.stderr
    return result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_policy_reads_however_it_was_saved(esq, encoding):
    file = esq.cwd / "ma politique é.json"
    file.write_text(json.dumps(POLICY, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    assert NO_IMAGE in complaint(esq, "--proxy-config", file.name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"allow": [],\n}', "line 2"),
        ('{"alow": []}', 'did you mean "allow"'),
        ('{"allow": [{"origin": "https://a.test/"}]}', "allow[0]: origin must be"),
        (json.dumps(POLICY | {"guestEnv": {"A": "a real-secret"}}), "holds a real secret"),
        (" " * 262_145, "256"),
    ],
    ids=["syntax", "key", "origin", "secret", "size"],
)
def test_a_bad_policy_is_named_with_its_cause(esq, text, cause):
    (esq.cwd / "policy.json").write_text(text)
    error = complaint(esq, "--proxy-config", "policy.json")
    assert "policy.json" in error and cause in error


def test_a_secret_must_be_there(esq):
    (esq.cwd / "policy.json").write_text(json.dumps(POLICY))
    for key in (None, " "):
        assert "missing or blank" in complaint(esq, "--proxy-config", "policy.json", key=key)


def test_a_secret_file_is_found_beside_its_policy(esq):
    credential = {"header": "a", "placeholder": "b", "secretFile": "key.txt"}
    rule = {"origin": "https://a.test", "credential": credential}
    (esq.home / "policy.json").write_text(json.dumps({"allow": [rule]}))
    assert str(esq.home / "key.txt") in complaint(esq, "--proxy-config", "~/policy.json")
    (esq.home / "key.txt").write_text("real-secret\n")
    assert NO_IMAGE in complaint(esq, "--proxy-config", "~/policy.json")


@pytest.mark.parametrize(
    ("file", "options", "refused"),
    [
        ("keys/key.txt", ["--mount-ro", "."], True),
        ("keys/key.txt", ["--mount-cow", "keys"], True),
        ("keys/key.txt", ["--mount-rw", ".", "--hide", "key.txt"], False),
        ("keys/key.txt", ["--mount-rw", ".", "--hide", "keys"], False),
        ("keys/key.txt", ["--mount-rw", "key"], False),
        ("key/link", ["--mount-ro", "keys"], True),
        ("key/link", ["--mount-rw", "key"], True),
        ("key/link", ["--mount-ro", "key"], False),
    ],
)
def test_a_secret_file_may_not_lie_in_a_mount(esq, file, options, refused):
    for folder in ("key", "keys"):
        (esq.cwd / folder).mkdir()
    (esq.cwd / "keys/key.txt").write_text("real-secret\n")
    (esq.cwd / "key/link").symlink_to("../keys/key.txt")
    credential = {"header": "a", "placeholder": "b", "secretFile": file}
    rule = {"origin": "https://a.test", "credential": credential}
    (esq.cwd / "policy.json").write_text(json.dumps({"allow": [rule]}))
    error = complaint(esq, "--proxy-config", "policy.json", *options)
    assert ("give the guest the secret file" if refused else NO_IMAGE) in error


def test_a_policy_that_the_guest_can_edit_draws_a_warning(esq):
    (esq.cwd / "policy.json").write_text('{"allow": []}')
    policy = ("--proxy-config", "policy.json")
    assert "the guest can edit" in complaint(esq, *policy, "--mount-rw", ".")
    for safe in (["--mount-ro", "."], ["--mount-rw", ".", "--hide", "policy.json"]):
        assert "can edit" not in complaint(esq, *policy, *safe)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--proxy-config", "missing.json"], "missing.json"),
        (["--allow", "npm,githb"], "did you mean 'github'"),
        (["--allow", "tcp://a.test"], "not an origin"),
        (["--allow", "a.test,tcp://a.test:443"], "a tunnel or an https rule"),
        (["--allow", "bücher.test"], "xn--"),
        (["--allow", "https://me:real-secret@a.test"], "a URL with a user"),
        (["--network", "some"], "none or full"),
        (["--network", "none", "--allow", "npm"], "contradicts"),
        (["--network", "full", "--proxy"], "go round the proxy"),
        (["--network", "mounts-only", "--allow", "npm"], NO_IMAGE),
        (["--proxy", "--upstream-proxy", "ftp://me:real-secret@a"], "upstream proxy"),
        (["--proxy", "--upstream-proxy", "http://me:real-secret#1@a"], "%23"),
        (["--proxy", "--upstream-proxy", "me:1@real-secret@a:80"], "%40"),
        (["--proxy", "--upstream-proxy", "http://me:real-secret%23@a:80/"], NO_IMAGE),
        (["--proxy", "--upstream-ca", "/dev/null"], "holds no certificate"),
    ],
)
def test_bad_options(esq, options, cause):
    assert cause in complaint(esq, *options)
