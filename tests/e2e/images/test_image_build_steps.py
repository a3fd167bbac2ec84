"""What the steps of an ordinary Dockerfile do, and their cache."""

import gzip
import hashlib
import os
import secrets
import signal
import subprocess

import pytest

from building import cached_lines, write
from container_images import CPU, Layout
from file_server import FileServer
from images import leftovers, refusal, report
from internet import Internet
from rootfs_archives import archive, busybox, folder, member, symlink

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("module_cache")]

BUILD = ("image", "build", ".", "--name", "app", "--force")


def build(esq, text, *options, **more):
    write(esq, {"Dockerfile": text})
    return esq.run(*BUILD, *options, **more)


def output(esq, script):
    return esq.run("exec", "--image", "app", "--", "sh", "-ec", script).stdout.splitlines()


COPIES = """\
FROM alpine
RUN adduser -D -u 1234 ann && mkdir /workspace /real && ln -s real /link && echo old >/real/old
WORKDIR /out
COPY one optional* renamed
COPY one two /real
COPY tree/ tree
COPY --chown=ann --chmod=u=rwX,go= tree owned/deep/
COPY --chown=5 --chmod=4755 one set-id
COPY --exclude=**/*.md tree without
COPY --parents tree/./**/*.md parents/
COPY inside followed
COPY over/ /
COPY <<-EOF <<'raw' documents/
\t"$PATH" \\$HOME
\tEOF
$PATH
raw
COPY ca.crt /usr/local/share/ca-certificates/
RUN cd /usr/local/share/ca-certificates && cp ca.crt /out/seen && ls esq-proxy.crt
"""


def test_copies(esq):
    files = ("one", "two", "tree/.a", "tree/sub/b.md", "over/link/new", "ca.crt")
    write(esq, {name: f"{name}\n" for name in (*files, "tree/hidden/x", "tree/gone/x.md")})
    write(esq, {".dockerignore": "tree/hidden\ntree/gone\n!**/kept\n"})
    for name in files:
        (esq.cwd / name).chmod(0o644)
    (esq.cwd / "inside").symlink_to("/tree/../two")
    (esq.cwd / "tree/out").symlink_to("/etc/passwd")
    os.mkfifo(esq.cwd / "tree/pipe")
    build(esq, COPIES)
    assert output(esq, "find . /real ! -type d | sort | xargs stat -c '%n %u:%g %a'") == [
        "./documents/EOF 0:0 644",
        "./documents/raw 0:0 644",
        "./followed 0:0 644",
        "./owned/deep/.a 1234:1234 600",
        "./owned/deep/out 1234:1234 777",
        "./owned/deep/sub/b.md 1234:1234 600",
        "./parents/sub/b.md 0:0 644",
        "./renamed 0:0 644",
        "./seen 0:0 644",
        "./set-id 5:5 4755",
        "./tree/.a 0:0 644",
        "./tree/out 0:0 777",
        "./tree/sub/b.md 0:0 644",
        "./without/.a 0:0 644",
        "./without/out 0:0 777",
        *(f"/real/{name} 0:0 644" for name in ("new", "old", "one", "two")),
    ]
    script = "cat followed documents/* /usr/local/share/ca*/*; stat -c %u owned; ls tree"
    path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    expected = ["two", f'"{path}" $HOME', "$PATH", "ca.crt", "1234", "out", "sub"]
    assert output(esq, script) == expected


@pytest.mark.parametrize(
    "line, cause",
    [
        ("COPY a b /x", "the destination must end with /"),
        ("COPY --chown=nobody-here a /x", "lacks the user or the group in 'nobody-here'"),
        ("COPY --from=alpine /absent /x", "there is no 'absent'"),
        ('RUN ["absent"]', "cannot run absent: No such file"),
    ],
)
def test_a_fault_in_the_guest_is_named(esq, line, cause):
    write(esq, {"a": "", "b": "", "Dockerfile": f"FROM alpine\n{line}"})
    said = refusal(esq, *BUILD)
    assert cause in said and "Dockerfile:2: " in said.splitlines()[-1]


