"""The rows of a lake that an import would take for duplicates. imports.identity has the rules."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from pusula.data.sources.source import EVENT_CONTENT
from pusula.data.sources.sql import Session, key_of, one_row, sent, table

# The impressions of one list may share an id, and another item or value is no retry.
_IDENTITY = (
    "event_id, user_id, type, item_id, value, CASE WHEN type = 'impression' AND item_id IS NULL THEN position END"
)
_CONTENT = ", ".join(EVENT_CONTENT)
_EARLIEST_FIRST = "timestamp, position, value, lake_file"
# SQL for a key that an event shares with its repeats. It leaves out the user, whom other files may change.
REPEAT_KEY = f"""
    CASE WHEN event_id IS NULL THEN {key_of(*(name for name in EVENT_CONTENT if name != "user_id"))}
         ELSE {key_of("event_id", "type", "item_id")} END
"""
_KEYS_AT_ONCE = 8_000_000
_ROWS_AT_ONCE = 500_000


def repeated_keys(session: duckdb.DuckDBPyConnection, keys: str, count: int, scratch: Path) -> str:
    """A table with each `repeated_key` that the query `keys` gives more than once, among its `count` rows.

    Nearly every key is unique, so grouping them would hold them all. They are sorted instead, a range at a time.
    """
    ranges = count // _KEYS_AT_ONCE + 1
    bounds = np.arange(1, ranges) * ((2**63 - 1) // ranges)
    repeated = table(session, "repeated_keys", "SELECT CAST(0 AS BIGINT) AS repeated_key WHERE false")
    with ExitStack() as opened:
        files = [opened.enter_context(tempfile.TemporaryFile(dir=scratch)) for _ in range(ranges)]
        for batch in session.sql(keys).to_arrow_reader(_ROWS_AT_ONCE):
            ordered = np.sort(batch[0].to_numpy())
            for file, some in zip(files, np.split(ordered, np.searchsorted(ordered, bounds)), strict=True):
                file.write(some.tobytes())
        for file in files:
            file.seek(0)
            ordered = np.sort(np.frombuffer(file.read(), np.int64))
            found = sent(session, "found", pa.table({"found": ordered[1:][ordered[1:] == ordered[:-1]]}))
            session.execute(f"INSERT INTO {repeated} SELECT DISTINCT found FROM {found}")
            session.unregister(found)
    return repeated


def without_repeated_ids(session: Session, rows: str) -> tuple[str, int]:
    """SQL for the rows with each event id counted once, and how many that leaves out."""
    repeats = f"""
        SELECT event_id AS id, count(*) - 1 AS repeats FROM {rows}
        WHERE event_id IS NOT NULL GROUP BY {_IDENTITY} HAVING count(*) > 1
    """
    repeated = table(session, "repeated", repeats)
    if not (count := one_row(session, f"SELECT coalesce(sum(repeats), 0) FROM {repeated}")[0]):
        return rows, 0
    firsts = f"""
        SELECT * EXCLUDE (turn) FROM (
            SELECT *, row_number() OVER (PARTITION BY {_IDENTITY} ORDER BY {_EARLIEST_FIRST}) AS turn
            FROM {rows} WHERE event_id IN (SELECT id FROM {repeated})
        ) WHERE turn = 1
    """
    others = f"SELECT * FROM {rows} WHERE NOT EXISTS (SELECT 1 FROM {repeated} WHERE id = event_id)"
    return f"({others} UNION ALL SELECT * FROM {table(session, 'firsts', firsts)})", int(count)


def without_redelivered(session: Session, rows: str) -> tuple[str, int]:
    """The same for rows with no id. Identical rows in one file all count, and those in a further file do not."""
    digest = f"CASE WHEN event_id IS NULL THEN hash({_CONTENT}) END"
    in_several_files = f"""
        SELECT {digest} AS content, count(*) AS copies FROM {rows}
        WHERE event_id IS NULL GROUP BY 1 HAVING min(hash(lake_file)) <> max(hash(lake_file))
    """
    repeated = table(session, "redelivered", in_several_files)
    if not (copies := one_row(session, f"SELECT coalesce(sum(copies), 0) FROM {repeated}")[0]):
        return rows, 0
    digested = f"(SELECT *, {digest} AS own_content FROM {rows})"
    is_repeated = f"EXISTS (SELECT 1 FROM {repeated} WHERE content = own_content)"
    numbered = f"""
        SELECT *, row_number() OVER (PARTITION BY {_CONTENT}, lake_file ORDER BY properties) AS nth
        FROM {digested} WHERE {is_repeated}
    """
    firsts = f"""
        SELECT * EXCLUDE (own_content, nth, turn) FROM (
            SELECT *, row_number() OVER (PARTITION BY {_CONTENT}, nth ORDER BY lake_file) AS turn FROM ({numbered})
        ) WHERE turn = 1
    """
    kept = table(session, "first_deliveries", firsts)
    others = f"SELECT * EXCLUDE (own_content) FROM {digested} WHERE NOT {is_repeated}"
    left_out = int(copies) - one_row(session, f"SELECT count(*) FROM {kept}")[0]
    return f"({others} UNION ALL SELECT * FROM {kept})", left_out
