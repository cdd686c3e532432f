"""What each user did for each query, and the sums of that by query or by group of queries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from pusula.data.engine.sums.population import Arms, MetricColumns, Population, RatioColumns
from pusula.data.engine.user_sums import UserTable
from pusula.data.engine.users.clusters import Units, by_cluster
from pusula.data.engine.users.queries import QueryIds
from pusula.data.sources.sql import Session, one_row, sent
from pusula.methods.by_query.grouping import LEFT_OUT
from pusula.methods.by_query.matching import NO_QUERY
from pusula.methods.ranking.lists import Codes, Floats
from pusula.methods.stats.moments import Moments


@dataclass(frozen=True, kw_only=True)
class QueryTotals:
    """A row for each query, arm and phase that has a user."""

    code: Codes
    arm: Codes
    phase: Codes
    users: Floats
    nonzero: Floats
    numerator: Floats
    denominator: Floats
    lists: Floats


@dataclass(frozen=True, kw_only=True)
class GroupSums:
    """Over the users of one arm and phase who made one of a group's queries."""

    label: int
    arm: int
    phase: int
    moments: Moments
    lists: float
    # For each user, or each unit.
    squared_lists: float
    empty_lists: float
    clicks: float


@dataclass(frozen=True)
class QueryCells:
    session: Session
    # SQL for a row for each user and query: number, arm, phase, code, y, d, lists, empty_lists and clicks.
    rows: str
    # How y and d make the metric.
    ratio: RatioColumns
    units: Units | None = None

    @cached_property
    def totals(self) -> QueryTotals:
        top, bottom = self.ratio.expressions()
        sums = {"users": "1", "nonzero": f"CAST({top} <> 0 AS INT)", "numerator": top, "denominator": bottom}
        cells = ", ".join(f"CAST(sum({sql}) AS DOUBLE) AS {name}" for name, sql in (sums | {"lists": "lists"}).items())
        query = f"SELECT code, arm, phase, {cells} FROM {self.rows} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"
        found = self.session.sql(query).to_arrow_table()
        return QueryTotals(**{name: found[name].to_numpy() for name in found.column_names})

    def by_group(self, labels: Codes) -> list[GroupSums]:
        """`labels` has the group of each code. A user's queries in one group are added up first."""
        top, bottom = self.ratio.expressions()
        added = ", ".join(f"sum({name}) AS {name}" for name in ("y", "d", "lists", "empty_lists", "clicks"))
        rows = f"""(
            SELECT label, number, arm, phase, {added}
            FROM {self.rows} JOIN {_labelled(self.session, labels)} USING (code) GROUP BY 1, 2, 3, 4
        )"""
        of_units = {}
        if self.units:
            keys = {name: name for name in ("label", "arm", "phase")}
            of_units = by_cluster(self.session, self.units, rows, keys, {0: ("true", (top, bottom, "0", "0"))})
            rows = f"(SELECT label, unit, arm, phase, {added} FROM {self.units.beside(rows)} GROUP BY 1, 2, 3, 4)"
        terms = [top, bottom, f"{top} * {top}", f"{top} * {bottom}", f"{bottom} * {bottom}"]
        terms += ["lists", "lists * lists", "empty_lists", "clicks"]
        found = self.session.sql(f"""
            SELECT label, arm, phase, count(*), count(CASE WHEN y <> 0 THEN 1 END),
                   {", ".join(f"CAST(sum({term}) AS DOUBLE)" for term in terms)}
            FROM {rows} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
        """).fetchall()
        return [
            GroupSums(
                label=label,
                arm=arm,
                phase=phase,
                moments=of_units[label, arm, phase][0].moments()
                if of_units
                else Moments.of_ratio(users, nonzero, ratio),
                lists=lists,
                squared_lists=squared_lists,
                empty_lists=empty_lists,
                clicks=clicks,
            )
            for label, arm, phase, users, nonzero, *ratio, lists, squared_lists, empty_lists, clicks in found
        ]

    def variances(self, chosen: np.ndarray, influences: Sequence[tuple[Floats, Floats]]) -> list[tuple[float, float]]:
        """Each estimate's variance with users or their units as the clusters, and with each user's each query as one.

        An influence says how far a numerator and a denominator move the estimate, for the `chosen` rows of the totals.
        """
        totals = self.totals
        columns = {name: getattr(totals, name)[chosen].astype(np.int32) for name in ("code", "arm", "phase")}
        for n, (on_top, on_bottom) in enumerate(influences):
            columns |= {f"on_top_{n}": on_top, f"on_bottom_{n}": on_bottom}
        factors = sent(self.session, "influences", pa.table(columns))
        top, bottom = self.ratio.expressions()
        moves = [f"(on_top_{n} * {top} + on_bottom_{n} * {bottom})" for n in range(len(influences))]
        of_user = ", ".join(f"sum({sql}) AS move_{n}, sum({sql} * {sql}) AS own_{n}" for n, sql in enumerate(moves))
        of_all = ", ".join(f"sum(move_{n} * move_{n}), sum(own_{n})" for n in range(len(moves)))
        rows, whose = (self.units.beside(self.rows), "unit") if self.units else (self.rows, "number")
        users = f"SELECT {of_user} FROM {rows} JOIN {factors} USING (code, arm, phase) GROUP BY {whose}"
        found = one_row(self.session, f"SELECT {of_all} FROM ({users})")
        return list(zip(found[::2], found[1::2], strict=True))


@dataclass(frozen=True)
class UserQueries:
    """For queries that are users. A user's code is one more than their place among the `asked`, or else NO_QUERY."""

    population: Population
    columns: MetricColumns
    asked: QueryIds

    @property
    def cells(self) -> QueryCells:
        top, bottom = self.columns.during.expressions()
        rows = f"""(
            SELECT number, arm, phase, code, {top} AS y, {bottom} AS d, 1 AS lists, 0 AS empty_lists, 0 AS clicks
            FROM {self._coded} WHERE {self.columns.eligible}
        )"""
        return QueryCells(self.population.session, rows, RatioColumns("y", "d"), self.population.units)

    def arms_by(self, labels: Codes) -> dict[int, Arms]:
        """The metric within each group, counted as in the verdict."""
        rows = f"(SELECT * FROM {self._coded} JOIN {_labelled(self.population.session, labels)} USING (code))"
        return replace(self.population, table=UserTable(rows)).arms_by(self.columns, "label")

    @property
    def _coded(self) -> str:
        return f"""(
            SELECT u.*, coalesce(a.place + 1, {NO_QUERY}) AS code
            FROM {self.population.table} u LEFT JOIN {self.asked.table} a ON a.user_key = u.user_key
        )"""


def _labelled(session: Session, labels: Codes) -> str:
    codes = np.flatnonzero(labels != LEFT_OUT).astype(np.int32)
    return sent(session, "labels", pa.table({"code": codes, "label": labels[codes].astype(np.int32)}))
