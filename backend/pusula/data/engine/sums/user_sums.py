"""Sums for each user. Every fact passes through here, so DuckDB gets a quicker way to add them up."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from pusula.data.sources.sql import Session, is_local, sent, table

_ROWS_AT_ONCE = 100_000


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
        # DuckDB numbers users from 1 with no gaps, so arrays can stand in for its hash table. That takes a third
        # of the time, and a tenth of the memory.
        everyone = session.sql(f"FROM {users}").to_arrow_table() if users.held is None else users.held
        numbers = everyone["number"].to_numpy()
        size = int(numbers.max(initial=0)) + 1
        sums = {name: np.zeros(size, np.int32 if kind == "INT" else np.float64) for name, kind in kinds.items()}
        for query in queries:
            for batch in session.sql(query).to_arrow_reader(_ROWS_AT_ONCE):
                whose = batch["number"].to_numpy().astype(np.intp)
                for name in batch.column_names[1:]:
                    np.add.at(sums[name], whose, batch[name].to_numpy())
        columns = dict(zip(everyone.column_names, everyone.combine_chunks().columns, strict=True))
        held = pa.table(columns | {name: sums.pop(name)[numbers] for name in kinds})
        # DuckDB gives each chunk to one thread.
        return UserTable(
            sent(session, "per_user", pa.Table.from_batches(held.to_batches(_ROWS_AT_ONCE), held.schema)), held
        )

    joins = ""
    totals = dict.fromkeys(kinds, "0")
    for place, (part, query) in enumerate(zip(parts, queries, strict=True)):
        added = ", ".join(f"sum({name}) AS {name}_{place}" for name in part.adds)
        joins += f" LEFT JOIN (SELECT number, {added} FROM ({query}) GROUP BY 1) p{place} ON p{place}.number = u.number"
        totals |= {name: f"{totals[name]} + coalesce({name}_{place}, 0)" for name in part.adds}
    cells = "".join(f", CAST({sql} AS {kinds[name]}) AS {name}" for name, sql in totals.items())
    return UserTable(table(session, "per_user", f"SELECT u.* {cells} FROM {users} u {joins}"))
