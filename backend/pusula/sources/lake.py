"""Events that stay in a team's lake, held to the rules of an import as they are read."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache as remembered
from pathlib import Path

import pyarrow as pa

from pusula import phrasing
from pusula.errors import InputError
from pusula.readers.layouts import BUILT_IN_TYPES, EVENTS
from pusula.readers.values import stored_ids
from pusula.settings import Settings
from pusula.sources import cache
from pusula.sources.copy import no_events
from pusula.sources.lake_files import LakeFiles, files_under
from pusula.sources.pieces import CopiedEvents, Manifest, Pieces
from pusula.sources.source import Day, Part, Source, cleaned, measure_days, present, within
from pusula.sources.sql import Session, is_local, one_row, sent, table, text, texts, view
from pusula.times import DAY

# Begins the signature of a lake that Spark reads.
BY_SPARK = "spark"
_TEXT = (
    "event_id", "user_id", "anonymous_id", "type", "item_id", "request_id", "query_id", "surface", "experiment",
    "variant", "model",
)  # fmt: skip
_IS_WHOLE = "timestamp IS NOT NULL AND user_id IS NOT NULL AND type IS NOT NULL"
# As in an import, the impressions of one list may share an id.
_IDENTITY = (
    "event_id, user_id, type, CASE WHEN type = 'impression' THEN coalesce(item_id, CAST(position AS VARCHAR)) END"
)
# Text that an import may store otherwise: with a combining mark, or with unusual space at either end.
_MAY_CHANGE = r"[\p{M}\x{1160}-\x{11FF}]|^[\p{Z}\p{Cc}]|[\p{Z}\p{Cc}]$"
# A lake with more of its rows unreadable is being read in the wrong way, and a verdict would rest on the remainder.
_MOST_UNREADABLE = 0.01
_ROWS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Lake:
    source: Source
    # SQL in the local session for anonymous_id, user_id and since; None if no event joins two ids.
    joins: str | None
    note: str


def signature(settings: Settings, now: datetime) -> str:
    """Changes when the lake may have: with a local folder's files, and otherwise each hour."""
    if not settings.lake:
        return ""
    files = [] if "://" in settings.lake else files_under(settings.lake)
    state = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in files] or f"{now:%F %H}"
    digest = hashlib.sha256(
        repr((cache.FORMAT, state, settings.lake_columns, settings.event_names)).encode()
    ).hexdigest()[:16]
    return f"{BY_SPARK} {digest}" if settings.engine == "spark" else digest


def open_lake(local: Session, session: Session, settings: Settings, folder: Path, signed: str) -> Lake:
    """Spark reads the lake in place. DuckDB cleans it into `folder` once for each signature, under the cache's lock."""
    if not is_local(session):
        events, joins, note = _read(session, settings)
        return Lake(_InPlace(session, events), sent(local, "joins", joins) if len(joins) else None, note)
    with session.cursor() as measuring:
        # A second cursor, since the first is busy giving the rows.
        filling = Pieces(folder / "events", measuring)
        joined = Pieces(folder / "joins", measuring)
        if any(each.manifest.signature != signed or each.lost() for each in (filling, joined)):
            events, joins, note = _read(session, settings)
            filling.manifest = joined.manifest = Manifest()
            for rows in session.sql(f"FROM {events}").to_arrow_reader(_ROWS_AT_ONCE):
                filling.add(pa.Table.from_batches([rows]))
            joined.add(joins.append_column("import_id", pa.repeat(0, len(joins))))
            for each in (filling, joined):
                each.manifest = replace(each.manifest, signature=signed, note=note)
                each.save()
    source = CopiedEvents(filling, no_events(session))
    return Lake(source, joined.read(joined.manifest.pieces, "") or None, filling.manifest.note)


class _InPlace:
    def __init__(self, session: Session, events: str) -> None:
        self._session = session
        self._parts = {
            "impressions": f"(SELECT * FROM {events} WHERE type = 'impression')",
            "others": f"(SELECT * FROM {events} WHERE type <> 'impression')",
        }
        self._measured = remembered(lambda part: measure_days(session, self._parts[part]))

    def days(self, part: Part) -> Mapping[int, Day]:
        return self._measured(part)

    def events(self, part: Part, start: int, end: int) -> str:
        return within(self._parts[part], start, end)


