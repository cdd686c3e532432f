"""Lists with no item. They leave no impression, so they are found from the events that stand for a list."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from pusula.data.engine.days.showings import page_of
from pusula.data.engine.window import STANDS_FOR_A_LIST
from pusula.data.sources.source import CLOCK_SKEW
from pusula.data.sources.sql import Session, drop, key_of, one_row, table, text, texts

# An event that names no surface takes the one on which this share of its type's lists were shown.
_NEARLY_ALL = 0.95

# An event's type, and the surface that it names.
_Kind = tuple[str, str | None]


@dataclass(frozen=True)
class EmptyLists:
    # Of user_key, timestamp, surface, model and query_id.
    table: str
    # Where an empty list would show.
    surfaces: set[str | None]
    # SQL for the summaries of the other lists.
    showings: str


def find_empty_lists(session: Session, showings: str, others: str, impressions: Callable[[], str]) -> EmptyLists | None:
    """None if the log cannot show one. `impressions` gives SQL for single ones, which are slow to read."""
    columns = "user_key, timestamp, type, model, surface, query_id"
    others = f"SELECT {columns}, page, names_surface, impression FROM {others} WHERE {STANDS_FOR_A_LIST}"
    if blanks := _blank_impressions(session, showings, impressions):
        others += f" UNION ALL SELECT {columns}, page, surface IS NOT NULL, NULL FROM {blanks}"
        is_blank = f"{key_of('user_key', 'page')} IN (SELECT {key_of('user_key', 'page')} FROM {blanks})"
        showings = f"(SELECT * FROM {showings} WHERE first_position IS NOT NULL OR NOT {is_blank})"
    if not session.sql(f"{others} LIMIT 1").fetchall():
        return None
    query = f"""
        SELECT user_key, page, min(timestamp) AS shown_at, min(surface) AS shown_on, min(query_id) AS shown_for,
               max(page <> {key_of("timestamp", "query_id")}) AS has_request
        FROM {showings} GROUP BY 1, 2
    """
    pages = table(session, "pages", query)
    requests = _with_answers(session, others, pages)
    surfaces = _surfaces_of_kinds(session, requests, pages)
    empty = None
    if surfaces:
        empty = EmptyLists(
            table(session, "empty_lists", _each_once(requests, surfaces)), set(surfaces.values()), showings
        )
    drop(session, pages, requests)
    return empty


def _blank_impressions(session: Session, showings: str, impressions: Callable[[], str]) -> str | None:
    """A table of those with no item and no position, on surfaces where others have one. A join leaves such rows."""
    place = "coalesce(surface, '')"
    mixed = f"SELECT {place} FROM {showings} GROUP BY 1 HAVING count(first_position) BETWEEN 1 AND count(*) - 1"
    if not (surfaces := [surface for (surface,) in session.sql(mixed).fetchall()]):
        return None
    query = f"""
        SELECT user_key, timestamp, type, model, surface, query_id, {page_of()} AS page FROM {impressions()}
        WHERE item_id IS NULL AND position IS NULL AND coalesce(query_id, request_id) IS NOT NULL
          AND {place} IN ({texts(surfaces)})
    """
    blanks = table(session, "blank_impressions", query)
    return blanks if one_row(session, f"SELECT count(*) FROM {blanks}")[0] else None


def _with_answers(session: Session, others: str, pages: str) -> str:
    """A table of the events that stand for a list, each with whether a page `is_shown` for it.

    A page answers the event that names its request. Failing that, it answers one that is near in time and agrees with
    it. The match `is_firm` unless it rests on the time alone.
    """
    # An event that was tied to an impression with no request id may have taken another list's query.
    query = f"""
        SELECT row_number() OVER () AS number, e.user_key, timestamp, type, model, shown_on,
               CASE WHEN names_surface THEN surface END AS named,
               CASE WHEN impression IS NULL THEN query_id END AS query_id,
               CASE WHEN impression IS NULL OR has_request THEN e.page END AS request,
               has_request IS NOT NULL AS is_shown
        FROM ({others}) e
        LEFT JOIN {pages} p ON p.user_key = e.user_key AND p.page = e.page AND has_request
    """
    events = table(session, "requests", query)
    minutes = " UNION ALL ".join(
        f"SELECT *, timestamp // {CLOCK_SKEW} + {step} AS minute FROM {events} WHERE NOT is_shown"
        for step in (-1, 0, 1)
    )
    nearby = f"""
        SELECT number, min(p.shown_on) AS near_on, count(CASE WHEN query_id = shown_for THEN 1 END) AS same_query
        FROM ({minutes}) e JOIN {pages} p ON p.user_key = e.user_key AND shown_at // {CLOCK_SKEW} = minute
        LEFT JOIN (SELECT DISTINCT user_key, type, request FROM {events} WHERE is_shown) taken
          ON taken.user_key = e.user_key AND taken.type = e.type AND taken.request = p.page
        WHERE abs(shown_at - timestamp) <= {CLOCK_SKEW} AND coalesce(named = p.shown_on, true)
          AND CASE WHEN e.request IS NOT NULL AND has_request THEN query_id = shown_for AND taken.request IS NULL
                   ELSE coalesce(query_id = shown_for, true) END
        GROUP BY 1
    """
    query = f"""
        SELECT user_key, timestamp, type, model, named, query_id, request, coalesce(shown_on, near_on) AS shown_on,
               is_shown OR same_query IS NOT NULL AS is_shown, is_shown OR coalesce(same_query, 0) > 0 AS is_firm
        FROM {events} LEFT JOIN ({nearby}) USING (number)
    """
    answered = table(session, "requests", query)
    drop(session, events)
    return answered


def _surfaces_of_kinds(session: Session, requests: str, pages: str) -> dict[_Kind, str | None]:
    """The kinds of event whose lists are logged, each with its lists' surface.

    A product may log its searches and never their results. Those are not all empty.
    """
    logged = {surface for (surface,) in session.sql(f"SELECT DISTINCT shown_on FROM {pages}").fetchall()}
    (queries_shown,) = one_row(session, f"SELECT count(shown_for) FROM {pages}")
    counts = "count(CASE WHEN is_firm THEN 1 END), count(query_id)"
    rows = session.sql(f"SELECT type, named, shown_on, {counts} FROM {requests} GROUP BY 1, 2, 3").fetchall()
    shown: dict[_Kind, Counter[str | None]] = {}
    for kind, named, shown_on, firm, queries in rows:
        if firm or kind == "impression" or (named in logged if named else queries and queries_shown):
            shown.setdefault((kind, named), Counter())[shown_on] += firm
    surfaces = {}
    for (kind, named), places in shown.items():
        usual, lists = places.most_common(1)[0]
        surfaces[kind, named] = usual if lists > _NEARLY_ALL * places.total() else named
    return surfaces


def _each_once(requests: str, surfaces: dict[_Kind, str | None]) -> str:
    """Several events may stand for one list: they name one request, or follow each other closely and agree."""

    def literal(value: str | None) -> str:
        return "CAST(NULL AS VARCHAR)" if value is None else text(value)

    is_of = {kind: f"type = {text(kind[0])} AND named IS NOT DISTINCT FROM {literal(kind[1])}" for kind in surfaces}
    surface = " ".join(f"WHEN {is_of[kind]} THEN {literal(name)}" for kind, name in surfaces.items())
    before = "OVER (PARTITION BY user_key ORDER BY timestamp, type)"
    agrees = " AND ".join(
        f"coalesce({name} = lag({name}) {before}, true)" for name in ("request", "query_id", "surface")
    )
    return f"""
        SELECT user_key, timestamp, surface, model, query_id FROM (
            SELECT *, CASE {surface} END AS surface FROM {requests}
            WHERE NOT is_shown AND ({" OR ".join(f"({each})" for each in is_of.values())})
            QUALIFY request IS NULL OR row_number() OVER (PARTITION BY user_key, request ORDER BY timestamp, type) = 1
        )
        QUALIFY NOT coalesce(timestamp - lag(timestamp) {before} <= {CLOCK_SKEW} AND {agrees}, false)
    """
