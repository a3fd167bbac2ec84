"""The SDKs' builder. `base` is made by the real recipe, over an image that has its packages."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from e2b import (
    AsyncTemplate,
    BuildException,
    Sandbox,
    SandboxException,
    Template,
    TemplateNotFoundException,
    wait_for_file,
    wait_for_port,
)

from building import write
from container_images import CPU, Layout, Registry
from debian import Debian, debian_archive
from gateway import OLD_SDK, Gateway, read_exports
from manual import text_of
from reading import wait_for_ports
from rootfs_archives import archive, member, symlink
from support import wait_until
from templates import build, cached_steps, gateway_over, output_of

pytestmark = pytest.mark.slow

ODD = 'it\'s "odd" \\ `x` $(id)\nRUN false'


@pytest.fixture(scope="module")
def gateway(module_esq):
    with gateway_over(module_esq, "sdk") as running:
        yield running


def new_key(gateway, name):
    return read_exports(gateway.esq.run("gateway", "key", "add", name).stdout)["E2B_API_KEY"]


def builders(gateway):
    """Their process ids."""
    found = []
    for log in Path("/proc").glob("[0-9]*/fd/2"):
        try:
            if os.readlink(log).startswith(str(gateway.folder)):
                if b"--build-template" in (log.parents[1] / "cmdline").read_bytes():
                    found.append(int(log.parts[2]))
        except OSError:
            continue
    return found


def await_status(info, *wanted):
    def look():
        status = Template.get_build_status(info)
        return status.status.value in wanted and status

    return wait_until(look, f"a build that is {wanted}", 300)


def test_base_is_built_once_whoever_asks_and_gives_up(gateway):
    with pytest.raises(httpx.TimeoutException):
        Sandbox.create(request_timeout=0.5)
    gateway.kill()
    gateway.start()
    assert len(builders(gateway)) == 1
    command = "id -un; pwd; sudo id -un; python -c 'print(6 * 7)'; touch /code/a /usr/local/bin/a"
    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(lambda _: output_of("base", command), range(3)))
    assert outputs == ["user\n/home/user\nroot\n42\n"] * 3
    [log] = gateway.folder.glob("builtin/base-*/log")
    assert log.read_text().count("building the template 'base'") == 1
    assert "building the template 'base'" in (gateway.folder / "log").read_text()


@pytest.mark.timeout(7200)
@pytest.mark.skipif(
    not os.environ.get("ESQ_TEST_LONG"), reason="it takes over ten minutes: set ESQ_TEST_LONG=1"
)
def test_base_is_built_from_nothing(esq):
    with closing(Gateway(esq, "base")) as gateway, gateway.in_use():
        lines = build(Template().from_template("base"), "first")
        assert any("Setting up python3" in line for line in lines)
        command = "id -un; sudo dpkg --audit; git init -q; python -c 'print(6 * 7)'; pip -V >&2"
        assert output_of("base", f"set -e; {command}") == "user\n42\n"


@pytest.mark.follows("docs/gateway.md", 'eval "$(esq gateway --detach)"')
def test_the_gateways_first_example(reader):
    Debian("sdk", "debian")(reader.esq)
    reader.stand_in("python", f'exec {sys.executable} "$@"')
    env = reader.esq.env
    reader.esq.env = {
        name: env[name]
        for name in env
        if not name.startswith("E2B_") and not name.endswith(("_proxy", "HTTP_PROXY", "ALL_PROXY"))
    }
    wait_for_ports(8690)
    try:
        assert "GNU/Linux" in reader.follow()["python"]
    finally:
        reader.esq.run("gateway", "stop", check=False)


def test_the_manuals_example(gateway):
    example = text_of("docs/templates.md").split("```")[1].removeprefix("python")
    assert gateway.run_python(example).endswith("\nhello\n\n")
    assert Template.delete("site")


def many_steps(gateway, force=False):
    start = (
        Template(gateway.esq.cwd)
        .from_base_image()
        .set_envs({"ODD": ODD, "PATH": "/opt/bin:$PATH"})
        .run_cmd('printf %s "$ODD" >odd; echo $PATH >path')
        .set_user("maker")
        .set_workdir("/srv/my $site")
    )
    return (
        (start.skip_cache() if force else start)
        .copy("app", ".")
        .copy("x y$z.py", "renamed.py", user="root", mode=0o751)
        .copy("*.cfg", "/etc/only.cfg")
        .copy("lib/**/*.py", "py/")
        .copy("{{t}}", "py")
        .run_cmd("id -un >/ran-as", user="root")
        .set_start_cmd("echo $RANDOM$$ >run; python3 -m http.server 8000", wait_for_port(8000))
    )


@pytest.fixture(scope="module")
def first_log(gateway):
    """That of the first build of many_steps, as the template `site`."""
    files = {"app/a.txt": "a", "app/sub/b.txt": "b", "x y$z.py": "x", "one.cfg": "1"}
    write(
        gateway.esq, files | {"lib/p.py": "p", "lib/deep/q.py": "q", "lib/no.c": "", "{{t}}/t": "t"}
    )
    return build(many_steps(gateway), "site", memory_mb=384)


def test_steps_and_a_running_server(first_log):
    look = """
        id -un; pwd; stat -c '%n %U %a' . renamed.py; cat /ran-as
        echo "$ODD" | sudo cat - ~user/odd
        echo; echo ${PATH%%:*} $(sudo cut -d: -f1 ~user/path)
        sudo cat a.txt sub/b.txt renamed.py /etc/only.cfg py/p.py py/deep/q.py
        cat py/t py/*.c 2>/dev/null
        curl -s --noproxy '*' localhost:8000/a.txt
    """
    assert output_of("site", look) == (
        f"maker\n/srv/my $site\n. maker 755\nrenamed.py root 751\nroot\n{ODD}\n{ODD}\n"
        "/opt/bin /opt/bin\nabx1pqta"
    )
    ask = "curl -s --noproxy '*' localhost:8000/run; nproc"
    first = output_of("site", ask)
    assert output_of("site", ask) == first
    resized = output_of("site", ask, cpu_count=1).split()
    assert resized[0] != first.split()[0] and resized[1] == "1"

    Template.assign_tags("site", "v2")
    build(Template().from_template("site:v2").run_cmd("echo derived >a.txt"), "child")
    assert output_of("child", "id -un; curl -s --noproxy '*' localhost:8000/a.txt") == (
        "maker\nderived\n"
    )
    assert Template.delete("child")


def test_the_cache_of_steps(gateway, first_log):
    def cached(name, force=False, **options):
        return cached_steps(build(many_steps(gateway, force), name, **options))

    assert cached_steps(first_log) == []
    write(gateway.esq, {"one.cfg": "2"})
    assert cached("site") == [2, 3, 4, 5, 6]
    assert cached("site:v2", force=True) == [2, 3, 4]
    assert cached("site", api_key=new_key(gateway, "second")) == []
    assert Template.delete("site")


@pytest.fixture(scope="module")
def tagged(gateway):
    """The one good build of the template `tagged`, after which three have failed."""
    plain = Template().from_template("base").run_cmd("echo good >mark")
    info = Template.build(plain, "Tagged:v1", tags=["stable"])
    assert info.tags == ["stable", "v1"]
    assert Template.exists("tagged") and not Template.alias_exists("tagged:default")
    with pytest.raises(SandboxException, match="404.*'default' does not exist"):
        Sandbox.create("tagged")
    assert Template.assign_tags("tagged:v1", "default").build_id == info.build_id
    Template.remove_tags("tagged", ["stable"])
    assert sorted(tag.tag for tag in Template.get_tags(info.template_id)) == ["default", "v1"]

    bad = Template().from_template("base").run_cmd("echo good >mark").run_cmd("echo why; exit 3")
    failing = Template.build_in_background(bad, "tagged")
    status = await_status(failing, "error")
    assert (status.reason.step, "status 3" in status.reason.message) == ("2", True)
    assert "  why" in [entry.message for entry in status.log_entries]
    dying = Template().from_template("base").set_start_cmd("echo no; exit 4", wait_for_file("/a"))
    with pytest.raises(BuildException, match="start command ended with status 4"):
        build(dying, "tagged")
    with pytest.raises(BuildException, match="'nothing' does not exist"):
        build(Template().from_template("nothing"), "tagged")
    return info


def test_failed_builds_leave_no_files(gateway, tagged):
    assert len(list(gateway.folder.glob(f"templates/*/{tagged.template_id}/*/content"))) == 1


def test_tags_lists_and_failures(tagged):
    assert output_of(tagged.template_id, "cat mark") == "good\n"

    detail = Template.get_info("tagged")
    assert (detail.build_count, detail.spawn_count, detail.build_status) == (4, 1, "error")
    assert (detail.default_build.build_id, detail.default_build.memory_mb) == (tagged.build_id, 512)
    assert Template.list().next_items()[0].names == ["tagged"]
    assert len(Template.list_builds("tagged", statuses=["error"], limit=2).next_items()) == 2
    [ready] = Template.list_builds("tagged", tags=["v1"]).next_items()
    assert sorted(ready.tags) == ["default", "v1"]
    assert [Template.delete("tagged"), Template.delete("tagged")] == [True, False]
    with pytest.raises(TemplateNotFoundException):
        Template.get_info("tagged")


def waiting(seconds):
    template = Template().from_base_image().run_cmd(f"echo asleep; sleep {seconds}")
    info = Template.build_in_background(template, f"wait-{seconds}")
    wait_until(lambda: "  asleep" in str(Template.get_build_status(info).log_entries), "a step")
    return info


def test_a_build_outlives_the_gateway(gateway):
    info = waiting(2)
    gateway.kill()
    gateway.start()
    await_status(info, "ready")
    wait_until(lambda: not builders(gateway), "the builder's end")
    assert Template.delete("wait-2")


def test_a_build_ends_with_its_process_or_its_template(gateway):
    info = waiting(9999)
    os.kill(*builders(gateway), signal.SIGKILL)
    assert "interrupted" in await_status(info, "error").reason.message
    gateway.kill()
    gateway.start()
    assert not list(gateway.folder.glob("templates/*/steps/build-*"))
    assert not list(gateway.folder.glob("templates/*/*/*/work"))

    waiting(9999)
    assert Template.delete("wait-9999")
    wait_until(lambda: not builders(gateway), "the builder's end")


