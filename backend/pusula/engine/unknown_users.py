"""Events that no result can count, because it is not known whose they are."""

from dataclasses import dataclass

from pusula.engine.log import Log
from pusula.engine.window import Window
from pusula.readers.placeholders import DOUBTFUL
from pusula.sources.source import PARTS, days_within
from pusula.sources.sql import one_row, text, texts, user_key


@dataclass(frozen=True)
class UnknownUsers:
    """Both are counts of events in a window's period."""

    # Those that name the experiment. With no experiment, all of them.
    naming: int
    # Those that name no experiment, as clicks and orders often do. They may be its users' too.
    unnamed: int


def count_unknown_users(log: Log, window: Window) -> UnknownUsers:
    """They were logged under a placeholder such as `null`, with no anonymous id, and are in no summary.

    An id such as `0` or `guest` counts too if it is seen in several variants, which is how a placeholder shows
    where there are no anonymous ids. Enrolment leaves such an id out.
    """
    rows = []
    if days_within(log.source.days("unowned"), window.start, window.end):
        rows.append(f"SELECT experiment FROM {log.events('unowned', window.start, window.end)}")
    if keys := ", ".join(map(str, _doubtful_keys(log, window))):
        events = (log.events(part, window.start, window.end) for part in PARTS)
        rows += [f"SELECT experiment FROM {each} WHERE user_key IN ({keys})" for each in events]
    if not rows:
        return UnknownUsers(0, 0)
    names_it = "true" if window.experiment is None else f"experiment = {text(window.experiment)}"
    query = f"""
        SELECT count(CASE WHEN {names_it} THEN 1 END),
               count(CASE WHEN experiment IS NULL AND NOT coalesce({names_it}, false) THEN 1 END)
        FROM ({" UNION ALL ".join(rows)})
    """
    return UnknownUsers(*one_row(log.session, query))


def _doubtful_keys(log: Log, window: Window) -> list[int]:
    if window.experiment is None or len(window.variants) < 2:
        return []
    keys = " UNION ALL ".join(f"SELECT {user_key(text(word))}" for word in DOUBTFUL)
    sightings = " UNION ALL ".join(
        f"SELECT user_key, timestamp, variant FROM {rows} WHERE {window.is_named} AND user_key IN ({keys})"
        for rows in (log.showings, log.others)
    )
    query = f"""
        SELECT DISTINCT user_key FROM (
            SELECT user_key, variant, {window.phase_of("timestamp")} AS phase FROM ({sightings})
            WHERE variant IN ({texts(window.variants)})
        ) GROUP BY user_key, phase HAVING count(DISTINCT variant) > 1
    """
    return [key for (key,) in log.session.sql(query).fetchall()]
