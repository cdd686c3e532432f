"""How often each offline metric has pointed the way that users then went."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import scipy

from pusula import phrasing
from pusula.methods.ranking.lists import Floats
from pusula.methods.stats.difference import Interval
from pusula.methods.stats.resplit import wilson
from pusula.methods.verdicts.sides import Outcome

FEWEST_FOR_RATES = 10
FEWEST_FOR_A_BEST = 20
_RESAMPLES = 4000
# Higher than 0.95, because the candidate is the best of several and the bootstrap runs narrow on few experiments.
_CERTAINTY = 0.99


@dataclass(frozen=True)
class OnlineResult:
    lift: float
    outcome: Outcome


@dataclass(frozen=True)
class Observation:
    """One experiment: the pair of variants that decided its verdict. A positive lift is always a gain."""

    experiment: str
    offline: dict[str, float]
    online: dict[str, OnlineResult]
    # For each online metric that has one, the standard error of ln(1 + lift).
    errors: dict[str, float] = field(default_factory=dict)
    # The variant, if it was set against the control.
    variant: str | None = None


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """Rates are missing under 10 decided experiments."""

    metric: str
    right: int
    decided: int
    # How many of the same experiments "the treatment always wins" got right.
    baseline_right: int
    rate: float | None
    interval: Interval | None
    # Over every experiment that has both lifts, decided or not.
    kendall_tau: float | None
    # The mean online lift given up, in each decided experiment, by doing what this metric said.
    lift_lost: float | None

    def describe(self, online: str) -> str:
        rate = (
            ""
            if self.interval is None
            else f" ({phrasing.percent(self.interval[0])} to {phrasing.percent(self.interval[1])})"
        )
        return (
            f"{self.metric} pointed the same way as {online} in {self.right} of "
            f"{phrasing.count(self.decided, 'decided experiment')}{rate}; "
            f'"the treatment always wins" got {self.baseline_right} right.'
        )


@dataclass(frozen=True, kw_only=True)
class MetricRecord:
    online_metric: str
    experiments: int
    decided: int
    standing: Literal["counts_only", "provisional", "established"]
    best: str | None
    predictors: list[Predictor]
    summary: str


def track_record(observations: Sequence[Observation], online: str) -> MetricRecord:
    usable = [each for each in observations if online in each.online and each.offline]
    lifts = np.array([each.online[online].lift for each in usable])
    is_decided = np.array([each.online[online].outcome in (Outcome.BETTER, Outcome.WORSE) for each in usable], np.bool_)
    names = sorted({name for each in usable for name in each.offline})
    offline = {name: np.array([each.offline.get(name, np.nan) for each in usable]) for name in names}
    predictors = [_predictor(name, offline[name], lifts, is_decided) for name in names]
    decided = int(is_decided.sum())
    if decided < FEWEST_FOR_RATES:
        summary = f"On {online}, too few experiments are decided to compare offline metrics ({decided} so far)."
        return MetricRecord(
            online_metric=online,
            experiments=len(usable),
            decided=decided,
            standing="counts_only",
            best=None,
            predictors=predictors,
            summary=summary,
        )

    predictors.sort(key=lambda each: -(each.interval[0] if each.interval else -1))
    best = None
    summary = f"With {decided} experiments decided on {online}, the order of the offline metrics is provisional."
    if decided >= FEWEST_FOR_A_BEST:
        rated = {each.metric: offline[each.metric][is_decided] for each in predictors if each.rate is not None}
        first = predictors[0]
        if first.decided >= FEWEST_FOR_A_BEST and _is_above_all(first.metric, rated, lifts[is_decided]):
            best = first.metric
        summary = (
            f"{best} is the offline metric to trust for {online}: it was right {first.right} times in {first.decided}."
            if best
            else f"Over {decided} experiments decided on {online}, no offline metric is clearly the best."
        )
    return MetricRecord(
        online_metric=online,
        experiments=len(usable),
        decided=decided,
        standing="established" if decided >= FEWEST_FOR_A_BEST else "provisional",
        best=best,
        predictors=predictors,
        summary=summary,
    )


def _predictor(name: str, offline: Floats, online: Floats, is_decided: np.ndarray) -> Predictor:
    known = ~np.isnan(offline)
    said = offline[known & is_decided]
    happened = online[known & is_decided]
    right = int((said * happened > 0).sum())
    n = len(said)
    has_rates = n >= FEWEST_FOR_RATES
    tau = float(scipy.stats.kendalltau(offline[known], online[known]).statistic) if has_rates else math.nan
    return Predictor(
        metric=name,
        right=right,
        decided=n,
        baseline_right=int((happened > 0).sum()),
        rate=right / n if has_rates else None,
        interval=wilson(right, n) if has_rates else None,
        kendall_tau=None if math.isnan(tau) else tau,
        lift_lost=float((np.maximum(happened, 0) - happened * (said > 0)).mean()) if has_rates else None,
    )


def _is_above_all(candidate: str, offline: dict[str, Floats], online: Floats) -> bool:
    """A paired bootstrap against each other metric, and against always and never shipping.

    Where most treatments lose, a metric that dislikes everything is often right and still useless.
    """
    rng = np.random.default_rng(0)
    ours = offline[candidate]
    rivals = [lifts for name, lifts in offline.items() if name != candidate]
    for theirs in (*rivals, np.ones(len(online)), -np.ones(len(online))):
        shared = ~(np.isnan(ours) | np.isnan(theirs))
        steps = ((ours * online > 0).astype(int) - (theirs * online > 0))[shared]
        if len(steps) < FEWEST_FOR_RATES:
            return False
        # Each experiment is a win, a tie or a loss, so resampling them is one multinomial draw.
        losses, _, wins = rng.multinomial(len(steps), np.bincount(steps + 1, minlength=3) / len(steps), _RESAMPLES).T
        if (wins > losses).mean() < _CERTAINTY:
            return False
    return True
