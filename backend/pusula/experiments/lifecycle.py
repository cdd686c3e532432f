"""An experiment's life, and which changes it allows."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from enum import StrEnum
from typing import Literal

from pusula import phrasing
from pusula.errors import ConflictError, InputError, suggestion
from pusula.experiments.filters import listed
from pusula.experiments.metrics import OnlineMetric
from pusula.experiments.spec import ExperimentSpec, Role

# After the start: `edited` leaves the verdict alone, `changed` can move it, and `amended` needed a reason.
ChangeKind = Literal["registered", "edited", "changed", "amended", "phase", "stopped", "decided", "accepted"]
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
    "offline.weights",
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
    # Whether it moves as few users as its weights allow. One that release 0.1.0 began has its variants in turn.
    moves_fewest: bool = False


@dataclass(frozen=True)
class Decision:
    action: Action
    variant: str | None
    reason: str
    at: datetime

    @property
    def label(self) -> str:
        return f"ship {self.variant}" if self.variant else self.action.replace("_", " ")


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
    days: list[date]
    reason: str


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

    @property
    def end(self) -> datetime | None:
        return min((when for when in (self.spec.end, self.stopped_at) if when), default=None)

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
    protected += [
        f"the margin of the guardrail {name}: {kept.margin:g} → {margin:g}"
        for name, margin in replace(revised, kept_guardrails={}).guardrails.items()
        if (kept := experiment.kept_guardrails.get(name)) and kept.margin != margin
    ]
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
    has_reason = bool((revision.amend or "").strip())
    revised, on_guardrails = _with_guardrails_kept(experiment, revised, has_reason=has_reason)
    revised, on_end = _with_end_kept(experiment, revised, now, has_reason=has_reason)
    details += [*on_guardrails, *on_end]
    if not details:
        return revised
    is_amended = protected or on_guardrails or on_end
    kind: ChangeKind = "amended" if is_amended else "changed" if any(map(_moves_result, changes)) else "edited"
    return revised.noting(Change(kind, now, details, revision.amend))


def _with_guardrails_kept(before: Experiment, after: Experiment, *, has_reason: bool) -> tuple[Experiment, list[str]]:
    """Dropping a guardrail that has been harmed must not turn the advice around unseen. Also says what was done."""
    old, new = before.spec, after.spec
    kept = {name: each for name, each in before.kept_guardrails.items() if name not in new.online.guardrails}
    said = []
    if has_reason and old == new:
        # The same file again, now with the reason that was missing.
        said, kept = [f"the guardrail {name} is no longer judged" for name in kept], {}
    said += [
        f"the guardrail {name} has a new definition"
        for name, each in before.kept_guardrails.items()
        if name in new.online.guardrails and _meaning(each.definition) != _meaning(new.metrics.get(name))
    ]
    for name in dict.fromkeys(old.online.guardrails):
        if name in new.online.guardrails:
            if _meaning(old.metrics.get(name)) != _meaning(new.metrics.get(name)):
                said.append(f"the guardrail {name} has a new definition")
        elif has_reason:
            said.append(f"the guardrail {name} is no longer judged")
        else:
            kept[name] = KeptGuardrail(before.guardrails[name], old.metrics.get(name))
            said.append(f"the guardrail {name} is still judged, since no reason was given with --amend")
    return replace(after, kept_guardrails=kept), said


def _meaning(metric: OnlineMetric | None) -> object:
    return metric and metric.model_dump(exclude={"description"})


def _with_end_kept(
    before: Experiment, after: Experiment, now: datetime, *, has_reason: bool
) -> tuple[Experiment, list[str]]:
    """An end that is chosen after a look at the data is an early stop, which a fixed test does not allow."""
    old, new = before.spec.end, after.spec.end
    if after.spec.test != "fixed" or new is None or after.has_outcomes:
        return after, []
    # With no end planned, one that has already passed is a stop too, unless it was only left out by mistake.
    planned = old or (None if has_reason else now)
    if planned is None or new >= planned:
        return after, []
    latest = max(planned, before.planned_end or planned)
    return replace(after, planned_end=latest), ["the earlier end is read as an early stop"]


def accept_gap(experiment: Experiment, days: list[date], reason: str, now: datetime) -> Experiment:
    """Take a tracking gap for a real outage of the variant. With no `days`, take that back."""
    if not reason.strip():
        raise InputError("Give the reason. It stays with every result.")
    if not days and experiment.accepted_gap is None:
        raise ConflictError(f"{experiment.spec.key} has no accepted gap to withdraw.")
    detail = (
        f"the tracking gap on {phrasing.some(map(str, days))}" if days else "the tracking gap is no longer accepted"
    )
    change = Change("accepted" if days else "amended", now, [detail], reason)
    return replace(experiment, accepted_gap=AcceptedGap(days, reason) if days else None).noting(change)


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
    return replace(experiment, decision=decision).noting(Change("decided", now, [decision.label], decision.reason))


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
    return Phase(start, experiment.spec.shares, moves_fewest=True)


def _moves_result(path: str) -> bool:
    return path in (
        "start",
        "end",
        "cuped",
        "allowance_seconds",
        "variants",
        "offline.truth",
        "offline.query",
    ) or path.endswith(".model")


def _is_protected(path: str, old: ExperimentSpec, new: ExperimentSpec) -> bool:
    if path.startswith("offline.") and old.offline is None:
        return False
    if path.startswith("exclude."):
        return True
    if (guardrail := path.removeprefix("online.guardrail_margins.")) != path:
        return guardrail in old.online.guardrails and guardrail in new.online.guardrails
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
            elif isinstance(value, list) and prefix + name == "exclude.users":
                yield from leaves({str(n): each for n, each in enumerate(value, 1)}, f"{prefix}{name}.")
            elif isinstance(value, list | str) and "user_id" in (prefix + name).split(".")[2:]:
                # The history outlives an erasure, so it names no user.
                yield (
                    prefix + name,
                    f"{phrasing.count(len(listed(value)), 'id')} ({zlib.crc32(repr(value).encode()):08x})",
                )
            elif isinstance(value, list) and (value or not prefix.startswith("exclude.")):
                yield prefix + name, f"[{', '.join(value)}]"
            elif value not in (None, []):
                yield prefix + name, str(value)

    tree = spec.model_dump(mode="json")
    by_name = {variant.pop("name"): variant for variant in tree["variants"]}
    return dict(leaves({**tree, "variants": spec.names}, "")) | dict(leaves(by_name, "variants."))
