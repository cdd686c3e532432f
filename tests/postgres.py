"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg
import pytest

from tests.processes import eventually

# With `each_database`, for a long test whose steps other tests take on SQLite.
postgresql_only = pytest.mark.parametrize("each_database", ["postgresql"], indirect=True)


def find_binaries():
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return debian[-1].parent if debian else Path(on_path).resolve().parent if on_path else None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self, binaries):
        self._binaries = binaries
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        self._names = count()

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="pusula-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._port = free_port()
        self._run("initdb", "--username=pusula", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        # A zone far from UTC shows up any time that depends on the server's.
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c fsync=off -c timezone=Pacific/Auckland"
        options += " -c full_page_writes=off -c autovacuum=off -c wal_level=minimal -c max_wal_senders=0"
        self._run("pg_ctl", "start", "--wait", "--log", str(self._folder / "log"), "--options", options)
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate")
        shutil.rmtree(self._folder)

    def crash_and_restart(self):
        self._run("pg_ctl", "restart", "--wait", "--mode", "immediate", "--log", str(self._folder / "log"))

    def new_database(self, template="template1"):
        name, server = f"test_{next(self._names)}", f"postgresql://pusula@127.0.0.1:{self._port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return f"{server}/{name}"

    def drop(self, url):
        """Files are much quicker to delete before they have reached the disk."""
        server, _, name = url.rpartition("/")
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def with_password(self, url, password):
        """The database's address, with no password in it, for a role that needs one."""
        rules = self._folder / "data" / "pg_hba.conf"
        rules.write_text(f"host all guarded 127.0.0.1/32 password\n{rules.read_text()}")
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE ROLE guarded LOGIN SUPERUSER PASSWORD '{password}'")
        self._run("pg_ctl", "reload")
        guarded = url.replace("pusula@", "guarded@")

        def needs_it():
            try:
                psycopg.connect(guarded, password="wrong").close()
            except psycopg.OperationalError:
                return True
            return False

        eventually(needs_it)
        return guarded

    @contextmanager
    def behind_pgbouncer(self, program, url):
        """Yields the database's address through a pool in transaction mode, which hands its connections round."""
        port = free_port()
        (users := self._folder / "users.txt").write_text('"pusula" ""\n')
        (settings := self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {users}\n"
            "pool_mode = transaction\ndefault_pool_size = 6\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([program, "--quiet", settings], user=self._user, cwd=self._folder) as pool:
            try:
                eventually(lambda: is_listening(port))
                yield url.replace(f":{self._port}/", f":{port}/")
            finally:
                pool.terminate()

    def _run(self, program, *arguments):
        command = [self._binaries / program, "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)
