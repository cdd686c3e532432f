"""A hybrid test that runs on after its final look keeps what that look decided."""

from dataclasses import dataclass, replace

from pusula.actions.analysis.breakdowns.segments import SegmentResults
from pusula.actions.analysis.health.health import Examination
from pusula.actions.analysis.inputs.inputs import Inputs
from pusula.actions.analysis.inputs.opening import ExperimentData
from pusula.actions.analysis.inputs.testing import outcomes_of_final_look
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.online_side import OnlineSide, measure_online
from pusula.actions.analysis.sides.rows import metric_rows
from pusula.errors import InputError
from pusula.methods.verdicts.sides import Outcome


@dataclass(frozen=True)
class KeptLook:
    inputs: Inputs
    online: OnlineSide

    def within(self, now: OnlineSide) -> OnlineSide:
        """The present result, with the primary metric as it was at the final look."""
        return replace(now, every=now.every | {now.primary.rules.metric: self.online.primary})


def kept_look(effects: Effects) -> KeptLook | None:
    """None unless the final look decided something that the later data neither shows by itself nor contradicts."""
    then = _at_the_final_look(effects.opened)
    if then is None:
        return None
    try:
        online = measure_online(then)
    except InputError:
        # The first outcomes lack a column that the experiment now reads.
        return None
    names = effects.inputs.experiment.spec.names
    both = zip(metric_rows(online.primary, names), metric_rows(effects.online.primary, names), strict=True)
    decided = [(was.outcome, now.outcome) for was, now in both if was.outcome is not Outcome.UNCLEAR]
    changed = {now for was, now in decided if now is not was}
    if changed != {Outcome.UNCLEAR}:
        return None
    checks = Examination(Effects(then, online, effects.offline), SegmentResults([], {}, [])).health().checks
    is_in_doubt = any(check.status == "alarm" or check.withholds_advice for check in checks)
    return None if is_in_doubt else KeptLook(then.inputs, online)


def _at_the_final_look(opened: ExperimentData) -> ExperimentData | None:
    look = opened.test.final_look
    inputs = opened.inputs
    if look is None or look.status != "passed":
        return None
    if look.at:
        inputs = replace(inputs, as_of=look.at, experiment=replace(inputs.experiment, stopped_at=look.at))
    elif final := outcomes_of_final_look(inputs.experiment, inputs.outcome_versions):
        inputs = replace(inputs, outcome_versions=[each for each in inputs.outcome_versions if each.id <= final.id])
    return replace(opened, inputs=inputs)
