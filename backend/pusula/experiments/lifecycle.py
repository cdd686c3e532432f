"""An experiment's life, and which changes it allows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Literal

from pusula import phrasing
from pusula.errors import ConflictError, InputError, suggestion
from pusula.experiments.spec import ExperimentSpec

# After the start: `edited` leaves the verdict alone, `changed` can move it, and `amended` needed a reason.
ChangeKind = Literal["registered", "edited", "changed", "amended", "phase", "stopped", "decided"]
Action = Literal["ship", "keep_control", "abandon"]

# Choosing any of these after seeing the data would void the stated error rates.
_PROTECTED = (
    "surface",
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

    kind: ChangeKind
    at: datetime
    details: list[str]
    reason: str | None = None

    def describe(self) -> str:
        what = {"phase": "New phase", "changed": "Changed after the start"}.get(self.kind, self.kind.capitalize())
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

    @property
    def caveats(self) -> list[Change]:
        """The changes that show with every result."""
        return [change for change in self.history if change.kind in ("amended", "changed")]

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


@dataclass(frozen=True)
class Revision:
    """What comes with a new version of the file."""

    # The reason for changing what was fixed at the start.
    amend: str | None = None
    # When the weights in the file began.
    phase_start: datetime | None = None
    # The earlier weights were written down wrongly, and never held.
    correct_weights: bool = False


def revise(experiment: Experiment, spec: ExperimentSpec, now: datetime, revision: Revision) -> Experiment:
    old = experiment.spec
    changes = _differences(old, spec)
    details = list(changes.values())
    revised = replace(experiment, spec=spec)
    if not experiment.has_started(now):
        revised = replace(revised, phases=[Phase(None, spec.shares)])
        return experiment if spec == old else revised.noting(Change("edited", now, details))

    protected = [line for path, line in changes.items() if _is_protected(path, old, spec)]
    if not revised.has_started(now):
        protected.append(changes["start"])
    phases = _renamed(experiment.phases, old, spec)
    earlier, began = phases, revision.phase_start
    if spec.shares == phases[-1].shares:
        # With no new weights, a phase start corrects when the present ones began.
        earlier, began = phases[:-1], None if began == phases[-1].start else began
        if began and not earlier:
            raise InputError("--phase-start needs new weights in the file, and these have held since the start.")
    elif revision.correct_weights or (experiment.has_ended(now) and not began):
        protected.append("the weights that users were already split by")
        earlier, phases = phases[:-1], [*phases[:-1], replace(phases[-1], shares=spec.shares)]
    else:
        began = began or now
    if protected and not (revision.amend or "").strip():
        raise ConflictError(
            f"{spec.key} has started, so this change needs an amendment: {'; '.join(protected)}. "
            'Give the reason with --amend "..." (the amend parameter in the API); it stays on the record.'
        )

    revised = replace(revised, phases=[*earlier, _next_phase(revised, earlier, began)] if began else phases)
    if began:
        weights = [line for path, line in changes.items() if path.endswith(".weight")]
        revised = revised.noting(Change("phase", now, [f"from {phrasing.moment(began)}", *weights]))
        details = [line for line in details if line not in weights]
    if not details:
        return revised
    kind: ChangeKind = "amended" if protected else "changed" if any(map(_moves_result, changes)) else "edited"
    return revised.noting(Change(kind, now, details, revision.amend))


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


def _renamed(phases: list[Phase], old: ExperimentSpec, new: ExperimentSpec) -> list[Phase]:
    """A new name in an old name's place, with the same weight, mends a spelling and starts no phase."""
    if list(old.shares.values()) != list(new.shares.values()):
        return phases
    names = {a: b for a, b in zip(old.names, new.names, strict=True) if a not in new.names and b not in old.names}
    return [replace(phase, shares={names.get(n, n): share for n, share in phase.shares.items()}) for phase in phases]


def _next_phase(experiment: Experiment, earlier: list[Phase], start: datetime) -> Phase:
    previous = earlier[-1].start if earlier else None
    previous = previous or experiment.spec.start
    if not earlier or previous is None or start <= previous or (experiment.end and start >= experiment.end):
        raise InputError(
            f"A phase cannot start at {phrasing.moment(start)}: it must follow another phase, later than "
            f"{phrasing.moment(previous)} and before the end."
        )
    return Phase(start, experiment.spec.shares)


def _moves_result(path: str) -> bool:
    return path in ("start", "end", "cuped", "allowance_seconds", "variants", "offline.truth") or path.endswith(
        ".model"
    )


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
