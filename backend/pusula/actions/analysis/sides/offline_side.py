"""The offline side of an experiment: its registered metric, and every other that the data gives."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pyarrow as pa

from pusula import phrasing
from pusula.actions.analysis.inputs.inputs import Inputs
from pusula.actions.analysis.inputs.offline_sources import OfflineSources
from pusula.actions.analysis.inputs.stored_lists import (
    QueryValues,
    on_shared_queries,
    stored_run,
    stored_scores,
    stored_truth,
)
from pusula.data.workspace import Workspace
from pusula.methods.definition.spec import Offline
from pusula.methods.offline.scoring import score_run
from pusula.methods.ranking.catalogue import Catalogue, build_catalogue
from pusula.methods.ranking.judged import JudgedRun, judge_run
from pusula.methods.ranking.lists import Floats, Interactions, build_interactions
from pusula.methods.ranking.metrics import Metric, gain_note
from pusula.methods.ranking.names import CORE, bounds_of, canonical_name, is_accuracy, parse_metric
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.sides import OfflineEvidence, Rules

_DEEPEST_IN_GRID = 20
_MOST_ROWS_REMEMBERED = 4_000_000


@dataclass(frozen=True, kw_only=True)
class OfflineSide:
    evidence: OfflineEvidence
    # In the order of the evidence's per-query values.
    queries: pa.Array
    # Every metric and cut-off, the registered one first; and the others at its cut-off or as reported.
    every: dict[str, OfflineEvidence]
    peers: dict[str, OfflineEvidence]
    queries_of: dict[str, pa.Array]
    # These four exist only where there are runs.
    metric: Metric | None = None
    lists: dict[str, JudgedRun] = field(default_factory=dict)
    training: Interactions | None = None
    catalogue: Catalogue | None = None
    notes: list[str]
    # In the data sets behind it.
    rows: int

    def weighted(self, weights_of: Callable[[pa.Array], Floats]) -> "OfflineSide":
        every = {
            name: each.weighted(weights_of(self.queries_of[name])) if each.per_query else each
            for name, each in self.every.items()
        }
        peers = {name: every[name] for name in self.peers}
        return replace(self, evidence=every[self.evidence.rules.metric], every=every, peers=peers)


# The latest used comes last.
_remembered: dict[str, OfflineSide] = {}
_remembering = threading.Lock()


def measure_offline(workspace: Workspace, inputs: Inputs) -> OfflineSide | None:
    spec = inputs.experiment.spec
    sources = inputs.offline
    if spec.offline is None or len(sources.results) < 2:
        return None
    # A worker analyses a running experiment all day, and its pinned runs stay the same.
    key = repr((sources, spec.offline, spec.alpha))
    with _remembering:
        side = _remembered.pop(key, None) or _measure(workspace, spec.offline, spec.alpha, sources)
        _remembered[key] = side
        while _remembered and sum(each.rows for each in _remembered.values()) > _MOST_ROWS_REMEMBERED:
            del _remembered[next(iter(_remembered))]
    return side


def _measure(workspace: Workspace, offline: Offline, alpha: float, sources: OfflineSources) -> OfflineSide:
    name = canonical_name(offline.metric)
    truth = stored_truth(workspace, sources.truth) if sources.truth else None
    metric = parse_metric(name) if truth else None
    scores: dict[str, dict[str, QueryValues | float]] = defaultdict(dict, {name: {}})
    lists = {}
    peers = set()
    notes = []
    for variant, dataset in sources.results.items():
        if truth is None or metric is None or dataset.kind == "scores":
            # Which way another reported metric points is known only for those that we know.
            for reported in (dataset, *(d for d in sources.reported[variant] if is_accuracy(d.metric))):
                scores[reported.metric][variant] = stored_scores(workspace, reported)
                peers.add(reported.metric)
            continue
        lists[variant] = judge_run(truth, stored_run(workspace, dataset))
        core = [Metric(parse_metric(each).measure, metric.k or 10) for each in CORE]
        peers |= {each.name for each in core if each.measure is not metric.measure}
        scored = score_run(lists[variant], [metric, *core], curves=True)
        curves = {
            f"{family}@{k}": v
            for family, curve in scored.curves.items()
            for k, v in curve.items()
            if k <= _DEEPEST_IN_GRID
        }
        for each, values in (curves | scored.values).items():
            scores[each][variant] = QueryValues(truth.queries, values)
        if missing := scored.result.missing:
            notes.append(
                f"{dataset.model} has no list for {missing:,} of {len(truth.queries):,} queries; they score 0."
            )
        if tied := scored.result.tied:
            notes.append(f"{dataset.model} has ties that reach the cut-off in {phrasing.count(tied, 'list')}.")

    every = {}
    asked = {}
    for each, by_variant in scores.items():
        detailed = {variant: values for variant, values in by_variant.items() if isinstance(values, QueryValues)}
        bounds = bounds_of(each, (own.values for own in detailed.values()))
        rules = Rules(each, Procedure(alpha), offline.margin, offline.lower_is_better and each == name, bounds=bounds)
        # As with a run, a missing score is the worst. Where lower is better there is no worst, and 0 is the best.
        asked[each], per_query = on_shared_queries(detailed, math.nan if rules.lower_is_better else 0.0)
        evidence = OfflineEvidence.of(
            rules, per_query, {v: mean for v, mean in by_variant.items() if isinstance(mean, float)}
        )
        every[each] = replace(evidence, means={v: evidence.means[v] for v in by_variant})
    for variant, own in scores[name].items():
        if isinstance(own, QueryValues) and (lacking := len(asked[name]) - len(own.queries)):
            fate = "its comparisons leave them out" if offline.lower_is_better else "they count as 0"
            model = sources.results[variant].model
            notes.append(f"{model} has no score for {lacking:,} of {len(asked[name]):,} queries; {fate}.")
    training = build_interactions(workspace.copy.rows(sources.training)) if sources.training else None
    # Arrow would keep the memory that the runs' text took.
    pa.default_memory_pool().release_unused()
    return OfflineSide(
        evidence=every[name],
        queries=asked[name],
        every=every,
        queries_of=asked,
        peers={each: evidence for each, evidence in every.items() if each in peers - {name}},
        metric=metric,
        lists=lists,
        training=training,
        catalogue=build_catalogue(truth, training) if truth and lists else None,
        notes=[
            *dict.fromkeys(notes),
            *(gain_note([metric], truth.min_grade, truth.least_positive) if truth and metric else ()),
        ],
        rows=sum(dataset.rows for dataset in sources.used),
    )
