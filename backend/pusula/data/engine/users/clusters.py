"""Users' quantities, added up for the units that variants were dealt to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from pusula.data.sources.sql import Session, key_of, table
from pusula.methods.stats.clusters import Clusters

K = TypeVar("K")

# In each variant. With more units than this, a standard error is still right to about 1%.
_MOST_CLUSTERS = 4096


@dataclass(frozen=True)
class Units:
    # The property that names them.
    name: str
    # A table of each counted user's `number`, `unit_id`, `unit` and `cluster`. One user of each unit `is_first`.
    table: str
    # A table with the `t0` of every unit that entered, whether or not it counts.
    dealt: str

    @classmethod
    def of(cls, session: Session, name: str, users: str, dealt: str = "") -> "Units":
        """`users` is SQL for their number, arm, t0 and unit_id. Units are dealt into clusters alike on any engine."""
        query = f"""
            SELECT number, unit_id, {key_of("unit_id")} AS unit,
                   CAST((dense_rank() OVER (PARTITION BY arm ORDER BY md5(unit_id)) - 1) % {_MOST_CLUSTERS} AS INT)
                     AS cluster,
                   row_number() OVER (PARTITION BY unit_id ORDER BY t0, number) = 1 AS is_first
            FROM {users}
        """
        return cls(name, table(session, "units", query), dealt)

    def beside(self, rows: object) -> str:
        """SQL for `rows` that have a user's number, with the columns of the user's unit."""
        return f"(SELECT * FROM {rows} JOIN {self.table} USING (number))"


def by_cluster(
    session: Session,
    units: Units,
    rows: object,
    keys: Mapping[str, str],
    metrics: Mapping[K, tuple[str, Sequence[str]]],
) -> dict[tuple[Any, ...], dict[K, Clusters]]:
    """For each value of the `keys`, which have a name and SQL. `rows` has one for each user and such value.

    A metric is SQL for the users who count in it, and for their four quantities.
    """

    def aggregates(eligible: str, quantities: Sequence[str]) -> list[str]:
        amounts = ("1", f"CAST({quantities[0]} <> 0 AS INT)", *quantities)
        return [
            f"count(DISTINCT CASE WHEN {eligible} THEN unit END)",
            *(f"sum(CASE WHEN {eligible} THEN {amount} ELSE 0 END)" for amount in amounts),
        ]

    needed = {name: aggregates(*metric) for name, metric in metrics.items()}
    names = {sql: f"total_{n}" for n, sql in enumerate(dict.fromkeys(sql for each in needed.values() for sql in each))}
    grouping = ", ".join(f"key_{name}" for name in keys)
    keyed = ", ".join(f"{sql} AS key_{name}" for name, sql in keys.items())
    totals = ", ".join(f"CAST({sql} AS DOUBLE) AS {name}" for sql, name in names.items())
    found = session.sql(f"""
        SELECT {key_of(grouping)} AS of_keys, {grouping}, cluster, {totals}
        FROM (SELECT *, {keyed} FROM {units.beside(rows)}) GROUP BY {grouping}, cluster ORDER BY {grouping}, cluster
    """).to_arrow_table()
    columns = {sql: found[name].to_numpy() for sql, name in names.items()}
    starts = np.flatnonzero(np.diff(found["of_keys"].to_numpy(), prepend=-1) if len(found) else []).tolist()
    cells = {}
    for start, end in pairwise([*starts, len(found)]):
        cell = tuple(found[f"key_{name}"][start].as_py() for name in keys)
        cells[cell] = {
            name: clusters_of(np.column_stack([columns[sql][start:end] for sql in each]))
            for name, each in needed.items()
        }
    return cells


def clusters_of(totals: np.ndarray) -> Clusters:
    """From columns of the units, their members, the non-zero ones, and the four quantities."""
    return Clusters(units=totals[:, 0], members=totals[:, 1], nonzero=totals[:, 2], sums=totals[:, 3:])
