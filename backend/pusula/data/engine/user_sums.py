"""Sums for each user. Every fact passes through here, so DuckDB gets a quicker way to add them up."""

import tempfile
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pusula.data.sources.sql import ROWS_AT_ONCE, Session, is_local, one_row, parquet, sent, table, view

# Users times columns. They take about 160 MB.
_CELLS_AT_ONCE = 40_000_000


@dataclass(frozen=True)
class Amounts:
    """SQL for rows that have a user's `number`, and for what each row adds to some of the sums."""

    rows: str
    adds: Mapping[str, str]


@dataclass(frozen=True)
class UserTable:
    """A table of users, with their `number`, `arm` and `phase`, and with the sums that were made for them."""

    sql: str
    # The same rows, where this process holds them.
    held: pa.Table | None = None
    # The column of each fact that it has.
    columns: Mapping[Any, str] = field(default_factory=dict)

    def __getitem__(self, fact: Hashable) -> str:
        return self.columns[fact]

    def __str__(self) -> str:
        return self.sql


def sum_by_user(session: Session, users: UserTable, parts: Sequence[Amounts], kinds: Mapping[str, str]) -> UserTable:
    """The `users` with a further column for each sum. `kinds` gives each one's type: INT or DOUBLE."""
    queries = [
        f"SELECT number, {', '.join(f'CAST({sql} AS {kinds[name]}) AS {name}' for name, sql in part.adds.items())} "
        f"FROM {part.rows}"
        for part in parts
    ]
    if is_local(session):
        return _summed_in_arrays(session, users, queries, kinds)

    joins = ""
    totals = dict.fromkeys(kinds, "0")
    for place, (part, query) in enumerate(zip(parts, queries, strict=True)):
        added = ", ".join(f"sum({name}) AS {name}_{place}" for name in part.adds)
        joins += f" LEFT JOIN (SELECT number, {added} FROM ({query}) GROUP BY 1) p{place} ON p{place}.number = u.number"
        totals |= {name: f"{totals[name]} + coalesce({name}_{place}, 0)" for name in part.adds}
    cells = "".join(f", CAST({sql} AS {kinds[name]}) AS {name}" for name, sql in totals.items())
    return UserTable(table(session, "per_user", f"SELECT u.* {cells} FROM {users} u {joins}"))


def _summed_in_arrays(
    session: duckdb.DuckDBPyConnection, users: UserTable, queries: Sequence[str], kinds: Mapping[str, str]
) -> UserTable:
    """DuckDB numbers users from 1 with no gaps, so arrays can stand in for its hash table.

    That takes a third of the time, and a tenth of the memory. Where the users are too many even so, they are summed a
    range at a time, and their table is kept on the disk.
    """
    (last,) = one_row(session, f"SELECT coalesce(max(number), 0) FROM {users}")
    at_once = max(_CELLS_AT_ONCE // (len(session.sql(f"FROM {users}").columns) + len(kinds)), 1)
    if last < at_once:
        everyone = session.sql(f"FROM {users}").to_arrow_table() if users.held is None else users.held
        held = _with_sums(session, everyone, queries, kinds, range(last + 1))
        chunks = pa.Table.from_batches(held.to_batches(ROWS_AT_ONCE), held.schema)
        return UserTable(sent(session, "per_user", chunks), held)

    (spill,) = one_row(session, "SELECT current_setting('temp_directory')")
    folder = Path(tempfile.mkdtemp(dir=spill))
    for first in range(0, last + 1, at_once):
        numbers = range(first, min(first + at_once, last + 1))
        is_within = f"number >= {numbers.start} AND number < {numbers.stop}"
        some = session.sql(f"FROM {users} WHERE {is_within}").to_arrow_table()
        some = _with_sums(session, some, [f"FROM ({query}) WHERE {is_within}" for query in queries], kinds, numbers)
        pq.write_table(some, folder / str(first), ROWS_AT_ONCE, use_dictionary=False, write_statistics=["number"])
        del some
    return UserTable(view(session, "per_user", f"FROM {parquet(sorted(folder.iterdir()))}"))


def _with_sums(
    session: duckdb.DuckDBPyConnection,
    users: pa.Table,
    queries: Sequence[str],
    kinds: Mapping[str, str],
    numbers: range,
) -> pa.Table:
    """The `users` and the rows of the `queries` have only these `numbers`."""
    # A number that no user has leads to a spare place at the end.
    places = np.full(len(numbers), len(users), np.intp)
    places[users["number"].to_numpy() - numbers.start] = np.arange(len(users))
    sums = {name: np.zeros(len(users) + 1, np.int32 if kind == "INT" else np.float64) for name, kind in kinds.items()}
    for query in queries:
        for batch in session.sql(query).to_arrow_reader(ROWS_AT_ONCE):
            whose = places[batch["number"].to_numpy() - numbers.start]
            for name in batch.column_names[1:]:
                amounts = batch[name].to_numpy()
                # Most rows add nothing to the sum of one group, position or period.
                adding = np.flatnonzero(amounts != 0)
                np.add.at(sums[name], whose[adding], amounts[adding])
    columns = dict(zip(users.column_names, users.combine_chunks().columns, strict=True))
    return pa.table(columns | {name: each[:-1] for name, each in sums.items()})
