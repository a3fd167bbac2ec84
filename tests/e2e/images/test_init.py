"""Images that run their own init: Alpine's OpenRC, and Debian's systemd."""

import json
import socket
from dataclasses import dataclass

import pytest

from origins import PATIENCE
from rootfs_archives import archive, busybox, member
from sandboxes import Box, is_running
from support import wait_until

ODD = "a b'c\"d\\e%n $f é"
SERVICE = """#!/bin/sh
trap 'echo bye >/var/lib/farewell; echo bye >/mnt/work/farewell; exit' TERM
cat /mnt/work/greeting >/run/probe.saw
printf %s "$ODD" >/run/probe.odd
echo "$HTTPS_PROXY $SSL_CERT_FILE" >/run/probe.proxy
echo $$ >/run/probe.started
sleep 1000000 & wait
"""


@dataclass
class System:
    image: str
    pid1: str
    unit_path: str
    unit: str
    enable: str
    restart: str
    healthy: str
    fetch: str


OPENRC = System(
    "alpine",
    "init",
    "/etc/init.d/probe",
    "#!/sbin/openrc-run\ncommand=/usr/local/bin/probe\ncommand_background=yes\n"
    "pidfile=/run/probe.pid\ndepend() { need net; }\n",
    "chmod +x /etc/init.d/probe; /sbin/rc-update add probe default",
    "/sbin/rc-service probe restart",
    "test $(rc-status --runlevel) = default; test ! -s /var/log/quicksand-guest-agent.log",
    "curl -sS {}",
)
SYSTEMD = System(
    "debian-systemd",
    "systemd",
    "/etc/systemd/system/probe.service",
    "[Service]\nExecStart=/usr/local/bin/probe\nPrivateTmp=yes\nKillMode=mixed\n"
    "[Install]\nWantedBy=multi-user.target\n",
    "systemctl enable probe",
    "systemctl restart probe",
    "systemctl is-system-running\n"
    "left_out='apt-daily.timer systemd-tmpfiles-clean.timer serial-getty@ttyS0'\n"
    'test "$(systemctl is-active $left_out | uniq)" = inactive',
    "systemd-run --wait --pipe /usr/lib/apt/apt-helper download-file {} /tmp/got; cat /tmp/got",
)

# For what is the same under every init, since systemd is slow to boot.
only_openrc = pytest.mark.parametrize("system", [OPENRC], indirect=True, ids=["openrc"])


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(OPENRC, id="openrc"),
        pytest.param(SYSTEMD, id="systemd", marks=pytest.mark.slow),
    ],
)
def system(request, module_esq):
    if request.param is SYSTEMD:
        request.getfixturevalue("debian_systemd")(module_esq)
    return request.param


@pytest.fixture(scope="module")
def folder(system, module_esq):
    path = module_esq.cwd / system.image
    for name in ("work", "draft", "twice"):
        (path / name).mkdir(parents=True)
        (path / name / "greeting").write_text("hello\n")
    return path


@pytest.fixture(scope="module")
def options(folder, origin):
    policy = folder / "policy.json"
    policy.write_text(json.dumps({"allow": [origin.rule()], "guestEnv": {"ODD": ODD}}))
    return ["--proxy-config", policy, "--upstream-ca", origin.tls.file, "--boot-timeout", 900]


def put(box, path, text):
    box.do("exec", "--", "sh", "-c", f"cat >{path}", input=text)


def restart_with(box, option):
    box.do("stop")
    box.do("update", option)
    box.do("start")


def await_probe(box):
    box.sh("until [ -s /run/probe.started ]; do sleep 0.1; done")


@pytest.fixture(scope="module")
def box(system, module_esq, folder, options, service):
    box = Box.create(
        module_esq,
        f"own-{system.pid1}",
        *("--image", system.image, "--init", "image", *options),
        *("--mount-rw", folder / "work", "--mount-cow", folder / "draft"),
        *("--guest-port", f"7000:{service.port}"),
    )
    put(box, "/usr/local/bin/probe", SERVICE)
    put(box, system.unit_path, system.unit)
    box.sh(f"chmod +x /usr/local/bin/probe; {system.enable}; {system.restart}")
    await_probe(box)
    yield box
    box.do("stop")


def check_probe_had_the_variables(box):
    assert box.sh("cat /run/probe.odd") == ODD
    assert box.sh("cat /run/probe.proxy").split() == [
        "http://127.0.0.1:3128",
        "/run/external-sandbox-proxy/ca-bundle.pem",
    ]


def test_the_init_is_pid_1_and_has_settled(box, system):
    assert box.sh("cat /proc/1/comm /proc/$PPID/comm").split() == [system.pid1, "esq-agent"]
    box.sh(system.healthy)
    assert box.sh("uname -n; getent hosts $(uname -n)").split()[:2] == [box.name, "127.0.1.1"]


def test_only_the_agent_is_spared_when_memory_runs_out(box):
    assert box.sh("cat /proc/$PPID/oom_score_adj /proc/self/oom_score_adj") == "-1000\n0\n"