def test_a_hostile_archive_stays_in_its_build(gateway, tmp_path):
    (tmp_path / "secret").write_text("the host's")
    huge = member("huge")[0]
    huge.size = 9 << 30
    for number, (data, words) in enumerate(
        [
            (archive(member("../out", b"x")), "uploaded archive"),
            (archive(symlink("a", str(tmp_path)), member("a/out", b"x")), "uploaded archive"),
            (archive(symlink("a", str(tmp_path / "secret"))), "there is no"),
            (huge.tobuf(), "at most"),
            (b"no archive", "uploaded archive"),
        ]
    ):
        _, made = gateway.call("POST", "/v3/templates", {"name": "hostile"})
        build_route, digest = f"/templates/hostile/builds/{made['buildID']}", f"{number:064}"
        url = gateway.call("GET", f"/templates/hostile/files/{digest}")[1]["url"]
        httpx.put(url, content=data).raise_for_status()
        step = {"type": "COPY", "args": ["a", "/a"], "filesHash": digest}
        body = {"fromTemplate": "base", "steps": [step]}
        assert gateway.call("POST", f"/v2{build_route}", body)[0] == 202
        status = f"{build_route}/status"
        reason = wait_until(lambda at=status: gateway.call("GET", at)[1].get("reason"), "a failure")
        assert words in reason["message"] and str(gateway.esq.state) not in reason["message"]
    assert os.listdir(tmp_path) == ["secret"] and not list(gateway.folder.rglob("out"))
    assert Template.delete("hostile")


