"""Grades from the judging page arrive one at a time. They join a version of the ground truth when one is read."""

from datetime import datetime

from pusula.actions.imports.versions import LOCK
from pusula.data.store import labels
from pusula.data.workspace import Workspace


def take_in_labels(workspace: Workspace, truth: str, now: datetime) -> None:
    with workspace.database.read() as connection:
        has_had_labels = labels.has_had_labels(connection, truth)
    if has_had_labels:
        with workspace.database.write(LOCK) as connection:
            labels.extend(connection, truth, now)
