"""The rows of a lake that an import would take for duplicates. imports.identity has the rules."""

from pusula.data.sources.source import EVENT_CONTENT
from pusula.data.sources.sql import Session, one_row, table

# The impressions of one list may share an id, and another item or value is no retry.
_IDENTITY = (
    "event_id, user_id, type, item_id, value, CASE WHEN type = 'impression' AND item_id IS NULL THEN position END"
)
_CONTENT = ", ".join(EVENT_CONTENT)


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
            SELECT *, row_number() OVER (PARTITION BY {_IDENTITY} ORDER BY timestamp, position, value) AS turn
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
