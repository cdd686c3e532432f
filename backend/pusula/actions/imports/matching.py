"""Notice, at its import, a run that has no id in common with its ground truth."""

from collections.abc import Iterator

import sqlalchemy as sa

from pusula.data.store import datasets
from pusula.data.store.datasets import Dataset, Label
from pusula.data.store.tables import judgments, run_items


def unmatched_runs(connection: sa.Connection, name: str, model: str | None = None) -> Iterator[str]:
    """A note on each such run of one ground truth. With a `model`, only its run is looked at."""
    newest = datasets.newest(datasets.named(connection, name))
    if (truth := newest.get(Label("truth", name))) is None:
        return
    for run in newest.values():
        if run.kind == "run" and model in (None, run.model) and (note := _unmatched(connection, truth, run)):
            yield note


def _unmatched(connection: sa.Connection, truth: Dataset, run: Dataset) -> str | None:
    for column, what in (("query_id", "query"), ("item_id", "item")):
        judged: sa.Select[str] = sa.select(judgments.c[column]).where(judgments.c.dataset_id == truth.id)
        listed: sa.Select[str] = sa.select(run_items.c[column]).where(run_items.c.dataset_id == run.id)
        if connection.scalar(listed.where(run_items.c[column].in_(judged)).limit(1)) is None:
            return (
                f"The run of {run.model} shares no {what} with the ground truth {truth.name}, so it can have no hit. "
                f"Check its {column} column. Ids are text, so 007 is not 7."
            )
    return None
