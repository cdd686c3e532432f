"""Count a source's rows in ranges of its cursor. A range whose count has changed has late rows, and is read again."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from pusula.actions.imports.sql import cursors
from pusula.actions.imports.sql.connection import SourceQuery

_NARROWEST_RANGE = 8192
_MOST_RANGES = 4096
# Databases limit the size of a condition.
_MOST_CONDITIONS = 100


@dataclass(frozen=True)
class CursorRange:
    # The least and the greatest value in it, as the source's database gave them.
    first: Any
    last: Any
    rows: int

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.first} {self.last} {self.rows}".encode()).hexdigest()[:12]


def count_rows(query: SourceQuery, cursor: sa.ColumnClause[Any]) -> list[CursorRange]:
    """In order. A range is a day, or a stretch of a counter."""
    first, last = sa.func.min(cursor), sa.func.max(cursor)
    ((least, greatest),) = query.fetch(query.select(first, last))
    if greatest is None:
        return []
    counts = query.select(first, last, sa.func.count()).where(cursor.is_not(None))
    return [CursorRange(*row) for row in query.fetch(counts.group_by(_range(cursor, least, greatest)).order_by(first))]


def in_changed_ranges(
    cursor: sa.ColumnClause[Any], ranges: Sequence[CursorRange], known: Collection[str]
) -> list[sa.ColumnElement[bool]]:
    """A condition for each run of ranges whose digests are not `known`."""
    runs = [list(run) for is_known, run in groupby(ranges, lambda each: each.digest in known) if not is_known]
    ends = [(run[0].first, run[-1].last) for run in runs]
    if len(ends) > _MOST_CONDITIONS:
        ends = [(ends[0][0], ends[-1][1])]
    return [cursor.between(as_given(first), as_given(last)) for first, last in ends]


def as_given(value: object) -> sa.BindParameter[Any]:
    """A parameter that goes back to the driver just as it came."""
    return sa.bindparam(None, value, sa.types.NullType())


def _range(cursor: sa.ColumnClause[Any], least: Any, greatest: Any) -> sa.ColumnElement[Any]:
    if isinstance(greatest, date):
        return sa.cast(cursor, sa.Date)
    if isinstance(greatest, str):
        return sa.func.substr(cursor, sa.literal_column("1"), sa.literal_column("10"))
    if not isinstance(greatest, int | float | Decimal):
        raise cursors.unusable(cursor.name)
    if unit := cursors.per_second(greatest) or cursors.per_second(least):
        width = unit * 24 * 3600
    else:
        # It doubles as the table grows, so the ranges seldom move.
        width = max(_NARROWEST_RANGE, 1 << (int(greatest - least) // _MOST_RANGES).bit_length())
    return sa.func.floor(cursor.op("/")(sa.literal_column(str(width))))
