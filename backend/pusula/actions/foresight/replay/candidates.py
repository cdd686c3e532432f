"""What can be replayed: a run, stored or in a file, or a file with a policy. Each becomes a table of chances."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.actions.analysis.inputs.stored_lists import stored_run
from pusula.data.engine.whole_log.replay import POLICY
from pusula.data.readers import layouts
from pusula.data.readers.offline.inputs import read_whole, whole_run
from pusula.data.readers.raw import ReadOptions
from pusula.data.readers.table import Reader
from pusula.data.store import datasets
from pusula.data.store.datasets import Dataset, split_reference
from pusula.data.workspace import Workspace
from pusula.errors import InputError, NotFoundError, suggestion
from pusula.methods.ranking.lists import Run

_ROUNDING = 1.01


@dataclass(frozen=True)
class Candidate:
    # With the columns of POLICY.
    chances: pa.Table
    trained_until: datetime | None = None
    # Where it was found, if that could have been elsewhere.
    note: str | None = None

    @property
    def has_queries(self) -> bool:
        return not self.chances["query_id"].null_count

    @classmethod
    def of(cls, run: Run, trained_until: datetime | None = None, note: str | None = None) -> "Candidate":
        columns = [run.queries.take(run.query), run.items.take(run.item), run.rank, np.ones(len(run.rank))]
        return cls(pa.table(columns, POLICY.names).cast(POLICY), trained_until, note)


def from_dataset(workspace: Workspace, run: Dataset, note: str | None = None) -> Candidate:
    return Candidate.of(stored_run(workspace, run), run.details.trained_until, note)


def from_store(workspace: Workspace, reference: str, truth: str | None) -> Candidate:
    """A model's run, or with `name@2` one version of it. With no `truth`, the one that was imported last."""
    model, version = split_reference(reference)
    with workspace.database.read() as connection:
        names = [truth] if truth else datasets.truth_names(connection)
        runs = [each for name in names for each in datasets.named(connection, name) if each.kind == "run"]
    own = [each for each in runs if each.model == model and version in (None, each.version)]
    if not own:
        where, hint = f' under "{truth}"' if truth else "", suggestion(model, {each.model for each in runs})
        raise NotFoundError(f'"{reference}" is neither a file nor a run that is stored{where}.{hint}')
    latest = max(own, key=lambda each: each.id)
    is_chosen = len({each.name for each in own}) > 1
    return from_dataset(
        workspace, latest, f'{reference} is its run under "{latest.name}", the latest.' if is_chosen else None
    )


def from_file(path: Path, options: ReadOptions, trained_until: datetime | None) -> Candidate:
    """It is a policy if it has that layout's columns."""
    reader = Reader(layouts.POLICY, path.name, options)
    try:
        return Candidate(_checked(read_whole(reader, path), reader), trained_until)
    except InputError as error:
        if reader.theirs:
            raise
        as_policy = error
    reader = Reader(layouts.RUN, path.name, options)
    try:
        table = read_whole(reader, path)
    except InputError as error:
        if reader.theirs or str(error) == str(as_policy):
            raise
        raise InputError(f"As a run: {error}\nAs a policy: {as_policy}") from None
    return Candidate.of(whole_run(table, reader), trained_until, " ".join(reader.notes) or None)


def _checked(rows: pa.Table, reader: Reader) -> pa.Table:
    reader.problems.check()
    rows = layouts.POLICY.completed(rows)
    faults = (
        (["line"], pc.field("probability_min") < 0, "a probability cannot be negative"),
        (["query_id", "item_id", "position"], pc.field("line_count") > 1, "this item has this position twice"),
        (
            ["query_id", "position"],
            pc.field("probability_sum") > _ROUNDING,
            "the probabilities at this position add up to over 1",
        ),
    )
    for keys, is_faulty, cause in faults:
        totals = [("probability", "min"), ("probability", "sum"), ("line", "count"), ("line", "max")]
        if (found := rows.group_by(keys).aggregate(totals).filter(is_faulty)).num_rows:
            raise InputError(
                f"{reader.name}, {reader.problems.place(reader.name, pc.min(found['line_max']).as_py())}: {cause}."
            )
    return rows.select(POLICY.names).cast(POLICY)
