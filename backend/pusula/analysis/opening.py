"""An experiment's inputs and events, as they stood at one moment."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from pusula.analysis.inputs import Inputs, read_inputs
from pusula.sources.sql import Session
from pusula.store import experiments
from pusula.times import utc_now
from pusula.workspace import Workspace


@contextmanager
def opened(
    workspace: Workspace, key: str, as_of: datetime | None, now: datetime | None
) -> Iterator[tuple[Session, Inputs, datetime, list[str]]]:
    """Yields the session, the inputs, the moment, and notes on where the events came from."""
    with workspace.database.read() as connection:
        has_outcomes = experiments.get(connection, key).has_outcomes
    notes: list[str] = []
    with workspace.session(local=has_outcomes) as session:
        with workspace.database.read() if has_outcomes else workspace.snapshot(session, notes) as connection:
            moment = now or utc_now()
            inputs = read_inputs(connection, key, moment, as_of)
        yield session, inputs, moment, notes
