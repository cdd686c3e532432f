"""Whether two ground truths order the same runs alike."""

from collections.abc import Mapping
from dataclasses import dataclass

from pusula.offline.findings import Contest
from pusula.offline.scoring import score_run
from pusula.ranking.judged import judge_run
from pusula.ranking.lists import Floats, GroundTruth, Run
from pusula.ranking.metrics import Metric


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
        self._name, self._truth = name, truth
        self._metrics = [metric]
        # One that judges a sample of the items, good and bad, is often read on that sample alone.
        if truth.has_rejections and "judged" not in metric.settings:
            self._metrics.append(Metric(metric.measure, metric.k, {**metric.settings, "judged": "only"}))
        self._values: dict[str, Mapping[str, Floats]] = {}

    def add(self, name: str, run: Run) -> None:
        self._values[name] = score_run(judge_run(self._truth, run), self._metrics).values

    def agreements(self, truth: str, metric: str, values: Mapping[str, Floats]) -> list[Agreement]:
        """The reading on judged items is given only where it settles a difference that was in doubt."""
        first = Contest({run: values[run] for run in self._values})
        plain, *judged = (
            _agreement(
                (truth, self._name), (metric, m.name), first, Contest({r: v[m.name] for r, v in self._values.items()})
            )
            for m in self._metrics
        )
        in_doubt = not plain.opposite_winners and plain.orders[0][0] != plain.orders[1][0]
        return [*(each for each in judged if in_doubt and each.opposite_winners), plain]


def _agreement(truths: tuple[str, str], metrics: tuple[str, str], one: Contest, other: Contest) -> Agreement:
    from scipy.stats import kendalltau  # Slow to load, and most commands never need it.

    means: list[Mapping[str, float]] = [{run: float(c.values[run].mean()) for run in one.values} for c in (one, other)]
    orders = [sorted(each, key=each.__getitem__, reverse=True) for each in means]
    varies = all(len(set(each.values())) > 1 for each in means)
    tau = float(kendalltau(*(list(each.values()) for each in means)).statistic) if varies else None
    first, second = one.leader, other.leader
    opposite = bool(first and second and one.beats(first, second) and other.beats(second, first))
    sides = [f"{truth} ({metric})" for truth, metric in zip(truths, metrics, strict=True)]
    if opposite:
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
