"""Events that stay in a team's lake, held to the rules of an import as they are read."""

import hashlib
from datetime import datetime
from pathlib import Path

import duckdb

from pusula import phrasing
from pusula.errors import InputError
from pusula.readers.layouts import BUILT_IN_TYPES, EVENTS
from pusula.settings import Settings
from pusula.sources.lake_files import Source, files_under
from pusula.sources.sql import Session, parquet, text, texts, user_key

_TEXT = ("event_id", "user_id", "item_id", "request_id", "query_id", "surface", "experiment", "variant", "model")
_IS_WHOLE = "timestamp IS NOT NULL AND user_id IS NOT NULL AND type IS NOT NULL"
# As in an import, the impressions of one list may share an id.
_IDENTITY = (
    "event_id, user_id, type, CASE WHEN type = 'impression' THEN coalesce(item_id, CAST(position AS VARCHAR)) END"
)
# A lake with more of its rows unreadable is being read in the wrong way, and a verdict would rest on the remainder.
_MOST_UNREADABLE = 0.01


def signature(settings: Settings, now: datetime) -> str:
    """Changes when the lake may have: with a local folder's files, and otherwise each hour."""
    if not settings.lake:
        return ""
    files = [] if "://" in settings.lake else files_under(settings.lake)
    state = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in files] or f"{now:%F %H}"
    return hashlib.sha256(repr((state, settings.lake_columns, settings.event_names)).encode()).hexdigest()[:16]


def attach(session: Session, settings: Settings, location: str) -> str:
    """Make the view `lake`, with the columns of the columnar copy. Returns a note on what it holds."""
    if unknown := sorted(settings.lake_columns.keys() - {column.name for column in EVENTS.columns}):
        raise InputError(f'PUSULA_LAKE_COLUMNS maps our names to the lake\'s, and "{unknown[0]}" is not one of ours.')
    source = Source(session, "lake_files", location, EVENTS, settings.lake_columns)
    if absent := sorted(settings.lake_columns.keys() - source.columns.keys()):
        raise InputError(f'{location} has no column "{settings.lake_columns[absent[0]]}".')
    kind = source.text("type")
    named = "".join(f"WHEN lower({kind}) = lower({text(a)}) THEN {text(b)} " for a, b in settings.event_names.items())
    session.execute(f"""
        CREATE OR REPLACE TEMP VIEW lake_rows AS
        SELECT {source.time("timestamp")} AS timestamp, {source.number("value")} AS value,
               CAST({source.number("position")} AS INT) AS position,
               CASE {named} WHEN lower({kind}) IN ({texts(BUILT_IN_TYPES)}) THEN lower({kind}) ELSE {kind} END AS type,
               {", ".join(f"{source.text(name)} AS {name}" for name in _TEXT)}
        FROM {source.view}
    """)
    rows, whole, top = session.sql(
        f"SELECT count(*), count(CASE WHEN {_IS_WHOLE} THEN 1 END), min(position) FROM lake_rows"
    ).fetchall()[0]
    if rows - whole > rows * _MOST_UNREADABLE:
        raise InputError(f"{rows - whole:,} of the {rows:,} rows in {location} have no readable time, user or type.")
    if top is not None and top < 1:
        raise InputError(f"Positions count from 1, and {location} has a position of {top}.")
    repeats = _find_repeats(session) if "event_id" in source.columns else 0
    events = f"SELECT * FROM lake_rows WHERE {_IS_WHOLE}"
    if repeats:
        events += " AND NOT EXISTS (SELECT 1 FROM repeated WHERE id = event_id) UNION ALL SELECT * FROM firsts"
    keyed = f"SELECT {user_key('user_id')} AS user_key, * EXCLUDE (event_id) FROM ({events})"
    if isinstance(session, duckdb.DuckDBPyConnection):
        # Cleaning and keying the rows once, into the session's own folder, halves an analysis's time.
        path = Path(session.sql("SELECT current_setting('temp_directory')").fetchall()[0][0]) / "lake.parquet"
        session.execute(f"COPY ({keyed}) TO {text(str(path))} (FORMAT parquet)")
        keyed = f"FROM {parquet([path])}"
    session.execute(f"CREATE OR REPLACE TEMP VIEW lake AS {keyed}")
    left_out = [
        *([f"{phrasing.count(rows - whole, 'row')} with no time, user or type"] if whole < rows else []),
        *([phrasing.count(repeats, "repeated event")] if repeats else []),
    ]
    without = f", without {phrasing.listing(left_out)}" if left_out else ""
    return f"The events are the lake's, and not the database's: {whole - repeats:,} in all{without}."


def _find_repeats(session: Session) -> int:
    """Make `repeated`, the ids that have repeats, and `firsts`, their events with each counted once."""
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE repeated AS
        SELECT event_id AS id, count(*) - 1 AS repeats FROM lake_rows
        WHERE event_id IS NOT NULL AND {_IS_WHOLE} GROUP BY {_IDENTITY} HAVING count(*) > 1
    """)
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE firsts AS
        SELECT * EXCLUDE (turn) FROM (
            SELECT *, row_number() OVER (PARTITION BY {_IDENTITY} ORDER BY timestamp, position, value) AS turn
            FROM lake_rows WHERE {_IS_WHOLE} AND event_id IN (SELECT id FROM repeated)
        ) WHERE turn = 1
    """)
    return int(session.sql("SELECT coalesce(sum(repeats), 0) FROM repeated").fetchall()[0][0])
