"""Draws, and the queue from which raters get their pairs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from pusula.data.store import bulk
from pusula.data.store.labels import IN_FORCE
from pusula.data.store.tables import claims, drawn_pairs, draws, labels
from pusula.errors import NotFoundError

# One pair in so many goes to two raters, so that their agreement can be measured.
_SHARED_EVERY = 5
_PAIRS = drawn_pairs.join(draws, draws.c.id == drawn_pairs.c.draw_id)
_WANTED = sa.case((drawn_pairs.c.position % _SHARED_EVERY == 0, 2), else_=1)
_IS_LABEL = sa.and_(labels.c.truth == draws.c.truth, labels.c.pair == drawn_pairs.c.pair, ~labels.c.by_model, IN_FORCE)
_IS_CLAIM = sa.and_(claims.c.truth == draws.c.truth, claims.c.pair == drawn_pairs.c.pair)
_RATERS = sa.select(sa.func.count(labels.c.rater.distinct())).where(_IS_LABEL).scalar_subquery()


@dataclass(frozen=True)
class StoredDraw:
    id: int
    truth: str
    dataset_id: int
    runs: list[int]
    metric: str
    seed: int
    is_open: bool
    created_at: datetime


def add(connection: sa.Connection, pairs: pa.Table, **columns: object) -> int:
    draw_id = int(connection.execute(draws.insert().values(columns).returning(draws.c.id)).scalar_one())
    bulk.insert(connection, drawn_pairs, pairs, draw_id=draw_id)
    return draw_id


def of_truth(connection: sa.Connection, truth: str) -> list[StoredDraw]:
    """The oldest first."""
    return _found(connection, draws.c.truth == truth)


def get(connection: sa.Connection, draw_id: int) -> StoredDraw:
    found = _found(connection, draws.c.id == draw_id) if abs(draw_id) < 2**63 else []
    if not found:
        raise NotFoundError(f"There is no round {draw_id}.")
    return found[0]


def _found(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[StoredDraw]:
    query = sa.select(*(draws.c[field.name] for field in fields(StoredDraw))).where(condition)
    return [StoredDraw(*row) for row in connection.execute(query.order_by(draws.c.id))]


def pairs(connection: sa.Connection, draw_ids: Collection[int]) -> pa.Table:
    c = drawn_pairs.c
    query = sa.select(drawn_pairs).where(c.draw_id.in_(draw_ids)).order_by(c.draw_id, c.position)
    return bulk.table(connection, query)


def set_open(connection: sa.Connection, draw_id: int, is_open: bool) -> None:
    connection.execute(draws.update().where(draws.c.id == draw_id).values(is_open=is_open))


def progress(connection: sa.Connection, truth: str) -> dict[int, tuple[int, int]]:
    """For each draw, the pairs that have a label, and all of its pairs."""
    query = sa.select(draws.c.id, sa.func.sum(sa.case((_RATERS > 0, 1), else_=0)), sa.func.count()).select_from(_PAIRS)
    rows = connection.execute(query.where(draws.c.truth == truth).group_by(draws.c.id))
    return {draw_id: (labelled, size) for draw_id, labelled, size in rows}


def open_truths(connection: sa.Connection) -> list[str]:
    """Those with an open draw, the latest first."""
    query = sa.select(draws.c.truth).where(draws.c.is_open).order_by(draws.c.id.desc())
    return list(dict.fromkeys(connection.scalars(query)))


def find_pair(connection: sa.Connection, truth: str, pair: str) -> tuple[str, str]:
    query = sa.select(drawn_pairs.c.query_id, drawn_pairs.c.item_id).select_from(_PAIRS)
    row = connection.execute(query.where(draws.c.truth == truth, drawn_pairs.c.pair == pair).limit(1)).first()
    if row is None:
        raise NotFoundError("This pair is in no round.")
    return row.query_id, row.item_id


def _open_to(truth: str, rater: str) -> sa.Select[Any]:
    """The pairs that still need a rater, and that this one has neither graded nor skipped."""
    return (
        sa.select(drawn_pairs.c.pair)
        .select_from(_PAIRS)
        .where(draws.c.truth == truth, draws.c.is_open, _RATERS < _WANTED)
        .where(~sa.exists().where(_IS_LABEL, labels.c.rater == rater))
        .where(~sa.exists().where(_IS_CLAIM, claims.c.rater == rater, claims.c.until.is_(None)))
    )


def counts_for(connection: sa.Connection, truth: str, rater: str) -> tuple[int, int, int]:
    """The open draws' pairs, those that are left for a rater, and those that the rater has skipped."""
    every = sa.select(drawn_pairs.c.pair).select_from(_PAIRS).where(draws.c.truth == truth, draws.c.is_open)
    is_skipped = sa.exists().where(_IS_CLAIM, claims.c.rater == rater, claims.c.until.is_(None))
    total, left, skipped = (
        int(connection.scalar(sa.select(sa.func.count()).select_from(query.distinct().subquery())) or 0)
        for query in (every, _open_to(truth, rater), every.where(is_skipped, _RATERS == 0))
    )
    return total, left, skipped


def next_pairs(
    connection: sa.Connection, truth: str, rater: str, *, in_hand: Sequence[str], count: int, now: int
) -> list[str]:
    """In the order of their draw. A rater with nothing else gets one that another holds, whose tab may be closed."""
    is_held = sa.and_(_IS_CLAIM, claims.c.rater != rater, claims.c.until > now)
    holders = sa.select(sa.func.count()).select_from(claims).where(is_held).scalar_subquery()
    query = _open_to(truth, rater).where(drawn_pairs.c.pair.not_in(in_hand))
    query = query.order_by(draws.c.id.desc(), drawn_pairs.c.position)
    found = list(connection.scalars(query.where(_RATERS + holders < _WANTED).limit(count)))
    if not found and not in_hand:
        found = list(connection.scalars(query.limit(1)))
    return list(dict.fromkeys(found))


def claim(connection: sa.Connection, truth: str, rater: str, pairs: Sequence[str], until: int | None) -> None:
    release(connection, truth, rater, pairs)
    for pair in pairs:
        connection.execute(claims.insert().values(truth=truth, pair=pair, rater=rater, until=until))


def release(connection: sa.Connection, truth: str, rater: str, pairs: Sequence[str] | None = None) -> None:
    """By default all that the rater holds or has skipped."""
    own = claims.delete().where(claims.c.truth == truth, claims.c.rater == rater)
    connection.execute(own if pairs is None else own.where(claims.c.pair.in_(pairs)))