def test_stages_from_scratch(esq):
    tools = [member(f"usr/{info.name}", data, **kind(info)) for info, data in busybox(esq)]
    links = [symlink("bin", "usr/bin"), symlink("lib", "usr/lib")]
    write(esq, {"root.tgz": gzip.compress(archive(folder("."), *tools, *links))})
    build(
        esq,
        """\
FROM alpine AS make
RUN mkdir /made && cd /made && echo x >a && ln a b && mkfifo pipe && chown 3:4 a && chmod 2711 a
FROM scratch AS files
COPY --from=make /made /
FROM scratch
ADD root.tgz /
COPY --from=files / /got/
RUN ["sh", "-c", "ls -A /got >/listed"]
""",
    )
    script = "cat /listed; stat -c '%u:%g %a %h' /got/b; stat -c %F /got/pipe /lib; ls -d /lib/mod*"
    shown = ["a", "b", "pipe", "3:4 2711 2", "fifo", "symbolic link", "/lib/modules"]
    assert output(esq, script) == shown


def kind(info):
    return {"type": info.type, "linkname": info.linkname}


def test_add_fetches_only_what_is_allowed(esq):
    packed = gzip.compress(archive(member("in/file", b"packed\n", uid=9)))
    write(esq, {"served/a.tgz": packed, "served/b": "first\n", "plain.gz": gzip.compress(b"x")})
    with FileServer(esq.cwd / "served") as server, FileServer(esq.cwd / "served") as other:
        text = f"""\
FROM alpine
ADD --checksum=sha256:{hashlib.sha256(packed).hexdigest()} --unpack {server.url}/a.tgz /got/
ADD {server.url}/b?version=1 {server.url}/a.tgz plain.gz /got/
"""
        allow = ("--allow", server.url)
        write(esq, {"Dockerfile": text})
        assert "--allow lets the build reach more" in refusal(esq, *BUILD)
        assert "can fetch no URL" in refusal(esq, *BUILD, "--network", "none")
        assert not server.requests
        build(esq, text, *allow)
        write(esq, {"served/b": "second\n"})
        server.requests.clear()
        assert cached_lines(build(esq, text, *allow)) == [2]
        assert [path for _, path, _ in server.requests] == ["/b?version=1", "/a.tgz"]
        shown = output(esq, "cd /got; ls; cat b in/file; stat -c %a b; stat -c %u in/file")
        assert shown == ["a.tgz", "b", "in", "plain.gz", "second", "packed", "600", "9"]

        write(esq, {"served/a.tgz": "changed"})
        assert "SHA-256" in refusal(esq, *BUILD, *allow, "--no-cache")

        def redirect(answer):
            answer.status, answer.fields["Location"] = 302, f"{other.url}/b"

        server.fault = redirect
        assert "--allow lets the build reach more" in refusal(esq, *BUILD, *allow)
        assert not other.requests


def test_add_fetches_over_https(esq, tmp_path):
    with Internet(tmp_path) as internet:
        internet.publish("/file", b"secure\n")
        text = "FROM alpine\nADD https://pypi.org/file /\nRUN grep secure /file"
        assert "  secure\n" in build(esq, text, env=internet.variables).stderr


MOUNTS = """\
FROM alpine AS other
RUN echo other >/file
FROM alpine
WORKDIR /out
RUN --mount=type=cache,target=/var/kept,uid=5 --mount=type=tmpfs,target=/new/tmp,size=1m \\
    echo kept >/var/kept/a && stat -c %u /var/kept >>log && stat -fc %T /new/tmp >>log
RUN --mount=target=/src --mount=from=other,src=/file,dst=file --mount=src=given,dst=/rw,rw \\
    cat /src/given file >>log && ! touch /src/new && echo changed >/rw
RUN --mount=type=secret,id=a,uid=5,mode=440 --mount=type=secret,id=b,env=B \\
    --mount=type=secret,id=absent stat -c '%n %u %a' /run/secrets/* >>log && \\
    echo $B | cat - /run/secrets/a | sha256sum >>log
RUN mkdir /run/app /workspace; sleep 1000 &
RUN --network=none ! wget -q $URL/given
RUN --mount=type=cache,target=/var/kept <<EOF
#!/bin/sh -e
cat /var/kept/a >>log
ls -d /run/app /workspace >>log
! pidof sleep
EOF
"""


def test_mounts_leave_nothing_behind(esq, module_cache):
    one, two = secrets.token_hex(), secrets.token_hex()
    write(esq, {"given": "given\n", "../a": one, ".dockerignore": "Dockerfile"})
    with FileServer(esq.cwd) as server:
        given = ("--secret", "id=a,src=../a", "--secret", "id=b", "--allow", server.url)
        text = MOUNTS.replace("$URL", server.url)
        build(esq, text, *given, env={"b": two})
        again = build(esq, text.replace("! pidof", "!  pidof"), *given, env={"b": two})
    assert cached_lines(again) == [2, 4, 5, 7, 9, 12, 13] and not server.requests
    digest = hashlib.sha256(f"{two}\n{one}".encode()).hexdigest()
    assert output(esq, "cat log; ls; ls -d /var/kept /new /src /rw /.esq* || :") == [
        *("5", "tmpfs", "given", "other", "/run/secrets/a 5 440", f"{digest}  -"),
        *("kept", "/run/app", "/workspace", "log"),
    ]
    assert (esq.cwd / "given").read_text() == "given\n"
    stored = (module_cache / "steps", esq.state / "esq/images/app")
    assert subprocess.run(["grep", "-rqF", "-e", one, "-e", two, *stored]).returncode == 1


