"""Say when the best run depends on the metric or on the cut-off."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, groupby

import numpy as np

from pusula import phrasing
from pusula.methods.offline.outcomes import PairedTest, outcome_of
from pusula.methods.offline.results import Finding, OfflineOutcome
from pusula.methods.offline.scoring import ScoredRun
from pusula.methods.ranking.lists import Floats
from pusula.methods.ranking.metrics import Metric
from pusula.methods.ranking.unjudged import GradedLists

_CERTAINTY = {True: "Both leads are significant.", False: "At least one of the leads could be chance."}


@dataclass(frozen=True)
class MetricValues:
    """Every run's values on one metric."""

    metric: Metric
    values: Mapping[str, Floats]
    graded: Mapping[str, GradedLists | None]
    test: PairedTest

    @cached_property
    def highest(self) -> str | None:
        """The run with the highest mean. None when first place is shared."""
        means = ((np.average(values, weights=self.test.weights), name) for name, values in self.values.items())
        (best, name), (second, _) = sorted(means, reverse=True)[:2]
        return name if best - second > 1e-12 else None

    @cached_property
    def leader(self) -> str | None:
        """The highest run, unless its lead over any other is unsettled."""
        first = self.highest
        if first is None or self.graded[first] is None:
            return first
        rivals = (name for name in self.values if name != first)
        return None if any(self._outcome(first, rival, 1) == "unsettled" for rival in rivals) else first

    def beats(self, run: str, rival: str) -> bool:
        """A leader was picked from the data, so the test allows for every pair of runs."""
        return self._outcome(run, rival, len(self.values) * (len(self.values) - 1) // 2) == "better"

    def _outcome(self, run: str, rival: str, comparisons: int) -> OfflineOutcome:
        sign = self.test.sign(self.values[rival], self.values[run], comparisons)
        return outcome_of(sign, self.metric, self.graded[rival], self.graded[run], self.test)


def find_conflicts(
    runs: Mapping[str, ScoredRun], metrics: Sequence[Metric], test: PairedTest, *, judged_only: bool
) -> list[Finding]:
    runs = {name: run for name, run in runs.items() if not run.mismatch}
    if len(runs) < 2:
        return []
    graded = {name: run.graded for name, run in runs.items()}

    def contest(metric: Metric, values: Mapping[str, Floats]) -> MetricValues:
        return MetricValues(metric.on_judged_items if judged_only else metric, values, graded, test)

    deciding = [metric for metric in metrics if metric.measure.accuracy]
    by_metric = [(m, contest(m, {name: run.values[m.name] for name, run in runs.items()})) for m in deciding]
    families = {metric.family: metric for metric in deciding}
    by_cutoff = {
        family: {
            k: contest(replace(families[family], k=k), {name: run.curves[family][k] for name, run in runs.items()})
            for k in curve
            if all(k in run.curves[family] for run in runs.values())
        }
        for family, curve in next(iter(runs.values())).curves.items()
    }
    return [*_between_metrics(by_metric), *_between_cutoffs(by_cutoff)]


def _have_one_highest(contests: Iterable[MetricValues]) -> bool:
    """Then there is no conflict, and no lead needs a test."""
    return len({contest.highest for contest in contests} - {None}) < 2


def _between_metrics(contests: Sequence[tuple[Metric, MetricValues]]) -> list[Finding]:
    if _have_one_highest(contest for _, contest in contests):
        return []
    led: dict[str, list[tuple[Metric, MetricValues]]] = {}
    for metric, contest in contests:
        if contest.leader is not None:
            led.setdefault(contest.leader, []).append((metric, contest))
    findings = []
    # The run that leads on MRR goes first, so that its story can be told from its side.
    leaders = sorted(led, key=lambda run: all(metric.measure.name != "MRR" for metric, _ in led[run]))
    for one, other in combinations(leaders, 2):
        ours, theirs = ([metric for metric, _ in led[run]] for run in (one, other))
        decided = all(any(c.beats(a, b) for _, c in led[a]) for a, b in ((one, other), (other, one)))
        message = (
            f"{one} leads on {phrasing.listing([m.name for m in ours])}, but {other} leads on "
            f"{phrasing.listing([m.name for m in theirs])}: {_meaning(one, ours, other, theirs)}."
        )
        findings.append(Finding("metrics", decided, f"{message} {_CERTAINTY[decided]}"))
    return findings


def _meaning(one: str, ours: Sequence[Metric], other: str, theirs: Sequence[Metric]) -> str:
    our_measures, their_measures = ({metric.measure.name for metric in led} for led in (ours, theirs))
    if our_measures & their_measures:
        return "the answer depends on the cut-off or the convention"
    if "MRR" in our_measures and their_measures & {"MAP", "P", "R"}:
        return f"with {one} the first hit came earlier, and later ones were lost"
    return f"{one} {ours[0].measure.lead_means}, while {other} {theirs[0].measure.lead_means}"


def _between_cutoffs(families: Mapping[str, Mapping[int, MetricValues]]) -> list[Finding]:
    findings = []
    doubtful = {}
    for family, contests in families.items():
        if _have_one_highest(contests.values()):
            continue
        leaders = {k: leader for k, contest in contests.items() if (leader := contest.leader) is not None}
        stretches = [(leader, list(ks)) for leader, ks in groupby(leaders, leaders.__getitem__)]
        if len(stretches) < 2:
            continue
        told = ", then ".join(f"{run} at k = {', '.join(map(str, ks))}" for run, ks in stretches)
        if any(
            any(contests[k].beats(a, b) for k in a_ks) and any(contests[k].beats(b, a) for k in b_ks)
            for (a, a_ks), (b, b_ks) in combinations(stretches, 2)
            if a != b
        ):
            message = f"The winner on {family} changes with k: {told}. {_CERTAINTY[True]}"
            findings.append(Finding("cutoff", True, message))
        else:
            doubtful[family] = told
    if doubtful:
        # Close runs trade places on every metric, so one example stands for them all.
        family, told = list(doubtful.items())[-1]
        example = f"on {family}, {told}" if len(doubtful) > 1 else told
        message = f"The leader on {phrasing.listing(list(doubtful))} changes with k: {example}. {_CERTAINTY[False]}"
        findings.append(Finding("cutoff", False, message))
    return findings