def test_only_the_agent_runs_before_other_programs(box):
    niceness = box.sh("cut -d ' ' -f 19 /proc/$PPID/stat /proc/self/stat /proc/1/stat")
    assert niceness.split() == ["-20", "0", "0"]


def test_the_agent_ignores_signals_and_commands_do_not(box):
    box.sh("for signal in HUP INT TERM USR1; do kill -$signal $PPID; done")
    assert box.do("exec", "--", "sh", "-c", "kill $$", check=False).returncode == 143


def test_a_service_sees_the_mounts_and_the_proxy(box):
    assert box.sh("cat /run/probe.saw") == "hello\n"
    check_probe_had_the_variables(box)


def test_copy_on_write(box, folder):
    box.sh("echo new >/mnt/draft/greeting")
    assert (folder / "draft/greeting").read_text() == "hello\n"
    assert "+new" in box.do("diff").stdout
    box.do("discard")
    assert box.sh("cat /mnt/draft/greeting") == "hello\n"


def test_a_folder_mounted_twice_gets_each_bind_once(box, folder):
    box.do("mount", folder / "twice", "--preserve-paths", "--guest-only", "node_modules")
    box.sh("cd /mnt/twice; mkdir node_modules; touch node_modules/x")
    assert not (folder / "twice/node_modules/x").exists()
    listing = "cut -d' ' -f5 /proc/self/mountinfo | grep node_modules || true"
    expected = ["/mnt/twice/node_modules", f"{folder}/twice/node_modules"]
    assert sorted(box.sh(listing).split()) == sorted(expected)
    box.do("unmount", "twice")
    assert box.sh(listing) == ""


def test_the_proxy(box, system, origin):
    assert "GET /hi" in box.sh(system.fetch.format(f"{origin.url}/hi"))


def test_a_published_port_leads_back_out_through_a_guest_port(box):
    forwarded = box.esq.run("network", "forward", box.name, "0:7000", "--detach", "--json")
    port = json.loads(forwarded.stdout)["ports"][0]["hostPort"]
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        connection.sendall(b"hello")
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read() == b"HELLO"


def test_users(box):
    box.esq.run("user", "add", box.name, "ada")
    assert box.do("exec", "-u", "ada", "--", "id", "-un").stdout == "ada\n"
    box.esq.run("user", "rm", box.name, "ada")


@pytest.mark.slow
def test_services_live_on_in_a_revert_and_a_fork(box, system):
    pid = box.sh("cat /run/probe.started")
    box.do("checkpoint", "up")
    box.sh(f"rm /run/probe.started; {system.restart}")
    await_probe(box)
    assert box.sh("cat /run/probe.started") != pid
    box.do("revert", "up")
    box.do("fork", f"{box.name}-twin", "--from", "up")
    twin = Box(box.esq, f"{box.name}-twin")
    for each in (box, twin):
        each.sh(f"kill -0 {pid}\n{system.healthy}")
        assert each.sh("cat /mnt/work/greeting; uname -n") == f"hello\n{each.name}\n"
    twin.do("stop")


@pytest.mark.slow
def test_a_stop_goes_through_the_init_and_a_start_runs_it_again(box, system, folder):
    box.sh("rm -f /var/lib/farewell /mnt/work/farewell")
    # systemd ends a command's programs only once it has unmounted all that it can.
    script = "trap 'echo bye >last; exit' TERM; exec >log; while :; do sleep 0.1; done"
    box.do("exec", "-d", "-C", "/mnt/draft", "--", "sh", "-c", script)
    box.sh("until [ -e /mnt/draft/log ]; do sleep 0.1; done")
    box.do("stop")
    assert (folder / "work/farewell").read_text() == "bye\n"
    assert "had not stopped" not in box.do("logs").stdout
    box.do("start")
    await_probe(box)
    assert box.sh("cat /var/lib/farewell; uname -n") == f"bye\n{box.name}\n"
    assert box.do("apply", "--", "last").stdout == "A\tlast\n"
    box.sh(system.healthy)
    check_probe_had_the_variables(box)
    assert box.sh("cat /run/probe.saw") == "hello\n"


@pytest.mark.slow
@only_openrc
def test_a_boot_that_empties_tmp_spares_a_mount_there(box, folder):
    # It also asks every file system for its size, which someone has to answer.
    put(box, "/etc/init.d/sweep", "#!/sbin/openrc-run\nstart() { df -a; rm -rf /tmp/*; }\n")
    box.sh("chmod +x /etc/init.d/sweep; /sbin/rc-update add sweep default; touch /tmp/litter")
    # OpenRC overlooks a service that is from the same second as its list of them.
    box.sh("/sbin/rc-update --update")
    restart_with(box, f"--mount-rw={folder}/twice:/tmp/twice")
    assert box.sh("ls /tmp; /sbin/rc-update -q del sweep default") == "twice\n"
    assert box.sh("cat /tmp/twice/greeting") == "hello\n"


