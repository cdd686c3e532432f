"""The day summary of the other events: one row for each, tied to the impression that it followed.

An action is any event but an exposure or an impression. One that names an item or a request is tied to the same
user's latest impression in the 24 hours before it, or failing that to the first within CLOCK_SKEW after it. The two
must agree on item, request and surface wherever both name one, and a tie goes to the lowest position.

Clocks differ by more than that. So an action that is left over belongs to the request that it names, whenever that
was shown, and an action on one of a request's items never counts as earlier than the request.
"""

from dataclasses import dataclass

import pyarrow as pa

from pusula.data.engine.days.showings import page_of
from pusula.data.sources.source import CLOCK_SKEW
from pusula.data.sources.sql import Session, day_of, drop, key_of, sent, table
from pusula.times import DAY

LOOK_BACK = DAY


@dataclass(frozen=True)
class TieWindow:
    """How long before and after an action its impression may be."""

    before: int
    after: int


# A day's summary must not depend on distant days.
NEARBY = TieWindow(LOOK_BACK, CLOCK_SKEW)
ANY_TIME = TieWindow(100_000 * DAY, 100_000 * DAY)


_MATCHED = ("item_id", "request_id", "surface")
# Which of them an event names, as bits.
_NAMES = " + ".join(f"CASE WHEN {name} IS NULL THEN 0 ELSE {1 << bit} END" for bit, name in enumerate(_MATCHED))
_CAN_BE_TIED = "type <> 'exposure' AND (item_id IS NOT NULL OR request_id IS NOT NULL)"
_SHOWN = ("position", "surface", "request_id", "query_id", "model", "properties")
_LOWEST_FIRST = ", ".join(f"{name} NULLS LAST" for name in _SHOWN)
_OWN = ("timestamp", "type", "item_id", "experiment", "variant", "value", "import_id", "at_midnight", "properties")
# The two ways in which an action `a` is on one of its user's impressions, `s`. With no item, it needs a position.
ON_IMPRESSION = (
    "a.item_id = s.item_id AND a.impression = s.impression",
    "a.item_id IS NULL AND a.impression IS NOT NULL AND a.page = s.page AND a.position = s.position",
)


def impression_of(table_name: str = "") -> str:
    """SQL for a key that tells apart one user's impressions of one item."""
    prefix = f"{table_name}." if table_name else ""
    return key_of(*(prefix + name for name in ("timestamp", "position", "request_id", "surface")))


def summarise_others(session: Session, others: str, impressions: str, reach: TieWindow = NEARBY) -> str:
    """A table of the `others`, each with the surface, position, query_id, model and `page` that it has or takes.

    `impression` is null where it was tied to none, and `shown_properties` are that impression's. `counts_at` is its
    time, once its request's clock is allowed for. Both inputs have `user_key` and `id_key`, as `by_owner` gives them,
    and `impressions` has all that are within `reach` of the others.
    The rows keep the id that they were logged with, so a later join changes them only if it changes a tie.
    """
    events = table(session, "others", f"SELECT row_number() OVER () AS number, *, {_NAMES} AS names FROM {others}")
    ties = _ties(session, events, f"(SELECT *, {_NAMES} AS names FROM {impressions})", reach)
    shares = _shared_by_lists(session, events, ties, impressions, reach)

    def taken(name: str) -> str:
        """With no item, the action is on a list. Without a request id, no list's positions are known."""
        of_list = (
            f"s.{name}" if name == "position" else f"CASE WHEN t.request_id IS NULL THEN t.{name} ELSE s.{name} END"
        )
        return f"coalesce(e.{name}, CASE WHEN e.item_id IS NULL THEN {of_list} ELSE t.{name} END) AS {name}"

    page = page_of("coalesce(e.request_id, t.request_id)", "t.timestamp", "t.query_id")
    # A click may name a request that the impression did not.
    own_page = f"CASE WHEN t.number IS NULL AND e.request_id IS NOT NULL THEN {page} END"
    is_on_its_request = "e.request_id = t.request_id AND (e.item_id IS NOT NULL OR e.position IS NOT NULL)"
    digest = key_of(
        *_OWN, "surface", "position", "query_id", "page", "impression", "names_surface", "model", "shown_properties"
    )
    query = f"""
        SELECT *, {digest} AS digest
        FROM (
            SELECT e.id_key AS user_key, {", ".join(f"e.{name}" for name in _OWN)},
                   {taken("surface")}, {taken("position")}, {taken("query_id")}, {taken("model")},
                   CASE WHEN t.number IS NULL THEN {own_page}
                        ELSE {page_of("t.request_id", "t.timestamp", "t.query_id")} END AS page,
                   CASE WHEN t.number IS NOT NULL THEN {impression_of("t")} END AS impression,
                   e.surface IS NOT NULL AS names_surface, e.properties IS NOT NULL AS has_properties,
                   t.properties AS shown_properties,
                   CASE WHEN {is_on_its_request} AND t.timestamp > e.timestamp THEN t.timestamp
                        ELSE e.timestamp END AS counts_at
            FROM {events} e LEFT JOIN {ties} t ON t.number = e.number LEFT JOIN {shares} s ON s.number = e.number
        )
    """
    summary = table(session, "actions", query)
    drop(session, events, ties, shares)
    return summary


