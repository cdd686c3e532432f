"""Events that stay in a team's lake, held to the rules of an import as they are read."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache as remembered
from pathlib import Path

import pyarrow as pa

from pusula import phrasing
from pusula.data.readers.layouts import EVENTS
from pusula.data.sources import cache
from pusula.data.sources.copy import no_events
from pusula.data.sources.erased import their_anonymous_ids
from pusula.data.sources.lake_parts import lake_parts
from pusula.data.sources.lake_repeats import without_redelivered, without_repeated_ids
from pusula.data.sources.lake_rows import ROW_COLUMNS, Unreadable, kept_rows, reading_state
from pusula.data.sources.pieces import CopiedEvents, Manifest, Pieces
from pusula.data.sources.source import Day, Part, Source, cleaned, measure_days, within
from pusula.data.sources.spark_rows import spark_rows
from pusula.data.sources.sql import Session, is_local, one_row, parquet, sent, table, view
from pusula.data.sources.visitors import by_visitor, find_catch_alls, joins_people
from pusula.data.store import imports
from pusula.data.store.erased_ids import ErasedIds
from pusula.errors import InputError
from pusula.settings import Settings
from pusula.times import DAY

# Begins the signature of a lake that Spark reads.
BY_SPARK = "spark"
_IS_WHOLE = "timestamp IS NOT NULL AND user_id IS NOT NULL AND type IS NOT NULL"
# A lake with more of its rows unreadable is being read in the wrong way, and a verdict would rest on the remainder.
_MOST_UNREADABLE = 0.01
_STRAY_ROWS = 5
_ROWS_AT_ONCE = 500_000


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
    digest = hashlib.sha256(repr((reading_state(settings), state)).encode()).hexdigest()[:16]
    return f"{BY_SPARK} {digest}" if settings.engine == "spark" else digest


def open_lake(
    local: Session, session: Session, settings: Settings, folder: Path, signed: str, erased: ErasedIds | None
) -> Lake:
    """Spark reads the lake in place. DuckDB cleans it into `folder` once for each signature, under the cache's lock."""
    if not is_local(session):
        read = _read(session, settings, folder, erased)
        joins = sent(local, "joins", read.joins) if len(read.joins) else None
        return Lake(_InPlace(session, read.events), joins, read.note)
    if erased:
        signed += f" {imports.erasures(erased.connection)}"
    with session.cursor() as measuring:
        # A second cursor, since the first is busy giving the rows.
        filling = Pieces(folder / "events", measuring)
        joined = Pieces(folder / "joins", measuring)
        if any(each.manifest.signature != signed or each.lost() for each in (filling, joined)):
            read = _read(session, settings, folder, erased)
            filling.manifest = joined.manifest = Manifest()
            for rows in session.sql(f"FROM {read.events}").to_arrow_reader(_ROWS_AT_ONCE):
                filling.add(pa.Table.from_batches([rows]))
            joined.add(read.joins.append_column("import_id", pa.repeat(0, len(read.joins))))
            cache.discard(*read.with_erased)
            for each in (filling, joined):
                each.manifest = replace(each.manifest, signature=signed, note=read.note)
                each.save()
    source = CopiedEvents(filling, no_events(session))
    return Lake(source, joined.read(joined.manifest.pieces, "") or None, filling.manifest.note)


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


@dataclass(frozen=True)
class _Reading:
    # A view of the cleaned events.
    events: str
    joins: pa.Table
    # Says what was left out.
    note: str
    # The cached files that hold an erased user's rows. They must go once `events` has been read.
    with_erased: list[Path]