CHAIN = """\
FROM alpine AS first
ARG A=1
RUN cat /proc/sys/kernel/random/uuid >/id
COPY file /
FROM first
RUN cp /id /copy
"""


def test_what_makes_a_step_run_again(esq, module_cache):
    esq.run("image", "gc", "--days", 0)
    write(esq, {"file": "1", "other": "1"})
    write(esq, {"Dockerfile": CHAIN + "RUN false"})
    refusal(esq, *BUILD)
    write(esq, {"other": "2"})
    assert cached_lines(build(esq, CHAIN)) == [3, 4, 6]
    (esq.cwd / "file").chmod(0o755)
    assert cached_lines(build(esq, CHAIN)) == [3]
    write(esq, {"file": "2"})
    assert cached_lines(build(esq, CHAIN)) == [3]
    other = build(esq, CHAIN, "--build-arg", "A", "--build-arg", "B=1", env={"A": "2"})
    assert not cached_lines(other) and "--build-arg B has no effect" in other.stderr
    assert not cached_lines(build(esq, CHAIN, "--target", "first", "--no-cache"))
    assert cached_lines(build(esq, CHAIN)) == [3, 4]
    for layer in module_cache.glob("steps/*/layer-*2.qcow2"):
        layer.unlink()
    assert cached_lines(build(esq, CHAIN)) == [3]

    assert "steps" not in [row["kind"] for row in report(esq, "gc")["removed"]]
    planned = report(esq, "gc", "--days", 0, "--dry-run")["removed"][0]
    assert planned["kind"] == "steps" and report(esq, "gc", "--days", 0)["removed"][0] == planned
    assert not list(module_cache.glob("steps/*"))
    assert len(set(output(esq, "cat /id /copy"))) == 1


def test_many_steps_and_a_killed_build(esq, module_cache):
    text = "FROM alpine\n" + "".join(f"RUN echo {n} >>/log\n" for n in range(20))
    write(esq, {"Dockerfile": text + "RUN echo waiting; sleep 1000"})
    process = esq.start(*BUILD)
    assert any(line.endswith("  waiting\n") for line in process.stderr)
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert list(module_cache.glob("steps/build-*"))
    assert len(cached_lines(build(esq, text))) == 20
    assert output(esq, "cat /log") == [str(n) for n in range(20)]
    assert not list(module_cache.glob("steps/build-*")) and not leftovers(module_cache, esq.state)


def test_a_bare_name_that_esq_lacks_is_on_docker_hub(esq, tmp_path):
    layout = Layout(tmp_path / "layout")
    image = layout.image(CPU, [archive(*busybox(esq))], ["FROM_BASE=yes"])
    with Internet(tmp_path) as internet:
        for blob in layout.finish(image).glob("blobs/sha256/*"):
            internet.publish(f"/v2/library/busybox/blobs/sha256:{blob.name}", blob.read_bytes())
            if image["digest"].endswith(blob.name):
                internet.publish("/v2/library/busybox/manifests/latest", blob.read_bytes())
        build(esq, "FROM busybox\nWORKDIR /$FROM_BASE", env=internet.variables)
    assert output(esq, "pwd; echo $FROM_BASE") == ["/yes", "yes"]
    build(esq, "ARG BASE\nFROM $BASE\nENV A=$FROM_BASE", "--build-arg", f"BASE={layout.root}")
    assert output(esq, "echo $A") == ["yes"]


@pytest.mark.parametrize("name", ["Dockerfile", ".dockerignore"])
def test_a_link_out_of_the_folder_is_not_read(esq, name):
    (esq.home / "token").write_text("private\n")
    write(esq, {name: "", "Dockerfile": "FROM alpine\nCOPY . /all\n"})
    (esq.cwd / name).unlink()
    (esq.cwd / name).symlink_to(esq.home / "token")
    error = refusal(esq, *BUILD)
    assert "leads out of its folder" in error and "private" not in error
