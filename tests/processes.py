"""Pusula as a real process."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager


@contextmanager
def serving(*arguments, stderr=None):
    """Yields the process and the address that it prints."""
    command = [sys.executable, "-m", "pusula_jobs", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            yield process, next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            process.terminate()


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.2)
    return result
