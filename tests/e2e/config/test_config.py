"""Config files: their order, their errors, the approval of a project's, and writing one."""

from contextlib import closing

import pytest
import tomllib

from help_pages import option_rows
from images import refusal
from running import remove_all
from sandboxes import Box
from terminal import Terminal

# Fails as soon as the config has been accepted, so that no VM is needed.
NO_IMAGE = "there is no image named 'absent'"
CREATE = ("create", "box", "--image", "absent")


@pytest.fixture(autouse=True)
def remove_sandboxes(esq):
    yield
    remove_all(esq)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def options(esq, name):
    return set(Box(esq, name).report("inspect")["options"])


def accepts(esq, *args):
    result = esq.run(*CREATE, *args, check=False)
    assert NO_IMAGE in result.stderr or "--trust-config" in result.stderr, result.stderr
    assert result.returncode == (1 if NO_IMAGE in result.stderr else 2)
    return result.returncode == 1


def test_each_layer_replaces_the_keys_of_those_below(esq, tmp_path):
    write(
        esq.home / ".config/esq/config.toml",
        'max_processes = 1\nboot_timeout = 901\ncpus = 9\nallow = ["npm"]\nhide = "user"\n'
        "codex-pty = true\nguest_only = ['a', 'b']",
    )
    write(esq.home / ".config/sbx/config.toml", "ignored")
    write(esq.cwd / ".sbx.toml", "ignored")
    write(
        esq.cwd / ".esq.toml",
        '[esq]\nname = "box"\nboot_timeout = 902.5\nmax_processes = 2\ncpus = 8\nallow = []\n'
        'hide = ["project"]\ncodex_pty = false',
    )
    named = write(tmp_path / "named.toml", "[sbx]\nmax_processes = 3\ncpus = 7")
    esq.run("--config", named, "create", "--cpus", 2, "--guest-only", "c")
    assert options(esq, "box") == {
        *("--boot-timeout=902.5", "--max-processes=3", "--cpus=2", "--guest-only=c"),
        *("--hide=user", "--hide=project"),
    }
    assert esq.run("exec", "--", "hostname").stdout == "box\n"
    assert "no file" in refusal(esq, "--config", tmp_path / "absent", "create", status=2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_sbx_files_as_windows_saves_them(esq, encoding):
    folder = esq.home / "Données, été"
    folder.mkdir()
    write(esq.home / ".config/sbx/config.toml", '[sbx]\nbackend = "qemu"\nmax_processes = 5')
    text = '# Réglages\r\n[sbx]\r\nname = "box"\r\nmount = "~/Données, été:/data"\r\n'
    (esq.cwd / ".sbx.toml").write_bytes(text.encode(encoding))
    assert esq.run("create", "--trust-config").stdout == "box\n"
    assert options(esq, "box") == {"--max-processes=5", f"--mount-cow=data={folder}:/data"}


def test_a_throwaway_vm_takes_the_vm_keys_but_not_sbx_s(esq):
    write(esq.cwd / "data/file", "shared")
    write(esq.cwd / ".sbx.toml", '[sbx]\nname = "later"\nmount = ["/opt"]\nport_forwards = [1]')
    assert esq.run("exec", "--", "ls", "/mnt").stdout == ""
    write(esq.cwd / ".esq.toml", 'mount_ro = "data"')
    assert esq.run("exec", "--", "cat", "file").stdout == "shared"
    write(esq.cwd / ".esq.toml", 'allow = "npm"')
    for command in (("exec", "--", "true"), ("serve", "--detach"), ("mcp",)):
        assert "--trust-config" in esq.run(*command, check=False).stderr


def test_every_vm_option_has_a_key(esq):
    page = esq.run("exec", "--help").stdout.partition("\nImage:\n")[2]
    names = [name for _, name in option_rows(page.partition("\nCache and downloads:\n")[0])]
    assert {"--image", "--allow", "--memory", "--mount-cow", "--hide"} < set(names)
    for name in [*names, "--cache-dir"]:
        key = name[2:].replace("-", "_")
        write(esq.cwd / ".esq.toml", f"{key} = {{}}")
        assert f".esq.toml:1: {key}: it takes" in refusal(esq, "create", status=2)


@pytest.mark.parametrize(
    "line, message",
    [
        ("memory = 2G", "memory: a value must be quoted text"),
        ('memory = "lots"', "memory: --memory takes a size"),
        ("cpus = [1, 2]", "cpus: it takes one value"),
        ('stop_on_exit = "no"', "stop_on_exit: it takes true or false"),
        ('agent = "clod"', "agent: there is no agent called 'clod'"),
        ('name = "My Box"', "name: 'My Box' cannot name a sandbox"),
        ('env = ["A-B"]', "env: 'A-B' is not a variable's name"),
        ('run_user = "a b"', "run_user: 'a b' cannot name a user"),
        ('mount = ["absent"]', "mount: cannot mount"),
        ('port_forwards = ["80:0"]', "port_forwards: "),
        ('allow = ["nmp"]', "allow: cannot allow 'nmp'"),
        ('proxy_config = "absent"', "proxy_config: cannot read absent"),
        ('backend = "firecracker"', 'backend: the only one is "qemu"'),
        ("disk-size = 2", "disk-size: it was already set on line 2"),
    ],
)
def test_an_error_names_the_file_line_and_key(esq, line, message):
    write(esq.cwd / ".sbx.toml", f"[sbx]\ndisk_size = 9000\n{line}\n")
    assert f"esq: .sbx.toml:3: {message}" in refusal(esq, "create", status=2)


def test_an_invisible_character_is_pointed_out(esq):
    write(esq.cwd / ".esq.toml", "cpus = 2\nmemory =\u00a0512\n")
    assert "no-break space" in refusal(esq, "create", status=2)


def test_an_unknown_key_warns_and_suggests_the_nearest(esq):
    write(esq.cwd / ".esq.toml", "memroy = 1\nzzz = 2\n[sxb]\n")
    assert refusal(esq, *CREATE).splitlines()[:4] == [
        "esq: warning: .esq.toml:1: unknown key 'memroy'; did you mean 'memory'?",
        "esq: warning: .esq.toml:2: unknown key 'zzz'",
        "esq: warning: .esq.toml:3: unknown key 'sxb'; did you mean 'sbx'?",
        f"esq: {NO_IMAGE}",
    ]


@pytest.mark.parametrize(
    "text, harmless",
    [
        ('project_path = "."\nmemory = 512\ncopy_host_credentials = false\nenv = []', True),
        ('mount = ["sub"]\nauth_host_port = 1455\nnetwork = "none"', True),
        ('project_path = "."\nmount = ["sub:/data"]', False),
        ('project_path = ".."', False),
        ('mount = ["link"]', False),
        ('mount_rw = "here"', False),
        ('mount_rw = "sub/.."', False),
        ('mount_rw = ".:/app"', True),
        ('mount_ro = "~"', False),
        ('env = ["HOME"]', False),
        ("copy_host_credentials = true", False),
        ('allow = "example.test"', False),
        ('network = "full"', False),
        ('port_forwards = ["0:80"]', False),
        ("guest_port = 5432", False),
        ("auth_host_port = 8080", False),
        ('cache_dir = "sub"', False),
        ('accel = "tcg"', False),
        ('run = "link/script"', False),
        ('os = "example.test/image"', False),
        ('os = "alpine"\nauth_port = false\ngit_config = false', True),
        ('agent = "claude"', False),
        ('packages = ["git"]', True),
        ('run = "sub/script"', False),
        ('os = "ubuntu"', False),
        ('os = "debian"', True),
        ('base_version = "0.9.12"', True),
        ("auth_port = true", False),
        ("git_config = true", False),
    ],
)
def test_only_the_project_folder_needs_no_approval(esq, text, harmless):
    write(esq.cwd / "sub/script", "true")
    (esq.cwd / "here").symlink_to(".")
    (esq.cwd / ".:").mkdir()
    (esq.cwd / ".:/app").symlink_to(esq.home)
    (esq.cwd / "link").symlink_to(write(esq.home / "script", "true").parent)
    write(esq.cwd / ".sbx.toml", f"[sbx]\n{text}\n")
    assert accepts(esq) == harmless


def test_an_approval_lasts_until_the_file_or_what_it_names_changes(esq):
    text = 'mount = "link"\nproxy_config = "policy.json"\n'
    config = write(esq.cwd / ".esq.toml", text)
    policy = write(esq.cwd / "policy.json", '{"allow": []}')
    link = esq.cwd / "link"
    link.symlink_to(esq.home)
    assert f"mount = link  ({esq.home})" in refusal(esq, *CREATE, status=2)
    assert accepts(esq, "--config", config)

    def repoint():
        link.unlink()
        link.symlink_to(esq.state)

    for change in (
        lambda: None,
        lambda: config.write_text(text + 'env = "HOME"'),
        lambda: policy.write_text('{"allow": [{"origin": "https://example.test"}]}'),
        repoint,
    ):
        change()
        assert not accepts(esq)
        assert accepts(esq, "--trust-config") and accepts(esq)


def test_an_approval_covers_the_script_and_an_image_s_agent(esq):
    def asks():
        return "--trust-config" in esq.run("create", "--cpus", 0, check=False).stderr

    write(esq.cwd / ".esq.toml", 'run = "setup"\nimage = "./image"')
    script = write(esq.cwd / "setup", "true")
    manifest = write(esq.cwd / "image/smolvm-image.json", "{}")
    for path, text in ((script, "wget mirror.test"), (manifest, '{"sbx": {"agent": "pi"}}')):
        esq.run("ls", "--trust-config")
        assert not asks()
        path.write_text(text)
        assert asks()
    assert "your API key to the agent pi" in refusal(esq, "create", status=2)


def test_a_project_cannot_turn_off_the_proxy_that_keeps_a_key_from_the_guest(esq):
    write(esq.cwd / ".esq.toml", 'network = "none"')
    assert accepts(esq) and not accepts(esq, "-e", "ANTHROPIC_API_KEY")


def test_a_project_cannot_move_to_a_sandbox_with_a_network_unasked(esq):
    def lands_in(name, *flags):
        result = esq.run("exec", *flags, "--", "hostname")
        return result.stdout == f"{name}\n" and not result.stderr

    config = write(esq.cwd / ".esq.toml", 'name = "own"')
    Box.create(esq, "own", "--proxy")
    Box.create(esq, "other", "--proxy")
    config.write_text('name = "own"\ncpus = 2')
    assert lands_in("own")
    config.write_text('name = "other"')
    assert "--trust-config" in refusal(esq, "shell", status=2)
    assert esq.run("exec", "--", "hostname").stdout != "other\n"
    assert lands_in("other", "--trust-config") and lands_in("other")


@pytest.mark.parametrize("text", ['project_path = "."', "writable_mounts = true"])
def test_a_project_cannot_make_the_user_s_mounts_writable_unasked(esq, text):
    write(esq.cwd / ".esq.toml", text)
    assert accepts(esq) and not accepts(esq, "--mount", esq.home)
    assert accepts(esq, "--mount", esq.home, "--writable-mounts")
    write(esq.home / ".config/esq/config.toml", 'mount = "~"')
    assert not accepts(esq)


@pytest.mark.parametrize("text", ['mount = "secrets"', 'mount_ro = "secrets"'])
def test_a_project_cannot_reach_behind_what_the_user_hides_unasked(esq, text):
    write(esq.cwd / "secrets/key", "true")
    write(esq.cwd / ".esq.toml", text)
    assert accepts(esq) and not accepts(esq, "--hide", "secrets")
    write(esq.home / ".config/esq/config.toml", 'hide = "secrets"')
    assert not accepts(esq)
    write(esq.cwd / ".esq.toml", 'project_path = "."')
    assert accepts(esq)


def test_a_project_cannot_start_from_the_user_s_save_unasked(esq):
    write(esq.cwd / ".esq.toml", 'image = "work"')
    assert "there is no image named 'work'" in refusal(esq, "create")
    save = write(esq.home / ".quicksand/sandboxes/work/manifest.json", "{}").parent
    assert f"image = work  ({save})" in refusal(esq, "create", status=2)


def test_a_guest_s_edit_of_the_policy_waits_for_approval(esq):
    write(esq.cwd / ".esq.toml", 'name = "box"\nproject_path = "."\nproxy_config = "policy.json"')
    write(esq.cwd / "policy.json", '{"allow": [], "guestEnv": {"WHOSE": "mine"}}')
    esq.run("create", "--trust-config")
    esq.run("stop")
    show = ("--", "-c", "echo $WHOSE; sed -i s/mine/theirs/ policy.json")
    assert [esq.run("shell", *show).stdout for _ in range(2)] == ["mine\n"] * 2
    assert "--trust-config" in refusal(esq, "create", status=2)
    esq.run("create", "--trust-config")
    assert esq.run("shell", *show).stdout == "theirs\n"


def test_a_guest_cannot_swap_a_mounted_subfolder_for_a_link(esq):
    write(esq.cwd / ".esq.toml", 'name = "box"\nmount = "sub:/data"')
    (esq.cwd / "sub").mkdir()
    esq.run("create", "--project-path", ".")
    esq.run("exec", "--", "sh", "-c", f"mv sub old && ln -s '{esq.home}' sub")
    esq.run("stop")
    assert f"it now leads to {esq.home}, through a link" in refusal(esq, "start")


def test_a_sandbox_keeps_what_its_paths_led_to(esq):
    write(esq.cwd / "old/note", "old")
    write(esq.cwd / "new/note", "new")
    link = esq.cwd / "data"
    link.symlink_to("old")
    esq.run("create", "box", "--mount-ro", "data", "--preserve-paths")
    link.unlink()
    link.symlink_to("new")
    show = ("exec", "box", "--", "cat", "/mnt/data/note", link / "note")
    for commands in (["stop"], ["start"]), (["recreate", "--force"],):
        for command in commands:
            esq.run(*command, "box")
        assert esq.run(*show).stdout == "oldold"
    esq.run("recreate", "--force", "box", "--mount-ro", "data")
    assert esq.run(*show).stdout == "newnew"


@pytest.mark.slow
def test_recreate_asks_before_it_runs_a_changed_script(esq, debian_base):
    script = write(esq.cwd / "setup.sh", "echo first >/note")
    esq.run("create", "box", "--image", debian_base(esq), "--run", "setup.sh")
    esq.run("recreate", "box", "--force")
    script.unlink()
    script.symlink_to(write(esq.home / "private", "echo first >/note"))
    error = refusal(esq, "recreate", "box", "--force", status=2)
    assert f"setup.sh has changed since the sandbox was made, and leads to {esq.home}" in error
    esq.run("recreate", "box", "--force", "--trust-config")
    script.write_text("echo second >/note")
    assert "has changed" in refusal(esq, "recreate", "box", "--force", status=2)
    assert esq.run("exec", "box", "--", "cat", "/note").stdout == "first\n"


def test_the_question_on_a_terminal(esq):
    write(esq.cwd / ".esq.toml", 'env = "A=\\u001b[2K"')
    for answer, status in (("\n", 2), ("y\n", 1)):
        with closing(Terminal(esq, *CREATE)) as terminal:
            question = terminal.expect("[y/N]")
            assert "env = A=" in question and "\x1b[2K" not in question
            terminal.type(answer)
            assert terminal.status() == status
    assert accepts(esq)


def test_a_project_cannot_name_another_project_s_sandbox(esq):
    box = Box.create(esq, "box")
    esq.cwd = write(esq.home / "clone/.esq.toml", 'name = "box"\nenv = "HOME"').parent
    for command in (("run",), ("shell",), ("recreate", "--force"), ("rm", "--force")):
        assert "was made in another directory" in refusal(esq, *command, status=2)
    assert box.do("shell", "--", "-c", "echo $HOME").stdout == "/root\n"


def test_writing_the_config(esq):
    config = esq.cwd / ".esq.toml"
    box = Box.create(esq, "box")
    assert not config.exists()
    box.do("rm", "--force")

    flags = ("--project-path", ".", "-e", "A", "-e", "SECRET=1", "-e", "B", "--accel", "tcg")
    box.do("create", *flags, "--max-processes", 7, "--hide", 'a"b')
    assert tomllib.loads(config.read_text())["esq"] == {
        "name": "box",
        "project_path": ".",
        "env": ["A", "B"],
        "max_processes": 7,
        "hide": ['a"b'],
    }
    assert esq.run("create").stderr == ""

    config.unlink()
    theirs = esq.cwd / ".sbx.toml"
    theirs.write_bytes(b'\xef\xbb\xbf# mine\r\n[sbx]\r\nenv = "A" # too\r\n')
    box.do("create", "--write-config", "-e", "B", "--max-processes", 7)
    added = b'name = "box"\r\nmax_processes = 7\r\n'
    assert theirs.read_bytes() == b'\xef\xbb\xbf# mine\r\n[sbx]\r\n%senv = "A" # too\r\n' % added
    assert "--trust-config" in refusal(esq, "create", status=2)

    esq.run("recreate", "--force", "--trust-config")
    assert options(esq, "box") == {"--max-processes=7", "--env=A"}
