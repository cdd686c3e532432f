"""Interleaved lists: the lane that each user is in, the team of each impression, and the credits that teams earn."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from pusula.data.engine.days.attribution import ON_IMPRESSION, impression_of
from pusula.data.engine.days.log import Log
from pusula.data.engine.days.showings import page_of
from pusula.data.engine.sums.facts import Fact
from pusula.data.engine.sums.population import Arms, MetricColumns, RatioColumns
from pusula.data.engine.sums.tallies import EventMetricTable
from pusula.data.engine.user_sums import Amounts, sum_by_user
from pusula.data.engine.users.cohort import Cohort, enrol
from pusula.data.engine.users.properties import custom
from pusula.data.engine.window import Window
from pusula.data.sources.source import present
from pusula.data.sources.sql import day_of, one_row, table, text, texts, view
from pusula.methods.stats.gaps import Cell
from pusula.methods.stats.moments import Moments

NO_LANE = "(no lane)"
_TEAM = present(custom("team"))


def enrol_in_lanes(log: Log, window: Window) -> Cohort:
    """A user enters at their first impression that names the experiment. Their arm is the treatment that they meet."""
    session = log.session
    _, *treatments = window.variants
    showings = log.showings
    lane = text(treatments[0])
    if treatments[1:]:
        named = " ".join(f"WHEN {each} IN ({texts(treatments)}) THEN {each}" for each in ("variant", "team"))
        query = f"""
            SELECT * FROM (
                SELECT DISTINCT user_key, timestamp, CASE {named} END AS lane
                FROM (SELECT *, {_TEAM} AS team FROM {log.events("impressions", window.start)} WHERE {window.is_named})
            ) WHERE lane IS NOT NULL
        """
        lanes = table(session, "lanes", query)
        first = f"""
            SELECT user_key, lane AS first_lane FROM {lanes}
            QUALIFY row_number() OVER (PARTITION BY user_key ORDER BY timestamp, lane) = 1
        """
        showings += f" LEFT JOIN {lanes} USING (user_key, timestamp) LEFT JOIN ({first}) USING (user_key)"
        lane = f"coalesce(lane, first_lane, nullif(variant, {text(window.variants[0])}), {text(NO_LANE)})"
    query = f"SELECT user_key, timestamp, experiment, has_properties, properties, {lane} AS variant FROM {showings}"
    cohort = enrol(replace(log, showings=view(session, "in_lanes", query)), window, exposed="false")
    return replace(cohort, log=log)


@dataclass(frozen=True)
class Teams:
    tallied: EventMetricTable

    @cached_property
    def impressions(self) -> str:
        """A table of the experiment's impressions. `side` is 1 for the lane's treatment and -1 for the control.

        The words that pusula.interleave returns stand for the two, unless one of the two has such a name.
        """
        cohort = self.tallied.cohort
        window = cohort.window
        names = cohort.window.variants
        own = " ".join(f"WHEN {arm} THEN {text(name)}" for arm, name in enumerate(names))
        query = f"""
            SELECT *, CASE WHEN team = {text(names[0])} THEN -1 WHEN team = CASE arm {own} END THEN 1
                           WHEN team = 'control' THEN -1 WHEN team = 'treatment' THEN 1 END AS side
            FROM (
                SELECT number, arm, phase, timestamp, query_id, item_id, position, {page_of()} AS page,
                       {impression_of()} AS impression, {_TEAM} AS team
                FROM {cohort.of_users(cohort.log.events("impressions", window.start))} WHERE {window.is_named}
                AND {self.tallied.scope.condition}
            )
        """
        return table(cohort.session, "teams", query)

    def credits(self, fact: Fact) -> str:
        """A table with a row for each impression that a fact's actions credit, with the `day` of the first.

        An action that names no item needs a request and a position.
        """
        actions = self.tallied.gatherer.actions(fact)
        shown = f"(SELECT * FROM {self.impressions} WHERE side IS NOT NULL)"
        tied = " UNION ALL ".join(
            f"SELECT s.number, s.arm, s.phase, s.query_id, s.item_id, s.impression, s.side, a.timestamp "
            f"FROM {actions} a JOIN {shown} s ON a.number = s.number AND {tie}"
            for tie in ON_IMPRESSION
        )
        query = f"""
            SELECT number, arm, phase, side, item_id, min(query_id) AS query_id, {day_of("min(timestamp)")} AS day
            FROM ({tied})
            GROUP BY number, arm, phase, side, item_id, impression
        """
        return table(self.tallied.cohort.session, "credits", query)

    def counted(self, rows: Mapping[str, str]) -> EventMetricTable:
        """The users, with a metric for each table of rows that have a `side`: its sum, over the number of rows."""
        population = self.tallied.population
        places = {name: place for place, name in enumerate(rows)}
        parts = [Amounts(rows[name], {f"lead_{n}": "side", f"both_{n}": "1"}) for name, n in places.items()]
        kinds = {column: "INT" for part in parts for column in part.adds}
        users = sum_by_user(population.session, population.table, parts, kinds)
        columns = {
            name: MetricColumns(RatioColumns(f"lead_{n}", f"both_{n}", are_counts=True)) for name, n in places.items()
        }
        return replace(self.tallied, population=replace(population, table=users), columns=columns)

    def balance(self) -> tuple[Arms, Arms]:
        """The lists that each team leads, and each team's impressions."""
        teamed = f"(SELECT * FROM {self.impressions} WHERE side IS NOT NULL)"
        leads = f"""(
            SELECT number, side FROM {teamed} WHERE position IS NOT NULL
            QUALIFY position = min(position) OVER (PARTITION BY number, page)
        )"""
        found = self.counted({"leads": leads, "shown": teamed}).arms()
        return found["leads"], found["shown"]

    def named(self) -> tuple[int, int, Counter[str]]:
        """All impressions, those that have a team, and those whose team is not one of their lane's."""
        query = f"SELECT team, side IS NOT NULL, count(*) FROM {self.impressions} GROUP BY 1, 2 ORDER BY 3 DESC, 1"
        rows = self.tallied.cohort.session.sql(query).fetchall()
        unknown = Counter({team: count for team, is_known, count in rows if team and not is_known})
        return sum(row[2] for row in rows), sum(row[2] for row in rows if row[1]), unknown

    def share_with_no_team(self) -> float:
        """Of the lists."""
        lists = f"SELECT CAST(count(team) = 0 AS INT) AS has_none FROM {self.impressions} GROUP BY number, page"
        return float(one_row(self.tallied.cohort.session, f"SELECT avg(has_none) FROM ({lists})")[0] or 0)

    def daily_rates(self, credits: str) -> dict[tuple[int, int, int], Cell]:
        """Each team's credits per impression, by lane, day and side."""
        rows = self.tallied.cohort.session.sql(f"""
            SELECT arm, day, side, sum(y), sum(d), sum(y * y), sum(y * d), sum(d * d) FROM (
                SELECT arm, day, side, sum(y) AS y, sum(d) AS d FROM (
                    SELECT number, arm, day, side, 1 AS y, 0 AS d FROM {credits} UNION ALL
                    SELECT number, arm, {day_of("timestamp")}, side, 0, 1 FROM {self.impressions} WHERE side IS NOT NULL
                ) GROUP BY number, arm, day, side
            ) GROUP BY 1, 2, 3
        """).fetchall()
        return {(lane, day, side): Cell(*map(float, sums)) for lane, day, side, *sums in rows}

    def by_day(self, credits: str, last: int) -> dict[int, Arms]:
        """Everyone as they stood at the end of each UTC day, up to the `last`. A lane's phases are added up."""
        cohort = self.tallied.cohort
        names = self.tallied.cohort.window.variants
        so_far = "OVER (PARTITION BY number ORDER BY day)"
        terms = ("CAST({0} <> 0 AS INT)", "{0}", "{1}", "{0} * {0}", "{0} * {1}", "{1} * {1}")
        steps = (f"sum({term.format('y', 'd')} - {term.format('(y - dy)', '(d - dd)')})" for term in terms)
        rows = cohort.session.sql(f"""
            SELECT day, arm, {", ".join(steps)} FROM (
                SELECT *, sum(dy) {so_far} AS y, sum(dd) {so_far} AS d FROM (
                    SELECT number, arm, day, sum(side) AS dy, count(*) AS dd FROM {credits} GROUP BY 1, 2, 3
                )
            ) GROUP BY 1, 2
        """).fetchall()

        def lane(arm: int, day: int) -> Moments:
            users = sum(
                n for (_, entered, name), n in cohort.enrolment.entries.items() if entered <= day and name == names[arm]
            )
            nonzero, *sums = (float(sum(r[n] for r in rows if r[0] <= day and r[1] == arm)) for n in range(2, 8))
            return Moments.of_ratio(users, round(nonzero), sums)

        days = range(min(cohort.enrolment.by_day(), default=last + 1), last + 1)
        return {day: {name: [lane(arm, day)] for arm, name in enumerate(names)} for day in days}
