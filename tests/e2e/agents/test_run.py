"""esq run and esq shell, with a script in the agent's place. test_presets.py has the real ones."""

import json
import shutil
import socket
import subprocess
from contextlib import closing

import pytest

from file_server import FileServer
from images import refusal, report, use_own_cache
from origins import Origin
from rootfs_archives import archive, busybox, symlink
from running import KEY, STAND_IN, dead_end, holds, isolate, remove_all
from sandboxes import Box
from serving import Server
from terminal import Terminal


@pytest.fixture(scope="module")
def proxy():
    with dead_end() as address:
        yield address


@pytest.fixture(autouse=True)
def isolated(esq, proxy):
    isolate(esq, proxy)
    yield
    remove_all(esq)


@pytest.fixture(scope="module")
def agent(module_esq, debian, proxy, authority):
    """A running sandbox of Debian, made by `esq run`."""
    esq = module_esq
    isolate(esq, proxy)
    esq.env["ESQ_UPSTREAM_CA"] = str(authority.file)
    (esq.home / "stand-in.sh").write_text(STAND_IN)
    image = report(esq, "prepare", "--image", debian(esq), "--run", esq.home / "stand-in.sh")
    (esq.cwd / ".sbx.toml").write_text(
        '[sbx]\nproject_path = "."\nrun_user = "dev"\nmemory = 1024\n'
        "stop_on_exit = false\nauth_port = false\n"
    )
    made = json.loads(esq.run("run", "--image", image["path"], "--no-attach", "--json").stdout)
    assert made["vm"]["status"] == "running"
    yield Box(esq, made["vm"]["name"])
    remove_all(esq)


def shell(esq, script, *args, command="shell", **options):
    return esq.run(command, *args, "--", "-ec", script, **options).stdout


def test_the_agent_runs_in_the_project_on_a_terminal(agent):
    with closing(Terminal(agent.esq, "run")) as terminal:
        terminal.type("echo $(id -un) $PWD $TERM $(stty size) ${PATH%%:*} >made; exit 7\n")
        assert terminal.status() == 7
    made = (agent.esq.cwd / "made").read_text()
    assert made == f"dev {agent.esq.cwd} xterm 40 120 /home/dev/.local/bin\n"
    assert shell(agent.esq, "id -un", "--root") == "root\n"
    assert len(json.loads(agent.esq.run("ls", "--json").stdout)) == 1


def test_a_commit_has_the_host_s_author_and_nothing_else_of_git_s_passes(agent):
    esq = agent.esq
    (esq.home / ".gitconfig").write_text(
        '[user]\nname = "Zoë \\"Z\\" O\'Neil; \\\\"\nemail = home@example.test\n'
        "[init]\ndefaultBranch = trunk\n[credential]\nhelper = store\n[alias]\nx = !id\n"
    )
    git = {"cwd": esq.cwd, "env": esq.env, "text": True}
    subprocess.check_output(
        "git init -q && git config user.email w@example.test", shell=True, **git
    )
    script = "git commit -qm one --allow-empty; cd; git config --global pull.ff only; git config -l"
    with closing(Terminal(esq, "shell")) as terminal:
        terminal.type(f"({script}) >settings; exit\n")
        assert terminal.status() == 0
    author = subprocess.check_output(["git", "log", "--format=%an <%ae>"], **git)
    assert author == 'Zoë "Z" O\'Neil <w@example.test>\n'
    keys = {line.partition("=")[0] for line in (esq.cwd / "settings").read_text().splitlines()}
    assert keys == {"safe.directory", "user.name", "user.email", "init.defaultbranch", "pull.ff"}
    left = shell(esq, "cd; git config -l", "--no-git-config")
    assert left == "safe.directory=*\npull.ff=only\n"


def test_the_keys_stay_on_the_host(agent, authority):
    script = """echo $ANTHROPIC_API_KEY $OPENAI_API_KEY
        curl -sS -H "Authorization: Bearer $OPENAI_API_KEY" $OPENAI_BASE_URL/v1
        for key in $ANTHROPIC_API_KEY own-login; do
            curl -sS -H "X-Api-Key: $key" $ANTHROPIC_BASE_URL/v1
        done"""
    with Origin(authority, "localhost") as anthropic, Origin(None, "localhost") as openai:
        env = {"ANTHROPIC_BASE_URL": anthropic.url, "OPENAI_BASE_URL": openai.url}
        for key in (f"{KEY}-old", KEY):
            env.update(ANTHROPIC_API_KEY=f"{key}-a", OPENAI_API_KEY=f"{key}-o")
            shown = shell(agent.esq, script, "-e", "ANTHROPIC_API_KEY", command="run", env=env)
            sent = [request.headers["x-api-key"] for request in anthropic.requests[-2:]]
            assert sent == [f"{key}-a", "own-login"]
            assert openai.requests[-1].headers["authorization"] == f"Bearer {key}-o"
    assert shown.startswith("sk-ant-api03-esq-placeholder sk-esq-placeholder\n")
    assert "[REDACTED]" in shown and KEY not in shown and not holds(agent, KEY)