def _ties(session: Session, events: str, impressions: str, reach: TieWindow) -> str:
    """A table of each tied action's `number`, with its impression's columns.

    Joining on user and item would set each of a bot's clicks against each of its impressions. Instead, an action
    and an impression get one key if they agree, and the rows of a key are read once in order of time. Which columns
    must agree depends on what both name, so there is a key for each pair of the kinds that the log has.
    """
    actions = f"(SELECT * FROM {events} WHERE {_CAN_BE_TIED})"
    acting, shown = (
        [n for (n,) in session.sql(f"SELECT DISTINCT names FROM {r}").fetchall()] for r in (actions, impressions)
    )
    cells = [[a for a in acting for _ in shown], shown * len(acting), [a & i for a in acting for i in shown]]
    kinds = sent(
        session, "kinds", pa.table([pa.array(each, pa.int32()) for each in cells], ["acting", "shown", "common"])
    )
    agreed = (f"CASE WHEN (common & {1 << bit}) <> 0 THEN {name} END" for bit, name in enumerate(_MATCHED))
    key = key_of("user_key", "shown", "common", *agreed)
    wanted = table(
        session, "wanted", f"SELECT number, timestamp, {key} AS match FROM {actions} JOIN {kinds} ON acting = names"
    )
    lowest = f"""
        SELECT * FROM (
            SELECT {key} AS match, timestamp, {", ".join(_SHOWN)}
            FROM {impressions} JOIN (SELECT DISTINCT shown, common FROM {kinds}) ON shown = names
        ) WHERE match IN (SELECT match FROM {wanted})
        QUALIFY row_number() OVER (PARTITION BY match, timestamp ORDER BY {_LOWEST_FIRST}) = 1
    """
    offered = table(session, "offered", lowest)

    def nearest(function: str, direction: str) -> str:
        order = f"timestamp {direction}, number NULLS FIRST"
        return f"{function}(shown) OVER (PARTITION BY match ORDER BY {order} ROWS UNBOUNDED PRECEDING)"

    query = f"""
        SELECT number, timestamp, {", ".join(_SHOWN)} FROM (
            SELECT number, match, timestamp AS acted,
                   CASE WHEN earlier >= timestamp - {reach.before} THEN earlier
                        WHEN later <= timestamp + {reach.after} THEN later END AS chosen
            FROM (
                SELECT *, {nearest("max", "ASC")} AS earlier, {nearest("min", "DESC")} AS later FROM (
                    SELECT match, timestamp, number, CAST(NULL AS BIGINT) AS shown FROM {wanted}
                    UNION ALL SELECT match, timestamp, NULL, timestamp FROM {offered}
                )
            ) WHERE number IS NOT NULL
        ) a JOIN {offered} o ON o.match = a.match AND o.timestamp = a.chosen
    """
    if len(shown) > 1:
        order = f"timestamp > acted, abs(timestamp - acted), {_LOWEST_FIRST}"
        query += f"QUALIFY row_number() OVER (PARTITION BY number ORDER BY {order}) = 1"
    ties = table(session, "ties", query)
    drop(session, wanted, offered)
    return ties


def _shared_by_lists(session: Session, events: str, ties: str, impressions: str, reach: TieWindow) -> str:
    """For each tied action with no item, what all its request's impressions share.

    Only the days within `reach` are looked at, so the answer does not depend on which others are being summarised.
    """
    names = ("surface", "position", "query_id", "model")
    on_lists = f"""(
        SELECT e.number, e.user_key, e.request_id, e.surface AS named, {day_of("e.timestamp")} AS day
        FROM {events} e JOIN {ties} t ON t.number = e.number WHERE e.item_id IS NULL AND t.request_id IS NOT NULL
    )"""
    if not session.sql(f"SELECT 1 FROM {on_lists} LIMIT 1").fetchall():
        return table(session, "shares", f"SELECT number, {', '.join(names)} FROM {ties} WHERE false")
    ranges = ", ".join(f"min({n}) AS least_{n}, max({n}) AS most_{n}, count(*) - count({n}) AS lack_{n}" for n in names)
    shared = (
        f"CASE WHEN min(least_{n}) = max(most_{n}) AND sum(lack_{n}) = 0 THEN min(least_{n}) END AS {n}" for n in names
    )
    request = key_of("user_key", "request_id")
    query = f"""
        SELECT number, {", ".join(shared)}
        FROM (SELECT *, {request} AS request FROM {on_lists}) JOIN (
            SELECT {request} AS request, surface, {day_of("timestamp")} AS shown_on,
                   {day_of(f"timestamp - {reach.after}")} AS shown_from, {ranges}
            FROM {impressions} WHERE {request} IN (SELECT {request} FROM {on_lists}) GROUP BY 1, 2, 3, 4
        ) USING (request)
        WHERE day BETWEEN shown_from AND shown_on + {reach.before // DAY} AND coalesce(named = surface, true) GROUP BY 1
    """
    return table(session, "shares", query)
