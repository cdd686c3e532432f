"""What the expiry of old events means for an experiment. Days count from 1970."""

from collections.abc import Sequence
from datetime import datetime

from pusula.actions.analysis.result import Provenance
from pusula.data.engine.days.attribution import LOOK_BACK
from pusula.data.engine.window import HISTORY
from pusula.data.store import expiry
from pusula.errors import ConflictError
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.definition.spec import ExperimentSpec
from pusula.times import DAY, SECOND, to_micros

FINAL = "This result is final. Events behind it have expired, so it is not computed again."
_WAY_BACK = "To bring the events back, import them again."


def days_read(spec: ExperimentSpec, end: datetime) -> range:
    """Those of the experiment itself, and of its users' history."""
    if spec.start is None or spec.start >= end:
        return range(0)
    first = to_micros(spec.start) - spec.allowance_seconds * SECOND - HISTORY - LOOK_BACK
    return range(first // DAY, (to_micros(end) - 1) // DAY + 1)


def missing(spec: ExperimentSpec, end: datetime, lost: Sequence[int]) -> list[int]:
    read = days_read(spec, end)
    return [day for day in lost if day in read]


def during(spec: ExperimentSpec, end: datetime, lost: Sequence[int]) -> list[int]:
    return [day for day in missing(spec, end, lost) if spec.start and day >= to_micros(spec.start) // DAY]


def is_final(provenance: Provenance, experiment: Experiment, lost: Sequence[int], now: datetime) -> bool:
    """Whether a stored result rests on events that are gone, so that no new analysis may replace it."""
    spec = experiment.spec
    end = experiment.end
    if (
        end is None
        or end > now
        or experiment.has_outcomes
        or (provenance.spec.start, provenance.end) != (spec.start, end)
    ):
        return False
    return len(missing(spec, end, lost)) > provenance.expired_days


def final_result(key: str) -> ConflictError:
    return ConflictError(
        f"Events behind the result of {key} have expired, so the result is final, and nothing that bears on it can "
        f"change. Its title, owner, hypothesis and decision still can. {_WAY_BACK}"
    )


def refuse_partial(spec: ExperimentSpec, end: datetime, lost: Sequence[int]) -> None:
    """Without its own first days, users would seem to enter late, and every total would be wrong."""
    if days := during(spec, end, lost):
        raise ConflictError(f"{spec.key} cannot be computed: its events {expiry.dates(days)} have expired. {_WAY_BACK}")


def history_notes(spec: ExperimentSpec, end: datetime, lost: Sequence[int], *, reads_past: bool = False) -> list[str]:
    if days := missing(spec, end, lost):
        cost = "CUPED, new_user and the causes know less of what users did before the start"
        return [f"The events {expiry.dates(days)} have expired, so {cost}."]
    if reads_past and lost:
        return [f"The events {expiry.dates(lost)} have expired, so the causes do not know what users had seen by then."]
    return []
