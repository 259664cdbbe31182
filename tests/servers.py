"""A PostgreSQL server of the tests' own, on a loopback port."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

USER, PASSWORD = "tester", "sesame-0451"
_SETTINGS = "-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off -c full_page_writes=off"


def postgres_programs():
    """The folder of the server's programs, which Debian keeps off the PATH. None if it is not installed."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


class Postgres:
    def __init__(self, port):
        self.port, self._numbers = port, itertools.count()

    def url(self, database="postgres"):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"test{next(self._numbers)}"
        execute(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)


def connect(url):
    from adbc_driver_postgresql import dbapi

    return dbapi.connect(url, autocommit=True)


def execute(url, script):
    """Run statements that give no rows."""
    with connect(url) as connection, connection.cursor() as cursor:
        cursor.executescript(script)


def fetch(url, query):
    """A query's rows as an Arrow table. NUMERIC arrives as text."""
    with connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetch_arrow_table()


def upload(url, tables):
    """Create a table for each Arrow table in a dict."""
    with connect(url) as connection, connection.cursor() as cursor:
        for name, rows in tables.items():
            cursor.adbc_ingest(name, rows)


@contextmanager
def running_postgres():
    owner = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="tldb-postgres-") as folder:

        def run(program, *arguments):
            command = [postgres_programs() / program, "-D", "data", *arguments]
            done = subprocess.run(command, cwd=folder, user=owner, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        Path(folder, "password").write_text(PASSWORD)
        if owner:
            shutil.chown(folder, owner)
            shutil.chown(Path(folder, "password"), owner)
        run("initdb", "--no-sync", "--no-locale", "-E", "UTF8", "-U", USER, "-A", "scram-sha-256", "--pwfile=password")
        port = _free_port()
        run("pg_ctl", "start", "--wait", "--log=log", "-o", f"-p {port} {_SETTINGS}")
        try:
            yield Postgres(port)
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