def test_a_key_neither_opens_a_denied_origin_nor_reaches_the_guest(agent):
    for change in "allow", "deny":
        agent.esq.run("network", change, "closed.test")
    env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "https://closed.test"}
    shown = shell(agent.esq, "env", "-e", "ANTHROPIC_API_KEY", command="run", env=env)
    assert "esq-placeholder" in shown and KEY not in shown
    assert "closed.test" not in agent.esq.run("network", "status").stdout


def test_a_key_stays_on_the_host_though_the_policy_has_its_own_credential(agent):
    credential = {"header": "x-api-key", "placeholder": "mine", "secretEnv": "HOME"}
    server = Server(agent.esq, {"url": "http://localhost:1", **agent.report("inspect")})
    policy = server.control("GET", "/proxy/api").json()["policy"]
    policy["allow"].append({"origin": "https://own.test", "credential": credential})
    assert server.control("PUT", "/proxy/api", policy).status == 200
    env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "https://own.test"}
    shown = shell(agent.esq, "env", "-e", "ANTHROPIC_API_KEY", command="run", env=env)
    agent.esq.run("network", "deny", "own.test")
    assert "HOME=" in shown and KEY not in shown


def test_a_key_is_not_sent_over_plain_http_to_another_machine(agent):
    env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "http://gateway.test"}
    assert "needs an https origin" in refusal(agent.esq, "run", "--", "-c", "true", env=env)


def test_the_network_is_the_vendor_and_the_registries(agent):
    policy = json.loads(agent.esq.run("network", "allow", "npm", "--json").stdout)["policy"]
    origins = {rule["origin"] for rule in policy["allow"]}
    assert {"https://api.anthropic.com", "https://claude.ai", "https://pypi.org"} < origins
    assert "https://github.com" not in origins
    script = "ls /sys/class/net; curl -s -o /dev/null -w '%{http_code}' http://other.test"
    assert shell(agent.esq, script) == "lo\n403"


def test_logins_are_copied_only_if_asked_and_never_over_the_guest_s(agent):
    esq = agent.esq
    for folder in (".claude", ".ssh"):
        (esq.home / folder).mkdir()
        (esq.home / folder / ".credentials.json").write_text("from the host")
    (esq.home / ".claude.json").write_text('{"userID": "u", "projects": {"/private": {}}}')
    assert shell(esq, "ls -A ~ | grep -c claude || :") == "0\n"
    script = "cd; test ! -e .ssh; f=.claude/.credentials.json; stat -c %a $f; cat $f; echo new >$f"
    assert shell(esq, script, "--copy-host-credentials") == "600\nfrom the host"
    assert shell(esq, script, "--copy-host-credentials") == "600\nnew\n"
    assert json.loads(shell(esq, "cat ~/.claude.json")) == {"userID": "u"}


def test_the_auth_port_reaches_the_guest_and_a_busy_one_only_warns(agent, free_port):
    port = free_port()
    flags = ("run", "--auth-port", "--auth-host-port", port, "--")
    with socket.create_server(("127.0.0.1", port)):
        assert "cannot finish a sign-in" in agent.esq.run(*flags, "-c", "true").stderr
    listen = "$s = IO::Socket::INET->new(LocalAddr => '127.0.0.1:1455', Listen => 1); $| = 1;"
    server = f"{listen} print qq(ready\\n); print {{ $s->accept }} 'signed in'"
    process = agent.esq.start(*flags, "-c", 'perl -MIO::Socket::INET -e "$0"', server)
    assert process.stdout.readline() == "ready\n"
    assert agent.esq.run(*flags, "-c", "true").stderr == ""
    with socket.create_connection(("127.0.0.1", port), 120) as browser:
        assert browser.makefile().read() == "signed in"
    assert process.wait(120) == 0


def test_variables_pass_by_name_and_never_reach_the_disk(esq):
    box = Box.create(esq, "box", "-e", "LISTED", "-e", "UNSET")
    env = {"LISTED": "forwarded-value", "OTHER": "x", "TZ": "Asia/Tokyo"}
    script = "echo $LISTED ${UNSET-a} ${OTHER-b} $(date +%z); echo written-value >file"
    assert shell(esq, script, env=env) == "forwarded-value a b +0900\n"
    box.do("stop")
    assert holds(box, "written-value") and not holds(box, "forwarded-value")


