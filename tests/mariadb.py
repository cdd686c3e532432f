"""A MariaDB server of the tests' own, on loopback."""

import getpass
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count

import pymysql

from tests.postgres import free_port
from tests.processes import eventually


def find_program():
    return shutil.which("mariadbd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


class MariaDb:
    def __init__(self, port):
        self._port = port
        self._names = count()

    def connect(self):
        return pymysql.connect(host="127.0.0.1", port=self._port, user="pusula")

    def answers(self):
        with suppress(pymysql.OperationalError), self.connect():
            return True
        return False

    def new_database(self):
        name = f"test_{next(self._names)}"
        with self.connect() as connection:
            connection.query(f"CREATE DATABASE {name}")
        return f"mysql://pusula@127.0.0.1:{self._port}/{name}"


@contextmanager
def running(program):
    """With no accounts, it needs no system tables, which take long to make."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="pusula-mariadb-") as folder:
        options = {
            "datadir": folder,
            "socket": f"{folder}/socket",
            "log-error": f"{folder}/log",
            "user": getpass.getuser(),
            "bind-address": "127.0.0.1",
            "port": port,
            # A zone other than UTC shows up any time that depends on the server's.
            "default-time-zone": "+03:00",
            "innodb-log-file-size": "4M",
            "innodb-flush-log-at-trx-commit": 0,
        }
        given = [f"--{name}={value}" for name, value in options.items()]
        with subprocess.Popen([program, "--no-defaults", "--skip-grant-tables", *given]) as process:
            try:
                server = MariaDb(port)
                eventually(server.answers)
                yield server
            finally:
                process.kill()
