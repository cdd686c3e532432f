"""One metric on each calendar day, by the users' age in the test. Also the model that served on each day."""

from collections.abc import Sequence

import pyarrow as pa

from pusula.engine.cohort import Cohort
from pusula.engine.facts import Gathered
from pusula.engine.population import Part
from pusula.engine.tallies import Ratio, TalliedEvents
from pusula.engine.teams import Teams
from pusula.sources.sql import day_of, sent, table
from pusula.stats.turns import GROUPS, OLDEST, DailySums
from pusula.times import DAY

# More users than this who entered at one instant are not kept in one group.
_CROWD = 8


def sums_of_arms(tallied: TalliedEvents, daily: Gathered, ratio: Ratio, part: Part, days: range) -> list[DailySums]:
    """For each variant. `part` has the metric's caps. A mean is over all who had entered by that day."""
    cohort, users = tallied.cohort, _in_groups(tallied.cohort)
    top, bottom = part.expressions(daily[ratio.top], daily[ratio.bottom] if ratio.bottom else None)
    rows = f"""
        SELECT part, u.arm, phase, entered, day, {top} AS y, {bottom if ratio.bottom else 0} AS d
        FROM {daily.table} JOIN {users} u USING (number)
    """
    if ratio.bottom is None:
        calendar = sent(cohort.session, "calendar", pa.table({"day": pa.array(days, pa.int64())}))
        rows += f"""
            UNION ALL SELECT part, arm, phase, entered, day, 0, users
            FROM (SELECT part, arm, phase, entered, count(*) AS users FROM {users} GROUP BY 1, 2, 3, 4)
            JOIN {calendar} ON day >= entered WHERE day * {DAY} < {cohort.horizon}
        """
    return _gathered(cohort, rows, len(cohort.window.variants), days)


def sums_of_teams(teams: Teams, credits: str, days: range) -> list[DailySums]:
    """For each lane, the control's team and then the treatment's. The metric is credits per impression."""
    cohort = teams.tallied.cohort
    rows = f"""
        SELECT part, 2 * arm + CAST(side > 0 AS INT) AS arm, phase, entered, day, sum(y) AS y, sum(d) AS d FROM (
            SELECT number, side, day, 1 AS y, 0 AS d FROM {credits} UNION ALL
            SELECT number, side, {day_of("timestamp")}, 0, 1 FROM {teams.impressions} WHERE side IS NOT NULL
        ) JOIN {_in_groups(cohort)} USING (number) GROUP BY number, 1, 2, 3, 4, 5
    """
    return _gathered(cohort, rows, 2 * len(cohort.window.variants), days)


def models_by_day(cohort: Cohort, condition: str) -> dict[tuple[int, int], str]:
    """By arm and day, the model that most of the impressions name."""
    query = f"""
        SELECT arm, {day_of("timestamp")}, model, sum(events) FROM {cohort.of_users(cohort.log.showings)}
        WHERE model IS NOT NULL AND {condition} GROUP BY 1, 2, 3 ORDER BY 4, 3
    """
    return {(arm, day): model for arm, day, model, _ in cohort.session.sql(query).fetchall()}


def _in_groups(cohort: Cohort) -> str:
    """Users are dealt in their order of entry. Their keys differ between engines, so only a crowd is split by key."""
    query = f"""
        SELECT number, arm, phase, {day_of("t0")} AS entered,
               dense_rank() OVER (PARTITION BY arm ORDER BY t0, CASE WHEN together > {_CROWD} THEN user_key END)
                 % {GROUPS} AS part
        FROM (SELECT *, count(*) OVER (PARTITION BY arm, t0) AS together FROM {cohort.users})
    """
    return table(cohort.session, "in_groups", query)


def _gathered(cohort: Cohort, rows: str, arms: int, days: Sequence[int]) -> list[DailySums]:
    found = cohort.session.sql(f"""
        SELECT arm, part, phase, day - {days[0]} AS step, least(greatest(day - entered, 0), {OLDEST}) AS age,
               CAST(sum(y) AS DOUBLE) AS y, CAST(sum(d) AS DOUBLE) AS d, count(CASE WHEN y <> 0 THEN 1 END) AS nonzero
        FROM ({rows}) WHERE day BETWEEN {days[0]} AND {days[-1]} GROUP BY 1, 2, 3, 4, 5
    """).to_arrow_table()
    arm, *places = (found[name].to_numpy().astype(int) for name in ("arm", "part", "phase", "step", "age"))
    every = [DailySums.zeros(cohort.window.phases, len(days)) for _ in range(arms)]
    for number, sums in enumerate(every):
        own = arm == number
        for name, values in vars(sums).items():
            values[tuple(each[own] for each in places)] = found[name].to_numpy()[own]
    return every
