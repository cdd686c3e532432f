"""The pairs that two runs list down to the cut-off, and what any grades for them would score."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pusula.errors import TooLargeError
from pusula.methods.judging.measures import Gains, discounted, formula_of
from pusula.methods.ranking.lists import Codes, Floats, GroundTruth, Ints, Mask, Pairs, Run, places, ranks_within
from pusula.methods.ranking.metrics import Metric, gain

# The queries times the cut-off.
MOST_SLOTS = 10_000_000
# The share of a pair's influence that comes from being listed at all, so that every pair can be drawn.
_FLOOR = 0.15
# About how often a pair whose grade rises is in its query's ideal list.
_IN_THE_IDEAL = 0.7


@dataclass(frozen=True)
class PairValues:
    """A number for each of some pairs. The keys ascend."""

    keys: Ints
    values: Floats

    @classmethod
    def of(cls, keys: Ints, values: Floats) -> "PairValues":
        order = np.argsort(keys, kind="stable")
        order = order[keys[order] >= 0]
        return cls(keys[order], values[order])

    def at(self, keys: Ints) -> Floats:
        """NaN for a pair that has none."""
        return np.append(self.values, np.nan)[positions(keys, self.keys)]


def positions(keys: Ints, ascending: Ints) -> Ints:
    """Where each key stands; −1 if it does not."""
    place = np.searchsorted(ascending, keys)
    return np.where(np.append(ascending, -2)[place] == keys, place, -1)


class Collection:
    """A ground truth and runs, with one number for each pair. Queries that the ground truth lacks are left out."""

    def __init__(self, truth: GroundTruth, runs: Mapping[str, Run]) -> None:
        self.truth = truth
        self.runs = runs
        self.items = pc.unique(pa.chunked_array([truth.items, *(run.items for run in runs.values())], pa.string()))
        self.grades = self.grades_in(truth)
        self._listed = {name: self.keys_of(run) for name, run in runs.items()}

    def keys_of(self, pairs: Pairs) -> Ints:
        """−1 for a pair with an unknown query or item."""
        query = places(pairs.queries, self.truth.queries)[pairs.query].astype(np.int64)
        item = places(pairs.items, self.items)[pairs.item]
        return np.where((query < 0) | (item < 0), -1, query * len(self.items) + item)

    def ids_of(self, keys: Ints) -> pa.Table:
        query, item = np.divmod(keys, len(self.items))
        return pa.table({"query_id": self.truth.queries.take(query), "item_id": self.items.take(item)})

    def grades_in(self, truth: GroundTruth) -> PairValues:
        """A negative grade is no judgment."""
        return PairValues.of(np.where(truth.grade < 0, -1, self.keys_of(truth)), truth.grade)

    def top(self, run: str, depth: float) -> tuple[Ints, Codes]:
        """The key and the rank of each pair that a run lists."""
        keys = self._listed[run]
        rank = self.runs[run].rank
        rows = (keys >= 0) & (rank <= depth)
        return keys[rows], rank[rows]


class Pool:
    """Arrays have one entry for each distinct pair. Those with two rows have the baseline's, then the other run's."""

    def __init__(self, collection: Collection, names: tuple[str, str], metric: Metric, scale: Floats) -> None:
        self.collection = collection
        self.names = names
        self.metric = metric
        self._formula = formula_of(metric)
        self.queries = len(collection.truth.queries)
        tops = [collection.top(name, metric.depth) for name in names]
        longest = max(int(rank.max(initial=1)) for _, rank in tops)
        if self.queries * longest > MOST_SLOTS:
            raise TooLargeError(
                f"{metric.name} reads {self.queries * longest:,} places in each run, and judging takes at most "
                f"{MOST_SLOTS:,}. Use a lower cut-off, such as {metric.family}@10."
            )
        listed = np.sort(np.concatenate([keys for keys, _ in tops]))
        self.keys: Ints = listed[np.diff(listed, prepend=-1) != 0]
        self.query, self.item = np.divmod(self.keys, len(collection.items))
        # 0 where a run does not list the pair.
        self.rank = np.zeros((2, len(self.keys)), np.int32)
        # The pair at each rank of each list. An empty place points one past the last pair.
        self._slots = np.full((2, self.queries, longest), len(self.keys))
        for side, (keys, rank) in enumerate(tops):
            rows = np.searchsorted(self.keys, keys)
            self.rank[side, rows] = rank
            self._slots[side, self.query[rows], rank - 1] = rows
        # NaN where a pair has no grade.
        self.gains = self.gains_of(collection.grades.at(self.keys))
        # The gains that a pair can have, in ascending order.
        self.levels = np.unique(self.gains_of(np.concatenate([[0], scale, np.unique(collection.grades.values)])))
        self.levels = self.levels if len(self.levels) > 1 else np.array([0.0, 1.0])

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def is_missing(self) -> Mask:
        return np.isnan(self.gains)

    @cached_property
    def side(self) -> Ints:
        """0 if only the baseline lists the pair, 1 if only the other run does, and 2 if both do."""
        return np.asarray((self.rank[0] > 0) + 2 * (self.rank[1] > 0) - 1, np.int64)

    def gains_of(self, grades: Floats) -> Floats:
        """For a metric that counts hits, a hit gains 1."""
        truth = self.collection.truth
        known = np.nan_to_num(grades)
        gains = gain(known, self.metric, truth) if self.metric.reads_grades else truth.is_relevant(known)
        return np.where(np.isnan(grades), np.nan, gains)

    def values(self, gains: Gains) -> tuple[Gains, Gains]:
        """Both runs' value on each query. `gains` may have a row for each of several guesses."""
        lists, divisors = self._lists(gains)
        baseline, other = (self._formula.total(each) / divisors for each in lists)
        return baseline, other

    def slopes(self, gains: Floats) -> NDArray[np.float64]:
        """For each run, how far its value on a pair's query moves with that pair's gain."""
        lists, divisors = self._lists(gains)
        slopes = np.zeros((2, len(self) + 1))
        for side, each in enumerate(lists):
            slopes[side, self._slots[side]] = self._formula.slope(each) / divisors[:, None]
        return slopes[:, :-1]

    def influence(self, gains: Floats) -> Floats:
        """How far each pair can move the difference. It is above 0 for all, and its mean is 1."""
        baseline, other = self.slopes(gains)
        gaps = other - baseline
        if self._formula.divisor in ("relevant", "ideal"):
            # A higher gain also raises the divisor, which shrinks whatever lead a run has on that query.
            lists, divisors = self._lists(gains)
            leads = (self._formula.total(lists[1]) - self._formula.total(lists[0])) / divisors
            usual_discount = discounted(np.ones(self._slots.shape[-1])) / self._slots.shape[-1]
            rise = _IN_THE_IDEAL * usual_discount if self._formula.divisor == "ideal" else 1
            gaps -= rise * (leads / divisors)[self.query]
        gaps = np.abs(gaps)
        return np.asarray((1 - _FLOOR) * gaps / gaps.mean() + _FLOOR if gaps.any() else gaps + 1, np.float64)

    def _lists(self, gains: Gains) -> tuple[list[Gains], Gains]:
        padded = np.concatenate([gains, np.zeros((*gains.shape[:-1], 1), gains.dtype)], axis=-1)
        lists = [padded.take(slots, axis=-1) for slots in self._slots]
        kind = self._formula.divisor
        if kind in ("one", "depth"):
            return lists, np.full(self.queries, self.metric.depth if kind == "depth" else 1, gains.dtype)
        pooled = [lists[0], lists[1] * self._is_only_in_other]
        if kind == "relevant":
            divisors = sum(each.sum(axis=-1) for each in pooled) + self._unlisted_totals
            divisors = divisors.clip(max=self.metric.depth if self.metric.settings.get("norm") == "min" else np.inf)
        else:
            unlisted = np.broadcast_to(self._best_unlisted, (*gains.shape[:-1], *self._best_unlisted.shape))
            lowest_first = -np.concatenate([*pooled, unlisted], axis=-1, dtype=gains.dtype)
            lowest_first.sort(axis=-1)
            divisors = -discounted(lowest_first[..., : self.metric.k])
        return lists, np.where(divisors > 0, divisors, 1)

    @cached_property
    def _is_only_in_other(self) -> Mask:
        return np.asarray(np.append(self.side == 1, False)[self._slots[1]], np.bool_)

    @cached_property
    def _unlisted(self) -> tuple[Codes, Floats]:
        """The query and the gain of each judged pair that gains something and that neither run lists."""
        grades = self.collection.grades
        gains = self.gains_of(grades.values)
        rows = (gains > 0) & (positions(grades.keys, self.keys) < 0)
        return (grades.keys[rows] // len(self.collection.items)).astype(np.int32), gains[rows]

    @cached_property
    def _unlisted_totals(self) -> Floats:
        return np.bincount(*self._unlisted, minlength=self.queries).astype(np.float64)

    @cached_property
    def _best_unlisted(self) -> Floats:
        query, gains = self._unlisted
        order = np.lexsort((-gains, query))
        rank = ranks_within(query[order])
        in_top = rank <= self.metric.depth
        best = np.zeros((self.queries, rank[in_top].max(initial=0)))
        best[query[order][in_top], rank[in_top] - 1] = gains[order][in_top]
        return best
