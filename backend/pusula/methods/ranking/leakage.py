"""Could a model have seen the answers?"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
import pyarrow as pa

from pusula import phrasing
from pusula.methods.ranking.judged import JudgedRun
from pusula.methods.ranking.lists import NO_TIME, Codes, GroundTruth, Interactions, Ints, places
from pusula.times import from_micros, to_micros

_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class LeakageCheck:
    code: str
    status: Literal["found", "clear", "not_checked"]
    message: str
    count: int | None = None
    share: float | None = None
    run: str | None = None

    @property
    def name(self) -> str:
        return self.code.replace("_", " ").capitalize()


@dataclass(frozen=True)
class Releases:
    """When items came to exist. Without real dates, when each was first interacted with."""

    items: pa.Array
    timestamp: Ints
    inferred: bool


def training_checks(truth: GroundTruth, training: Interactions | None) -> list[LeakageCheck]:
    if training is None:
        codes = ("shared_pairs", "future_training", "cold_users", "cold_items")
        return [LeakageCheck(code, "not_checked", "Needs the training side (--train).") for code in codes]
    relevant_items = np.unique(truth.item[truth.is_relevant(truth.grade)])
    return [
        _counted(
            "shared_pairs",
            int(np.isin(truth.keys(), training.keys_in(truth)).sum()),
            len(truth),
            "ground-truth pairs are also in training",
            "A model scores on them by remembering.",
        ),
        _future_training(truth, training),
        _counted(
            "cold_users",
            int((places(truth.queries, training.queries) < 0).sum()),
            len(truth.queries),
            "users or queries of the ground truth have no training rows",
            "They measure a model's fallback, not its personalisation.",
        ),
        _counted(
            "cold_items",
            int((places(truth.items, training.items)[relevant_items] < 0).sum()),
            len(relevant_items),
            "relevant items have no training rows",
            "A model that learns from interactions alone cannot find them.",
        ),
    ]


def trained_past_start(truth: GroundTruth, run: str, trained_until: datetime | None) -> LeakageCheck:
    code = "trained_past_start"
    if truth.period is None or trained_until is None:
        need = (
            "a timestamp column in the ground truth"
            if truth.period is None
            else "the time until which the model was trained"
        )
        return LeakageCheck(code, "not_checked", f"Needs {need}.", run=run)
    facts = (
        f"Trained until {phrasing.moment(trained_until)}; "
        f"the ground truth starts at {phrasing.moment(from_micros(truth.period[0]))}."
    )
    if to_micros(trained_until) > truth.period[0]:
        return LeakageCheck(code, "found", f"{facts} The model may have learned the answers.", run=run)
    return LeakageCheck(code, "clear", facts, run=run)


def unreleased_items(lists: JudgedRun, run: str, releases: Releases | None, k: int) -> LeakageCheck:
    """A query is taken to be asked at its first ground-truth timestamp."""
    truth = lists.truth
    if truth.period is None or releases is None:
        need = "release dates (--items) or a timed training side (--train)"
        need = "a timestamp column in the ground truth" if truth.period is None else need
        return LeakageCheck("unreleased_items", "not_checked", f"Needs {need}.", run=run)
    asked = _earliest(truth.query, truth.timestamp, len(truth.queries))
    released = np.append(releases.timestamp, NO_TIME)[places(lists.run.items, releases.items)]
    query, item = lists.top(k)
    is_dated = (released[item] != NO_TIME) & (asked[query] != _NEVER)
    if not is_dated.any():
        return LeakageCheck(
            "unreleased_items", "not_checked", "Needs release dates for the run's items (--items).", run=run
        )
    fact = "were first seen" if releases.inferred else "were released"
    return _counted(
        "unreleased_items",
        int((released[item] > asked[query]).sum()),
        int(is_dated.sum()),
        f"{'' if is_dated.all() else 'dated '}items in the top {k} {fact} after their query's time",
        "No live model could have listed an item before it existed.",
        run,
    )


def first_seen(truth: GroundTruth, training: Interactions | None) -> Releases | None:
    if training is None or training.period is None:
        return None
    first: Mapping[str, pa.Array] = (
        pa.concat_tables([truth.table(), training.table()]).group_by("item_id").aggregate([("timestamp", "min")])
    )
    times = first["timestamp_min"].fill_null(NO_TIME).to_numpy()
    return Releases(first["item_id"].combine_chunks(), times, inferred=True)


def _future_training(truth: GroundTruth, training: Interactions) -> LeakageCheck:
    if truth.period is None or training.period is None:
        return LeakageCheck("future_training", "not_checked", "Needs timestamps in both training and ground truth.")
    own_start = np.append(_earliest(truth.query, truth.timestamp, len(truth.queries)), _NEVER)
    own = int((training.timestamp > own_start[places(training.queries, truth.queries)[training.query]]).sum())
    return _counted(
        "future_training",
        int((training.timestamp > truth.period[0]).sum()),
        len(training),
        "training rows are later than the first ground-truth row",
        f"{own:,} are later than a ground-truth row of the same user. A global time split avoids both.",
    )


def _earliest(group: Codes, timestamp: Ints, groups: int) -> Ints:
    earliest = np.full(groups, _NEVER)
    known = timestamp != NO_TIME
    np.minimum.at(earliest, group[known], timestamp[known])
    return earliest


def _counted(code: str, count: int, of: int, fact: str, meaning: str, run: str | None = None) -> LeakageCheck:
    if not count:
        return LeakageCheck(code, "clear", f"None of {of:,} {fact}.", 0, 0.0, run)
    message = f"{count:,} of {of:,} {fact} ({phrasing.percent(count / of)}). {meaning}"
    return LeakageCheck(code, "found", message, count, count / of, run)
