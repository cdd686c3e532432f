import subprocess
import sys

import pytest

# The command line, with a query for its only command.
QUERYING = """
import os, signal, sys, threading, duckdb
from pusula_jobs import cli

def query(arguments, prog_name):
    session = duckdb.connect()
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start() if arguments[1:] else None
    session.sql(arguments[0]).fetchall()

signal.signal(signal.SIGINT, signal.default_int_handler)
cli.app = query
cli.main()
"""


@pytest.mark.parametrize(
    ("arguments", "status", "has_traceback"),
    [(["SELECT max(hash(range)) FROM range(100_000_000_000)", "interrupted"], 130, False), (["SELEKT"], 1, True)],
)
def test_ctrl_c_in_a_query_is_quiet_and_a_bug_is_not(arguments, status, has_traceback):
    done = subprocess.run([sys.executable, "-c", QUERYING, *arguments], capture_output=True, text=True, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (status, has_traceback)
