"""Events that no result can count, because it is not known whose they are."""

from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa

from pusula import phrasing
from pusula.data.engine.days.log import Log
from pusula.data.engine.users.cohort import Cohort
from pusula.data.readers.placeholders import DOUBTFUL
from pusula.data.sources.source import PARTS, days_within
from pusula.data.sources.sql import all_rows, sent, texts, user_key


@dataclass(frozen=True)
class UnknownUsers:
    """Counts of events in a window's period."""

    # Those that name the experiment, by type and variant.
    naming: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    # The others, by type. Clicks and orders often name no experiment, so they may be its users' too.
    unnamed: Counter[str] = field(default_factory=Counter)

    @property
    def total(self) -> int:
        return self.naming.total() + self.unnamed.total()

    @property
    def are_outsiders(self) -> bool:
        """They were shown things, and never by the experiment: as when it is only for users who have signed in."""
        return not self.naming and bool(self.unnamed["impression"] or self.unnamed["exposure"])

    def possibly_in(self, variant: str | None) -> Counter[str]:
        """By type, those that could be a variant's; with None, any variant's."""
        events = Counter[str]() if self.are_outsiders else self.unnamed.copy()
        for (kind, named), count in self.naming.items():
            if variant is None or named in (variant, None):
                events[kind] += count
        return events

    @property
    def notes(self) -> list[str]:
        if not self.total:
            return []
        events = phrasing.count(self.total, "event is", "events are")
        return [f"{events} left out for having only a placeholder, such as null, as the user's id."]


def count_unknown_users(cohort: Cohort) -> UnknownUsers:
    """They were logged under a placeholder such as `null`, with no anonymous id, and are in no summary.

    An id such as `0` or `guest` counts too if it is seen in several variants, which is how a placeholder shows
    where there are no anonymous ids. Enrolment leaves such an id out.
    """
    log = cohort.log
    window = cohort.window
    rows = _unowned(log, window.start, window.end)
    if keys := ", ".join(map(str, _doubtful_keys(cohort))):
        events = (log.events(part, window.start, window.end) for part in PARTS)
        rows += [f"(SELECT * FROM {each} WHERE user_key IN ({keys}))" for each in events]
    return _counted(log, rows, window.experiment)


def unknown_user_notes(log: Log, start: int, end: int) -> list[str]:
    """For a result on everyone in a period."""
    return _counted(log, _unowned(log, start, end), None).notes


def _unowned(log: Log, start: int, end: int) -> list[str]:
    return [log.events("unowned", start, end)] if days_within(log.source.days("unowned"), start, end) else []


def _counted(log: Log, rows: list[str], experiment: str | None) -> UnknownUsers:
    found = UnknownUsers()
    for each in rows:
        query = f"SELECT type, experiment, variant, count(*) FROM {each} GROUP BY 1, 2, 3"
        for kind, named, variant, count in log.session.sql(query).fetchall():
            if named is not None and named == experiment:
                found.naming[kind, variant] += count
            else:
                found.unnamed[kind] += count
    return found


def _doubtful_keys(cohort: Cohort) -> list[int]:
    log = cohort.log
    window = cohort.window
    if window.experiment is None or len(window.variants) < 2:
        return []
    words = sent(log.session, "doubtful", pa.table({"word": list(DOUBTFUL)}))
    keys = f"SELECT {user_key('word')} FROM {words}"
    if not all_rows(log.session, f"SELECT 1 FROM {cohort.named} WHERE user_key IN ({keys})"):
        return []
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
