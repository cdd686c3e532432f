"""An experiment's life: its states, its history, and how it is stopped and decided."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import Literal

from pusula import phrasing
from pusula.errors import ConflictError, InputError
from pusula.methods.definition.metrics import EMPTY_RATE, OnlineMetric
from pusula.methods.definition.spec import ExperimentSpec, Role

# After the start: `edited` leaves the verdict alone, `changed` can move it, and `amended` needed a reason.
ChangeKind = Literal["registered", "edited", "changed", "amended", "phase", "stopped", "decided", "accepted"]
Action = Literal["ship", "keep_control", "abandon", "ab_test"]
# A stop that is recorded later than this takes out events that someone may have seen.
_LATE = timedelta(hours=1)


class Status(StrEnum):
    DRAFT = "draft"
    RUNNING = "running"
    STOPPED = "stopped"
    DECIDED = "decided"

    @property
    def words(self) -> str:
        """To follow "is"."""
        return "a draft" if self is Status.DRAFT else self.value


@dataclass(frozen=True)
class Phase:
    """Weights that held from `start` on. The first phase has no start of its own."""

    start: datetime | None
    shares: dict[str, float]
    # Whether it moves as few users as its weights allow. One that release 0.1.0 began has its variants in turn.
    moves_fewest: bool = False


@dataclass(frozen=True)
class Decision:
    action: Action
    variant: str | None
    reason: str
    at: datetime
    # The model that it ships or keeps, if that tells the variant from the others. Its experiment fills this in.
    model: str | None = None

    @property
    def label(self) -> str:
        if self.action == "ab_test":
            return "go on to an A/B test"
        if self.action == "keep_control":
            return f"keep {self.model or 'control'}"
        return f"ship {self.model or self.variant}" if self.variant else self.action

    def describe(self) -> str:
        return f"{self.label[0].upper()}{self.label[1:]}: {self.reason}"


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
class KeptGuardrail:
    """One that was taken out of the file after the start, with no reason given. It is judged as it was defined."""

    margin: float
    definition: OnlineMetric | None


@dataclass(frozen=True)
class AcceptedGap:
    """Differences between the variants' tracking that someone knows to be real: on some days, or in some checks."""

    days: list[date]
    reason: str
    checks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FormerEnd:
    """An end that was planned, or None, until it was changed after the start."""

    end: datetime | None
    until: datetime


@dataclass(frozen=True)
class Experiment:
    spec: ExperimentSpec
    phases: list[Phase]
    history: list[Change]
    stopped_at: datetime | None = None
    decision: Decision | None = None
    has_outcomes: bool = False
    kept_guardrails: dict[str, KeptGuardrail] = field(default_factory=dict)
    # For a fixed test whose end was moved earlier: to end before this is to stop early.
    planned_end: datetime | None = None
    accepted_gap: AcceptedGap | None = None
    # The order in which variants took their users, if an edit has listed them otherwise. It has removed ones too.
    dealt_to: list[str] = field(default_factory=list)
    former_ends: list[FormerEnd] = field(default_factory=list)
    # It was registered before the test's defaults changed, so a definition that names no test or tuning keeps its own.
    keeps_its_test: bool = True

    def __post_init__(self) -> None:
        if self.decision:
            chosen = self.spec.names[0] if self.decision.action == "keep_control" else self.decision.variant
            label = self.spec.labels.get(chosen or "")
            model = None if label == chosen else label
            object.__setattr__(self, "decision", replace(self.decision, model=model))

    @property
    def dealing_order(self) -> list[str]:
        return list(dict.fromkeys([*self.dealt_to, *self.spec.names]))

    @property
    def guardrails(self) -> dict[str, float]:
        """Each one that is judged, with its margin."""
        online = self.spec.online
        margins = {name: online.guardrail_margins.get(name, online.margin) for name in online.guardrails}
        return margins | {name: kept.margin for name, kept in self.kept_guardrails.items()}

    @property
    def roles(self) -> dict[str, Role]:
        online = self.spec.online
        return online.model_copy(update={"guardrails": list(self.guardrails)}).roles

    def watching(self, measured: Collection[str]) -> "Experiment":
        """With `empty_rate` as a guardrail, if it is among the `measured` metrics and has no other role."""
        if EMPTY_RATE not in measured or EMPTY_RATE in self.roles:
            return self
        online = self.spec.online.model_copy(update={"guardrails": [*self.spec.online.guardrails, EMPTY_RATE]})
        return replace(self, spec=self.spec.model_copy(update={"online": online}))

    @property
    def end(self) -> datetime | None:
        return min((when for when in (self.spec.end, self.stopped_at) if when), default=None)

    def end_planned_at(self, moment: datetime | None) -> datetime | None:
        """Before its registration, that is the end it was registered with. With no moment, it is the present one."""
        return next((each.end for each in self.former_ends if moment and each.until > moment), self.spec.end)

    def completed(self, spec: ExperimentSpec) -> ExperimentSpec:
        """A new definition, with what the experiment keeps unless that is named."""
        kept = {"test", "sequential_users"} - spec.model_fields_set if self.keeps_its_test else ()
        return spec.model_copy(update={name: getattr(self.spec, name) for name in kept})

    @property
    def caveats(self) -> list[Change]:
        """The changes that show with every result."""
        return [change for change in self.history if change.kind in ("amended", "changed", "accepted")]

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
    return Experiment(spec, [Phase(None, spec.shares)], [Change("registered", now, [])], keeps_its_test=False)


