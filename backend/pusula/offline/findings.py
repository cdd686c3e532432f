"""Say when the best run depends on the metric or on the cut-off."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby

import numpy as np

from pusula import phrasing
from pusula.offline.results import Finding
from pusula.offline.scoring import ScoredRun
from pusula.ranking.lists import Floats
from pusula.ranking.metrics import Metric
from pusula.stats.paired import compare_weighted
from pusula.stats.procedure import ALPHA

_CERTAINTY = {True: "Both leads are significant.", False: "At least one of the leads could be chance."}


@dataclass(frozen=True)
class Contest:
    """Every run's values on one metric."""

    values: Mapping[str, Floats]
    weights: Floats | None = None

    @property
    def leader(self) -> str | None:
        """None when first place is shared."""
        (best, name), (second, _) = sorted(
            ((np.average(v, weights=self.weights), n) for n, v in self.values.items()), reverse=True
        )[:2]
        return name if best - second > 1e-12 else None

    def beats(self, run: str, rival: str) -> bool:
        """A leader was picked from the data, so the test allows for every pair of runs."""
        weights = np.ones(len(self.values[run])) if self.weights is None else self.weights
        difference = compare_weighted(self.values[rival], self.values[run], weights)
        pairs = len(self.values) * (len(self.values) - 1) // 2
        is_significant = difference.p is not None and difference.p * pairs < ALPHA
        return (is_significant or difference.is_unanimous) and (difference.diff or 0) > 0


def find_conflicts(runs: Mapping[str, ScoredRun], metrics: Sequence[Metric]) -> list[Finding]:
    if len(runs) < 2:
        return []
    return [*_between_metrics(runs, metrics), *_between_cutoffs(runs)]


def _between_metrics(runs: Mapping[str, ScoredRun], metrics: Sequence[Metric]) -> list[Finding]:
    led: dict[str, list[tuple[Metric, Contest]]] = {}
    for metric in metrics:
        if metric.measure.accuracy:
            contest = Contest({name: run.values[metric.name] for name, run in runs.items()}, _weights(runs))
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


def _weights(runs: Mapping[str, ScoredRun]) -> Floats | None:
    return next(iter(runs.values())).weights


def _meaning(one: str, ours: Sequence[Metric], other: str, theirs: Sequence[Metric]) -> str:
    our_measures, their_measures = ({metric.measure.name for metric in led} for led in (ours, theirs))
    if our_measures & their_measures:
        return "the answer depends on the cut-off or the convention"
    if "MRR" in our_measures and their_measures & {"MAP", "P", "R"}:
        return f"with {one} the first hit came earlier, and later ones were lost"
    return f"{one} {ours[0].measure.lead_means}, while {other} {theirs[0].measure.lead_means}"


def _between_cutoffs(runs: Mapping[str, ScoredRun]) -> list[Finding]:
    findings, doubtful = [], {}
    for family, curve in next(iter(runs.values())).curves.items():
        shared = [k for k in curve if all(k in run.curves[family] for run in runs.values())]
        contests = {
            k: Contest({name: run.curves[family][k] for name, run in runs.items()}, _weights(runs)) for k in shared
        }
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
