"""Moments from a table with one row for each user, whether it came from events or from outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, TypeVar

import numpy as np

from pusula.data.engine.sums.percentiles import QuantileRequest, percentiles
from pusula.data.engine.user_sums import UserTable
from pusula.data.engine.users.clusters import Units, by_cluster
from pusula.data.sources.sql import Session, all_rows, one_row
from pusula.methods.stats.clusters import Clusters
from pusula.methods.stats.moments import Floats, Moments
from pusula.methods.stats.percentiles import Percentile
from pusula.methods.stats.procedure import ALPHA

K = TypeVar("K")

# A user's four quantities are numbered as in Moments.
PRODUCTS = list(combinations_with_replacement(range(4), 2))

# Each variant's moments, one for each phase.
Arms = dict[str, list[Moments]]


@dataclass(frozen=True)
class RatioColumns:
    """A numerator and its denominator (None: the user), as columns of the users' table, with their caps."""

    numerator: str
    denominator: str | None
    is_indicator: bool = False
    caps: tuple[float | None, float | None] = (None, None)
    # Sums of whole numbers are exact, and several times quicker to get than covariances.
    are_counts: bool = False

    def expressions(self, numerator: str | None = None, denominator: str | None = None) -> tuple[str, str]:
        """The two quantities, from these columns or from others that hold the same tallies.

        A user over either cap is scaled down in both, so capping never changes their own ratio.
        """
        top, bottom = self._uncapped(numerator, denominator)
        if not any(self.caps):
            return top, bottom
        scale = self._scale(top, bottom)
        return f"{top} * {scale}", f"{bottom} * {scale}" if self.denominator else bottom

    @property
    def scale(self) -> str:
        """SQL for the share of a user's totals that the caps leave."""
        return self._scale(*self._uncapped(None, None))

    def _uncapped(self, numerator: str | None, denominator: str | None) -> tuple[str, str]:
        top = f"CAST({numerator or self.numerator} AS DOUBLE)"
        if self.is_indicator:
            top = f"CAST({top} <> 0 AS DOUBLE)"
        return top, f"CAST({denominator or self.denominator} AS DOUBLE)" if self.denominator else "1"

    def _scale(self, top: str, bottom: str) -> str:
        limits = [
            f"{cap!r}::DOUBLE / greatest({raw}, {cap!r}::DOUBLE)"
            for raw, cap in zip((top, bottom), self.caps, strict=True)
            if cap
        ]
        return f"least(1, {', '.join(limits)})" if limits else "1"


@dataclass(frozen=True)
class MetricColumns:
    """Where a metric stands in the users' table."""

    during: RatioColumns
    earlier: RatioColumns | None = None
    # The users who count.
    eligible: str = "true"
    # For a percentile, which the users' sums cannot give.
    ranked: QuantileRequest | None = None

    @property
    def earlier_expressions(self) -> tuple[str, str]:
        return self.earlier.expressions() if self.earlier else ("0", "1")

    @property
    def quantities(self) -> tuple[str, ...]:
        return *self.during.expressions(), *self.earlier_expressions

    @property
    def are_counts(self) -> bool:
        return all(part.are_counts and not any(part.caps) for part in (self.during, self.earlier) if part)


def terms(quantities: Sequence[str]) -> list[str]:
    """SQL for what a user adds to the users, the non-zero ones, the four sums and the ten products."""

    def product(one: str, other: str) -> str:
        factors = [each for each in (one, other) if each != "1"]
        return "0" if "0" in factors else " * ".join(f"({each})" for each in sorted(factors)) or "1"

    sums = [product(each, "1") for each in quantities]
    return [
        "1",
        f"CAST({quantities[0]} <> 0 AS INT)",
        *sums,
        *(product(quantities[a], quantities[b]) for a, b in PRODUCTS),
    ]


def from_terms(sums: Sequence[float] | Floats) -> Moments:
    return Moments.from_sums(round(sums[0]), round(sums[1]), np.array(sums[2:6], np.float64), _symmetric(sums[6:]))


