"""What an ended experiment adds to the track record."""

from pusula.actions.analysis.inputs.inputs import Inputs
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.methods.track_record.forecast import log_error
from pusula.methods.track_record.predictors import Observation, OnlineResult
from pusula.methods.verdicts.pairs import Pair
from pusula.methods.verdicts.sides import Evidence, Outcome, decide


def observe(inputs: Inputs, offline: OfflineSide, online: OnlineSide, pair: Pair) -> Observation:
    """The pair that decides the verdict, read as it is there. If it has the control, the other is set against that."""
    is_turned = pair.variant == inputs.experiment.spec.names[0]
    best = pair.against if is_turned else pair.variant
    control = pair.variant if is_turned else pair.against
    turned = {Outcome.BETTER: Outcome.WORSE, Outcome.WORSE: Outcome.BETTER} if is_turned else {}

    def outcome(evidence: Evidence) -> Outcome:
        if evidence is online.primary:
            return turned.get(pair.online.outcome, pair.online.outcome)
        return decide(evidence.compare(best, control), evidence.rules).outcome

    def gain(evidence: Evidence) -> float | None:
        side = evidence.compare(best, control)
        return (
            evidence.rules.direction * side.diff / abs(side.control_value)
            if side.diff is not None and side.control_value
            else None
        )

    offline_gains = {name: lift for name, evidence in offline.every.items() if (lift := gain(evidence)) is not None}
    online_results = {
        name: OnlineResult(lift, outcome(evidence))
        for name, evidence in online.every.items()
        if (lift := gain(evidence)) is not None
    }
    errors = {
        name: error
        for name, result in online_results.items()
        if (error := log_error(result.lift, online.every[name].compare(best, control).lift_se))
    }
    spec = inputs.experiment.spec
    return Observation(
        experiment=spec.key,
        offline=offline_gains,
        online=online_results,
        errors=errors,
        variant=best if control == spec.names[0] else None,
    )
