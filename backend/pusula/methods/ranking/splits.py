"""Split interactions into a training side and a ground truth."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.errors import InputError
from pusula.methods.ranking.lists import (
    NO_TIME,
    GroundTruth,
    Interactions,
    Mask,
    build_interactions,
    build_truth,
    places,
)
from pusula.times import from_micros, to_micros

SplitMethod = Literal["time", "leave-last-out", "random"]
DEFAULT_GRADES = {"click": 1.0, "save": 2.0}


@dataclass(frozen=True)
class SplitProtocol:
    """How a ground truth was made. It is kept with the ground truth."""

    method: SplitMethod = "time"
    test_from: datetime | None = None
    test_share: float | None = 0.2
    seed: int | None = 0
    # Event type to grade. Empty where the interactions carry their own grades.
    grades: dict[str, float] = field(default_factory=lambda: dict(DEFAULT_GRADES))
    min_grade: float | None = None
    keep_repeats: bool = False
    drop_cold_users: bool = False
    # Interactions outside this period are on neither side.
    since: datetime | None = None
    until: datetime | None = None

    def describe(self) -> str:
        ways = {
            "time": f"Global time split at {self.test_from:%Y-%m-%d %H:%M:%S} UTC" if self.test_from else "",
            "leave-last-out": "Leave-last-out: each user's last relevant item",
            "random": f"Random split: {self.test_share or 0:.0%} of pairs, seed {self.seed}",
        }
        parts = [ways[self.method]]
        if self.grades:
            parts.append("grades " + ", ".join(f"{kind} {grade:g}" for kind, grade in self.grades.items()))
        if self.method == "time":
            parts.append(f"pairs seen in training {'kept' if self.keep_repeats else 'left out'}")
        parts.append(f"users with no training rows {'left out' if self.drop_cold_users else 'kept'}")
        return "; ".join(parts) + "."


@dataclass(frozen=True)
class Split:
    training: Interactions
    truth: GroundTruth
    protocol: SplitProtocol


def split(table: pa.Table, protocol: SplitProtocol) -> Split:
    """`table` has query_id and item_id, and may have type, grade and timestamp. Row order does not matter.

    A pair's grade in the ground truth is its highest, and its time the earliest with that grade.
    """
    if not table.num_rows:
        raise InputError("There is no interaction with an item to split.")
    if not 0 < (protocol.test_share or 0) < 1:
        raise InputError("The share to hold out must lie between 0 and 1.")
    table, protocol = _graded(_within(table, protocol), protocol)
    rows = build_interactions(table, ordered=True)
    if protocol.method != "random" and (rows.timestamp == NO_TIME).any():
        raise InputError(f"A {protocol.method} split needs a timestamp column. Without one, use --method random.")
    relevant = rows.grade > 0 if protocol.min_grade is None else rows.grade >= protocol.min_grade
    pair = np.unique(rows.keys(), return_inverse=True)[1]

    if protocol.method == "time":
        cut = to_micros(protocol.test_from) if protocol.test_from else _cut(rows, protocol.test_share or 0)
        protocol = replace(protocol, test_from=from_micros(cut), test_share=None, seed=None)
        held_out = rows.timestamp >= cut
    elif protocol.method == "random":
        held_out = (np.random.default_rng(protocol.seed).random(pair.max() + 1) < (protocol.test_share or 0))[pair]
    else:
        protocol = replace(protocol, test_share=None, seed=None)
        held_out = _last_pairs(rows, pair, relevant)

    # An event graded 0 (an impression) judges an item, but it is no interaction to learn from.
    training = ~held_out & (rows.grade > 0 if protocol.grades else True)
    if not protocol.keep_repeats:
        held_out &= ~np.isin(pair, pair[training])
    if protocol.drop_cold_users:
        held_out &= np.isin(rows.query, rows.query[training])
    if not training.any() or not (held_out & relevant).any():
        side = "ground truth" if training.any() else "training side"
        raise InputError(f"This split leaves the {side} empty. {protocol.describe()}")

    best = np.full(pair.max() + 1, -np.inf)
    np.maximum.at(best, pair[held_out], rows.grade[held_out])
    ordered = np.lexsort((rows.grade, pair, rows.timestamp))
    whole = rows.table()

    def no_fault(fault: object) -> None:
        raise AssertionError("each pair has one grade by now")

    return Split(
        build_interactions(whole.take(ordered[training[ordered]])),
        build_truth(whole.filter(held_out & (rows.grade == best[pair])), protocol.min_grade, no_fault),
        protocol,
    )


def _within(table: pa.Table, protocol: SplitProtocol) -> pa.Table:
    if (protocol.since or protocol.until) and "timestamp" not in table.column_names:
        raise InputError("--since and --until need a timestamp column.")
    if protocol.since:
        table = table.filter(pc.greater_equal(table["timestamp"], to_micros(protocol.since)))
    if protocol.until:
        table = table.filter(pc.less(table["timestamp"], to_micros(protocol.until)))
    if not table.num_rows:
        raise InputError("No interaction lies between --since and --until.")
    return table


def _graded(table: pa.Table, protocol: SplitProtocol) -> tuple[pa.Table, SplitProtocol]:
    if "grade" in table.column_names or "type" not in table.column_names:
        graded = table.filter(pc.is_valid(table["grade"])) if "grade" in table.column_names else table
        return graded, replace(protocol, grades={})
    kinds = pa.array([kind.lower() for kind in protocol.grades])
    place = places(pc.utf8_lower(table["type"]), kinds)
    if not (place >= 0).any():
        found = ", ".join(pc.unique(table["type"]).to_pylist()[:20])
        raise InputError(
            f"No interaction has the type {' or '.join(protocol.grades)}. Found: {found}. "
            "Give yours a grade with --grade TYPE=1."
        )
    grade = np.array(list(protocol.grades.values()))[place]
    return table.append_column("grade", pa.array(grade)).filter(place >= 0), protocol


def _cut(rows: Interactions, share: float) -> int:
    return int(np.sort(rows.timestamp)[min(round(len(rows) * (1 - share)), len(rows) - 1)])


def _last_pairs(rows: Interactions, pair: np.ndarray, relevant: Mask) -> Mask:
    """Every row of each user's last relevant pair, unless that would leave the user nothing to train on."""
    order = np.flatnonzero(relevant)[np.lexsort((pair[relevant], rows.timestamp[relevant], rows.query[relevant]))]
    last = order[np.diff(rows.query[order], append=-1) != 0]
    held_out = np.isin(pair, pair[last])
    return held_out & np.isin(rows.query, rows.query[relevant & ~held_out])