@dataclass(frozen=True)
class Population:
    """Queries on the users' table, which has the metrics' columns."""

    session: Session
    table: UserTable
    variants: Sequence[str]
    phases: int = 1
    # If there are any, all moments are theirs.
    units: Units | None = None

    def no_arms(self) -> Arms:
        return {variant: [Moments.empty()] * self.phases for variant in self.variants}

    def capped(self, columns: MetricColumns, percentile: float | None) -> MetricColumns:
        if percentile is None:
            return columns

        def cap(part: RatioColumns) -> RatioColumns:
            top, bottom = (self._threshold(c, columns.eligible, percentile) for c in (part.numerator, part.denominator))
            return replace(part, caps=(top, bottom))

        return replace(columns, during=cap(columns.during), earlier=columns.earlier and cap(columns.earlier))

    def arms(self, metrics: Mapping[K, MetricColumns]) -> dict[K, Arms]:
        """Several metrics in one query."""
        return self._grouped(metrics, "0").get(0) or {name: self.no_arms() for name in metrics}

    def arms_by(self, columns: MetricColumns, group: str) -> dict[Any, Arms]:
        """The arms within each value of the expression `group` that has a user who counts."""
        found = {part: each[0] for part, each in self._grouped({0: columns}, group).items()}
        return {part: arms for part, arms in found.items() if any(m.users for each in arms.values() for m in each)}

    def percentiles(
        self, columns: MetricColumns, group: str = "0", alpha: float = ALPHA
    ) -> dict[tuple[Any, int, int], Percentile]:
        """By the value of `group`, arm and phase. Empty for another kind of metric."""
        users = f"(SELECT number, {group} AS part, arm, phase FROM {self.table} WHERE {columns.eligible})"
        return percentiles(self.session, columns.ranked, users, alpha, self.units) if columns.ranked else {}

    def clusters(
        self, metrics: Mapping[K, MetricColumns], group: str = "0"
    ) -> dict[tuple[Any, ...], dict[K, Clusters]]:
        """By the value of `group`, arm and phase. Empty with no units."""
        keys = {"part": group, "arm": "arm", "phase": "phase"}
        wanted = {name: (columns.eligible, columns.quantities) for name, columns in metrics.items()}
        return by_cluster(self.session, self.units, self.table, keys, wanted) if self.units else {}

    def far_out(self, columns: MetricColumns, value: float, times: float) -> tuple[str, int, float]:
        """SQL for a user who lies so many `times` further from a metric's `value` than nine in ten non-zero ones.

        Also how many such users there are, and their share of the variance.
        """
        top, bottom = columns.during.expressions()
        distance = f"abs({top} - {value!r}::DOUBLE * {bottom})"
        users = f"{self.table} WHERE {columns.eligible}"
        (usual,) = one_row(self.session, f"SELECT quantile_cont({distance}, 0.9) FROM {users} AND {top} <> 0")
        is_far = f"{distance} > {times * max(usual or 0, 1e-9)!r}::DOUBLE"
        squares = f"sum(CASE WHEN {is_far} THEN pow({distance}, 2) ELSE 0 END) / nullif(sum(pow({distance}, 2)), 0)"
        count, share = one_row(self.session, f"SELECT count(CASE WHEN {is_far} THEN 1 END), {squares} FROM {users}")
        return is_far, count, float(share or 0)

    def _grouped(self, metrics: Mapping[K, MetricColumns], group: str) -> dict[Any, dict[K, Arms]]:
        groups = self._summed({name: each for name, each in metrics.items() if not each.ranked}, group)
        for name, columns in metrics.items():
            for (part, arm, phase), found in self.percentiles(columns, group).items():
                arms = groups.setdefault(part, {}).setdefault(name, self.no_arms())
                arms[self.variants[arm]][phase] = found.as_moments()
        return {part: {name: each.get(name) or self.no_arms() for name in metrics} for part, each in groups.items()}

    def _summed(self, metrics: Mapping[K, MetricColumns], group: str) -> dict[Any, dict[K, Arms]]:
        if not metrics:
            return {}
        if self.units:
            return self._of_units(metrics, group)
        cells: dict[str, str] = {}
        needed = {name: _aggregates(columns, cells) for name, columns in metrics.items()}
        # Metrics share many of their sums, such as those of impressions.
        distinct = list(dict.fromkeys(sql for each in needed.values() for sql in each if sql != "0"))
        query = f"""
            SELECT part, arm, phase, {", ".join(distinct)} FROM (
                SELECT {group} AS part, arm, phase, {", ".join(f"{sql} AS {name}" for sql, name in cells.items())}
                FROM {self.table}
            ) GROUP BY 1, 2, 3 ORDER BY 1
        """
        groups: dict[Any, dict[K, Arms]] = {}
        for part, arm, phase, *numbers in all_rows(self.session, query):
            values = dict(zip(distinct, numbers, strict=True))
            if part not in groups:
                groups[part] = {name: self.no_arms() for name in metrics}
            for name, columns in metrics.items():
                own = [float(values.get(sql) or 0) for sql in needed[name]]
                moments = from_terms(own) if columns.are_counts else _from_covariances(own)
                groups[part][name][self.variants[arm]][phase] = moments
        return groups

    def _of_units(self, metrics: Mapping[K, MetricColumns], group: str) -> dict[Any, dict[K, Arms]]:
        groups: dict[Any, dict[K, Arms]] = {}
        for (part, arm, phase), found in self.clusters(metrics, group).items():
            arms = groups.setdefault(part, {name: self.no_arms() for name in metrics})
            for name, clusters in found.items():
                arms[name][self.variants[arm]][phase] = clusters.moments()
        return groups

    def _threshold(self, column: str | None, eligible: str, percentile: float) -> float | None:
        """One threshold for all arms. None where it falls among the zeros, and would erase the metric."""
        if column is None:
            return None
        query = f"""
            SELECT quantile_cont(CAST({column} AS DOUBLE), {percentile / 100!r}), min({column}) FILTER ({column} > 0)
            FROM {self.table} WHERE {eligible}
        """
        threshold, least_positive = one_row(self.session, query)
        return float(threshold) if least_positive is not None and threshold >= least_positive else None


