"""What the labels so far say about some runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow.compute as pc
import sqlalchemy as sa
from pydantic import Field

from pusula.actions.judging.inputs import USUAL_METRIC, JudgingData, RunsRequest
from pusula.data.store import datasets, draws, properties
from pusula.data.store.datasets import Dataset
from pusula.data.workspace import Workspace
from pusula.errors import TooLargeError
from pusula.methods.definition.fields import Name
from pusula.methods.judging import wording
from pusula.methods.judging.measures import can_be_judged
from pusula.methods.judging.results import JudgedComparison
from pusula.methods.ranking.metrics import Metric
from pusula.methods.ranking.names import parse_metrics
from pusula.methods.ranking.raters import Opinions, Raters, model_rater


class ResultRequest(RunsRequest):
    metric: list[Name] = Field(
        [], description=f"Repeat for more. By default that of these runs' latest draw, or else {USUAL_METRIC}."
    )


@dataclass(frozen=True, kw_only=True)
class JudgingResult:
    truth: str
    comparisons: list[JudgedComparison]
    raters: Raters
    notes: list[str]
    simulated: bool


def judging_result(workspace: Workspace, request: ResultRequest) -> JudgingResult:
    data = JudgingData.of(workspace, request)
    metrics = parse_metrics(request.metric) or [data.metric(None)]
    comparisons = [each for metric in metrics for each in data.compare(metric)]
    with workspace.database.read() as connection:
        simulated = properties.is_simulated(connection)
    return JudgingResult(
        truth=request.truth,
        comparisons=comparisons,
        raters=_raters(data),
        notes=list(dict.fromkeys(note for each in comparisons for note in wording.cautions(each))),
        simulated=simulated,
    )


def _raters(data: JudgingData) -> Raters:
    models = []
    for name in sorted(pc.unique(data.model_labels["rater"]).to_pylist()):
        own = data.model_labels.filter(pc.field("rater") == name)
        models.append(model_rater(name, own["grade"].to_numpy(), data.collection.grades.at(data.keys_of(own))))
    return replace(Opinions(data.extension.opinions).raters(), models=models)


def sampled_comparisons(
    workspace: Workspace, truth: str, runs: Mapping[str, Dataset], metrics: Sequence[Metric], family: int
) -> list[JudgedComparison]:
    """The first run against each other one, wherever a drawn sample stands in for grades that are missing.

    The p-values are corrected for a `family` of so many comparisons.
    """
    with workspace.database.read() as connection:
        drawn = {run for each in draws.of_truth(connection, truth) for run in each.runs}
    baseline = next(iter(runs))
    wanted = {name: run for name, run in runs.items() if run.id in drawn or name == baseline}
    if len(wanted) < 2:
        return []
    data = JudgingData(workspace, truth, wanted)
    found = []
    for metric in filter(can_be_judged, metrics):
        try:
            found += data.compare(metric, family=family)
        except TooLargeError:
            continue
    return [each for each in found if each.is_estimated and each.unjudged]


def usual_runs(connection: sa.Connection, truth: str) -> list[str]:
    """The models of the latest draw. Before any draw, the oldest model, and the one with the newest run."""
    runs = [each for each in datasets.named(connection, truth) if each.kind == "run"]
    models = list(dict.fromkeys(each.model for each in runs))
    for latest in draws.of_truth(connection, truth)[-1:]:
        drawn = list(dict.fromkeys(datasets.get(connection, run).model for run in latest.runs))
        if len(drawn) > 1 and set(drawn) <= set(models):
            return drawn
    return models[:1] + [each.model for each in runs if each.model != models[0]][-1:]
