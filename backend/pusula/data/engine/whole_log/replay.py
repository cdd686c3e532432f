"""Logged impressions, each with the weight that it has under a candidate's lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from pusula.data.engine.days.attribution import ON_IMPRESSION, impression_of
from pusula.data.engine.days.log import Log
from pusula.data.engine.days.showings import page_of
from pusula.data.engine.sums.population import from_terms, terms
from pusula.data.engine.users.properties import custom, number_in
from pusula.data.sources.source import present
from pusula.data.sources.sql import Session, one_row, sent, table, user_key
from pusula.methods.stats.moments import Moments

# The chance of a look at each position.
Looks = Mapping[int, float]
# In a policy with no query_id, the same chances hold for every query.
POLICY = pa.schema(
    [("query_id", pa.string()), ("item_id", pa.string()), ("position", pa.int32()), ("probability", pa.float64())]
)


@dataclass(frozen=True)
class WeightedImpressions:
    """A table with a row for each impression, with its user_key and `clicked`. A cell is SQL on one row."""

    session: Session
    table: str

    def sums(self, *cells: str) -> list[float]:
        found = one_row(
            self.session, f"SELECT {', '.join(f'sum(CAST({cell} AS DOUBLE))' for cell in cells)} FROM {self.table}"
        )
        return [float(each or 0) for each in found]

    def moments(self, *cells: str) -> Moments:
        """Of each user's totals of four cells: two ratios, each as a numerator and a denominator."""
        totals = ", ".join(f"sum(CAST({cell} AS DOUBLE)) AS total_{n}" for n, cell in enumerate(cells))
        sums = ", ".join(f"sum({term})" for term in terms([f"total_{n}" for n in range(4)]))
        found = one_row(self.session, f"SELECT {sums} FROM (SELECT {totals} FROM {self.table} GROUP BY user_key)")
        return from_terms([float(each or 0) for each in found])


def clicked_impressions(log: Log, start: int, end: int, condition: str) -> str:
    """A table of the impressions that meet the condition. `clicked` is 1 or 0, and `propensity` is -1 if unusable."""
    logged = present(custom("propensity"))
    query = f"""
        SELECT row_number() OVER () AS number, user_key, query_id, item_id, position, surface, model, timestamp,
               {page_of()} AS page, {impression_of()} AS impression,
               CASE WHEN {number_in(logged)} > 0 AND {number_in(logged)} <= 1 THEN {number_in(logged)}
                    WHEN {logged} IS NOT NULL THEN -1 END AS propensity
        FROM {log.events("impressions", start, end)} WHERE {condition}
    """
    shown = table(log.session, "shown", query)
    clicks = f"(SELECT * FROM {log.others} WHERE type = 'click')"
    tied = " UNION ".join(
        f"SELECT s.number, 1 AS hit FROM {clicks} a JOIN {shown} s ON a.user_key = s.user_key AND {tie}"
        for tie in ON_IMPRESSION
    )
    query = f"""
        SELECT user_key, query_id, item_id, position, surface, model, timestamp, propensity, coalesce(hit, 0) AS clicked
        FROM {shown} LEFT JOIN ({tied}) USING (number)
    """
    return table(log.session, "clicked", query)


def send_policy(session: Session, policy: pa.Table) -> str:
    """A table of it, with each query's key as a user too."""
    rows = sent(session, "policy_rows", policy)
    return table(session, "policy", f"SELECT *, {user_key('query_id')} AS user_key FROM {rows}")


def has_list(policy: str, column: str) -> str:
    """SQL for an impression whose query the policy has."""
    return f"coalesce({column} IN (SELECT {column} FROM {policy}), false)"


def weigh_by_propensity(
    session: Session, shown: str, policies: Sequence[tuple[str, str | None]]
) -> WeightedImpressions:
    """For each policy and its query's column, `w_N`: its chance of that item at that position, over the logged one."""
    joins = ""
    cells = ""
    for n, (policy, column) in enumerate(policies):
        keys = ", ".join(["item_id", "position", *filter(None, [column])])
        joins += f" LEFT JOIN (SELECT {keys}, probability AS chance_{n} FROM {policy}) USING ({keys})"
        cells += f", coalesce(chance_{n} / propensity, 0) AS w_{n}"
    return WeightedImpressions(
        session, table(session, "weighted", f"SELECT user_key, clicked {cells} FROM {shown} {joins}")
    )


def weigh_by_position(
    session: Session, shown: str, policies: Sequence[tuple[str, str | None]], looks: Looks
) -> WeightedImpressions:
    """`look` is the chance of a look where the item was, `seen_N` where the policy puts it, and `w_N` their ratio.

    `looks` has every position down to the deepest shown, and so cuts the policies there.
    """
    rows = pa.table(
        {"position": pa.array(list(looks), pa.int32()), "look": pa.array(list(looks.values()), pa.float64())}
    )
    chances = sent(session, "looks", rows)
    joins = ""
    cells = ""
    for n, (policy, column) in enumerate(policies):
        keys = ", ".join(["item_id", *filter(None, [column])])
        own = f"SELECT {keys}, sum(probability * look) AS own_{n} FROM {policy} JOIN {chances} USING (position)"
        joins += f" LEFT JOIN ({own} GROUP BY {keys}) USING ({keys})"
        cells += f", coalesce(own_{n}, 0) AS seen_{n}, coalesce(own_{n} / nullif(look, 0), 0) AS w_{n}"
    query = f"SELECT user_key, clicked, look {cells} FROM {shown} JOIN {chances} USING (position) {joins}"
    return WeightedImpressions(session, table(session, "weighted", query))
