"""Pusula as a real process."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager

# The command line, killed outright the first time that the function named first returns.
DYING = """
import os, pkgutil, signal, sys
from pusula.actions.imports.loading import storing
from pusula_jobs import cli

owner, name = sys.argv[1].rsplit(".", 1)
function = getattr(owner := pkgutil.resolve_name(owner), name)
setattr(owner, name, lambda *a, **k: (function(*a, **k), os.kill(os.getpid(), signal.SIGKILL)))
storing._COPIED_AT_ONCE = 1000
cli.run(sys.argv[2:])
"""


@contextmanager
def serving(*arguments, stderr=None, dying_after=None):
    """Yields the process and the address that it prints."""
    program = ["-c", DYING, dying_after] if dying_after else ["-m", "pusula_jobs"]
    command = [sys.executable, *program, *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            yield process, next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            process.terminate()


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return result
