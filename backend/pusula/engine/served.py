"""What two variants really showed, and what their users did: the facts that the causes rest on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from pusula.engine.cohort import Window
from pusula.engine.population import Arms, Columns, Part, Population
from pusula.engine.sql import Session, text, texts
from pusula.engine.tallies import aggregate, during, unbounded
from pusula.experiments.metrics import OnlineMetric
from pusula.ranking.lists import Ints
from pusula.times import DAY

# Bots often have the very same count, so ties at the threshold are heavy too, unless they are this share of users.
_MOST_HEAVY = 0.03


@dataclass(frozen=True)
class Serving:
    population: Population
    window: Window
    variants: Sequence[str]

    @property
    def _session(self) -> Session:
        return self.population.session

    @cached_property
    def _events(self) -> str:
        """The two variants' events. Where impressions name the experiment, those that do not are other lists."""
        own = f"experiment = {text(self.window.experiment or '')}"
        counted = f"""
            SELECT e.* EXCLUDE (variant), u.variant, u.phase FROM events e JOIN cohort u USING (user_key)
            WHERE {self.window.reach} AND {during(self.window)} AND e.timestamp < u.horizon
              AND u.variant IN ({texts(self.variants)})
        """
        is_named = self._session.sql(f"SELECT 1 FROM events WHERE type = 'impression' AND {own} LIMIT 1").fetchall()
        return f"({counted} AND (type <> 'impression' OR {own}))" if is_named else f"({counted})"

    @cached_property
    def _is_heavy(self) -> str:
        threshold, share = self._session.sql("""
            SELECT max(top), avg(CAST(activity >= top AS INT))
            FROM per_user, (SELECT quantile_disc(activity, 0.99) AS top FROM per_user)
        """).fetchall()[0]
        return "false" if threshold is None else f"activity {'>=' if share <= _MOST_HEAVY else '>'} {threshold}"

    def depth(self) -> int | None:
        """The median length of a list: the deepest position that half of them reach, or else their median size."""
        shown = f"{self._events} WHERE type = 'impression'"
        counts = self._session.sql(
            f"SELECT position, count(*) FROM {shown} AND position IS NOT NULL GROUP BY 1"
        ).fetchall()
        if counts:
            lists = max(count for _, count in counts)
            return int(max(position for position, count in counts if 2 * count >= lists))
        depth: int | None = self._session.sql(f"""
            SELECT quantile_disc(items, 0.5)
            FROM (SELECT count(*) AS items FROM {shown} AND request_id IS NOT NULL GROUP BY user_key, request_id)
        """).fetchall()[0][0]
        return depth

    def query_column(self, queries: pa.Array) -> str | None:
        """Whether the offline queries are the events' users or their queries. Makes the table `asked`."""
        self._session.register("asked", pa.table({"id": queries}))
        users, searches = self._session.sql(f"""
            SELECT count(*) FILTER (user_id IN (FROM asked)), count(*) FILTER (query_id IN (FROM asked))
            FROM {self._events} WHERE type = 'impression'
        """).fetchall()[0]
        return "query_id" if searches > users or (searches and searches == users) else "user_id" if users else None

    def pairs(self, column: str, variant: str) -> pa.Table:
        counts = ", ".join(
            f"CAST(count(*) FILTER (type = '{kind}') AS DOUBLE) AS {kind}s" for kind in ("impression", "click", "save")
        )
        return self._session.sql(f"""
            SELECT {column} AS query_id, item_id, {counts},
                   CAST(min(position) FILTER (type = 'impression') AS DOUBLE) AS position
            FROM {self._events}
            WHERE variant = {text(variant)} AND item_id IS NOT NULL AND {column} IN (FROM asked)
              AND type IN ('impression', 'click', 'save')
            GROUP BY 1, 2 ORDER BY 1, 2
        """).to_arrow_table()

    def seen_before(self, time: int) -> pa.Table | None:
        """The asked users' clicks and saves before a time; None if the events do not reach back so far."""
        pairs = self._session.sql(f"""
            SELECT DISTINCT user_id AS query_id, item_id FROM events
            WHERE type IN ('click', 'save') AND item_id IS NOT NULL AND timestamp < {time} AND user_id IN (FROM asked)
        """).to_arrow_table()
        return pairs if pairs.num_rows else None

    def other_models(self, models: Sequence[str]) -> tuple[Arms, dict[str, str]]:
        """Impressions from another model than the variant's own, over those that name one; and the commonest."""
        own = " ".join(f"WHEN {text(v)} THEN {text(model)}" for v, model in zip(self.variants, models, strict=True))
        named = f"""(
            SELECT *, regexp_replace(model, '@v?[0-9]+$', '') <> CASE variant {own} END AS is_other
            FROM {self._events} WHERE type = 'impression' AND model IS NOT NULL
        )"""
        commonest = self._session.sql(f"""
            SELECT variant, model FROM {named} WHERE is_other GROUP BY 1, 2 ORDER BY count(*), 2
        """).fetchall()
        return self._share(named, "is_other"), dict(commonest)

    def clicked_items(self) -> pa.Table:
        """Each item clicked in the experiment, with the first time that any event names it."""
        return self._session.sql(f"""
            SELECT item_id, min(timestamp) AS first_seen FROM events
            WHERE item_id IN (SELECT item_id FROM {self._events} WHERE type = 'click') GROUP BY 1
        """).to_arrow_table()

    def item_counts_before(self, time: int) -> Ints:
        """For each item in the events up to a time, the users who had anything to do with it."""
        query = f"""
            SELECT count(DISTINCT user_key) FROM events
            WHERE item_id IS NOT NULL AND timestamp <= {time} GROUP BY item_id
        """
        return np.array([users for (users,) in self._session.sql(query).fetchall()], np.int64)

    def clicks_on(self, items: pa.Array) -> Arms:
        """Clicks on these items, over all clicks that name an item."""
        self._session.register("chosen", pa.table({"id": items}))
        clicks = f"(FROM {self._events} WHERE type = 'click' AND item_id IS NOT NULL)"
        return self._share(clicks, "item_id IN (FROM chosen)")

    def late_and_early(self, metric: OnlineMetric, splits: Sequence[int], newest: int) -> dict[int, Arms]:
        """For each number of days, the metric after them and during them, among users who are a day past them.

        The most active 1% are left out. They weigh more in the later period, and would pass for a change over time.
        """
        tallies = {"top": metric.numerator, "bottom": metric.denominator}
        sums = [
            f"{aggregate(unbounded(tally), f'e.timestamp {sign} u.t0 + {days * DAY}')} AS {part}_{period}_{days}"
            for days in splits
            for period, sign in (("late", ">="), ("early", "<"))
            for part, tally in tallies.items()
            if tally
        ]
        self._session.execute(f"""
            CREATE OR REPLACE TEMP TABLE periods AS SELECT * FROM per_user JOIN (
                SELECT u.user_key, {", ".join(sums)} FROM stream e JOIN cohort u USING (user_key)
                WHERE {during(self.window)} AND e.timestamp < u.horizon GROUP BY 1
            ) USING (user_key)
        """)
        arms = {}
        for days in splits:
            late, early = (
                Part(f"top_{period}_{days}", f"bottom_{period}_{days}" if metric.denominator else None)
                for period in ("late", "early")
            )
            eligible = f"t0 + {(days + 1) * DAY} <= least({newest}, horizon) AND NOT {self._is_heavy}"
            arms[days] = self.population.arms(Columns(late, early, eligible), "periods")
        return arms

    def heavy_and_light(self, columns: Columns) -> tuple[Arms, Arms]:
        """The most active 1% by their events, with one threshold for all variants; and the rest."""
        groups = self.population.arms_by(columns, self._is_heavy)
        return groups.get(True, self.population.no_arms()), groups.get(False, self.population.no_arms())

    def _share(self, rows: str, condition: str) -> Arms:
        users = f"""(
            SELECT variant, phase, count(*) FILTER ({condition}) AS some_rows, count(*) AS all_rows
            FROM {rows} GROUP BY user_key, variant, phase
        )"""
        return self.population.arms(Columns(Part("some_rows", "all_rows")), users)