def _read(session: Session, settings: Settings) -> tuple[str, pa.Table, str]:
    """A view of the cleaned events, the ids that they join, and a note on what was left out."""
    location = settings.lake or ""
    if unknown := sorted(settings.lake_columns.keys() - {column.name for column in EVENTS.columns}):
        raise InputError(f'PUSULA_LAKE_COLUMNS maps our names to the lake\'s, and "{unknown[0]}" is not one of ours.')
    files = LakeFiles(session, "lake_files", location, EVENTS, settings.lake_columns)
    if absent := sorted(settings.lake_columns.keys() - files.columns.keys()):
        raise InputError(f'{location} has no column "{settings.lake_columns[absent[0]]}".')
    rows = _typed(session, files, settings.event_names)
    count, whole, top = one_row(
        session, f"SELECT count(*), count(CASE WHEN {_IS_WHOLE} THEN 1 END), min(position) FROM {rows}"
    )
    if count - whole > count * _MOST_UNREADABLE:
        raise InputError(f"{count - whole:,} of the {count:,} rows in {location} have no readable time, user or type.")
    if top is not None and top < 1:
        raise InputError(f"Positions count from 1, and {location} has a position of {top}.")
    readable = f"(SELECT * FROM {rows} WHERE {_IS_WHOLE})"
    events, repeats = _without_repeats(session, readable) if "event_id" in files.columns else (readable, 0)
    joins = session.sql(f"""
        SELECT anonymous_id, user_id, min(timestamp) AS since FROM {readable}
        WHERE anonymous_id <> {present("user_id")} GROUP BY 1, 2
    """).to_arrow_table()
    # Shares, and not counts: every stored result has this note, and a lake grows each day.
    left_out = [
        f"{what} ({phrasing.percent(some / count)} of its rows)"
        for what, some in (("rows with no time, user or type", count - whole), ("repeated events", repeats))
        if some
    ]
    without = f" Left out: {phrasing.listing(left_out)}." if left_out else ""
    return view(session, "lake", cleaned(events)), joins, f"The events are the lake's, and not the database's.{without}"


def _typed(session: Session, files: LakeFiles, event_names: Mapping[str, str]) -> str:
    columns = {name: files.text(name) for name in _TEXT}
    forms, joins = _stored_forms(session, files), ""
    for name, spellings in forms.items():
        joins += f" LEFT JOIN {spellings} ON {spellings}.as_written = {columns[name]}"
        columns[name] = f"CASE WHEN {spellings}.as_written IS NULL THEN {columns[name]} ELSE {spellings}.as_stored END"
    kind, columns["anonymous_id"] = columns["type"], present(columns["anonymous_id"])
    named = "".join(f"WHEN lower({kind}) = lower({text(a)}) THEN {text(b)} " for a, b in event_names.items())
    columns["type"] = f"CASE {named} WHEN lower({kind}) IN ({texts(BUILT_IN_TYPES)}) THEN lower({kind}) ELSE {kind} END"
    columns["user_id"] = f"coalesce({columns['user_id']}, {columns['anonymous_id']})"
    members = ", ".join(f"{text(name)}: {files.text(ours)}" for name, ours in files.others.items())
    columns["properties"] = f"CAST(to_json({{{members}}}) AS VARCHAR)" if members else "NULL::VARCHAR"
    columns["at_midnight"] = f"{files.time('timestamp')} % {DAY} = 0"
    query = f"""
        SELECT CAST(0 AS BIGINT) AS import_id, {files.time("timestamp")} AS timestamp, {files.number("value")} AS value,
               CAST({files.number("position")} AS INT) AS position,
               {", ".join(f"{sql} AS {name}" for name, sql in columns.items())}
        FROM {files.view} {joins}
    """
    return view(session, "lake_rows", query)


def _stored_forms(session: Session, files: LakeFiles) -> dict[str, str]:
    """For each column that has text which an import would store otherwise, a table of as_written and as_stored.

    Few values are so written. They pass through the importer's own function, which SQL could only imitate.
    """
    found = {}
    for name in (name for name in _TEXT if name in files.columns):
        column = files.text(name)
        query = f"SELECT DISTINCT {column} FROM {files.view} WHERE regexp_matches({column}, {text(_MAY_CHANGE)})"
        written = [each for (each,) in session.sql(query).fetchall()]
        if changed := [pair for pair in zip(written, stored_ids(written), strict=True) if pair[0] != pair[1]]:
            cells = [pa.array(each, pa.string()) for each in zip(*changed, strict=True)]
            found[name] = sent(session, "spellings", pa.table(cells, ["as_written", "as_stored"]))
    return found


def _without_repeats(session: Session, rows: str) -> tuple[str, int]:
    """SQL for the rows with each event counted once, and how many that leaves out."""
    repeats = f"""
        SELECT event_id AS id, count(*) - 1 AS repeats FROM {rows}
        WHERE event_id IS NOT NULL GROUP BY {_IDENTITY} HAVING count(*) > 1
    """
    repeated = table(session, "repeated", repeats)
    if not (count := one_row(session, f"SELECT coalesce(sum(repeats), 0) FROM {repeated}")[0]):
        return rows, 0
    firsts = f"""
        SELECT * EXCLUDE (turn) FROM (
            SELECT *, row_number() OVER (PARTITION BY {_IDENTITY} ORDER BY timestamp, position, value) AS turn
            FROM {rows} WHERE event_id IN (SELECT id FROM {repeated})
        ) WHERE turn = 1
    """
    others = f"SELECT * FROM {rows} WHERE NOT EXISTS (SELECT 1 FROM {repeated} WHERE id = event_id)"
    return f"({others} UNION ALL SELECT * FROM {table(session, 'firsts', firsts)})", int(count)
