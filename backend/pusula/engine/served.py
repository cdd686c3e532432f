"""What two variants really showed, and what their users did: the facts that the causes rest on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.engine.cohort import Window
from pusula.engine.population import Arms, Columns, Part, Population
from pusula.engine.tallies import during
from pusula.engine.timeline import Steps
from pusula.experiments.metrics import OnlineMetric
from pusula.ranking.lists import Ints
from pusula.sources.sql import Session, text, texts, user_key
from pusula.times import DAY

# Bots often have the very same count, so ties at the threshold are heavy too, unless they are this share of users.
_MOST_HEAVY = 0.03


@dataclass(frozen=True)
class Serving:
    steps: Steps
    variants: Sequence[str]

    @property
    def population(self) -> Population:
        return self.steps.population

    @property
    def window(self) -> Window:
        return self.steps.window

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
        is_named = self._any(f"events WHERE type = 'impression' AND {own}")
        return f"({counted} AND (type <> 'impression' OR {own}))" if is_named else f"({counted})"

    @property
    def _clicks(self) -> str:
        return f"""(
            SELECT user_key, variant, phase, item_id FROM clicks JOIN cohort USING (user_key)
            WHERE counts AND item_id IS NOT NULL AND variant IN ({texts(self.variants)})
        )"""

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

        def shown(column: str) -> str:
            return f"{self._events} WHERE type = 'impression' AND {_is_asked(column)}"

        def count(column: str) -> int:
            return int(self._session.sql(f"SELECT count(*) FROM {shown(column)}").fetchall()[0][0])

        if self._any("events WHERE query_id IS NOT NULL") and (searches := count("query_id")):
            return "query_id" if searches >= count("user_id") else "user_id"
        return "user_id" if self._any(shown("user_id")) else None

    def pairs(self, column: str) -> list[pa.Table]:
        """For each variant, what was done with each item by each asked query."""
        counts = ", ".join(
            f"CAST(count(CASE WHEN type = '{kind}' THEN 1 END) AS DOUBLE) AS {kind}s"
            for kind in ("impression", "click", "save")
        )
        both = self._session.sql(f"""
            SELECT {column} AS query_id, item_id, variant, {counts},
                   CAST(min(CASE WHEN type = 'impression' THEN position END) AS DOUBLE) AS position
            FROM {self._events}
            WHERE item_id IS NOT NULL AND {_is_asked(column)} AND type IN ('impression', 'click', 'save')
            GROUP BY 1, 2, 3 ORDER BY 1, 2
        """).to_arrow_table()
        return [both.filter(pc.equal(both["variant"], variant)) for variant in self.variants]

    def seen_before(self, time: int) -> pa.Table | None:
        """The asked users' clicks and saves before a time; None if the events do not reach back so far."""
        pairs = self._session.sql(f"""
            SELECT DISTINCT user_id AS query_id, item_id FROM events
            WHERE type IN ('click', 'save') AND item_id IS NOT NULL AND timestamp < {time} AND {_is_asked("user_id")}
        """).to_arrow_table()
        return pairs if pairs.num_rows else None

    def other_models(self, models: Sequence[str]) -> tuple[Arms, dict[str, str]]:
        """Impressions from another model than the variant's own, over those that name one; and the commonest."""
        own = " ".join(f"WHEN {text(v)} THEN {text(model)}" for v, model in zip(self.variants, models, strict=True))
        self._session.execute(f"""
            CREATE OR REPLACE TEMP TABLE by_model AS
            SELECT user_key, variant, phase, model, shown,
                   regexp_replace(model, '@v?[0-9]+$', '') <> CASE variant {own} END AS is_other
            FROM (
                SELECT user_key, model, count(*) AS shown FROM {self._events}
                WHERE type = 'impression' AND model IS NOT NULL GROUP BY 1, 2
            ) JOIN cohort USING (user_key)
        """)
        commonest = self._session.sql("""
            SELECT variant, model FROM by_model WHERE is_other GROUP BY 1, 2 ORDER BY sum(shown), 2
        """).fetchall()
        share = self._share("by_model", "is_other", "shown")
        self._session.execute("DROP TABLE by_model")
        return share, dict(commonest)

    def clicked_items(self) -> pa.Table:
        """Each item clicked in the experiment, with the first time that any event names it."""
        return self._session.sql(f"""
            SELECT item_id, min(timestamp) AS first_seen FROM events
            WHERE item_id IN (SELECT item_id FROM {self._clicks}) GROUP BY 1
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
        marked = f"(SELECT * FROM {self._clicks} LEFT JOIN chosen ON id = item_id)"
        return self._share(marked, "id IS NOT NULL")

    def late_and_early(self, metric: OnlineMetric, splits: Sequence[int], newest: int) -> dict[int, Arms]:
        """For each number of days, the metric after them and during them, among users who are a day past them.

        The most active 1% are left out. They weigh more in the later period, and would pass for a change over time.
        """
        sums = [
            f"sum(CASE WHEN age {sign} {days} THEN {part} ELSE 0 END) AS {part}_{period}_{days}"
            for days in splits
            for period, sign in (("late", ">="), ("early", "<"))
            for part in ("top", "bottom")
        ]
        self._session.execute(f"""
            CREATE OR REPLACE TEMP TABLE periods AS
            SELECT * FROM (SELECT user_key, variant, phase, t0, horizon, activity FROM per_user) JOIN (
                SELECT user_key, {", ".join(sums)} FROM {self.steps.without_window(metric)} GROUP BY 1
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
        self._session.execute("DROP TABLE periods")
        return arms

    def heavy_and_light(self, columns: Columns) -> tuple[Arms, Arms]:
        """The most active 1% by their events, with one threshold for all variants; and the rest."""
        groups = self.population.arms_by(columns, self._is_heavy)
        return groups.get(True, self.population.no_arms()), groups.get(False, self.population.no_arms())

    def _share(self, rows: str, condition: str, weight: str = "1") -> Arms:
        users = f"""(
            SELECT variant, phase, sum(CASE WHEN {condition} THEN {weight} ELSE 0 END) AS some_rows,
                   sum({weight}) AS all_rows
            FROM {rows} GROUP BY user_key, variant, phase
        )"""
        return self.population.arms(Columns(Part("some_rows", "all_rows")), users)

    def _any(self, rows: str) -> bool:
        return bool(self._session.sql(f"SELECT 1 FROM {rows} LIMIT 1").fetchall())


def _is_asked(column: str) -> str:
    if column == "user_id":
        return f"user_key IN (SELECT {user_key('id')} FROM asked)"
    return f"{column} IN (SELECT id FROM asked)"
