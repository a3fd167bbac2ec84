"""A process in a guest whose state is in memory, to show what a checkpoint holds."""

from sandboxes import Box

# Counts each line that it is fed, in memory, and notes the count in a file that it keeps open.
COUNTER = (
    "exec 3>>counts 4<>/run/feed; count=0; "
    "while read -r _ <&4; do count=$((count + 1)); echo $(hostname) $count >&3; "
    "echo $count $(cat marker) >/run/answer; done"
)


def start_counter(box: Box) -> None:
    box.sh("mkfifo /run/feed /run/answer")
    box.do("exec", "-d", "--", "sh", "-c", COUNTER)


def count(box: Box) -> list[str]:
    return box.sh("echo >/run/feed; cat /run/answer").split()
