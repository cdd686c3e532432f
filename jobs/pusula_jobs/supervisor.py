"""Keep a worker running beside the server.

The server holds a lock on a file for as long as it wants its worker. The system frees that lock however the server
ends, and it works through any launcher that stands between the two processes.
"""

import logging
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy.exc import OperationalError

from pusula.data.store import job_runs, workers
from pusula.data.workspace import Workspace
from pusula.errors import BusyError

log = logging.getLogger("pusula.worker")

_GRACE_SECONDS = 10
# The wait before a restart doubles up to this, and starts afresh once a worker has lived that long.
_LONGEST_WAIT_SECONDS = 60.0


@contextmanager
def supervised_worker(workspace: Workspace) -> Iterator[None]:
    stopping = threading.Event()
    thread = threading.Thread(target=_supervise, args=(workspace, stopping), name="supervisor")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def is_released(lock: Path) -> bool:
    """For the worker: whether its server has let it go, or is gone."""
    try:
        with FileLock(lock, timeout=0):
            pass
    except Timeout:
        return False
    lock.unlink(missing_ok=True)
    return True


def _supervise(workspace: Workspace, stopping: threading.Event) -> None:
    wait = 0.5
    while not stopping.is_set():
        began, tag = time.monotonic(), secrets.token_hex(4)
        try:
            ending = f"exit status {_run_worker(workspace, workspace.scratch / f'{tag}.lock', stopping)}"
        except OSError as error:
            ending = str(error)
        if stopping.is_set():
            return
        wait = 1 if time.monotonic() - began > _LONGEST_WAIT_SECONDS else min(2 * wait, _LONGEST_WAIT_SECONDS)
        log.error("the worker ended, and another will start", extra={"error": ending, "after_seconds": wait})
        with suppress(OperationalError, BusyError), workspace.database.write(job_runs.LOCK) as connection:
            workers.mark_stopped(connection, tag)
        stopping.wait(wait)


def _run_worker(workspace: Workspace, lock: Path, stopping: threading.Event) -> int:
    url = workspace.settings.database_url
    settings = {
        "PUSULA_HOME": str(workspace.home),
        "PUSULA_DATABASE_URL": url.get_secret_value() if url else "",
        "PUSULA_LAKE": workspace.given_settings.lake or "",
        "PUSULA_ENGINE": workspace.settings.engine,
        "PUSULA_RETENTION_DAYS": str(workspace.settings.retention_days or ""),
    }
    command = [sys.executable, "-P", "-m", "pusula_jobs", "worker", "--while-locked", str(lock)]
    with FileLock(lock):
        worker = subprocess.Popen(command, env=os.environ | settings, stdin=subprocess.DEVNULL)
        while worker.poll() is None and not stopping.wait(0.2):
            pass
    try:
        return worker.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        worker.kill()
        return worker.wait()
    finally:
        with suppress(OSError):
            lock.unlink()
