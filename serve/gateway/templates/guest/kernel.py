"""Runs in each kernel of the code interpreter, as an IPython extension."""

import codecs
import json
import os
import random
import select
import shlex
import subprocess
import sys
import tempfile
from typing import Any

TABLE = "application/vnd.esq.table+json"

# What each variable was before the cell's own were laid over it. None stands for unset.
_hidden: dict[str, str | None] = {}


def set_variables(lasting: dict[str, str], for_one_cell: dict[str, str]) -> None:
    for name, value in _hidden.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    os.environ.update(lasting)
    _hidden.clear()
    _hidden.update({name: os.environ.get(name) for name in for_one_cell})
    os.environ.update(for_one_cell)


def reseed() -> None:
    """Every sandbox of a template goes on from the same memory, and so from the same seeds."""
    random.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()


class BashError(Exception):
    def _render_traceback_(self) -> list[str]:
        return [f"the cell ended with status {self}"]


class Bash:
    """One shell for all the cells of a context. It writes each one's status to a pipe."""

    def __init__(self) -> None:
        self.statuses, writer = os.pipe()
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            ["bash"], stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=[writer], bufsize=0
        )
        os.close(writer)
        self.variables = dict(os.environ)
        self.status_fd = writer

    def copy_output(self) -> int | None:
        """Until the cell's status has come, or None if the shell has ended."""
        assert self.process.stdout and self.process.stderr
        sinks = {self.process.stdout.fileno(): sys.stdout, self.process.stderr.fileno(): sys.stderr}
        decoders = {fd: codecs.getincrementaldecoder("utf-8")("replace") for fd in sinks}
        while True:
            ready = select.select([*sinks, self.statuses], [], [], 0.25)[0]
            for fd in set(ready) & set(sinks):
                # That is more than a pipe holds.
                if data := os.read(fd, 1 << 20):
                    sinks[fd].write(decoders[fd].decode(data))
                else:
                    del sinks[fd]
            if self.statuses in ready and (status := os.read(self.statuses, 100)):
                return int(status)
            if self.process.poll() is not None and not set(ready) & set(sinks):
                return None

    def run(self, code: str) -> int:
        assert self.process.stdin
        changed = dict(os.environ.items() - self.variables.items())
        lines = [f"unset {shlex.quote(name)}" for name in self.variables.keys() - os.environ.keys()]
        lines += [f"export {shlex.quote(f'{name}={value}')}" for name, value in changed.items()]
        self.variables = dict(os.environ)
        with tempfile.NamedTemporaryFile("w", prefix="cell-") as cell:
            cell.write(code)
            cell.flush()
            # The interrupt reaches the whole process group, and must end only the cell.
            lines += ["trap 'return 130 2>/dev/null' INT", f". {cell.name} </dev/null"]
            lines.append(f"echo $? >&{self.status_fd}\n")
            self.process.stdin.write("\n".join(lines).encode(errors="surrogateescape"))
            try:
                status = self.copy_output()
            except KeyboardInterrupt:
                self.copy_output()
                raise
        return self.process.wait() if status is None else status


_shells: list[Bash] = []


def run_bash(code: str) -> None:
    if not _shells or _shells[0].process.poll() is not None:
        _shells[:] = [Bash()]
    if status := _shells[0].run(code):
        raise BashError(status)


def columns_of(frame: Any) -> dict[str, Any]:
    table = json.loads(frame.to_json(orient="split", date_format="iso", default_handler=str))
    names = enumerate(table["columns"])
    return {str(name): [row[index] for row in table["data"]] for index, name in names}


def as_json(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError):
        return None


def load_ipython_extension(shell: Any) -> None:
    from IPython.core.formatters import JSONFormatter  # type: ignore[import-not-found]

    display = shell.display_formatter
    tables = JSONFormatter(parent=display)
    tables.format_type, tables.print_method = TABLE, "_repr_table_"
    for module in ("pandas", "pandas.core.frame"):
        tables.for_type_by_name(module, "DataFrame", columns_of)
    display.formatters[TABLE] = tables
    display.active_types = [*display.active_types, TABLE]
    for kind in (dict, list):
        display.formatters["application/json"].for_type(kind, as_json)

    # As in E2B, a string's text is the string itself, though not inside another value.
    display.formatters["text/plain"].for_type(
        str, lambda text, out, _: out.text(text if len(out.stack) == 1 else repr(text))
    )
