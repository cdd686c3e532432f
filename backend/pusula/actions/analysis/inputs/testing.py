"""The test in force for an analysis, from the experiment's record and from when its users came."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from pusula.actions.analysis.inputs.inputs import Inputs
from pusula.data.engine.users.cohort import Cohort
from pusula.data.engine.users.entries import first_day_entrants, first_entry
from pusula.data.store.datasets import Dataset
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.definition.looks import USUAL_USERS, FinalLook, TestInForce, final_look_of, tuned_for
from pusula.times import from_micros


def in_force(inputs: Inputs, cohort: Cohort | None) -> TestInForce:
    """`cohort` is None with outcomes, and before the start."""
    experiment = inputs.experiment
    spec = experiment.spec
    entered = None
    # If the end never changed, it does not matter when the first user entered.
    if cohort and experiment.former_ends and (first := first_entry(cohort.log, inputs.window)) is not None:
        entered = from_micros(first)
    look = _look_at_outcomes(inputs) if inputs.outcomes else final_look_of(experiment, entered, inputs.as_of)
    is_as_registered = look is not None or (spec.test == "fixed" and not inputs.stopped_early)
    return TestInForce(
        name=spec.test if is_as_registered else "sequential",
        alpha=spec.alpha,
        sequential_users=spec.sequential_users or _tuning(inputs, cohort, experiment.end_planned_at(entered)),
        is_running=inputs.is_running,
        has_units=spec.has_units,
        final_look=look,
    )


def outcomes_of_final_look(experiment: Experiment, versions: Sequence[Dataset]) -> Dataset | None:
    """The first that came after the planned end, or their latest correction. A file with more users is none."""
    planned = experiment.end_planned_at(experiment.spec.start) if experiment.spec.start else None
    complete = [each for each in versions if planned is None or each.created_at >= planned]
    return next((each for each in reversed(complete) if each.rows <= complete[0].rows), None)


def _look_at_outcomes(inputs: Inputs) -> FinalLook | None:
    experiment = inputs.experiment
    if experiment.spec.test != "hybrid":
        return None
    final = outcomes_of_final_look(experiment, inputs.outcome_versions)
    if final is None:
        return FinalLook(at=experiment.end_planned_at(experiment.spec.start), status="forfeited")
    return FinalLook(at=None, status="taken" if final == inputs.outcomes else "passed")


def _tuning(inputs: Inputs, cohort: Cohort | None, end: datetime | None) -> int:
    spec = inputs.experiment.spec
    if inputs.outcomes:
        return tuned_for(spec, inputs.outcome_versions[0].rows, days=1)
    if cohort is None or spec.start is None:
        return USUAL_USERS
    days = (end - spec.start) / timedelta(days=1) if end else None
    return tuned_for(spec, first_day_entrants(cohort), days)