def accept_gap(experiment: Experiment, accepted: AcceptedGap, now: datetime) -> Experiment:
    details = [f"the tracking gap on {phrasing.some(map(str, accepted.days))}"] if accepted.days else []
    details += [f"what the check on {code.replace('_', ' ')} found" for code in accepted.checks]
    change = Change("accepted", now, details, _lasting(accepted.reason))
    return replace(experiment, accepted_gap=accepted).noting(change)


def withdraw_acceptance(experiment: Experiment, reason: str, now: datetime) -> Experiment:
    change = Change("amended", now, ["the tracking gap is no longer accepted"], _lasting(reason))
    if experiment.accepted_gap is None:
        raise ConflictError(f"{experiment.spec.key} has no accepted gap to withdraw.")
    return replace(experiment, accepted_gap=None).noting(change)


def _lasting(reason: str) -> str:
    if not reason.strip():
        raise InputError("Give the reason. It stays with every result.")
    return reason


def stop(experiment: Experiment, at: datetime, now: datetime, reason: str | None = None) -> Experiment:
    key = experiment.spec.key
    start = experiment.spec.start
    if experiment.has_ended(now):
        raise ConflictError(f"{key} has already ended.")
    if start is None or start >= at:
        raise ConflictError(f"{key} had not started by {phrasing.moment(at)}, so it cannot stop then.")
    if at > now:
        raise InputError("A stop cannot lie in the future. Give the experiment an end instead.")
    stopped = replace(experiment, stopped_at=at).noting(Change("stopped", now, [f"at {phrasing.moment(at)}"], reason))
    if now - at < _LATE:
        return stopped
    detail = f"its stop at {phrasing.moment(at)} was recorded only at {phrasing.moment(now)}"
    return stopped.noting(Change("changed", now, [detail], reason))


def decide(experiment: Experiment, decision: Decision) -> Experiment:
    """Record what was done. A running experiment stops; an earlier decision stays in the history."""
    spec = experiment.spec
    now = decision.at
    if not decision.reason.strip():
        raise InputError("A decision needs its reason.")
    if (decision.action == "ship") != (decision.variant is not None):
        raise InputError('Name a variant with the action "ship", and with no other action.')
    if decision.variant is not None and decision.variant not in spec.names:
        known = (name if label == name else f"{name} (the model {label})" for name, label in spec.labels.items())
        raise InputError(f'{spec.key} has no variant "{decision.variant}". It has {phrasing.some(known)}.')
    if decision.action == "ab_test" and not spec.test_design.only_screens:
        raise InputError(f"Only an interleaving test goes on to an A/B test, and {spec.key} is an A/B test.")
    if not experiment.has_started(now) and decision.action != "abandon":
        raise ConflictError(f"{spec.key} has not started; it can only be abandoned.")
    if experiment.has_started(now) and not experiment.has_ended(now):
        experiment = stop(experiment, now, now)
    decided = replace(experiment, decision=decision)
    return decided.noting(Change("decided", now, [(decided.decision or decision).label], decision.reason))


def withdraw_decision(experiment: Experiment, reason: str, now: datetime) -> Experiment:
    """If the decision stopped it, it stays stopped."""
    if experiment.decision is None:
        raise ConflictError(f"{experiment.spec.key} has no decision to withdraw.")
    if not reason.strip():
        raise InputError("Give the reason. It stays in the history.")
    change = Change("edited", now, [f"the decision to {experiment.decision.label} is withdrawn"], reason)
    return replace(experiment, decision=None).noting(change)


def resume(experiment: Experiment, reason: str, now: datetime) -> Experiment:
    """Take a stop back. To run on after a look at the data can bias a result, so it is an amendment."""
    key = experiment.spec.key
    stopped = experiment.stopped_at
    if stopped is None:
        raise ConflictError(f"{key} was not stopped by hand, so there is no stop to take back.")
    if experiment.decision:
        raise ConflictError(f"{key} is decided. Withdraw the decision first.")
    detail = f"the stop at {phrasing.moment(stopped)} is taken back, and the events since then count"
    return replace(experiment, stopped_at=None).noting(Change("amended", now, [detail], _lasting(reason)))


def with_outcomes(experiment: Experiment, has_outcomes: bool) -> Experiment:
    """Without them, its dates decide again whether it runs. A decision that was taken meanwhile stops it."""
    changed = replace(experiment, has_outcomes=has_outcomes)
    decision = experiment.decision
    if decision and changed.has_started(decision.at) and not changed.has_ended(decision.at):
        return replace(changed, stopped_at=decision.at)
    return changed
