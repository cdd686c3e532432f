"""Which versions of the ground truth, runs and reported scores an experiment uses."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from pusula import phrasing
from pusula.data.store import datasets
from pusula.data.store.datasets import Dataset, Label, split_reference
from pusula.errors import InputError, suggestion
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.ranking.metrics import SummedMeasure
from pusula.methods.ranking.names import canonical_name, parse_metric


@dataclass(frozen=True)
class OfflineSources:
    truth: Dataset | None = None
    # Each variant's run, or else its reported scores.
    results: dict[str, Dataset] = field(default_factory=dict)
    # Each variant's scores on other metrics, where it has no run; and the ground truth's training side.
    reported: dict[str, list[Dataset]] = field(default_factory=dict)
    training: Dataset | None = None
    notes: list[str] = field(default_factory=list)
    # What keeps the experiment from being analysed. At registration it is only a warning.
    error: str | None = None

    @property
    def of_verdict(self) -> list[Dataset]:
        return [each for each in (self.truth, *self.results.values()) if each]

    @property
    def used(self) -> list[Dataset]:
        others = (dataset for each in self.reported.values() for dataset in each)
        return list({d.id: d for d in (self.truth, self.training, *self.results.values(), *others) if d}.values())


def find_sources(connection: sa.Connection, spec: ExperimentSpec) -> OfflineSources:
    """A version named by hand comes first, then one that an earlier analysis pinned, then the newest."""
    if spec.offline is None:
        return OfflineSources()
    name, truth_version = split_reference(spec.offline.truth)
    stored = datasets.named(connection, name)
    pinned = datasets.pinned(connection, spec.key)
    metric = canonical_name(spec.offline.metric)

    def choose(labels: list[Label], version: int | None) -> Dataset | None:
        candidates = [
            d for label in labels for d in reversed(stored) if d.label == label and version in (None, d.version)
        ]
        return min(
            (d for d in candidates if d.id in pinned),
            key=lambda d: pinned[d.id],
            default=next(iter(candidates), None),
        )

    reported = sorted({dataset.metric for dataset in stored if dataset.kind == "scores"})
    fault = _why_not_computable(metric)
    if fault and metric not in reported:
        known = f" Reported for {name}: {', '.join(reported)}.{suggestion(metric, reported)}" if reported else ""
        return OfflineSources(error=f"{fault} If it was computed elsewhere, import its scores.{known}")

    truth = None if fault else choose([Label("truth", name)], truth_version)
    if truth_version is not None and truth is None and any(dataset.kind == "truth" for dataset in stored) and not fault:
        return OfflineSources(error=f'The ground truth "{name}" has no version {truth_version}.')
    results = {}
    others = {}
    waiting = []
    for variant in spec.variants:
        model, version = split_reference(variant.model or variant.name)
        labels = [*([Label("run", name, model)] if truth else []), Label("scores", name, model, metric)]
        if found := choose(labels, version):
            results[variant.name] = found
            more = (choose([Label("scores", name, model, m)], None) for m in reported if m != metric)
            others[variant.name] = [dataset for dataset in more if dataset and found.kind == "scores"]
        elif choose(labels, None):
            return OfflineSources(error=f'The model "{model}" has no version {version} on {name}.')
        else:
            waiting.append(model)

    uses_runs = any(dataset.kind == "run" for dataset in results.values())
    truth_used = truth if uses_runs else None
    sides = (d for d in stored if d.kind == "training" and truth_used and d.digest == truth_used.details.training)
    sources = OfflineSources(truth_used, results, others, next(sides, None))
    if truth_used and truth_used.details.clicks:
        sources.notes.extend(truth_used.details.clicks.warnings(spec.key))
    if waiting and truth is None and not reported:
        sources.notes.append(f'No ground truth "{name}" is stored, so there is no offline result.')
    elif waiting:
        lacking = "no run" if truth and not reported else f"no run with a ground truth, and no {metric} score,"
        sources.notes.append(f'There is {lacking} under "{name}" for {phrasing.listing(list(dict.fromkeys(waiting)))}.')
    newest = datasets.newest(stored)
    for dataset in sources.used:
        if dataset in (truth_used, *results.values()) and (latest := newest[dataset.label]) != dataset:
            sources.notes.append(
                f"This experiment keeps to {dataset.reference}. "
                f"To use {latest.reference}, name that version in its definition."
            )
    return sources


def _why_not_computable(metric: str) -> str | None:
    try:
        measure = parse_metric(metric).measure
    except InputError as error:
        return f"offline.metric: {error}"
    if isinstance(measure, SummedMeasure) and measure.accuracy:
        return None
    return f"offline.metric: {metric} describes lists without saying which are better, so it cannot pick a winner."