@pytest.mark.slow
@only_openrc
def test_a_save_keeps_its_init_and_starts_warm_with_its_services(box, system, options):
    box.do("save", box.name)
    look = "cat /proc/1/comm /run/probe.proxy /run/probe.started"
    run = ("exec", "--fresh", "--image", box.name, *options)
    first, second = (box.esq.run(*run, "--", "sh", "-ec", look) for _ in range(2))
    assert first.stdout.split()[:2] == [system.pid1, "http://127.0.0.1:3128"]
    assert (second.stdout, second.stderr) == (first.stdout, "")
    assert box.esq.run(*run, "--init", "esq", "--", "sh", "-c", "echo $PPID").stdout == "1\n"


@pytest.mark.slow
def test_the_guest_can_end_itself_cleanly(box, system):
    command = "/sbin/reboot" if system is OPENRC else "kill -9 -1"
    box.sh(f"echo '{command}' >/var/lib/unsynced")
    owner = box.pid
    box.do("exec", "--", "sh", "-c", command, check=False)
    wait_until(lambda: not is_running(owner), "the sandbox to stop", 450)
    assert "the guest shut down or rebooted" in box.do("logs").stdout
    box.do("start")
    assert box.sh("cat /var/lib/unsynced") == f"{command}\n"


@pytest.mark.slow
def test_an_init_that_hangs_delays_neither_a_start_nor_a_stop_for_long(esq):
    box = Box.create(esq, "stuck", "--init", "image")
    stuck = "#!/sbin/openrc-run\nstart() { sleep 1000000; }\n"
    put(box, "/etc/init.d/stuck", stuck)
    box.sh("chmod +x /etc/init.d/stuck; /sbin/rc-update add stuck default")
    restart_with(box, "--boot-timeout=30")
    assert "still starting services after 15 s" in box.do("logs").stdout
    box.sh("echo kept >/var/lib/unsynced")
    box.do("stop")
    assert "had not stopped its services after 15 s" in box.do("logs").stdout
    box.do("start")
    assert box.sh("cat /var/lib/unsynced") == "kept\n"
    with pytest.raises(AssertionError, match="still booting, and might empty a mount"):
        restart_with(box, f"--mount-rw={esq.cwd}:/tmp/project")


@pytest.mark.slow
def test_an_image_runs_without_its_init_unless_asked(esq):
    def agent_is_pid_1(*options):
        return esq.run("exec", *options, "--", "sh", "-c", "echo $PPID").stdout == "1\n"

    assert agent_is_pid_1("--image", "alpine")
    (esq.cwd / ".esq.toml").write_text('init = "image"\n')
    assert not agent_is_pid_1()
    (esq.cwd / ".esq.toml").unlink()
    esq.run("image", "prepare", "--init", "image")
    assert not agent_is_pid_1()
    assert agent_is_pid_1("--init", "esq")


@pytest.mark.slow
def test_killing_the_agent_ends_the_vm(esq):
    result = esq.run("exec", "--init", "image", "--", "sh", "-c", "kill -9 -1", check=False)
    assert result.returncode == 125
    assert "the guest shut down or rebooted" in result.stderr


@pytest.mark.slow
def test_an_image_with_no_init_is_refused(esq):
    esq.run("exec", "-o", "bare", "--", "rm", "/sbin/init", "/sbin/openrc-init", "-f")
    result = esq.run("exec", "--image", "bare", "--init", "image", "--", "true", check=False)
    assert result.returncode == 125
    assert "it has no /sbin/init" in result.stderr
    assert "--init esq" in result.stderr


def test_a_mistyped_choice(esq):
    result = esq.run("exec", "--init", "systemd", "--", "true", check=False)
    assert "--init takes auto, image or esq, not 'systemd'" in result.stderr


@pytest.mark.slow
def test_the_network_card_outlasts_the_images_own_scripts(esq):
    box = Box.create(esq, "wired", "--init", "image", "--network", "full")
    box.do("stop")
    box.do("start")
    assert "default via 10.0.2.2 dev eth0" in box.sh("/sbin/ip route")


@pytest.mark.slow
def test_an_imported_image_asks_for_an_init_of_no_known_kind(esq):
    init = b"""#!/bin/sh
trap 'echo bye >/farewell; busybox reboot -f' INT
busybox stat -f /run/esq/files/hub && echo "$$ $HTTPS_PROXY" >/run/started
while :; do sleep 1000 & wait; done
"""
    (esq.cwd / "own.tar").write_bytes(archive(*busybox(esq), member("sbin/init", init)))
    esq.run("image", "import", "own.tar", "--name", "own", "--init", "image")
    box = Box.create(esq, "own", "--image", "own", "--allow", "https://origin.test")
    assert box.sh("cat /run/started") == "1 http://127.0.0.1:3128\n"
    box.do("stop")
    box.do("start")
    assert box.sh("cat /farewell") == "bye\n"


@pytest.mark.slow
@pytest.mark.follows("docs/init.md", "esq exec --init image")
def test_the_manuals_example(reader):
    assert "started" in reader.follow()["rc-status"]
