"""`esq image build` with Containerfiles, and sbx's other options for it."""

import os

import pytest

from building import cached_lines, write
from file_server import FileServer
from images import leftovers, listed, refusal, report

pytestmark = pytest.mark.usefixtures("module_cache")

BUILD = ("image", "build")
BASE = """\
ARG BASE_IMAGE
FROM ${BASE_IMAGE} AS sbx-base
ARG URL
ENV GREETING="hé llo" PATH=/opt/bin:$PATH
RUN [ ! -e /home/agent ] && adduser -D -u 1234 ann && \\
    # Through the proxy.
    wget -qO /fetched $URL/file
COPY --chmod=755 tool /opt/bin/greet
"""
AGENT = """\
FROM sbx-base
USER ann
WORKDIR /srv/my app
COPY --chown=ann . .
COPY src/*.c lib/
SHELL ["/usr/bin/env", "SHELL_SET=yes", "sh", "-c"]
RUN echo $(whoami) $HOME $PWD $SHELL_SET $(greet) >made
"""
SHOW = """cd '/srv/my app'; cat made /fetched; greet; echo "[$URL]"
find . ! -type d | sort | xargs stat -c '%n %u:%g'"""


def build_error(esq, *args, status=1):
    error = refusal(esq, *BUILD, *args, status=status)
    assert leftovers(esq.state) == list(esq.state.glob("esq/images/*")) == []
    return error


@pytest.mark.slow
def test_two_halves_make_an_image_that_stands_alone(esq):
    write(esq, {"base/File": "\ufeff" + BASE.replace("\n", "\r\n"), "served/file": "fetched\n"})
    write(esq, {"base/tool": "#!/bin/sh\necho $GREETING\n", "my app/File": AGENT})
    write(esq, {f"my app/{name}": "" for name in (".env", ".kept", "src/a.c", "src/b.o")})
    write(esq, {"my app/.dockerignore": "# secrets\n.env\n**/*.o\nFile\n.dockerignore\n"})
    with FileServer(esq.cwd / "served") as server:
        halves = ("--base-containerfile", "base/File", "--agent-containerfile", "my app/File")
        reach = ("--allow", server.url, "--build-arg", f"URL={server.url}")
        size = ("--rootfs-size-mb", 3000)
        assert esq.run(*BUILD, "--base-image", "alpine", *halves, *reach, *size).stdout == "sbx\n"
    assert listed(esq)["sbx"]["kind"] == "imported"
    assert esq.run("exec", "--image", "sbx", "--", "sh", "-ec", SHOW).stdout.splitlines() == [
        "ann /home/ann /srv/my app yes hé llo",
        "fetched",
        "hé llo",
        "[]",
        "./.kept 1234:1234",
        "./lib/a.c 0:0",
        "./made 1234:1234",
        "./src/a.c 1234:1234",
    ]
    too_small = ("exec", "--image", "sbx", "--disk-size", 2999, "--", "true")
    assert "use --disk-size 3000 or more" in refusal(esq, *too_small, status=125)


STAGES = """\
FROM alpine AS tool
COPY greeting /
RUN --mount=type=secret,id=key <<EOF
cat /greeting /run/secrets/key | tr a-z A-Z >/made
chown 7:8 /made
EOF
FROM nowhere.test/unused:1
FROM alpine
LABEL purpose=test
COPY --from=tool /made /srv/
WORKDIR /srv
USER 7:8
RUN echo first >>made
CMD ["ignored"]
"""


def test_a_folder_is_built_and_then_only_what_has_changed(esq):
    write(esq, {"app/Dockerfile": STAGES, "app/greeting": "hello\n", "key": "first key\n"})
    build = (*BUILD, "app", "--rootfs-size-mb", 3000, "--secret", "id=key,src=key")
    first = esq.run(*build)
    assert first.stdout == "app\n" and "only a container needs: CMD, LABEL" in first.stderr
    write(esq, {"app/Dockerfile": STAGES.replace("first", "second"), "key": "second key\n"})
    os.utime(esq.cwd / "app/greeting", (1, 1))
    assert cached_lines(esq.run(*build, "--force")) == [2, 3, 10, 11]
    shown = esq.run(
        "exec", "--image", "app", "--", "sh", "-c", "cat made; id -u; ls -d /.esq* || :"
    )
    assert shown.stdout == "HELLO\nFIRST KEY\nsecond\n7\n"


def test_a_build_heeds_init_and_checks_its_name_first(esq):
    write(esq, {"File": "FROM alpine\n", "Other": "FROM nothing\n"})
    esq.run(*BUILD, "--containerfile", "File", "--init", "image", "--rootfs-size-mb", 3000)
    assert report(esq, "inspect", "sbx")["ownInit"]
    assert "named 'sbx' already" in refusal(esq, *BUILD, "--containerfile", "Other")
    other = "arm64" if os.uname().machine == "x86_64" else "amd64"
    (esq.state / "esq/images/sbx").rename(esq.state / f"esq/images/sbx-{other}")
    said = refusal(esq, *BUILD, "--containerfile", "Other", "--arch", other)
    assert f"named 'sbx-{other}' already" in said


