"""A guest program that keeps taking, freeing and checking memory, to show a page that was lost."""

import os
import re

# Each turn checks the oldest of 8 files in memory, frees it and fills a new one with other bytes.
# It answers on a named pipe once a question has waited for 8 turns, or at the first wrong byte.
CHURN = """
mkdir /run/churn; cd /run/churn; turn=0; due=
for kind in 0 1 2; do
    dd if=/dev/urandom of=$kind bs=1M count=1; md5sum <$kind >$kind.sum
done
while [ $turn -lt 8 ] || [ "$(md5sum <file$((turn % 8)))" = "$(cat $(((turn - 8) % 3)).sum)" ]; do
    cat $((turn % 3)) >file$((turn % 8))
    turn=$((turn + 1))
    [ -n "$due" ] || [ ! -e /run/question ] || due=$((turn + 8))
    [ "$due" != $turn ] || { due=; rm /run/question; echo right >/run/answer; }
done
echo wrong >/run/answer
"""
ASK_CHURN = ": >/run/question; cat /run/answer"


def host_watches_writes() -> bool:
    """Whether esq can find free and written pages here: see docs/sandboxes.md."""
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    has_call = os.path.exists("/proc/sys/vm/unprivileged_userfaultfd")
    return os.uname().machine == "x86_64" and version >= (6, 7) and has_call
