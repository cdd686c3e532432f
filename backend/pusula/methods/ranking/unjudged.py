"""What two runs would score if their unjudged items were good ones.

Labels are usually collected for the lists of one model. Every other model then lists items that have no grade, and
those count as misses.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pusula.methods.ranking.judged import JudgedRun
from pusula.methods.ranking.lists import NO_TIME, Codes, Floats, GroundTruth, Ints, Run, ranks_within
from pusula.methods.ranking.metrics import Metric, accuracy, accuracy_parts, over

_HALF = 0.5
_NEARLY_ALL = 0.9
# Labels for the top few items of each list are labels for the list, even if a metric looks much deeper.
_SHORTEST_HEAD = 3
_USUAL_DEPTH = 10


@dataclass(frozen=True)
class GradedLists:
    """Where a run lists the items that have a grade of 0 or more. It is far smaller than the run."""

    truth: GroundTruth
    query: Codes
    rank: Codes
    grade: Floats
    # The length of each query's list.
    lengths: Ints

    @classmethod
    def of(cls, lists: JudgedRun) -> "GradedLists":
        known = lists.grade >= 0
        return cls(lists.truth, lists.query[known], lists.rank[known], lists.grade[known], lists.lengths)

    def unjudged(self, depth: float) -> int:
        return int(np.minimum(self.lengths, depth).sum() - (self.rank <= depth).sum())

    def judged_share(self, depth: float) -> float:
        return float((self.rank <= depth).sum() / max(np.minimum(self.lengths, depth).sum(), 1))

    def has_rejections(self, depth: float) -> bool:
        return not self.truth.is_relevant(self.grade[self.rank <= depth]).all()

    @cached_property
    def head(self) -> int:
        """The depth down to which nearly all of the listed items are judged."""
        longest = int(self.lengths.max(initial=0))
        judged = np.bincount(self.rank, minlength=longest + 1)[1:].cumsum()
        lists_reaching = np.bincount(self.lengths)[::-1].cumsum()[::-1][1:]
        depths = np.flatnonzero(judged >= _NEARLY_ALL * lists_reaching.cumsum()) + 1
        return int(depths.max(initial=0))


def depth_in_doubt(metric: Metric, winner: GradedLists, loser: GradedLists) -> float:
    """How far down the lists unjudged items could have decided the comparison. 0 if they could not.

    In a sparse ground truth, such as held-out ratings, nearly every item is unjudged, and hitting a judged one is what
    the models compete at. There it is 0 too.
    """
    depth = max(_labelled_depth(lists, metric.depth) for lists in (winner, loser))
    return depth if winner.unjudged(depth) or loser.unjudged(depth) else 0


def _labelled_depth(lists: GradedLists, k: float) -> float:
    """The depth to which someone set out to label these lists, or others like them."""
    if lists.judged_share(k) >= _HALF:
        return k
    has_labelled_head = lists.head >= _SHORTEST_HEAD and lists.has_rejections(lists.head)
    return min(k, max(lists.head, _USUAL_DEPTH)) if has_labelled_head or lists.truth.is_pool else 0


@dataclass(frozen=True)
class Gaps:
    """The unjudged items of two runs, down to `depth`. Each method gives the winner's values, then the loser's."""

    metric: Metric
    winner: GradedLists
    loser: GradedLists
    depth: float

    def readings(self) -> Iterator[tuple[Floats, Floats]]:
        """The ways of grading them under which the winner must still win."""
        yield self.as_good_items()
        # So little is known of such a run that even its first items may be better than the winner's.
        if self.loser.judged_share(self.depth) < _HALF:
            yield self._values(np.full(len(self.winner.lengths), self.winner.truth.grade.max()))
        # Skipping unjudged items can flatter the run that has more of them.
        if self.metric.skips_unjudged:
            yield self.as_misses()

    def as_misses(self) -> tuple[Floats, Floats]:
        return self._values(np.zeros(len(self.winner.lengths)))

    def as_good_items(self) -> tuple[Floats, Floats]:
        """For a metric that only counts hits, the generous grade is the chance of a hit."""
        truth = self.winner.truth
        if self.metric.reads_grades:
            return self._values(self._generous(truth.grade, self.winner.grade))
        of_truth, of_winner = (truth.is_relevant(each.grade).astype(np.float64) for each in (truth, self.winner))
        chance = self._generous(of_truth, of_winner)
        all_hits = self._filled(np.full(len(chance), truth.grade.max()))
        all_misses = self._filled(np.zeros(len(chance)))
        winner, loser = (
            _expected(self.metric.on_all_items, chance, *each) for each in zip(all_hits, all_misses, strict=True)
        )
        return winner, loser

    def _generous(self, of_truth: Floats, of_winner: Floats) -> Floats:
        """For each query, the grade halfway between its top grade and the mean of the winner's judged items."""
        truth = self.winner.truth
        queries = len(truth.queries)
        in_top = self.winner.rank <= self.depth
        judged = np.bincount(self.winner.query[in_top], minlength=queries)
        totals = np.bincount(self.winner.query[in_top], of_winner[in_top], queries)
        mean = np.where(judged > 0, totals / np.maximum(judged, 1), totals.sum() / max(judged.sum(), 1))
        top = np.zeros(queries)
        np.maximum.at(top, truth.query, of_truth)
        # Labels on the winner's own list cannot show that nothing better exists. The more of a query's labels are
        # there, the nearer its top grade moves to the top of the scale.
        own_share = judged / np.maximum(np.bincount(truth.query, minlength=queries), 1)
        top += own_share * (top.max() - top)
        return np.asarray((top + mean) / 2, np.float64)

    def _values(self, grade: Floats) -> tuple[Floats, Floats]:
        winner, loser = (accuracy(self.metric.on_all_items, lists) for lists in self._filled(grade))
        return winner, loser

    def _filled(self, grade: Floats) -> list[JudgedRun]:
        """With each query's unjudged items at its `grade`. They join the ground truth, and so its ideal lists."""
        pair = (self.winner, self.loser)
        slots = [_unjudged_slots(lists, self.depth) for lists in pair]
        truth = _extended(self.winner.truth, np.concatenate([query for query, _ in slots]), grade)
        return [_judged(truth, lists, query, rank, grade) for lists, (query, rank) in zip(pair, slots, strict=True)]


