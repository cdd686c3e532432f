"""A percentile of events in each group of users. Only a few numbers for each group leave the engine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from pusula.data.engine.users.clusters import Units, by_cluster
from pusula.data.sources.sql import Session, drop, key_of, sent, table
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.percentiles import Percentile, share_interval
from pusula.methods.stats.procedure import ALPHA


@dataclass(frozen=True)
class QuantileRequest:
    """A table of each user's `number`, an `amount` and the `events` that have it; and which quantile is wanted."""

    amounts: str
    share: float


def percentiles(
    session: Session, ranked: QuantileRequest, users: str, alpha: float = ALPHA, units: Units | None = None
) -> dict[tuple[Any, int, int], Percentile]:
    """By `part`, `arm` and `phase`, which `users` has beside their `number`."""
    cells = f"SELECT *, {key_of('part', 'arm', 'phase')} AS cell FROM {ranked.amounts} JOIN {users} USING (number)"
    rows = table(session, "ranked", cells)
    query = f"""
        SELECT cell, amount, sum(events) OVER (PARTITION BY cell ORDER BY amount ROWS UNBOUNDED PRECEDING) AS reached
        FROM (SELECT cell, amount, sum(events) AS events FROM {rows} GROUP BY 1, 2)
    """
    steps = table(session, "steps", query)
    groups = session.sql(f"SELECT cell, part, arm, phase, sum(events) FROM {rows} GROUP BY 1, 2, 3, 4").fetchall()
    sizes = {cell: events for cell, *_, events in groups}
    found = {}
    if groups:
        values = _quantiles(session, steps, sizes, dict.fromkeys(sizes, ranked.share))
        counted = _at_or_below(session, rows, values, ranked.share, units)
        shares = {cell: ends for cell, each in counted.items() if (ends := share_interval(ranked.share, each, alpha))}
        lows, highs = (_quantiles(session, steps, sizes, {c: ends[n] for c, ends in shares.items()}) for n in (0, 1))
        for cell, part, arm, phase, _ in groups:
            interval = (lows[cell], highs[cell]) if cell in shares else None
            found[part, arm, phase] = Percentile(values[cell], interval, alpha, counted[cell])
    drop(session, rows, steps)
    return found


def _quantiles(session: Session, steps: str, sizes: Mapping[int, int], shares: Mapping[int, float]) -> dict[int, float]:
    """Between two events it interpolates, as NumPy and pandas do."""
    if not shares:
        return {}
    places = {cell: (sizes[cell] - 1) * share for cell, share in shares.items()}
    wanted = _by_cell(session, "place", {cell: float(math.floor(place)) for cell, place in places.items()})
    ends = session.sql(f"""
        SELECT cell, min(amount), min(CASE WHEN reached > place + 1 THEN amount END)
        FROM {steps} JOIN {wanted} USING (cell) WHERE reached > place GROUP BY 1
    """).fetchall()
    return {cell: low if high is None else low + (high - low) * (places[cell] % 1) for cell, low, high in ends}


def _at_or_below(
    session: Session, rows: str, values: Mapping[int, float], share: float, units: Units | None
) -> dict[int, Moments]:
    """Their `nonzero` counts the users in the thinner tail."""
    towards = ">=" if share >= 0.5 else "<="
    users = f"""(
        SELECT cell, number, CAST(sum(CASE WHEN amount <= cut THEN events ELSE 0 END) AS DOUBLE) AS y,
               CAST(sum(events) AS DOUBLE) AS d, max(CAST(amount {towards} cut AS INT)) AS in_tail
        FROM {rows} JOIN {_by_cell(session, "cut", values)} USING (cell) GROUP BY cell, number
    )"""
    if units:
        wanted = {"share": ("true", ("y", "d", "0", "0")), "tail": ("true", ("in_tail", "0", "0", "0"))}
        return {
            cell: replace(each["share"], nonzero=each["tail"].nonzero).moments()
            for (cell,), each in by_cluster(session, units, users, {"cell": "cell"}, wanted).items()
        }
    sums = "count(*), sum(in_tail), sum(y), sum(d), sum(y * y), sum(y * d), sum(d * d)"
    found = session.sql(f"SELECT cell, {sums} FROM {users} GROUP BY 1").fetchall()
    return {cell: Moments.of_ratio(count, in_tail, totals) for cell, count, in_tail, *totals in found}


def _by_cell(session: Session, name: str, values: Mapping[int, float]) -> str:
    columns = {"cell": pa.array(list(values), pa.int64()), name: pa.array(list(values.values()), pa.float64())}
    return sent(session, name, pa.table(columns))
