"""The day summary of impressions: one row for what a user was shown at one instant, which is usually one list."""

from pusula.data.sources.sql import Session, drop, key_of, one_row, shared_by_all, table

# A row's positions are bits of one number, so a longer list takes a row for each block of this many.
BLOCK = 60

_SHARED = ("user_key", "timestamp", "request_id", "surface", "query_id", "experiment", "variant", "model", "import_id")
_KEPT = ", ".join(name for name in _SHARED if name != "request_id")


def page_of(request: str = "request_id", timestamp: str = "timestamp", query: str = "query_id") -> str:
    """SQL for the key of a request. Without a request id, what a user was shown at one instant stands for one."""
    return f"CASE WHEN {request} IS NULL THEN {key_of(timestamp, query)} ELSE {key_of(request)} END"


def shown_at(position: int) -> str:
    """SQL for a row's impressions at a position."""
    block, bit = divmod(position - 1, BLOCK)
    return f"CAST((slots & {1 << bit}) <> 0 AS INT) * (CAST(block = {block} AS INT) * copies)"


def positions_in(block: int, slots: int) -> list[int]:
    return [block * BLOCK + bit + 1 for bit in range(BLOCK) if slots >> bit & 1]


def summarise_showings(session: Session, impressions: str) -> str:
    """A table with the columns that a row's impressions share, and `page`, `events`, `value` and `digest`.

    It has `copies` impressions at each position in `block` and `slots`, from `first_position` to `last_position`.
    `properties` is null unless they all have the same.
    """
    rows = f"(SELECT *, CAST((position - 1) // {BLOCK} AS INT) AS block FROM {impressions})"
    group = key_of(*_SHARED, "block")

    def grouped(source: str, *also: str) -> str:
        return f"""
            SELECT {_KEPT}, {page_of()} AS page, block, {group} AS showing, CAST(count(*) AS INT) AS events,
                   bit_or(CAST(1 AS BIGINT) << ((position - 1) % {BLOCK})) AS slots,
                   min(position) AS first_position, max(position) AS last_position, sum(value) AS value,
                   count(properties) > 0 AS has_properties, {shared_by_all("properties")} AS properties,
                   CAST(sum({key_of("item_id", "position", "value", "properties")} >> 31) AS BIGINT) AS contents
            FROM {source} GROUP BY {", ".join((*_SHARED, "block", *also))}
        """

    whole = table(session, "whole_showings", grouped(rows))
    # Bits cannot count. Where a position comes twice, each position gets a row of its own.
    has_repeats = "coalesce(bit_count(slots) < events, false)"
    parts = whole
    if one_row(session, f"SELECT count(*) FROM {whole} WHERE {has_repeats}")[0]:
        repeated = f"(SELECT * FROM {rows} WHERE {group} IN (SELECT showing FROM {whole} WHERE {has_repeats}))"
        parts = f"(SELECT * FROM {whole} WHERE NOT {has_repeats} UNION ALL {grouped(repeated, 'position')})"
    query = f"""
        SELECT * EXCLUDE (showing, contents, block, slots), coalesce(block, 0) AS block, coalesce(slots, 0) AS slots,
               CAST(coalesce(events // bit_count(slots), 0) AS INT) AS copies,
               {key_of("showing", "contents")} AS digest
        FROM {parts}
    """
    summary = table(session, "showings", query)
    drop(session, whole)
    return summary
