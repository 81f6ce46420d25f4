"""A SQLite file with given rows, and a PostgreSQL server that lasts for one block."""

import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from processes import free_port, wait_until

PASSWORD = "p@ss/w:rd?&% 'hunter2"


def sqlite(path, header, rows):
    """The URL of a database with the table t. Its columns have no types, so values keep theirs."""
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("DROP TABLE IF EXISTS t")
        connection.execute(f"CREATE TABLE t ({', '.join(header)})")
        connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(header))})", rows)
    return f"sqlite:///{path}"


@contextmanager
def postgresql():
    """The address of a new server, where the user `analyst` logs in with PASSWORD."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib").glob("postgresql/*/bin/initdb"), default=None
    )
    if not initdb:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    programs = Path(initdb).resolve().parent
    port = str(free_port())
    with tempfile.TemporaryDirectory(prefix="postgresql-") as folder:
        how = {"cwd": folder, "stdout": subprocess.DEVNULL}
        Path(folder, "password").write_text(PASSWORD)
        if os.getuid() == 0:  # it refuses to run as root
            how["user"] = "nobody"
            shutil.chown(folder, "nobody")
            shutil.chown(Path(folder, "password"), "nobody")
        login = ["--username=analyst", "--pwfile=password", "--auth=scram-sha-256"]
        text = ["--encoding=UTF8", "--locale=C"]
        subprocess.run([initdb, "--no-sync", *login, *text, "data"], check=True, **how)
        address = ["-h", "127.0.0.1", "-p", port]
        start = [programs / "postgres", "-D", "data", "-F", "-k", "", *address]
        with subprocess.Popen(start, **how) as server:
            try:
                wait_until(
                    lambda: (
                        subprocess.call([programs / "pg_isready", *address, "-U", "analyst"], **how)
                        == 0
                    )
                )
                yield f"127.0.0.1:{port}"
            finally:
                server.send_signal(signal.SIGINT)
