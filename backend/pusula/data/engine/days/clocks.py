"""Actions whose clock is far from that of the request which they name. Day summaries cannot tie them."""

from collections.abc import Callable

from pusula.data.engine.days.attribution import ANY_TIME, NEARBY, summarise_others
from pusula.data.engine.days.showings import page_of
from pusula.data.sources.aliases import by_owner
from pusula.data.sources.source import Part
from pusula.data.sources.sql import Session, key_of, one_row, table, view

# SQL for single events of one part, from one time until just before another.
Events = Callable[[Part, int, int], str]


def with_requests_tied(session: Session, showings: str, others: str, events: Events, owners: str | None) -> str:
    """A view of the `others`, each tied to the request that it names, with the time at which it counts.

    Single events are read only if the summaries show an action that is far from its request.
    """
    untied = f"(SELECT * FROM {others} WHERE impression IS NULL AND page IS NOT NULL AND type <> 'exposure')"
    if session.sql(f"SELECT 1 FROM {untied} LIMIT 1").fetchall():
        query = f"""
            SELECT user_key, page, action, acted, timestamp AS shown
            FROM (SELECT user_key, page, timestamp AS acted, {_action("page")} AS action FROM {untied})
            JOIN {showings} USING (user_key, page)
            WHERE timestamp NOT BETWEEN acted - {NEARBY.before} AND acted + {NEARBY.after}
        """
        others = _tied_again(session, others, table(session, "far_actions", query), events, owners)
    return view(session, "others", f"SELECT * EXCLUDE (timestamp, counts_at), counts_at AS timestamp FROM {others}")


def _tied_again(session: Session, others: str, far: str, events: Events, owners: str | None) -> str:
    first_action, last_action, first_shown, last_shown = one_row(
        session, f"SELECT min(acted), max(acted), min(shown), max(shown) FROM {far}"
    )
    if first_action is None:
        return others
    actions = f"""(
        SELECT * FROM {events("others", first_action, last_action + 1)}
        WHERE {_action(page_of())} IN (SELECT action FROM {far})
    )"""
    query = f"""
        SELECT * FROM {events("impressions", first_shown, last_shown + 1)}
        WHERE {key_of("user_key", page_of())} IN (SELECT {key_of("user_key", "page")} FROM {far})
    """
    impressions = table(session, "far_impressions", query)
    tied = by_owner(summarise_others(session, actions, impressions, ANY_TIME), owners)
    return f"""(
        SELECT * FROM {others} WHERE impression IS NOT NULL OR {_action("page")} NOT IN (SELECT action FROM {far})
        UNION ALL SELECT * FROM {tied}
    )"""


def _action(page: str) -> str:
    """SQL for a key of all that decides an action's tie."""
    return key_of("user_key", page, "timestamp", "type", "item_id", "surface")
