"""Whether two ground truths order the same runs alike."""

from collections.abc import Mapping
from dataclasses import dataclass

import scipy

from pusula.methods.offline.findings import MetricValues
from pusula.methods.offline.outcomes import PairedTest
from pusula.methods.offline.scoring import ScoredRun, checked, score_run
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.lists import GroundTruth, Run
from pusula.methods.ranking.metrics import Metric


@dataclass(frozen=True)
class Agreement:
    """Each pair holds the first ground truth's, then the second's."""

    truths: tuple[str, str]
    metrics: tuple[str, str]
    orders: tuple[list[str], list[str]]
    kendall_tau: float | None
    opposite_winners: bool
    message: str


class SecondTruth:
    """Is shown the runs one at a time, and then compares its order with another ground truth's."""

    def __init__(self, name: str, truth: GroundTruth, metric: Metric) -> None:
        self._name = name
        self._truth = truth
        self._metrics = [metric]
        # One that judges a sample of the items, good and bad, is often read on that sample alone.
        if truth.has_rejections and "judged" not in metric.settings:
            self._metrics.append(metric.on_judged_items)
        self._scored: dict[str, ScoredRun] = {}

    @property
    def mismatches(self) -> list[str]:
        return [f"On {self._name}, {run.mismatch}" for run in self._scored.values() if run.mismatch]

    def add(self, name: str, run: Run) -> None:
        lists = judge_run(self._truth, run)
        self._scored[name] = checked(name, lists, score_run(lists, self._metrics))

    def agreements(self, truth: str, metric: Metric, scored: Mapping[str, ScoredRun]) -> list[Agreement]:
        """The reading on judged items is given only where it settles a difference that was in doubt."""
        names = [name for name, run in self._scored.items() if not (run.mismatch or scored[name].mismatch)]
        if len(names) < 2:
            return []

        def contest(on: Metric, runs: Mapping[str, ScoredRun]) -> MetricValues:
            values = {name: runs[name].values[on.name] for name in names}
            return MetricValues(on, values, {name: runs[name].graded for name in names}, PairedTest())

        first = contest(metric, scored)
        plain, *judged = (_agreement((truth, self._name), first, contest(m, self._scored)) for m in self._metrics)
        in_doubt = not plain.opposite_winners and plain.orders[0][0] != plain.orders[1][0]
        return [*(each for each in judged if in_doubt and each.opposite_winners), plain]


def _agreement(truths: tuple[str, str], one: MetricValues, other: MetricValues) -> Agreement:
    means: list[Mapping[str, float]] = [{run: float(c.values[run].mean()) for run in one.values} for c in (one, other)]
    orders = [sorted(each, key=each.__getitem__, reverse=True) for each in means]
    varies = all(len(set(each.values())) > 1 for each in means)
    tau = float(scipy.stats.kendalltau(*(list(each.values()) for each in means)).statistic) if varies else None
    metrics = one.metric.name, other.metric.name
    first = one.leader
    second = other.leader
    opposite = bool(first and second and one.beats(first, second) and other.beats(second, first))
    sides = [f"{truth} ({metric})" for truth, metric in zip(truths, metrics, strict=True)]
    unsettled = [side for side, each in zip(sides, (one, other), strict=True) if each.highest and not each.leader]
    if unsettled:
        message = (
            f"First place on {' and on '.join(unsettled)} is unsettled: it may come from items that have no grade."
        )
        message += "".join(
            f" {run} leads on {side}." for run, side in zip((first, second), sides, strict=True) if run is not None
        )
    elif opposite:
        message = (
            f"The two ground truths pick opposite winners: {first} wins on {sides[0]}, "
            f"and {second} wins on {sides[1]}. Both leads are significant."
        )
    elif first is None or second is None:
        message = f"First place is shared on {sides[0] if first is None else sides[1]}."
    elif first != second:
        message = (
            f"The two ground truths put different runs first: {first} leads on {sides[0]}, "
            f"and {second} on {sides[1]}. At least one of the leads could be chance."
        )
    else:
        rest = "in the same order" if orders[0] == orders[1] else "though the order below it differs"
        message = f"Both {sides[0]} and {sides[1]} put {first} first, {rest}."
    return Agreement(truths, metrics, (orders[0], orders[1]), tau, opposite, message)
