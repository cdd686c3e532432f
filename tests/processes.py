"""Pusula as a real process, or as a server in a thread."""

import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import uvicorn

from pusula.data.workspace import open_workspace
from pusula.server.app import create_app
from pusula.server.monitoring import RequestMonitor
from pusula_jobs.server import listen

# What is started once, and stopped after the last test.
LASTING = ExitStack()

# The command line, killed outright the first time that the function named first returns.
DYING = """
import os, pkgutil, signal, sys
from pusula.actions.imports import events
from pusula_jobs import cli

owner, name = sys.argv[1].rsplit(".", 1)
function = getattr(owner := pkgutil.resolve_name(owner), name)
setattr(owner, name, lambda *a, **k: (function(*a, **k), os.kill(os.getpid(), signal.SIGKILL)))
events._COPIED_AT_ONCE = 1000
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


@contextmanager
def serving_in_a_thread():
    """Yields the address of a server with no worker. It saves the seconds that a process needs to load Pusula."""
    with listen("127.0.0.1", 0) as listener, open_workspace() as workspace:
        app = create_app(workspace)
        app.add_middleware(RequestMonitor)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
        app.state.is_stopping = lambda: server.should_exit
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return result
