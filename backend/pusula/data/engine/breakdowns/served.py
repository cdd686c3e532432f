"""What the variants really showed, and what their users did: the facts that the causes rest on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.engine.sums.facts import ACTIVITY, Fact
from pusula.data.engine.sums.partials import by_period
from pusula.data.engine.sums.population import Arms, MetricColumns, RatioColumns
from pusula.data.engine.sums.tallies import EventMetricTable, FactRatio
from pusula.data.engine.user_sums import Amounts, sum_by_user
from pusula.data.engine.users.census import Census, ImpressionCount
from pusula.data.engine.users.cohort import Cohort
from pusula.data.engine.users.queries import QueryIds
from pusula.data.engine.users.scope import Scope
from pusula.data.sources.sql import key_of, one_row, sent, texts
from pusula.data.store.datasets import split_reference
from pusula.methods.definition.tallies import Tally
from pusula.methods.ranking.lists import Floats

# Bots often have the very same count, so ties at the threshold are heavy too, unless they are this share of users.
_MOST_HEAVY = 0.03


@dataclass(frozen=True)
class OwnLists:
    """The experiment's lists: on its surfaces, and where impressions name it, only those that do."""

    cohort: Cohort
    scope: Scope
    are_named: bool
    census: Census

    @property
    def condition(self) -> str:
        """SQL for one of their impressions, or a summary's row of them."""
        return f"{self.scope.condition} AND {self.cohort.window.is_named if self.are_named else 'true'}"

    def shown(self, arms: Sequence[int]) -> list[ImpressionCount]:
        own = (each for each in self.census.shown if each.names_experiment or not self.are_named)
        return [each for each in own if each.arm in arms and self.scope.has(each.surface)]

    def other_models(self, arm: int, model: str) -> Counter[str]:
        """The impressions of each model that served a variant in place of its own."""
        counts: Counter[str] = Counter()
        for each in self.shown([arm]):
            if each.model and split_reference(each.model)[0] != split_reference(model)[0]:
                counts[each.model] += each.impressions
        return counts

    def from_other_models(self, models: Sequence[str | None]) -> FactRatio:
        """Impressions from another model than the variant's own, over those that name one."""
        others = {arm: self.other_models(arm, model) for arm, model in enumerate(models) if model}
        is_other = " OR ".join(f"(arm = {arm} AND model IN ({texts(names)}))" for arm, names in others.items() if names)
        conditions = (f"({is_other or 'false'})", "model IS NOT NULL")
        return FactRatio(*(Fact(Tally("impression"), where=f"{self.condition} AND {each}") for each in conditions))

    def depth(self, arms: Sequence[int]) -> int | None:
        """The median length of a list: the deepest position that half of them reach, or else their median size."""
        counts: Counter[int] = Counter()
        for each in self.shown(arms):
            counts.update(dict.fromkeys(each.positions, each.copies))
        if counts:
            return max(position for position, count in counts.items() if 2 * count >= max(counts.values()))
        cohort = self.cohort
        sizes = f"""
            SELECT sum(events) AS items FROM {cohort.of_users(cohort.log.showings)}
            WHERE {self.condition} AND {_in(arms)} AND page <> {key_of("timestamp", "query_id")} GROUP BY user_key, page
        """
        depth = one_row(cohort.session, f"SELECT quantile_disc(items, 0.5) FROM ({sizes})")[0]
        return None if depth is None else int(depth)

    def matched(self, asked: QueryIds) -> tuple[int, int]:
        """The impressions whose query_id is an asked query, and those whose user is."""
        cohort = self.cohort

        def shown(column: str) -> int:
            rows = _of_asked(cohort.of_users(cohort.log.showings), asked, column)
            return int(one_row(cohort.session, f"SELECT sum(events) FROM {rows} WHERE {self.condition}")[0] or 0)

        return shown("query_id") if any(each.names_query for each in self.census.shown) else 0, shown("user_key")

    def lists_shown(self, asked: QueryIds, column: str) -> Floats:
        """For each asked query. Later pages are left out, since the variant decides how far users scroll."""
        cohort = self.cohort
        counts = np.zeros(len(asked.ids))
        top = min(
            (each.positions[0] for each in self.shown(range(len(cohort.window.variants))) if each.slots), default=1
        )
        found = cohort.session.sql(f"""
            SELECT place, count(*) AS lists FROM (
                SELECT DISTINCT place, user_key, page
                FROM {_of_asked(cohort.of_users(cohort.log.showings), asked, column)}
                WHERE {self.condition} AND coalesce(first_position, {top}) = {top}
            ) GROUP BY 1
        """).to_arrow_table()
        counts[found["place"].to_numpy()] = found["lists"].to_numpy()
        return counts

    def first_lists(self, arms: Sequence[int], asked: QueryIds, column: str, depth: int, lists: int) -> list[pa.Table]:
        """For each variant, about so many `lists` for each asked query, down to a `depth`, one after another."""
        order = "user_id, timestamp, request_id, position, item_id"
        turn = f"row_number() OVER (PARTITION BY place, arm ORDER BY {order})"

        def firsts(impressions: str) -> str:
            return f"""
                SELECT place, arm, {order} FROM {_of_asked(impressions, asked, column)}
                WHERE {self.condition} AND item_id IS NOT NULL AND position <= {depth} AND {_in(sorted(arms))}
                QUALIFY {turn} <= {depth * lists}
            """

        both = self.cohort.session.sql(f"""
            SELECT place, arm, item_id, position, {turn} AS turn FROM {by_period(self.cohort, firsts, [asked.table])}
            QUALIFY turn <= {depth * lists}
        """).to_arrow_table()
        return _by_arm(both.sort_by([("place", "ascending"), ("turn", "ascending")]), arms, asked)

    def pairs(self, arms: Sequence[int], asked: QueryIds, column: str) -> list[pa.Table]:
        """For each variant, what was done with each item by each asked query."""
        cohort = self.cohort
        log = self.cohort.log
        actions = _of_asked(cohort.of_users(log.others), asked, column)

        def shown(impressions: str) -> str:
            return f"""
                SELECT place, item_id, arm, count(*) AS impressions, min(position) AS position
                FROM {_of_asked(impressions, asked, column)} WHERE {self.condition} GROUP BY 1, 2, 3
            """

        counts = ", ".join(f"CAST(sum({kind}) AS DOUBLE) AS {kind}" for kind in ("impressions", "clicks", "saves"))
        both = cohort.session.sql(f"""
            SELECT place, item_id, arm, {counts}, CAST(min(position) AS DOUBLE) AS position FROM (
                SELECT place, item_id, arm, impressions, 0 AS clicks, 0 AS saves, position
                FROM {by_period(cohort, shown, [asked.table])} UNION ALL
                SELECT place, item_id, arm, 0, CAST(type = 'click' AS INT), CAST(type = 'save' AS INT), NULL
                FROM {actions} WHERE type IN ('click', 'save') AND {self.scope.condition}
            ) WHERE item_id IS NOT NULL AND {_in(arms)} GROUP BY 1, 2, 3 ORDER BY 1, 2
        """).to_arrow_table()
        return _by_arm(both, arms, asked)

    def items_shown(self) -> pa.Table:
        """The `impressions` of each item_id in each arm."""

        def shown(impressions: str) -> str:
            return f"""
                SELECT arm, item_id, count(*) AS impressions FROM {impressions}
                WHERE item_id IS NOT NULL AND {self.condition} GROUP BY 1, 2
            """

        return self.cohort.session.sql(f"""
            SELECT arm, item_id, CAST(sum(impressions) AS BIGINT) AS impressions
            FROM {by_period(self.cohort, shown)} GROUP BY 1, 2
        """).to_arrow_table()

    def clicked_items(self, arms: Sequence[int], known: str | None) -> pa.Table:
        """Each item_id that was clicked, and whether it `is_known` to the table `known`."""
        is_known = f"item_id IN (SELECT item_id FROM {known})" if known else "false"
        clicked = f"SELECT DISTINCT item_id FROM {self._clicks} WHERE {_in(arms)}"
        return self.cohort.session.sql(f"SELECT item_id, {is_known} AS is_known FROM ({clicked})").to_arrow_table()

    def clicks_on(self, tallied: EventMetricTable, items: pa.Array, chosen: Mapping[str, object]) -> dict[str, Arms]:
        """For each mask over the `items`, the clicks on those it marks, over all the clicks on the items."""
        marks = sent(self.cohort.session, "marks", pa.table({"item_id": items, **chosen}))
        adds = {"clicks": "1", **{f"on_{name}": name for name in chosen}}
        clicks = Amounts(f"{self._clicks} JOIN {marks} USING (item_id)", adds)
        population = tallied.population
        users = sum_by_user(population.session, population.table, [clicks], dict.fromkeys(adds, "INT"))
        shares = {
            name: MetricColumns(RatioColumns(f"on_{name}", "clicks", are_counts=True), eligible="clicks > 0")
            for name in chosen
        }
        return replace(population, table=users).arms(shares)

    @property
    def _clicks(self) -> str:
        return f"(SELECT * FROM {self.cohort.clicks} WHERE {self.scope.condition})"