def _read(session: Session, settings: Settings, folder: Path, erased: ErasedIds | None) -> _Reading:
    location, unreadable = settings.lake or "", Unreadable()
    if unknown := sorted(settings.lake_columns.keys() - {"items", *EVENTS.names}):
        raise InputError(f'PUSULA_LAKE_COLUMNS maps our names to the lake\'s, and "{unknown[0]}" is not one of ours.')
    files = []
    if is_local(session):
        files = kept_rows(lake_parts(location), settings, folder / "files", unreadable)
        parts = [parquet(files)] if files else []
    else:
        parts = spark_rows(session, settings, unreadable)
    if not (parts or unreadable.rows):
        raise InputError(f"There is no Parquet file with events at {location}.")
    whole_lake = " UNION ALL ".join(
        f"SELECT * FROM {each}" for each in parts or [sent(session, "none", ROW_COLUMNS.empty_table())]
    )
    query = f"SELECT *, CAST(0 AS BIGINT) AS import_id, timestamp % {DAY} = 0 AS at_midnight FROM ({whole_lake})"
    rows = view(session, "lake_rows", query)
    figures = f"count(*), count(CASE WHEN {_IS_WHOLE} THEN 1 END), min(position), count(event_id)"
    count, whole, top, with_id, has_several_files = one_row(
        session, f"SELECT {figures}, min(lake_file) <> max(lake_file) FROM {rows}"
    )
    may_be_redelivered = has_several_files and with_id < count
    count += unreadable.rows
    if count - whole > count * _MOST_UNREADABLE:
        raise InputError(
            f"{count - whole:,} of the {count:,} rows in {location} have no readable time, user or type, or have "
            f"another bad cell. {unreadable.first}".strip()
        )
    if count > whole:
        _refuse_broken_type(session, rows, unreadable, location)
    if top is not None and top < 1:
        raise InputError(f"Positions count from 1, and {location} has a position of {top}.")
    readable = f"(SELECT * FROM {rows} WHERE {_IS_WHOLE})"
    logged_joins = table(session, "lake_joins", _joins_in(readable, joins_people(())))
    catch_alls = find_catch_alls(lambda query: session.sql(query).fetchall(), logged_joins)
    joins = session.sql(f"SELECT * FROM {logged_joins} WHERE {joins_people(catch_alls)}").to_arrow_table()
    visitors = by_visitor(readable, catch_alls)
    events, repeated_ids = without_repeated_ids(session, visitors) if with_id else (visitors, 0)
    events, redelivered = without_redelivered(session, events) if may_be_redelivered else (events, 0)
    repeats = repeated_ids + redelivered
    with_erased = []
    if erased and (listed := _erased_in(session, erased, readable, joins, catch_alls)):
        events = f"(SELECT * FROM {events} WHERE NOT {_is_erased('user_id', listed)})"
        theirs = [_is_erased(name, listed) for name in ("user_id", "anonymous_id")]
        others = " AND ".join([joins_people(catch_alls), *(f"NOT {each}" for each in theirs)])
        joins = session.sql(_joins_in(readable, others)).to_arrow_table()
        holding = f"WHERE {' OR '.join(theirs)} LIMIT 1"
        with_erased = [each for each in files if session.sql(f"SELECT 1 FROM {parquet([each])} {holding}").fetchall()]
    # Shares, and not counts: every stored result has this note, and a lake grows each day.
    left_out = [
        f"{what} ({phrasing.percent(some / count)} of its rows)"
        for what, some in (("rows that cannot be read", count - whole), ("repeated events", repeats))
        if some
    ]
    without = f" Left out: {phrasing.listing(left_out)}." if left_out else ""
    note = f"The events are the lake's, and not the database's.{without}"
    return _Reading(view(session, "lake", cleaned(events)), joins, note, with_erased)


def _refuse_broken_type(session: Session, rows: str, unreadable: Unreadable, location: str) -> None:
    """A small part of a lake can be a large part of its clicks or orders."""
    query = f"SELECT type, count(*), count(CASE WHEN {_IS_WHOLE} THEN 1 END) FROM {rows} GROUP BY 1 ORDER BY 1"
    for kind, count, whole in session.sql(query).fetchall():
        count += unreadable.by_type[kind]
        if whole and count - whole > max(count * _MOST_UNREADABLE, _STRAY_ROWS):
            raise InputError(
                f"{count - whole:,} of the {count:,} {kind} events in {location} have no readable time or user, or "
                f"have another bad cell. {unreadable.first}".strip()
            )


def _joins_in(rows: str, condition: str) -> str:
    return f"SELECT anonymous_id, user_id, min(timestamp) AS since FROM {rows} WHERE {condition} GROUP BY 1, 2"


def _erased_in(
    session: Session, erased: ErasedIds, rows: str, joins: pa.Table, catch_alls: Collection[str]
) -> str | None:
    """A table of erased_id and erased_until, if the rows have any. The ids are hashed here, so the key stays here."""
    ids = session.sql(f"SELECT user_id FROM {rows} UNION SELECT anonymous_id FROM {rows}").to_arrow_table()
    until = erased.find(each for batch in ids.to_batches(_ROWS_AT_ONCE) for each in batch[0].drop_null().to_pylist())
    until |= their_anonymous_ids(erased.connection, until, [joins], catch_alls.__contains__)
    if not until:
        return None
    return sent(session, "erased", pa.table({"erased_id": list(until), "erased_until": list(until.values())}))


def _is_erased(column: str, listed: str) -> str:
    return f"EXISTS (SELECT 1 FROM {listed} WHERE erased_id = {column} AND timestamp <= erased_until)"
