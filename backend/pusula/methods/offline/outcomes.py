"""When one run is better than another. Every offline comparison gets its outcome here."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy

from pusula.methods.offline.results import OfflineOutcome, Test
from pusula.methods.ranking.lists import Floats
from pusula.methods.ranking.metrics import Metric
from pusula.methods.ranking.unjudged import Gaps, GradedLists, depth_in_doubt
from pusula.methods.stats.difference import Difference
from pusula.methods.stats.paired import compare_weighted, randomisation_p, wins_ties_losses
from pusula.methods.stats.procedure import ALPHA

RESAMPLES = 10_000

# 1 if a run is significantly above the other, −1 if it is below, and else 0.
Sign = Literal[-1, 0, 1]
# The queries that a run wins, ties and loses.
WinsTiesLosses = tuple[int, int, int]


@dataclass(frozen=True, kw_only=True)
class PairedTest:
    kind: Test = "t"
    seed: int = 0
    alpha: float = ALPHA
    # For each query; None if all count alike.
    weights: Floats | None = None

    def compare(self, baseline: Floats, other: Floats) -> tuple[Difference, WinsTiesLosses]:
        """On the queries that have a weight, and a value for both runs."""
        weights = np.ones(len(other)) if self.weights is None else self.weights
        known = ~(np.isnan(baseline) | np.isnan(other)) & (weights > 0)
        baseline, other, weights = (each[known] for each in (baseline, other, weights))
        difference = compare_weighted(baseline, other, weights, self.alpha)
        if self.kind == "randomisation":
            p = randomisation_p(baseline * weights, other * weights, RESAMPLES, self.seed)
            difference = replace(difference, p=p, p_adjusted=p)
        return difference, wins_ties_losses(baseline, other)

    def sign(self, baseline: Floats, other: Floats, comparisons: int = 1) -> Sign:
        """With Bonferroni's correction for so many `comparisons`."""
        difference, record = self.compare(baseline, other)
        p = None if difference.p is None else difference.p * comparisons
        return self.sign_of(difference.diff, p, record, comparisons)

    def sign_of(self, diff: float | None, p_adjusted: float | None, record: WinsTiesLosses, comparisons: int) -> Sign:
        """There is no p if every query differs by the same amount, or one has most of the weight.

        A sign test then decides.
        """
        if not diff:
            return 0
        if p_adjusted is None:
            wins, _, losses = record
            against = losses if diff > 0 else wins
            p_adjusted = comparisons * 2 * float(scipy.special.bdtr(against, wins + losses, 0.5))
        if not p_adjusted < self.alpha:
            return 0
        return 1 if diff > 0 else -1


def outcome_of(
    sign: Sign, metric: Metric, baseline: GradedLists | None, other: GradedLists | None, test: PairedTest
) -> OfflineOutcome:
    """The outcome for `other`. The lists are None where the ground truth lists only relevant items."""
    if not sign or not metric.measure.accuracy:
        return "unclear"
    if baseline and other:
        winner, loser = (other, baseline) if sign > 0 else (baseline, other)
        if not _holds(metric, winner, loser, test):
            return "unsettled"
    return "better" if sign > 0 else "worse"


def may_hide_a_gain(metric: Metric, baseline: GradedLists, other: GradedLists, test: PairedTest) -> bool:
    """Whether `other` would be significantly better if the unjudged items were good ones."""
    if not (depth := depth_in_doubt(metric, baseline, other)):
        return False
    return test.sign(*Gaps(metric, baseline, other, depth).as_good_items()) > 0


def _holds(metric: Metric, winner: GradedLists, loser: GradedLists, test: PairedTest) -> bool:
    """Whether the winner still wins if the unjudged items are good ones."""
    if not (depth := depth_in_doubt(metric, winner, loser)):
        return True
    return all(test.sign(*values) < 0 for values in Gaps(metric, winner, loser, depth).readings())
