"""Keeps an agent in a VM away from its vendor and from the user's own accounts."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from origins import Listener
from sandboxes import Box
from support import Esq

KEY = "sk-the-real-key"
# An image that has the program already gets no install.
STAND_IN = """cat >/usr/local/bin/pi <<'END'
#!/bin/sh
exec bash "$@"
END
chmod +x /usr/local/bin/pi
"""


@contextmanager
def dead_end() -> Iterator[str]:
    """The address of a proxy that hangs up on everyone."""
    with Listener(lambda connection: None) as listener:
        yield f"http://127.0.0.1:{listener.port}"


def isolate(esq: Esq, proxy: str) -> None:
    """Sandboxes that start from now on send the proxy all that is not for loopback."""
    own = ("ANTHROPIC", "OPENAI", "GIT_", "no_proxy", "NO_PROXY")
    esq.env = {name: value for name, value in esq.env.items() if not name.startswith(own)}
    esq.env.update(ESQ_UPSTREAM_PROXY=proxy, GIT_CONFIG_NOSYSTEM="1")


def holds(box: Box, text: str) -> bool:
    """Whether the text is in what the sandbox has written on the host, which is not compressed."""
    search = ["grep", "-rqF", "--devices=skip", "--exclude-dir=image", text, str(box.home)]
    status = subprocess.run(search, env={"LC_ALL": "C"}).returncode
    assert status in (0, 1)
    return status == 0


def remove_all(esq: Esq) -> None:
    for row in json.loads(esq.run("ls", "--all", "--json").stdout):
        esq.run("rm", "--force", row["name"])