@dataclass(frozen=True)
class HeavyUsers:
    """The most active 1% by their events, with one threshold for all variants."""

    tallied: EventMetricTable

    @cached_property
    def condition(self) -> str:
        activity = self.tallied.per_user[ACTIVITY]
        population = self.tallied.population
        counts = population.session.sql(f"SELECT {activity}, count(*) FROM {population.table} GROUP BY 1").fetchall()
        users = sum(n for _, n in counts)
        above = 0
        for level, count in sorted(counts, reverse=True):
            above += count
            # The 99th percentile: the lowest level that no more than 1% of users exceed.
            if 100 * above > users:
                return f"{activity} {'>=' if above <= _MOST_HEAVY * users else '>'} {level}"
        return "false"

    def and_the_rest(self, columns: MetricColumns) -> tuple[Arms, Arms]:
        population = self.tallied.population
        groups = population.arms_by(columns, self.condition)
        return groups.get(True, population.no_arms()), groups.get(False, population.no_arms())


def _by_arm(rows: pa.Table, arms: Sequence[int], asked: QueryIds) -> list[pa.Table]:
    rows = rows.append_column("query_id", asked.ids.take(rows["place"]))
    return [rows.filter(pc.equal(rows["arm"], arm)) for arm in arms]


def _in(arms: Sequence[int]) -> str:
    return f"arm IN ({', '.join(map(str, arms))})"


def _of_asked(rows: str, asked: QueryIds, column: str) -> str:
    """Those of the `rows` whose `column` is an asked query, with its place."""
    own = "user_key" if column == "user_key" else "id AS query_id"
    return f"(SELECT * FROM {rows} JOIN (SELECT place, {own} FROM {asked.table}) USING ({column}))"