def _expected(metric: Metric, chance: Floats, all_hits: JudgedRun, all_misses: JudgedRun) -> Floats:
    """Both cases share one divisor. Otherwise a run's recall would be 1 whenever the other's items are misses."""
    with_hits, divisors = accuracy_parts(metric, all_hits)
    with_misses, _ = accuracy_parts(metric, all_misses)
    return over(chance * with_hits + (1 - chance) * with_misses, divisors, 0.0)


def _unjudged_slots(lists: GradedLists, depth: float) -> tuple[Codes, Codes]:
    """The query and the rank of each."""
    sizes = np.minimum(lists.lengths, depth).astype(np.int64)
    query = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    in_top = lists.rank <= depth
    is_unjudged = np.ones(len(query), np.bool_)
    is_unjudged[(sizes.cumsum() - sizes)[lists.query[in_top]] + lists.rank[in_top] - 1] = False
    return query[is_unjudged], ranks_within(query)[is_unjudged]


def _extended(truth: GroundTruth, added: Codes, grade: Floats) -> GroundTruth:
    """With one more item for each query in `added`. Accuracy needs only grades, so items lose their ids."""
    query = np.concatenate([truth.query, added])
    return replace(
        truth,
        query=query,
        item=np.zeros_like(query),
        grade=np.concatenate([truth.grade, grade[added]]),
        timestamp=np.full(len(query), NO_TIME),
    )


def _judged(truth: GroundTruth, lists: GradedLists, added: Codes, added_rank: Codes, grade: Floats) -> JudgedRun:
    query = np.concatenate([lists.query, added])
    rank = np.concatenate([lists.rank, added_rank])
    grades = np.concatenate([lists.grade, grade[added]])
    order = np.lexsort((rank, query))
    run = Run(truth.queries, truth.items, query[order], np.zeros_like(query), rank[order], np.zeros(len(query), bool))
    return JudgedRun(truth, run, np.arange(len(truth.queries), dtype=np.int32), np.arange(len(query)), grades[order])
