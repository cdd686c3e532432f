"""The offline side of an experiment."""

from dataclasses import dataclass

import pyarrow as pa

from pusula import phrasing
from pusula.agreement.sides import OfflineEvidence, Rules
from pusula.analysis.inputs import Inputs
from pusula.analysis.stored_lists import (
    QueryValues,
    on_shared_queries,
    stored_run,
    stored_scores,
    stored_truth,
)
from pusula.offline.scoring import score_run
from pusula.ranking.judged import judge_run
from pusula.ranking.names import canonical_name, parse_metric
from pusula.stats.procedure import Procedure
from pusula.workspace import Workspace


@dataclass(frozen=True)
class OfflineSide:
    evidence: OfflineEvidence
    # In the order of the evidence's per-query values.
    queries: pa.Array
    notes: list[str]


def measure_offline(workspace: Workspace, inputs: Inputs) -> OfflineSide | None:
    spec, sources = inputs.experiment.spec, inputs.offline
    if spec.offline is None or len(sources.results) < 2:
        return None
    name = canonical_name(spec.offline.metric)
    truth = stored_truth(workspace, sources.truth) if sources.truth else None
    scores: dict[str, QueryValues | float] = {}
    notes = []
    for variant, dataset in sources.results.items():
        if truth is None or dataset.kind == "scores":
            scores[variant] = stored_scores(workspace, dataset)
            continue
        scored = score_run(judge_run(truth, stored_run(workspace, dataset)), [parse_metric(name)])
        scores[variant] = QueryValues(truth.queries, scored.values[name])
        if missing := scored.result.missing:
            notes.append(
                f"{dataset.model} has no list for {missing:,} of {len(truth.queries):,} queries; they score 0."
            )
        if tied := scored.result.tied:
            notes.append(f"{dataset.model} has ties that reach the cut-off in {phrasing.count(tied, 'list')}.")

    detailed = {variant: each for variant, each in scores.items() if isinstance(each, QueryValues)}
    queries, per_query = on_shared_queries(detailed)
    for variant, each in detailed.items():
        if lacking := len(queries) - len(each.queries):
            model = sources.results[variant].model
            notes.append(f"{model} has no score for {lacking:,} of {len(queries):,} queries; they count as 0.")
    means = {v: each if isinstance(each, float) else float(per_query[v].mean()) for v, each in scores.items()}
    rules = Rules(name, Procedure(spec.alpha), spec.offline.margin, spec.offline.lower_is_better)
    return OfflineSide(OfflineEvidence(rules, means, per_query), queries, list(dict.fromkeys(notes)))
