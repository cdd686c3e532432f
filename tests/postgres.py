"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import psycopg


def find_binaries():
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return debian[-1].parent if debian else Path(on_path).resolve().parent if on_path else None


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
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self._run("initdb", "--username=pusula", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        # A zone far from UTC shows up any time that depends on the server's.
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c fsync=off -c timezone=Pacific/Auckland"
        self._run("pg_ctl", "start", "--wait", "--log", str(self._folder / "log"), "--options", options)
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate")
        shutil.rmtree(self._folder)

    def crash_and_restart(self):
        self._run("pg_ctl", "restart", "--wait", "--mode", "immediate", "--log", str(self._folder / "log"))

    def new_database(self):
        name, server = f"test_{next(self._names)}", f"postgresql://pusula@127.0.0.1:{self._port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self._binaries / program, "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)
