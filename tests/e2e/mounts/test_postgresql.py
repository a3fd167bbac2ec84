"""PostgreSQL, which insists on owning its data directory, keeps that in a mount."""

import os

import pytest

from debian import Debian
from sandboxes import Box

START = "/usr/lib/postgresql/*/bin/pg_ctl -D db -o '-k /tmp' -l /tmp/log -t 600 -w -s start"


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_its_data_outlasts_the_sandbox(esq):
    options = ("--image", Debian("postgresql", "postgresql")(esq), "--mount-rw", "data=.")

    def as_postgres(box, script):
        words = ("-u", "postgres", "-C", "/mnt/data", "--", "sh", "-ec", script)
        return box.do("exec", *words, timeout=1200).stdout

    first = Box.create(esq, "first", *options)
    first.sh("mkdir db; chown postgres: db")
    as_postgres(
        first,
        f"/usr/lib/postgresql/*/bin/initdb --no-sync db; {START};"
        "psql -h /tmp -c 'create table t as select generate_series(1, 1000) n'",
    )
    first.do("rm", "--force")
    assert {path.lstat().st_uid for path in esq.cwd.rglob("*")} == {os.geteuid()}

    # Its server was killed, so this one recovers from the log first.
    second = Box.create(esq, "second", *options)
    script = f"rm -f db/postmaster.pid; {START}; psql -h /tmp -Atc 'select sum(n) from t'"
    assert as_postgres(second, script) == "500500\n"