def test_the_other_sdks(gateway):
    write(gateway.esq, {"file": "copied"})

    async def use():
        template = AsyncTemplate(gateway.esq.cwd).from_base_image().copy("file", "/file")
        info = await AsyncTemplate.build(template, "async")
        assert (await AsyncTemplate.get_build_status(info)).status == "ready"
        await AsyncTemplate.assign_tags("async", ["a", "b"])
        await AsyncTemplate.remove_tags("async", "a")
        assert [tag.tag for tag in await AsyncTemplate.get_tags("async")] == ["default", "b"]
        assert (await AsyncTemplate.get_info("async")).build_count == 1
        assert len(await AsyncTemplate.list_builds("async").next_items()) == 1
        assert (await AsyncTemplate.list().next_items())[0].names == ["async"]
        assert await AsyncTemplate.exists("async") and await AsyncTemplate.delete("async")

    asyncio.run(use())
    old = f"""
from e2b import Template
template = Template({str(gateway.esq.cwd)!r}).from_base_image().copy("file", "/file")
info = Template.build(template, "old")
Template.assign_tags("old", ["a", "b"])
Template.remove_tags("old", "a")
print(Template.exists("old"), *[tag.tag for tag in Template.get_tags(info.template_id)])
"""
    assert gateway.run_python(old, OLD_SDK) == "True default b\n"
    script = f"""
import {{ Template }} from "e2b";
const template = Template({{ fileContextPath: {json.dumps(str(gateway.esq.cwd))} }})
  .fromDockerfile("FROM e2bdev/base\\nCOPY file /file\\nRUN id -un >>/file");
const info = await Template.build(template, "js");
await Template.assignTags("js", ["a", "b"]);
await Template.removeTags("js", "a");
const tags = await Template.getTags(info.templateId);
const {{ status }} = await Template.getBuildStatus(info);
console.log(await Template.exists("js"), status, ...tags.map((each) => each.tag));
"""
    assert gateway.run_js(script) == "true ready default b\n"
    assert [output_of(name, "cat /file") for name in ("old", "js")] == ["copied", "copiedroot\n"]
    assert Template.delete("old") and Template.delete("js")


