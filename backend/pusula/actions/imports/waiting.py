"""Accept events while a long change has SQLite's one writer, and store them once it is free."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import sqlalchemy as sa

from pusula.actions.imports.sent_batches import SentBatch
from pusula.actions.imports.transaction import Report
from pusula.data.readers.problems import Problem
from pusula.data.store.database import HELD_UP_SECONDS, waiting_up_to
from pusula.data.store.keyring import MissingKeyError
from pusula.data.workspace import Workspace
from pusula.errors import BusyError

_NO_WAIT_SECONDS = 0.001
_POLL_SECONDS = 0.5
_BACK_OFF_SECONDS = 30.0

log = logging.getLogger("pusula.inbox")


@dataclass(frozen=True)
class Arrival:
    report: Report
    problems: list[Problem]
    # If so, the report could not count its repeats of other batches that wait, or of the running import.
    is_waiting: bool


def accept(workspace: Workspace, batch: SentBatch) -> Arrival:
    """Store a batch, or keep it in the inbox if the database is busy. Either way it is on the disk afterwards."""
    inbox = workspace.inbox
    if inbox is None:
        return Arrival(*batch.store(workspace), is_waiting=False)
    must_wait = threading.Event()
    # Once one batch has waited in vain, the others do not each wait again.
    with waiting_up_to(_NO_WAIT_SECONDS if workspace.database.is_held_up else HELD_UP_SECONDS):
        report, problems = batch.store(workspace, put_off=must_wait.set)
    if must_wait.is_set():
        try:
            inbox.add(batch.packed())
        except RecursionError:
            raise BusyError("The database is busy, and the batch is nested too deeply to wait. Try again.") from None
    return Arrival(report, problems, is_waiting=must_wait.is_set())


def store_waiting(workspace: Workspace, stop: threading.Event | None = None) -> None:
    """Store the batches that wait now, the oldest first. Several processes may do so at once.

    A batch that fails stays in the inbox. Its error is raised once the others are stored.
    """
    inbox = workspace.inbox
    if inbox is None or not inbox.tokens():
        return
    workspace.database.wait_until_free()
    failure: Exception | None = None
    for token in inbox.tokens():
        if stop and stop.is_set():
            return
        try:
            if content := inbox.content(token):
                SentBatch.unpacked(content).store_once(workspace, token)
                inbox.remove(token)
        except (BusyError, MissingKeyError, sa.exc.OperationalError):
            raise
        except Exception as error:
            failure = failure or error
    if failure:
        raise failure


def store_waiting_if_free(workspace: Workspace, stop: threading.Event | None = None) -> bool:
    """As `store_waiting`, for work that must go on whatever happens. Returns False after a failure, which it logs."""
    try:
        with waiting_up_to(HELD_UP_SECONDS), suppress(BusyError):
            store_waiting(workspace, stop)
    except Exception as error:
        log.error("Events in the inbox could not be stored, and will be tried again. %s", getattr(error, "orig", error))
        return False
    return True


@contextmanager
def storing_in_background(workspace: Workspace) -> Iterator[None]:
    """During the block, a thread stores whatever waits, whichever process accepted it."""
    stop = threading.Event()
    thread = threading.Thread(target=_poll, args=(workspace, stop), name="inbox", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _poll(workspace: Workspace, stop: threading.Event) -> None:
    while not stop.wait(_POLL_SECONDS):
        if not store_waiting_if_free(workspace, stop):
            stop.wait(_BACK_OFF_SECONDS)
