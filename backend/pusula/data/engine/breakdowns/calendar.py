"""One metric at each step in time, by the users' age in the test. A step is a UTC day, or a build's part of one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import pyarrow as pa

from pusula.data.engine.sums.population import RatioColumns
from pusula.data.engine.sums.tallies import EventMetricTable, FactRatio
from pusula.data.engine.sums.teams import Teams
from pusula.data.engine.user_sums import UserTable
from pusula.data.engine.users.cohort import Cohort
from pusula.data.sources.sql import day_of, sent, table
from pusula.methods.stats.turns import GROUPS, OLDEST, DailySums
from pusula.times import DAY, HOUR

# More users than this who entered at one instant are not kept in one group.
_CROWD = 8
# A build serves at least this share of its variant's impressions while it lasts. A fallback serves far fewer.
BUILD_SHARE = 0.5
# Of a build's impressions, the first and the last few may come from a canary or a cache.
_STRAYS = 0.02


@dataclass(frozen=True)
class Build:
    arm: int
    model: str
    start: int


def builds_served(cohort: Cohort, condition: str) -> list[Build]:
    """In order of time. Where a night lay between two builds, the later one starts at midnight."""
    rows = cohort.session.sql(f"""
        SELECT arm, model, timestamp // {HOUR} AS hour, sum(events), min(timestamp), max(timestamp)
        FROM {cohort.of_users(cohort.log.showings)} WHERE model IS NOT NULL AND {condition} GROUP BY 1, 2, 3 ORDER BY 3
    """).fetchall()
    hours: dict[tuple[int, str], list[tuple[int, int, int]]] = {}
    shown = Counter[tuple[int, int]]()
    for arm, model, hour, events, first, last in rows:
        hours.setdefault((arm, model), []).append((events, first, last))
        shown[arm, hour] += events
    spans = []
    for (arm, model), own in hours.items():
        total = sum(events for events, _, _ in own)
        so_far = 0
        kept = []
        for events, first, last in own:
            if so_far + events > _STRAYS * total and so_far < (1 - _STRAYS) * total:
                kept += [first, last]
            so_far += events
        if total >= BUILD_SHARE * sum(shown[arm, hour] for hour in range(kept[0] // HOUR, kept[-1] // HOUR + 1)):
            start = own[0][1] if kept[0] - own[0][1] < DAY / 2 else kept[0]
            spans.append((start, own[-1][2], arm, model))
    builds = []
    ended = dict[int, int]()
    for start, end, arm, model in sorted(spans):
        midnight = start // DAY * DAY
        builds.append(Build(arm, model, midnight if ended.get(arm, midnight - 1) < midnight else start))
        ended[arm] = end
    return builds


def sums_of_arms(
    tallied: EventMetricTable, daily: UserTable, ratio: FactRatio, part: RatioColumns, bounds: Sequence[int]
) -> list[DailySums]:
    """For each variant, from each of the `bounds` to the next. `part` has the metric's caps.

    A mean is for a day, over all who had entered by then.
    """
    cohort = tallied.cohort
    users = _in_groups(tallied.cohort)
    if cuts := [bound for bound in bounds if bound % DAY]:
        daily = tallied.gatherer.by_user_and_day(ratio.facts, cuts)
    top, bottom = part.expressions(daily[ratio.top], daily[ratio.bottom] if ratio.bottom else None)
    steps = _steps(cohort, bounds)
    rows = f"""
        SELECT part, u.arm, phase, entered, day, step, {top} AS y, {bottom if ratio.bottom else 0} AS d
        FROM {daily} JOIN {users} u USING (number) JOIN {steps} USING (day, cut)
    """
    if ratio.bottom is None:
        rows += f"""
            UNION ALL SELECT part, arm, phase, entered, day, step, 0, users * days
            FROM (SELECT part, arm, phase, entered, count(*) AS users FROM {users} GROUP BY 1, 2, 3, 4)
            JOIN {steps} ON day >= entered WHERE day * {DAY} < {cohort.horizon}
        """
    return _sums(cohort, rows, len(cohort.window.variants), len(bounds) - 1)


def sums_of_teams(teams: Teams, credits: str, bounds: Sequence[int]) -> list[DailySums]:
    """For each lane, the control's team and then the treatment's: credits per impression. Each step is a day."""
    cohort = teams.tallied.cohort
    rows = f"""
        SELECT part, 2 * arm + CAST(side > 0 AS INT) AS arm, phase, entered, day, step, sum(y) AS y, sum(d) AS d FROM (
            SELECT number, side, day, 1 AS y, 0 AS d FROM {credits} UNION ALL
            SELECT number, side, {day_of("timestamp")}, 0, 1 FROM {teams.impressions} WHERE side IS NOT NULL
        ) JOIN {_in_groups(cohort)} USING (number) JOIN {_steps(cohort, bounds)} USING (day)
        GROUP BY number, 1, 2, 3, 4, 5, 6
    """
    return _sums(cohort, rows, 2 * len(cohort.window.variants), len(bounds) - 1)


def _steps(cohort: Cohort, bounds: Sequence[int]) -> str:
    """A table of each `step`, with its `day`, its length in `days`, and the number of bounds within a day so far."""
    cuts = list(accumulate(int(bound % DAY != 0) for bound in bounds[:-1]))
    columns = {
        "step": range(len(cuts)),
        "day": [bound // DAY for bound in bounds[:-1]],
        "cut": cuts,
        "days": [(end - start) / DAY for start, end in pairwise(bounds)],
    }
    return sent(cohort.session, "steps", pa.table(columns))


def _in_groups(cohort: Cohort) -> str:
    """Users are dealt in their order of entry. Their keys differ between engines, so only a crowd is split by key.

    The users of one unit stay together.
    """
    if cohort.units:
        users = cohort.units.beside(cohort.users)
        return f"(SELECT number, arm, phase, {day_of('t0')} AS entered, cluster % {GROUPS} AS part FROM {users})"
    query = f"""
        SELECT number, arm, phase, {day_of("t0")} AS entered,
               dense_rank() OVER (PARTITION BY arm ORDER BY t0, CASE WHEN together > {_CROWD} THEN user_key END)
                 % {GROUPS} AS part
        FROM (SELECT *, count(*) OVER (PARTITION BY arm, t0) AS together FROM {cohort.users})
    """
    return table(cohort.session, "in_groups", query)


def _sums(cohort: Cohort, rows: str, arms: int, steps: int) -> list[DailySums]:
    found = cohort.session.sql(f"""
        SELECT arm, part, phase, step, least(greatest(day - entered, 0), {OLDEST}) AS age,
               CAST(sum(y) AS DOUBLE) AS y, CAST(sum(d) AS DOUBLE) AS d, count(CASE WHEN y <> 0 THEN 1 END) AS nonzero
        FROM ({rows}) GROUP BY 1, 2, 3, 4, 5
    """).to_arrow_table()
    arm, *places = (found[name].to_numpy().astype(int) for name in ("arm", "part", "phase", "step", "age"))
    every = [DailySums.zeros(cohort.window.phases, steps) for _ in range(arms)]
    for number, sums in enumerate(every):
        own = arm == number
        for name, values in vars(sums).items():
            values[tuple(each[own] for each in places)] = found[name].to_numpy()[own]
    return every
