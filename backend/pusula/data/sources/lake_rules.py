"""What only a whole lake shows: whether it is read in the right way, its joins of ids, and which rows do not count."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import pyarrow as pa

from pusula import phrasing
from pusula.data.sources.erased import their_anonymous_ids
from pusula.data.sources.lake_repeats import without_redelivered, without_repeated_ids
from pusula.data.sources.lake_rows import Unreadable
from pusula.data.sources.sql import Session, one_row, sent, table
from pusula.data.sources.visitors import by_visitor, find_catch_alls, joins_people
from pusula.data.store.erased_ids import ErasedIds
from pusula.errors import InputError

_IS_WHOLE = "timestamp IS NOT NULL AND user_id IS NOT NULL AND type IS NOT NULL"
# A lake with more of its rows unreadable is being read in the wrong way, and a verdict would rest on the remainder.
_MOST_UNREADABLE = 0.01
_STRAY_ROWS = 5
_ROWS_AT_ONCE = 500_000


@dataclass(frozen=True)
class LakeSize:
    # With those that cannot be read.
    rows: int
    readable: int
    with_id: int
    has_several_files: bool

    def note(self, repeats: int) -> str:
        """Shares, and not counts: every stored result has this note, and a lake grows each day."""
        left_out = [
            f"{what} ({phrasing.percent(some / self.rows)} of its rows)"
            for what, some in (("rows that cannot be read", self.rows - self.readable), ("repeated events", repeats))
            if some
        ]
        without = f" Left out: {phrasing.listing(left_out)}." if left_out else ""
        return f"The events are the lake's, and not the database's.{without}"


@dataclass(frozen=True)
class LakeUsers:
    catch_alls: frozenset[str]
    # Of anonymous_id, user_id and since.
    joins: pa.Table
    # A table of erased_id and erased_until, if the lake has such an id.
    erased: str | None

    @property
    def names_erased(self) -> str:
        """SQL for a logged row that has an erased id."""
        return f"({self.is_erased('user_id')} OR {self.is_erased('anonymous_id')})"

    def is_erased(self, column: str) -> str:
        if self.erased is None:
            return "false"
        return f"EXISTS (SELECT 1 FROM {self.erased} WHERE erased_id = {column} AND timestamp <= erased_until)"

    def without_erased(self, rows: str) -> str:
        return f"(SELECT * FROM {rows} WHERE NOT {self.is_erased('user_id')})" if self.erased else rows


def readable(rows: str) -> str:
    return f"(SELECT * FROM {rows} WHERE {_IS_WHOLE})"


def checked_size(session: Session, rows: str, unreadable: Unreadable, location: str) -> LakeSize:
    """The size of a lake that has these `rows`. One that would be misread is refused."""
    figures = f"count(*), count(CASE WHEN {_IS_WHOLE} THEN 1 END), min(position), count(event_id)"
    count, whole, top, with_id, has_several_files = one_row(
        session, f"SELECT {figures}, min(lake_file) <> max(lake_file) FROM {rows}"
    )
    count += unreadable.rows
    if not count:
        raise no_events_at(location)
    if count > whole:
        refuse_unreadable(session, rows, unreadable, location)
    if top is not None and top < 1:
        raise InputError(f"Positions count from 1, and {location} has a position of {top}.")
    return LakeSize(rows=count, readable=whole, with_id=with_id, has_several_files=has_several_files)


def no_events_at(location: str) -> InputError:
    return InputError(f"There is no Parquet file with events at {location}.")


def refuse_unreadable(session: Session, rows: str, unreadable: Unreadable, location: str) -> None:
    """Refuse a lake with too many unreadable rows. A small part of it can be a large part of its clicks or orders."""
    query = f"SELECT type, count(*), count(CASE WHEN {_IS_WHOLE} THEN 1 END) FROM {rows} GROUP BY 1 ORDER BY 1"
    by_type = session.sql(query).fetchall()
    count = unreadable.rows + sum(count for _, count, _ in by_type)
    whole = sum(whole for _, _, whole in by_type)
    if count - whole > count * _MOST_UNREADABLE:
        raise InputError(
            f"{count - whole:,} of the {count:,} rows in {location} have no readable time, user or type, or have "
            f"another bad cell. {unreadable.first}".strip()
        )
    for kind, count, whole in by_type:
        count += unreadable.by_type[kind]
        if whole and count - whole > max(count * _MOST_UNREADABLE, _STRAY_ROWS):
            raise InputError(
                f"{count - whole:,} of the {count:,} {kind} events in {location} have no readable time or user, or "
                f"have another bad cell. {unreadable.first}".strip()
            )


def find_users(session: Session, rows: str, erased: ErasedIds | None) -> LakeUsers:
    """What the readable `rows` say about ids."""
    logged_joins = table(session, "lake_joins", _joins_in(rows, joins_people(())))
    catch_alls = find_catch_alls(lambda query: session.sql(query).fetchall(), logged_joins)
    joins = session.sql(f"SELECT * FROM {logged_joins} WHERE {joins_people(catch_alls)}").to_arrow_table()
    listed = _erased_in(session, erased, rows, joins, catch_alls) if erased else None
    users = LakeUsers(catch_alls=catch_alls, joins=joins, erased=listed)
    if listed is None:
        return users
    of_others = _joins_in(rows, f"{joins_people(catch_alls)} AND NOT {users.names_erased}")
    return replace(users, joins=session.sql(of_others).to_arrow_table())


def counted_once(session: Session, rows: str, users: LakeUsers, size: LakeSize) -> tuple[str, int]:
    """SQL for the `rows` under their visitors' ids and without repeats, and how many that leaves out."""
    events = by_visitor(rows, users.catch_alls)
    events, repeated_ids = without_repeated_ids(session, events) if size.with_id else (events, 0)
    may_be_redelivered = size.has_several_files and size.with_id < size.rows
    events, redelivered = without_redelivered(session, events) if may_be_redelivered else (events, 0)
    return events, repeated_ids + redelivered


def _joins_in(rows: str, condition: str) -> str:
    return f"""
        SELECT anonymous_id, user_id, min(timestamp) AS since FROM {rows}
        WHERE anonymous_id IS NOT NULL AND {condition} GROUP BY 1, 2
    """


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
