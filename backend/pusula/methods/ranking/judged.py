"""A run laid against a ground truth: what every metric reads."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pusula.background import each_of
from pusula.methods.ranking.lists import Codes, Floats, GroundTruth, Ints, Mask, Run, pair_keys, places, ranks_within

_ROWS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class JudgedRun:
    """The run's rows that have a grade, each query's together and in rank order.

    An unjudged item adds nothing to any accuracy metric, so those metrics never see the other rows.
    `query` and every per-query array follow the ground truth's queries.
    """

    truth: GroundTruth
    run: Run
    # For each of the run's queries, its place in the ground truth or −1.
    truth_query: Codes
    row: Ints
    grade: Floats

    @cached_property
    def query(self) -> Codes:
        return self.truth_query[self.run.query[self.row]]

    @cached_property
    def rank(self) -> Codes:
        return self.run.rank[self.row]

    @cached_property
    def hit(self) -> Mask:
        return self.truth.is_relevant(self.grade)

    @cached_property
    def hits_so_far(self) -> Floats:
        return self.running_sum(self.hit)

    @cached_property
    def lengths(self) -> Ints:
        """The length of each query's list; 0 where the run has none."""
        last = np.flatnonzero(np.append(self.run.query[1:] != self.run.query[:-1], True)[: len(self.run)])
        query = self.truth_query[self.run.query[last]]
        lengths = np.zeros(len(self.truth.queries), np.int64)
        lengths[query[query >= 0]] = self.run.rank[last[query >= 0]]
        return lengths

    @cached_property
    def condensed(self) -> "JudgedRun":
        """The same lists without their unjudged items, as trec_eval's -J has them."""
        assessed = self.grade >= 0
        kept = np.zeros(len(self.run), np.bool_)
        kept[self.row[assessed]] = True
        run = self.run.keeping(kept)
        run = replace(run, rank=ranks_within(run.query))
        return JudgedRun(self.truth, run, self.truth_query, np.arange(len(run)), self.grade[assessed])

    def running_sum(self, values: Floats | Mask) -> Floats:
        """Each row's value plus those above it in its list."""
        running = np.cumsum(values, dtype=np.float64)
        first = np.arange(len(values)) - ranks_within(self.query) + 1
        return np.asarray(running - running[first] + values[first], np.float64)

    def per_query(self, values: Floats | Mask, query: Codes | None = None) -> Floats:
        rows = self.query if query is None else query
        return np.bincount(rows, values, minlength=len(self.truth.queries)).astype(np.float64)

    def top(self, k: int | None) -> tuple[Codes, Codes]:
        """The query and the run's item for every row in the top k, judged or not."""
        rows = np.flatnonzero(self.run.rank <= (k or np.inf))
        query = self.truth_query[self.run.query[rows]]
        return query[query >= 0], self.run.item[rows[query >= 0]]

    def tied_lists(self, k: int | None) -> int:
        """Lists in which a tie decides something at or above rank k."""
        rows = np.flatnonzero(self.run.tied)
        query = self.truth_query[self.run.query[rows[self.run.rank[rows] <= (k or np.inf)]]]
        return len(np.unique(query[query >= 0]))


def judge_run(truth: GroundTruth, run: Run) -> JudgedRun:
    truth_query = places(run.queries, truth.queries)
    truth_item = places(run.items, truth.items)
    truth_keys = truth.keys()
    sketch_of = _sketches(truth)[truth_query]
    bit_of = np.where(truth_item < 0, np.uint64(0), _bit(truth_item))

    def judged_from(start: int) -> tuple[Ints, Floats]:
        query = run.query[start : start + _ROWS_AT_ONCE]
        item = run.item[start : start + _ROWS_AT_ONCE]
        likely = np.flatnonzero((sketch_of.take(query) & bit_of.take(item)) != 0)
        keys = pair_keys(truth_query[query[likely]], truth_item[item[likely]], len(truth.items))
        place = np.minimum(np.searchsorted(truth_keys, keys), len(truth_keys) - 1)
        found = truth_keys[place] == keys
        return start + likely[found], truth.grade[place[found]]

    rows, grades = zip(*each_of(judged_from, range(0, max(len(run), 1), _ROWS_AT_ONCE)), strict=True)
    return JudgedRun(truth, run, truth_query, np.concatenate(rows), np.concatenate(grades))


def _sketches(truth: GroundTruth) -> NDArray[np.uint64]:
    """Most listed items are unjudged. A 64-bit sketch of each query's items rules out most of them, and cheaply.

    The last sketch, for unknown queries, is empty.
    """
    sketches = np.zeros(len(truth.queries) + 1, np.uint64)
    np.bitwise_or.at(sketches, truth.query, _bit(truth.item))
    return sketches


def _bit(item: Codes) -> NDArray[np.uint64]:
    return np.uint64(1) << (item & 63).astype(np.uint64)