def _aggregates(columns: MetricColumns, cells: dict[str, str]) -> list[str]:
    """As `terms`, summed; or with means and covariances in place of sums and products.

    They are aggregates of `cells`, which gets a name for each quantity's SQL. That is null for a user who is left out.
    """

    def cell(sql: str) -> str:
        if columns.are_counts and sql in ("0", "1"):
            return sql
        counted = sql if columns.eligible == "true" else f"CASE WHEN {columns.eligible} THEN {sql} END"
        return cells.setdefault(f"CAST({counted} AS DOUBLE)", f"cell_{len(cells)}")

    each = [cell(quantity) for quantity in columns.quantities]
    sums = [{"0": "0", "1": f"count({each[0]})"}.get(term, f"sum({term})") for term in terms(each)]
    if columns.are_counts:
        return sums
    return [*sums[:2], *(f"avg({sql})" for sql in each), *(f"covar_pop({each[a]}, {each[b]})" for a, b in PRODUCTS)]


def _from_covariances(numbers: Sequence[float]) -> Moments:
    users = round(numbers[0])
    nonzero = round(numbers[1])
    return Moments(users, nonzero, np.array(numbers[2:6]), _symmetric(numbers[6:]) * users)


def _symmetric(upper: Sequence[float] | Floats) -> Floats:
    """The 4 by 4 matrix whose upper triangle is given in the order of PRODUCTS."""
    matrix = np.zeros((4, 4))
    matrix[_UPPER] = upper
    return matrix + matrix.T - np.diag(matrix.diagonal())


_UPPER = np.triu_indices(4)
