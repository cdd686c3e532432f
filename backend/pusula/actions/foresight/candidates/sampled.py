"""A candidate's offline result, where drawn labels stand in for the missing grades."""

from dataclasses import replace

from pusula import phrasing
from pusula.actions.analysis.inputs.opening import ExperimentData
from pusula.actions.analysis.result import Row
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.actions.foresight.candidates.unjudged import UNJUDGED, MissingLabels
from pusula.actions.judging.result import sampled_comparisons
from pusula.data.store import labels
from pusula.methods.causes.diagnosis import Cause
from pusula.methods.judging.results import JudgedComparison
from pusula.methods.judging.wording import answer
from pusula.methods.verdicts.sides import Outcome


def sampled_candidates(opened: ExperimentData, side: OfflineSide) -> dict[str, JudgedComparison]:
    """By variant. The estimates are of plain means over the queries of the newest ground truth."""
    sources, names = opened.inputs.offline, opened.inputs.experiment.spec.names
    truth = sources.truth
    if truth is None or side.metric is None or side.evidence.weights is not None or names[0] not in side.lists:
        return {}
    with opened.workspace.database.read() as connection:
        newest = labels.imported_version(connection, truth.name)
    if newest is None or newest.id != (truth.extends or truth.id):
        return {}
    runs = {name: sources.results[name] for name in names if name in side.lists}
    found = sampled_comparisons(opened.workspace, truth.name, runs, [side.metric], len(runs) - 1)
    return {each.run: replace(each, run=runs[each.run].model, baseline=runs[each.baseline].model) for each in found}


def from_sample(row: Row, judged: JudgedComparison) -> tuple[Row, MissingLabels | None]:
    estimated = Row(
        metric=row.metric,
        variant=row.variant,
        control_value=judged.baseline_mean,
        value=judged.baseline_mean + judged.diff,
        diff=judged.diff,
        diff_ci=judged.ci,
        lift=judged.lift,
        lift_ci=judged.lift_ci,
        p=judged.p,
        p_adjusted=judged.p_adjusted,
        observations=row.observations,
        outcome=Outcome(judged.outcome),
    )
    return estimated, MissingLabels(estimated, answer(judged)) if judged.outcome == "unsettled" else None


def after_labelling(causes: list[Cause], judged: JudgedComparison) -> list[Cause]:
    """The estimate allows for the unjudged items, so they are no cause."""
    evidence = f"The offline result is estimated from {phrasing.count(judged.sampled, 'drawn label')}."
    return [
        Cause(code=UNJUDGED, status="clear", evidence=evidence, next_step="", question=each.question)
        if each.code == UNJUDGED
        else each
        for each in causes
    ]
