"""A rater's turn: get the next pairs, and grade one, skip it or take the grade back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
import sqlalchemy as sa

from pusula.actions.judging.cards import cards_of
from pusula.data.guides import guide_of
from pusula.data.store import datasets, draws, imports, labels, tables
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.methods.judging.results import Card
from pusula.times import SECOND, to_micros, utc_now

IN_HAND = 4
_LOCK = "rating"
_HELD_FOR = 600 * SECOND
_SOURCE = "the judging page"


@dataclass(frozen=True)
class Progress:
    """Of the pairs in the open rounds."""

    total: int
    left: int
    skipped: int


def open_cards(workspace: Workspace, truth: str) -> dict[str, Card]:
    """Those of the open rounds, by pair."""
    with workspace.database.read() as connection:
        draw_ids = tuple(each.id for each in draws.of_truth(connection, truth) if each.is_open)
        files = tuple(each.id for each in (*datasets.item_files(connection), *datasets.query_files(connection)))
        return _cards(workspace, draw_ids, (files, imports.erasures(connection)))


@lru_cache(8)
def _cards(workspace: Workspace, draw_ids: tuple[int, ...], _texts: object) -> dict[str, Card]:
    with workspace.database.read() as connection:
        pairs = draws.pairs(connection, draw_ids)
    return {card.pair: card for card in cards_of(workspace, pairs)}


def deal(workspace: Workspace, truth: str, rater: str, in_hand: Sequence[str]) -> tuple[list[Card], Progress]:
    """Enough pairs to fill the rater's hand. Other raters do not get them for some minutes."""
    cards = open_cards(workspace, truth)
    now = to_micros(utc_now())
    with workspace.database.write(_LOCK) as connection:
        pairs = draws.next_pairs(
            connection, truth, rater, in_hand=in_hand, count=max(IN_HAND - len(in_hand), 0), now=now
        )
        draws.claim(connection, truth, rater, pairs, now + _HELD_FOR)
        progress = Progress(*draws.counts_for(connection, truth, rater))
    return [cards[pair] for pair in pairs if pair in cards], progress


def give_grade(workspace: Workspace, truth: str, rater: str, pair: str, grade: float) -> None:
    """A rater's grades of one day are one import. Sending a grade twice stores it once."""
    guide = guide_of(workspace, truth)
    if grade not in guide.values:
        raise InputError(f"{grade:g} is not on the scale, which has {guide.listed}.")
    with workspace.database.write(_LOCK) as connection:
        options = {"truth": truth, "rater": rater, "page": True}
        import_id = imports.begin(connection, "labels", [_SOURCE], options, utc_now(), f"page {[truth, rater]}")
        query_id, item_id = draws.find_pair(connection, truth, pair)
        _take_back(connection, truth, rater, pair)
        row = pa.table({"query_id": [query_id], "item_id": [item_id], "rater": [rater], "grade": [grade]})
        labels.add(connection, truth, import_id, row, by_model=False)
        imports.count(connection, import_id, added=1, duplicates=0, received_at=utc_now())
        draws.release(connection, truth, rater, [pair])


def skip(workspace: Workspace, truth: str, rater: str, pair: str) -> None:
    """Other raters still get the pair."""
    with workspace.database.write(_LOCK) as connection:
        draws.find_pair(connection, truth, pair)
        draws.claim(connection, truth, rater, [pair], None)


def undo(workspace: Workspace, truth: str, rater: str, pair: str | None) -> None:
    """Take back the rater's grade or skip of a pair. With no pair, take back their latest grade."""
    c = tables.labels.c
    with workspace.database.write(_LOCK) as connection:
        pair = pair or connection.scalar(sa.select(c.pair).where(_from_the_page(truth, rater)).order_by(c.id.desc()))
        if pair:
            draws.find_pair(connection, truth, pair)
            _take_back(connection, truth, rater, pair)
            draws.claim(connection, truth, rater, [pair], to_micros(utc_now()) + _HELD_FOR)


def forget_skips(workspace: Workspace, truth: str, rater: str) -> None:
    with workspace.database.write(_LOCK) as connection:
        draws.release(connection, truth, rater)


def _from_the_page(truth: str, rater: str) -> sa.ColumnElement[bool]:
    c = tables.labels.c
    is_streamed = sa.exists().where(tables.imports.c.id == c.import_id, tables.imports.c.stream.is_not(None))
    return sa.and_(c.truth == truth, c.rater == rater, ~c.by_model, is_streamed)


def _take_back(connection: sa.Connection, truth: str, rater: str, pair: str) -> None:
    c = tables.labels.c
    deleted = tables.labels.delete().where(_from_the_page(truth, rater), c.pair == pair).returning(c.import_id)
    for import_id in connection.scalars(deleted).all():
        imports.count(connection, import_id, added=-1, duplicates=0)