@pytest.mark.slow
def test_mounts_mean_what_they_do_in_sbx_and_are_refreshed_at_a_start(esq):
    one, two = esq.home / "one/src", esq.home / "two/src"
    for folder in (one, two):
        folder.mkdir(parents=True)
    flags = ("--mount", one, "--mount", f"{two}:/srv/src", "--run-user", "dev")
    box = Box.create(esq, "box", *flags, "--no-write-config")
    script = "touch a /srv/src/b; pwd; ls . /srv/src | grep -cx '[ab]'"
    assert shell(esq, script, "box", "--keep-running") == f"{one}\n2\n"
    assert not [*one.iterdir(), *two.iterdir()]

    flags = ("--project-path", ".", "--mount", two)
    assert "'box' is running" in box.do("shell", *flags, "--", "-c", "true").stderr
    box.do("stop")
    assert shell(esq, f"touch c {two}/d; pwd", "box", *flags) == f"{esq.cwd}\n"
    assert (esq.cwd / "c").exists() and (two / "d").exists()


def test_an_image_of_sbx_s_is_for_one_agent(esq):
    folder = esq.cwd / "image"
    folder.mkdir()
    (folder / "smolvm-image.json").write_text('{"rootfs": "disk", "sbx": {"agent": "pi"}}')
    error = refusal(esq, "run", "--image", "./image", "--agent", "codex", status=2)
    assert "is an image for pi, not for codex" in error


@pytest.mark.slow
def test_an_image_of_sbx_s_says_how_to_run_its_agent(esq, tmp_path):
    use_own_cache(esq, warm=True)
    tools = [symlink(f"bin/{tool}", "busybox") for tool in ("id", "date", "mkdir", "mv", "rm")]
    subprocess.run(["tar", "-C", tmp_path, "-x"], input=archive(*busybox(esq), *tools), check=True)
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    (tmp_path / "etc/group").write_text("root:x:0:\n")
    folder = esq.home / "image"
    folder.mkdir()
    mke2fs = shutil.which("mke2fs", path="/usr/sbin:/sbin")
    subprocess.run([mke2fs, "-qt", "ext4", "-d", tmp_path, folder / "disk", "64M"], check=True)
    sbx = {"agent": "codex", "launch_command": "echo $(id -un) $OPENAI_API_KEY", "run_user": "dev"}
    (folder / "smolvm-image.json").write_text(json.dumps({"rootfs": "disk", "sbx": sbx}))
    (esq.cwd / ".sbx.toml").write_text('[sbx]\nimage = "~/image"\nauth_port = false\n')
    words, env = ("--trust-config", "--", "a b"), {"OPENAI_API_KEY": KEY}
    assert esq.run("run", *words, env=env).stdout == "dev sk-esq-placeholder a b\n"

    # The card is there, but nothing is sent through it.
    full = ("recreate", "--force", "--attach", "--network", "full", "-e", "OPENAI_API_KEY")
    assert esq.run(*full, env=env).stdout == f"dev {KEY}\n"


def test_debian_is_built_if_it_is_missing(esq, tmp_path):
    with FileServer(tmp_path) as empty:
        error = refusal(esq, "run", "--mirror", empty.url)
    assert f"cannot build Debian from {empty.url}" in error
    assert not list(esq.cwd.iterdir())


@pytest.mark.slow
def test_an_install_has_a_time_limit(esq, debian):
    # With a mirror of its own it is another image than the one that the cache may hold.
    flags = ("--image", debian(esq), "--install-timeout", "0.01", "--mirror", "http://mirror.test")
    assert "cannot install @openai/codex: it took too long" in refusal(
        esq, "create", "--agent", "codex", *flags
    )


def test_refusals(esq):
    assert "no sandbox named" in refusal(esq, "shell", "absent")
    assert "no sandbox was named" in refusal(esq, "shell", status=2)
    assert "--no-attach" in refusal(esq, "run", "--json", status=2)
    assert "choose pi, claude or codex" in refusal(esq, "run", "--agent", "x", status=2)
    Box.create(esq, "box")
    assert "made with no agent" in refusal(esq, "run", "box", status=2)
    flags = ("--agent", "pi", "--no-auth-port")
    assert "has no pi" in refusal(esq, "run", "box", *flags, status=127)


@pytest.mark.slow
def test_a_setup_script_is_at_roots_home_and_can_add_a_user_agent(esq, debian):
    (esq.cwd / "setup").write_text("useradd -m agent\nstat -c %n:%U ~ ~agent >/noted\n")
    noted = esq.run("exec", "--image", debian(esq), "--run", "setup", "--", "cat", "/noted").stdout
    assert noted.split() == ["/root:root", "/home/agent:agent"]
