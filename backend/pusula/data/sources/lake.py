"""Events that stay in a team's lake, held to the rules of an import as they are read."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache as remembered
from pathlib import Path

from pusula.data.readers.layouts import EVENTS
from pusula.data.sources.copy import no_events
from pusula.data.sources.lake_copy import copy_lake
from pusula.data.sources.lake_parts import lake_parts
from pusula.data.sources.lake_rows import ROW_COLUMNS, Unreadable, reading_state
from pusula.data.sources.lake_rules import checked_size, counted_once, find_users, readable
from pusula.data.sources.pieces import CopiedEvents
from pusula.data.sources.source import EVENT_COLUMNS, Day, Part, Source, cleaned, measure_days, within
from pusula.data.sources.spark_rows import spark_rows
from pusula.data.sources.sql import Session, is_local, sent, view
from pusula.data.store import imports
from pusula.data.store.erased_ids import ErasedIds
from pusula.digests import hashed
from pusula.errors import InputError
from pusula.settings import Settings
from pusula.times import DAY

# Begins the signature of a lake that Spark reads.
BY_SPARK = "spark"


@dataclass(frozen=True)
class Lake:
    source: Source
    # SQL in the local session for anonymous_id, user_id and since; None if no event joins two ids.
    joins: str | None
    note: str


def signature(settings: Settings, now: datetime) -> str:
    """Changes when the lake may have: with its files, or each hour where only Spark can list them."""
    if not settings.lake:
        return ""
    is_sparks_own = settings.engine == "spark" and "://" in settings.lake
    state = f"{now:%F %H}" if is_sparks_own else [part.version for part in lake_parts(settings.lake)]
    digest = hashed((reading_state(settings), state), 16)
    return f"{BY_SPARK} {digest}" if settings.engine == "spark" else digest


def open_lake(
    local: Session, session: Session, settings: Settings, folder: Path, signed: str, erased: ErasedIds | None
) -> Lake:
    """Spark reads the lake in place. DuckDB keeps a copy in `folder` up to date, under the cache's lock."""
    if unknown := sorted(settings.lake_columns.keys() - {"items", *EVENTS.names}):
        raise InputError(f'PUSULA_LAKE_COLUMNS maps our names to the lake\'s, and "{unknown[0]}" is not one of ours.')
    if not is_local(session):
        return _in_place(local, session, settings, erased)
    if erased:
        signed += f" {imports.erasures(erased.connection)}"
    events, joins = copy_lake(session, settings, folder, signed, erased)
    return Lake(
        source=_Copied(events, no_events(session)),
        joins=joins.read(joins.manifest.pieces, "") or None,
        note=events.manifest.note,
    )


def _in_place(local: Session, session: Session, settings: Settings, erased: ErasedIds | None) -> Lake:
    unreadable = Unreadable()
    parts = spark_rows(session, settings, unreadable) or [sent(session, "none", ROW_COLUMNS.empty_table())]
    whole_lake = " UNION ALL ".join(f"SELECT * FROM {each}" for each in parts)
    query = f"SELECT *, CAST(0 AS BIGINT) AS import_id, timestamp % {DAY} = 0 AS at_midnight FROM ({whole_lake})"
    rows = view(session, "lake_rows", query)
    size = checked_size(session, rows, unreadable, settings.lake or "")
    users = find_users(session, readable(rows), erased)
    events, repeats = counted_once(session, readable(rows), users, size)
    return Lake(
        source=_InPlace(session, view(session, "lake", cleaned(users.without_erased(events)))),
        joins=sent(local, "joins", users.joins) if len(users.joins) else None,
        note=size.note(repeats),
    )


class _Copied(CopiedEvents):
    """Its files have more columns than a source gives."""

    def events(self, part: Part, start: int, end: int) -> str:
        return f"(SELECT user_key, {', '.join(EVENT_COLUMNS.names)} FROM {super().events(part, start, end)})"


class _InPlace:
    def __init__(self, session: Session, events: str) -> None:
        self._session = session
        self._parts = {
            "impressions": f"(SELECT * FROM {events} WHERE user_id IS NOT NULL AND type = 'impression')",
            "others": f"(SELECT * FROM {events} WHERE user_id IS NOT NULL AND type <> 'impression')",
            "unowned": f"(SELECT * FROM {events} WHERE user_id IS NULL)",
        }
        self._measured = remembered(lambda part: measure_days(session, self._parts[part]))

    def days(self, part: Part) -> Mapping[int, Day]:
        return self._measured(part)

    def events(self, part: Part, start: int, end: int) -> str:
        return within(self._parts[part], start, end)
