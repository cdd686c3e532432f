"""The whole product in each of several periods, for each surface and model. No experiment is involved."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pusula.data.engine.days.log import Log
from pusula.data.engine.sums.lists import first_pages
from pusula.data.engine.whole_log.blind_times import blind_times
from pusula.data.sources.sql import day_of, drop, one_row, sent, table, text
from pusula.methods.stats.moments import Moments
from pusula.times import DAY, HOUR

RETURN_WINDOW = 7 * DAY
MOST_SERIES = 12
# If more of a period's actions could belong to any surface or model, no surface or model has a rate.
_MOST_LOOSE = 0.05
# Each numerator, with its denominator.
_RATES = {"clicks": "shown", "saves": "shown", "empty_lists": "lists"}
# Which of the surface and the model a series holds fixed.
_SPLITS = (("-1", "-1"), ("surface", "-1"), ("-1", "model"), ("surface", "model"))


@dataclass(frozen=True)
class Figures:
    # Those who were shown something.
    users: int
    impressions: int
    clicks: Moments
    saves: Moments
    # Of all lists. It has no users where an empty list would not show.
    empty_lists: Moments
    # Of the same users, those with any event in the RETURN_WINDOW after the period. None until that has passed.
    returned: int | None

    @property
    def has_lists(self) -> bool:
        return bool(self.users or self.empty_lists.nonzero)


@dataclass(frozen=True)
class Periods:
    # By the period's place, surface and model. None stands for all.
    figures: dict[tuple[int, str | None, str | None], Figures]
    surfaces: list[str]
    models: list[str]
    # Those with too few impressions to have a series.
    others: int
    # Whether some surface or model has no rate, because too many actions do not say where they were.
    has_loose_actions: bool
    newest: int | None


def measure_periods(log: Log, bounds: Sequence[int]) -> Periods:
    """A period runs from one of the `bounds` to the next. Later events count only as returns.

    The log should start a day earlier, to show whether impressions were being logged when the first period began.
    """
    session = log.session
    (surfaces, more_surfaces), (models, more_models) = (
        _commonest(log, name, bounds[0], bounds[-1]) for name in ("surface", "model")
    )
    cells = _cells(log, bounds, surfaces, models)
    ends = sent(
        session,
        "ends",
        pa.table({"period": pa.array(range(len(bounds) - 1), pa.int32()), "ends": pa.array(bounds[1:], pa.int64())}),
    )
    query = f"""
        SELECT user_key, period, CAST(coalesce(next_seen < ends + {RETURN_WINDOW}, false) AS INT) AS returned FROM (
            SELECT *, lead(first_seen) OVER (PARTITION BY user_key ORDER BY period) AS next_seen
            FROM (SELECT user_key, period, min(first_seen) AS first_seen FROM {cells} GROUP BY 1, 2)
        ) JOIN {ends} USING (period)
    """
    returns = table(session, "returns", query)
    (newest,) = one_row(session, f"SELECT max(last_seen) FROM {cells}")
    no_surface = _loose(log, cells, f"surface = {len(surfaces)}") if surfaces else set()
    no_model = _loose(log, cells, f"model = {len(models)}") if models else set()
    figures = {}
    for surface, model in _SPLITS:
        ratios = (
            f"count(CASE WHEN {y} > 0 THEN 1 END), sum({y}), sum({d}), sum({y} * {y}), sum({y} * {d}), sum({d} * {d})"
            for y, d in _RATES.items()
        )
        rows = session.sql(f"""
            SELECT period, place, maker, count(*), count(CASE WHEN shown > 0 THEN 1 END),
                   sum(CASE WHEN shown > 0 THEN returned ELSE 0 END), sum(shown), {", ".join(ratios)}
            FROM (
                SELECT user_key, period, {surface} AS place, {model} AS maker, min(returned) AS returned,
                       sum(shown) AS shown, sum(clicks) AS clicks, sum(saves) AS saves, sum(lists) AS lists,
                       sum(empty_lists) AS empty_lists
                FROM {cells} JOIN {returns} USING (user_key, period) GROUP BY 1, 2, 3, 4
            ) WHERE place < {len(surfaces)} AND maker < {len(models)} GROUP BY 1, 2, 3
        """).fetchall()
        for place, where, maker, everyone, users, returned, shown, *sums in rows:
            closes = bounds[place + 1] + RETURN_WINDOW
            # A clock change can make a week an hour short, and the last hours of a quiet night may have no event.
            is_closed = closes <= log.end + HOUR and closes - DAY // 2 <= newest
            unknown = (no_surface if where >= 0 else set()) | (no_model if maker >= 0 else set())
            key = place, None if where < 0 else surfaces[where], None if maker < 0 else models[maker]
            if not _shows_empty_lists(log, key[1], key[2]):
                unknown = unknown | {(place, "empty_lists")}
            rates = {
                kind: Moments.empty()
                if (place, kind) in unknown
                else Moments.of_ratio(everyone, sums[6 * n], sums[6 * n + 1 : 6 * n + 6])
                for n, kind in enumerate(_RATES)
            }
            figures[key] = Figures(users, round(shown), returned=int(returned) if is_closed else None, **rates)
    drop(session, cells, returns)
    return Periods(figures, surfaces, models, more_surfaces + more_models, bool(no_surface or no_model), newest)


def _shows_empty_lists(log: Log, surface: str | None, model: str | None) -> bool:
    """An empty list has no item that would name its model."""
    found = log.empty_lists
    return found is not None and model is None and (surface is None or surface in found.surfaces)


def _loose(log: Log, cells: str, is_nowhere: str) -> set[tuple[int, str]]:
    """Each period, with "clicks" or "saves", in which too many of those name no item, no list and no place."""
    found = set()
    for kind in ("clicks", "saves"):
        loose = f"sum(CASE WHEN {is_nowhere} THEN loose_{kind} ELSE 0 END)"
        query = f"SELECT period FROM {cells} GROUP BY 1 HAVING {loose} > {_MOST_LOOSE} * sum({kind})"
        found |= {(period, kind) for (period,) in log.session.sql(query).fetchall()}
    return found


def _cells(log: Log, bounds: Sequence[int], surfaces: Sequence[str], models: Sequence[str]) -> str:
    """A table of each user's sums for each period, surface and model. What follows the last period is one more."""
    after = len(bounds) - 1
    period = f"CASE {' '.join(f'WHEN timestamp < {end} THEN {n}' for n, end in enumerate(bounds[1:]))} ELSE {after} END"
    if set(np.diff(bounds)) == {DAY} and not bounds[0] % DAY:
        period = f"least({day_of('timestamp')} - {bounds[0] // DAY}, {after})"
    places = f"{_place('surface', surfaces)}, {_place('model', models)}"
    shared = f"user_key, timestamp, CAST({period} AS INT) AS period, {places}"
    names = ("shown", "clicks", "saves", "loose_clicks", "loose_saves", "lists", "empty_lists")
    sums = ", ".join(f"CAST(sum({name}) AS DOUBLE) AS {name}" for name in names)
    lists = ""
    if log.empty_lists:
        lists = f"""
            UNION ALL SELECT {shared}, 0, 0, 0, 0, 0, 1, 1 FROM {log.empty_lists.table}
            UNION ALL SELECT {shared}, 0, 0, 0, 0, 0, 1, 0 FROM {first_pages(log.empty_lists.showings)}
        """
    is_loose = "item_id IS NULL AND impression IS NULL"
    could_be_shown = blind_times(log, log.start).outside
    click, save = (f"type = '{kind}' AND {could_be_shown}" for kind in ("click", "save"))
    query = f"""
        SELECT user_key, period, surface, model, min(timestamp) AS first_seen, max(timestamp) AS last_seen, {sums}
        FROM (
            SELECT {shared}, events AS shown, 0 AS clicks, 0 AS saves, 0 AS loose_clicks, 0 AS loose_saves,
                   0 AS lists, 0 AS empty_lists
            FROM {log.showings} UNION ALL
            SELECT {shared}, 0, CAST({click} AS INT), CAST({save} AS INT),
                   CAST({click} AND {is_loose} AS INT), CAST({save} AND {is_loose} AS INT), 0, 0
            FROM {log.others} WHERE type <> 'exposure' {lists}
        ) WHERE timestamp >= {bounds[0]} GROUP BY 1, 2, 3, 4
    """
    return table(log.session, "period_cells", query)


def _commonest(log: Log, column: str, start: int, end: int) -> tuple[list[str], int]:
    """The values with the most impressions, and how many others there are."""
    rows = f"{log.showings} WHERE {column} IS NOT NULL AND timestamp >= {start} AND timestamp < {end}"
    query = f"SELECT {column}, sum(events) FROM {rows} GROUP BY 1 ORDER BY 1"
    counts = Counter(dict(log.session.sql(query).fetchall()))
    return [name for name, _ in counts.most_common(MOST_SERIES)], max(len(counts) - MOST_SERIES, 0)


def _place(column: str, names: Sequence[str]) -> str:
    """After the `names` comes no value, and then any other."""
    places = "".join(f" WHEN {column} = {text(name)} THEN {place}" for place, name in enumerate(names))
    return f"CASE WHEN {column} IS NULL THEN {len(names)}{places} ELSE {len(names) + 1} END AS {column}"
