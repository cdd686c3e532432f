"""An experiment's life, and which changes it allows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Literal

from pusula import phrasing
from pusula.errors import ConflictError, InputError, suggestion
from pusula.experiments.spec import ExperimentSpec

Action = Literal["ship", "keep_control", "abandon"]

# Choosing any of these after seeing the data would void the stated error rates.
_PROTECTED = (
    "online.metric",
    "online.margin",
    "online.expected_lift",
    "offline.metric",
    "offline.margin",
    "offline.lower_is_better",
    "test",
    "alpha",
    "sequential_users",
)


class Status(StrEnum):
    DRAFT = "draft"
    RUNNING = "running"
    STOPPED = "stopped"
    DECIDED = "decided"


@dataclass(frozen=True)
class Phase:
    """Weights that held from `start` on. The first phase has no start of its own."""

    start: datetime | None
    shares: dict[str, float]


@dataclass(frozen=True)
class Decision:
    action: Action
    variant: str | None
    reason: str
    at: datetime


@dataclass(frozen=True)
class Change:
    """One entry in an experiment's history."""

    kind: Literal["registered", "edited", "amended", "phase", "stopped", "decided"]
    at: datetime
    details: list[str]
    reason: str | None = None

    def describe(self) -> str:
        what = "New phase" if self.kind == "phase" else self.kind.capitalize()
        details = f" ({'; '.join(self.details)})" if self.details else ""
        return what + details + (f": {self.reason}" if self.reason else ".")


@dataclass(frozen=True)
class Experiment:
    spec: ExperimentSpec
    phases: list[Phase]
    history: list[Change]
    stopped_at: datetime | None = None
    decision: Decision | None = None
    has_outcomes: bool = False

    @property
    def end(self) -> datetime | None:
        return min((when for when in (self.spec.end, self.stopped_at) if when), default=None)

    def has_started(self, now: datetime) -> bool:
        return self.has_outcomes or (self.spec.start is not None and self.spec.start <= now)

    def has_ended(self, now: datetime) -> bool:
        return self.has_outcomes or (self.end is not None and self.end <= now)

    def status(self, now: datetime) -> Status:
        if self.decision:
            return Status.DECIDED
        if self.has_ended(now):
            return Status.STOPPED
        return Status.RUNNING if self.has_started(now) else Status.DRAFT

    def noting(self, change: Change) -> "Experiment":
        return replace(self, history=[*self.history, change])


def register(spec: ExperimentSpec, now: datetime) -> Experiment:
    return Experiment(spec, [Phase(None, spec.shares)], [Change("registered", now, [])])


def revise(
    experiment: Experiment,
    spec: ExperimentSpec,
    now: datetime,
    *,
    amend: str | None = None,
    phase_start: datetime | None = None,
) -> Experiment:
    """Apply a new version of the file. `amend` is the reason for changing what was fixed at the start."""
    old = experiment.spec
    if spec == old:
        return experiment
    changes = _differences(old, spec)
    details = list(changes.values())
    revised = replace(experiment, spec=spec)
    if not experiment.has_started(now):
        return replace(revised, phases=[Phase(None, spec.shares)]).noting(Change("edited", now, details))

    protected = [line for path, line in changes.items() if _is_protected(path, old, spec)]
    reweighted = spec.shares != old.shares
    if reweighted and (phase_start or not (amend or experiment.has_ended(now))):
        phase = Phase(_phase_start(revised, phase_start or now), spec.shares)
        revised = replace(revised, phases=[*experiment.phases, phase])
        revised = revised.noting(Change("phase", now, [f"from {phrasing.moment(phase.start)}", *details]))
        if not protected:
            return revised
        details = protected
    elif reweighted:
        protected.append("the weights that users were already split by")
        corrected = replace(experiment.phases[-1], shares=spec.shares)
        revised = replace(revised, phases=[*experiment.phases[:-1], corrected])

    if protected and not (amend and amend.strip()):
        raise ConflictError(
            f"{spec.key} has started, so this change needs an amendment: {'; '.join(protected)}. "
            'Give the reason with --amend "..." (the amend parameter in the API); it stays on the record.'
        )
    return revised.noting(Change("amended" if protected else "edited", now, details, amend))


def stop(experiment: Experiment, at: datetime, now: datetime, reason: str | None = None) -> Experiment:
    key, start = experiment.spec.key, experiment.spec.start
    if experiment.has_ended(now):
        raise ConflictError(f"{key} has already ended.")
    if start is None or start >= at:
        raise ConflictError(f"{key} had not started by {phrasing.moment(at)}, so it cannot stop then.")
    if at > now:
        raise InputError("A stop cannot lie in the future. Set `end` in the experiment file instead.")
    return replace(experiment, stopped_at=at).noting(Change("stopped", now, [f"at {phrasing.moment(at)}"], reason))


def decide(experiment: Experiment, decision: Decision) -> Experiment:
    """Record what was done. A running experiment stops; an earlier decision stays in the history."""
    spec, now = experiment.spec, decision.at
    if not decision.reason.strip():
        raise InputError("A decision needs its reason.")
    if (decision.action == "ship") != (decision.variant is not None):
        raise InputError('Name a variant with the action "ship", and with no other action.')
    if decision.variant is not None and decision.variant not in spec.names:
        raise InputError(f'{spec.key} has no variant "{decision.variant}".{suggestion(decision.variant, spec.names)}')
    if not experiment.has_started(now) and decision.action != "abandon":
        raise ConflictError(f"{spec.key} has not started; it can only be abandoned.")
    if experiment.has_started(now) and not experiment.has_ended(now):
        experiment = stop(experiment, now, now)
    detail = f"ship {decision.variant}" if decision.variant else decision.action.replace("_", " ")
    return replace(experiment, decision=decision).noting(Change("decided", now, [detail], decision.reason))


def _phase_start(experiment: Experiment, start: datetime) -> datetime:
    previous = experiment.phases[-1].start or experiment.spec.start
    if previous is None or start <= previous or (experiment.end and start >= experiment.end):
        raise InputError(
            f"A new phase cannot start at {phrasing.moment(start)}: it must start after the current one "
            f"({phrasing.moment(previous)}) and before the end."
        )
    return start


def _is_protected(path: str, old: ExperimentSpec, new: ExperimentSpec) -> bool:
    if path.startswith("offline.") and old.offline is None:
        return False
    primary = old.online.metric
    if path.startswith(f"metrics.{primary}.") and not path.endswith(".description"):
        return primary in old.metrics or primary in new.metrics
    return path in _PROTECTED


def _differences(old: ExperimentSpec, new: ExperimentSpec) -> dict[str, str]:
    before, after = _flat(old), _flat(new)
    return {
        path: f"{path}: {before.get(path, 'none')} → {after.get(path, 'none')}"
        for path in {**before, **after}
        if before.get(path) != after.get(path)
    }


def _flat(spec: ExperimentSpec) -> dict[str, str]:
    def leaves(tree: Mapping[str, object], prefix: str) -> Iterator[tuple[str, str]]:
        for name, value in tree.items():
            if isinstance(value, dict):
                yield from leaves(value, f"{prefix}{name}.")
            elif isinstance(value, list):
                yield prefix + name, f"[{', '.join(value)}]"
            elif value is not None:
                yield prefix + name, str(value)

    tree = spec.model_dump(mode="json")
    by_name = {variant.pop("name"): variant for variant in tree["variants"]}
    return dict(leaves({**tree, "variants": spec.names}, "")) | dict(leaves(by_name, "variants."))