def test_a_build_gets_no_login_or_address_of_the_hosts(gateway, tmp_path, origin):
    layer = subprocess.check_output(["zstd", "-dc", debian_archive("base")])
    layout = Layout(tmp_path / "layout")
    layout.finish(layout.image(CPU, [layer], ["FROM_IMAGE=yes"]))
    with closing(Registry(tmp_path)) as registry:
        name = registry.push(layout.root, "private/app:1")
        config = {"auths": {registry.host: {"auth": "bWU6c2VjcmV0"}}}
        (gateway.esq.home / ".docker").mkdir()
        (gateway.esq.home / ".docker/config.json").write_text(json.dumps(config))
        with_login = Template().from_image(name, username="me", password="secret")
        with pytest.raises(BuildException, match="--allow"):
            build(with_login, "pulled")

        allowed = f"http://{registry.host},{registry.tokens.url}"
        gateway.esq.run("gateway", "stop")
        gateway.start(*gateway.options, "--allow", allowed)
        with pytest.raises(BuildException, match="401.*give a user and a password"):
            build(Template().from_image(name), "pulled")
        fetch = "python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])'"
        with_login.run_cmd(f"{fetch} {registry.tokens.url}/token?service=a")
        assert any("going on without" in line for line in build(with_login, "pulled"))
        assert output_of("pulled", "id -un; echo $FROM_IMAGE") == "user\nyes\n"
        with pytest.raises(BuildException, match="--allow"):
            build(Template().from_template("pulled").run_cmd(f"{fetch} {origin.url}"), "reach")
        with pytest.raises(BuildException, match="401"):
            build(Template().from_image(name), "pulled", api_key=new_key(gateway, "third"))
    assert not [path for path in gateway.folder.rglob("*.json") if "secret" in path.read_text()]
