"""Moments from a table with one row for each user, whether it came from events or from outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from pusula.sources.sql import Session
from pusula.stats.moments import Floats, Moments

QUANTITIES = ("y", "d", "x", "z")
PRODUCTS = list(combinations_with_replacement(QUANTITIES, 2))

# Each variant's moments, one for each phase.
Arms = dict[str, list[Moments]]


@dataclass(frozen=True)
class Part:
    """A numerator and its denominator (None: the user), as columns of `per_user`, with their caps."""

    numerator: str
    denominator: str | None
    is_indicator: bool = False
    caps: tuple[float | None, float | None] = (None, None)

    def expressions(self, numerator: str | None = None, denominator: str | None = None) -> tuple[str, str]:
        """The two quantities, from these columns or from others that hold the same tallies.

        A user over either cap is scaled down in both, so capping never changes their own ratio.
        """
        top = f"CAST({numerator or self.numerator} AS DOUBLE)"
        if self.is_indicator:
            top = f"CAST({top} <> 0 AS DOUBLE)"
        bottom = f"CAST({(denominator or self.denominator) if self.denominator else 1} AS DOUBLE)"
        limits = [
            f"{cap!r}::DOUBLE / greatest({raw}, {cap!r}::DOUBLE)"
            for raw, cap in zip((top, bottom), self.caps, strict=True)
            if cap
        ]
        if not limits:
            return top, bottom
        scale = f"least(1, {', '.join(limits)})"
        return f"{top} * {scale}", f"{bottom} * {scale}" if self.denominator else bottom


@dataclass(frozen=True)
class Columns:
    """Where a metric stands in `per_user`."""

    during: Part
    earlier: Part | None = None
    # The users who count.
    eligible: str = "true"

    @property
    def earlier_expressions(self) -> tuple[str, str]:
        return self.earlier.expressions() if self.earlier else ("CAST(0 AS DOUBLE)", "CAST(1 AS DOUBLE)")

    @property
    def select(self) -> str:
        expressions = (*self.during.expressions(), *self.earlier_expressions)
        return ", ".join(f"{sql} AS {name}" for sql, name in zip(expressions, QUANTITIES, strict=True))


@dataclass(frozen=True)
class Population:
    """Queries on `per_user`, which has user_key, variant, phase and the metrics' columns."""

    session: Session
    variants: Sequence[str]
    phases: int = 1

    def no_arms(self) -> Arms:
        return {variant: [Moments.empty()] * self.phases for variant in self.variants}

    def capped(self, columns: Columns, percentile: float | None) -> Columns:
        if percentile is None:
            return columns

        def cap(part: Part) -> Part:
            top, bottom = (self._threshold(c, columns.eligible, percentile) for c in (part.numerator, part.denominator))
            return replace(part, caps=(top, bottom))

        return replace(columns, during=cap(columns.during), earlier=columns.earlier and cap(columns.earlier))

    def arms(self, columns: Columns, source: str = "per_user") -> Arms:
        return self.arms_by(columns, "0", source).get(0, self.no_arms())

    def arms_by(self, columns: Columns, group: str, source: str = "per_user") -> dict[Any, Arms]:
        """The arms within each value of the expression `group`."""
        means = ", ".join(f"avg({name})" for name in QUANTITIES)
        covariances = ", ".join(f"covar_pop({a}, {b})" for a, b in PRODUCTS)
        rows = self.session.sql(f"""
            SELECT part, variant, phase, count(*), count(*) FILTER (y <> 0), {means}, {covariances}
            FROM (SELECT {group} AS part, variant, phase, {columns.select} FROM {source} WHERE {columns.eligible})
            GROUP BY 1, 2, 3 ORDER BY 1
        """).fetchall()
        groups: dict[Any, Arms] = {}
        for part, variant, phase, users, nonzero, *numbers in rows:
            moments = Moments(users, nonzero, np.array(numbers[:4]), symmetric(numbers[4:]) * users)
            groups.setdefault(part, self.no_arms())[variant][phase] = moments
        return groups

    def largest_variance_share(self, columns: Columns, value: float) -> float | None:
        """The share of a metric's variance that comes from its most extreme user."""
        share: float | None = self.session.sql(f"""
            SELECT max(square) / nullif(sum(square), 0)
            FROM (SELECT pow(y - {value!r} * d, 2) AS square
                  FROM (SELECT {columns.select} FROM per_user WHERE {columns.eligible}))
        """).fetchall()[0][0]
        return share

    def _threshold(self, column: str | None, eligible: str, percentile: float) -> float | None:
        """One threshold for all arms. None where it falls among the zeros, and would erase the metric."""
        if column is None:
            return None
        threshold, least_positive = self.session.sql(f"""
            SELECT quantile_cont(CAST({column} AS DOUBLE), {percentile / 100!r}), min({column}) FILTER ({column} > 0)
            FROM per_user WHERE {eligible}
        """).fetchall()[0]
        return float(threshold) if least_positive is not None and threshold >= least_positive else None


def symmetric(upper: Sequence[float]) -> Floats:
    """The 4 by 4 matrix whose upper triangle is given in the order of PRODUCTS."""
    matrix = np.zeros((4, 4))
    matrix[np.triu_indices(4)] = upper
    return matrix + np.triu(matrix, 1).T