@pytest.mark.parametrize(
    "folder, cause, status",
    [
        ("empty", "empty has no Containerfile or Dockerfile", 1),
        ("app/Dockerfile", "app/Dockerfile is not a folder", 1),
        ("debian", "cannot be named after the folder 'debian'", 2),
        ("app", "a path counts only as the whole value of a --build-arg", 1),
    ],
)
def test_a_folder_that_cannot_be_built(esq, folder, cause, status):
    write(esq, {"empty/a": "", "debian/Dockerfile": "FROM alpine", "private.tar": ""})
    write(esq, {"app/Dockerfile": f"FROM {esq.cwd}/private.tar"})
    assert cause in build_error(esq, folder, status=status)


def test_a_failed_step_is_named_with_what_it_could_not_reach(esq):
    with FileServer(esq.cwd) as server:
        write(esq, {"File": f"FROM alpine\n\nRUN wget {server.url}/File\n"})
        error = build_error(esq, "--dockerfile", "File", "--rootfs-size-mb", 3000)
    assert "File:3: cannot finish the RUN: it ended with status 1" in error
    assert "--allow lets the build reach more" in error and not server.requests


@pytest.mark.parametrize(
    "text, cause",
    [
        ("FROM alpine\nRUN true\nEXPORT 80", "File:3: there is no instruction 'EXPORT'"),
        ("FROM alpine\nRUN true\nCOPY ../outside /", "File:3: there is no 'outside' in"),
        ("FROM alpine\nCOPY link /", "no path or link can lead out"),
        ("FROM alpine\nCOPY absolute /", "no path or link can lead out"),
        ("FROM alpine\nRUN true\nADD https://a.test/b.git#v1 /", "cannot ADD a git repository"),
        ("FROM alpine\nRUN --mount=type=secret,id=a,required true", "needs the secret 'a'"),
        ("FROM alpine\nCOPY secret /", ".dockerignore leaves it out"),
        ("FROM alpine\nCOPY keys/a.pem /", ".dockerignore leaves it out"),
        ("FROM alpine\nCOPY result /", ".dockerignore leaves it out"),
        ("FROM alpine\nCOPY " + "loop?/" * 30 + "x /", "passes more than 100000 names"),
        ("FROM nothing", "Docker Hub's is nothing:latest"),
        ("", "has no instruction"),
    ],
)
def test_a_fault_is_found_before_any_step_runs(esq, text, cause):
    write(esq, {"in/File": text, "in/.dockerignore": "secret\n**.pem\nresult", "outside": ""})
    write(esq, {"in/secret": "", "in/keys/a.pem": ""})
    links = {"link": "../outside", "result": "../outside", "loop1": ".", "loop2": "."}
    links["absolute"] = str(esq.cwd / "outside")
    for name, target in links.items():
        (esq.cwd / "in" / name).symlink_to(target)
    error = build_error(esq, "--containerfile", "in/File")
    assert cause in error and "RUN true" not in error


@pytest.mark.parametrize(
    "words, cause",
    [
        ("--kernel-url x", "sbx's --kernel-url has no meaning here"),
        ("--ssh-public-key x", "runs no SSH server"),
        ("--sdk-sketch", "not for SmolVM's SDK"),
        ("--print-sdk-sketch x", "not for SmolVM's SDK"),
        ("--build-arg A=b", "--build-arg needs a Containerfile"),
        ("--target a", "--target needs a Containerfile"),
        ("--no-cache", "--no-cache needs a Containerfile"),
        ("--containerfile File --secret src=File", "--secret takes id=NAME"),
        ("--containerfile File --with-docker", "is the whole image"),
        ("--containerfile File --packages git", "chooses its own packages"),
        ("--containerfile File --base-image alpine", "BASE_IMAGE was given, but"),
    ],
)
def test_no_option_is_silently_dropped(esq, words, cause):
    write(esq, {"File": "FROM alpine\n"})
    assert cause in build_error(esq, *words.split(), status=2)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_base_image_gets_the_usual_user(esq, debian_base):
    write(esq, {"File": "FROM sbx-base\nRUN sudo -n whoami >who; whoami >>who\n"})
    base = ("--base-image", debian_base(esq), "--packages", "bash")
    esq.run(*BUILD, *base, "--agent-containerfile", "File")
    assert (
        esq.run("exec", "--image", "sbx", "--", "cat", "/home/agent/who").stdout == "root\nagent\n"
    )
