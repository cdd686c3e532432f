"""A new definition for an experiment, and what the record then says of it."""

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from pusula import phrasing
from pusula.errors import ConflictError, InputError
from pusula.methods.definition.filters import listed
from pusula.methods.definition.lifecycle import Change, ChangeKind, Experiment, FormerEnd, KeptGuardrail, Phase
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.spec import ExperimentSpec

# Choosing any of these after seeing the data would void the stated error rates.
_PROTECTED = (
    "design",
    "unit",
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


class AmendmentNeededError(ConflictError):
    def __init__(self, key: str, changes: list[str]) -> None:
        super().__init__(
            f"{key} has started, so this change needs an amendment: {'; '.join(changes)}. "
            "Give the reason with --amend. It stays on the record."
        )
        self.changes = changes


class LateStartError(InputError):
    """A start that is moved past something that has happened since."""


@dataclass(frozen=True)
class Revision:
    """What comes with a new definition."""

    # The reason for changing what was fixed at the start.
    amend: str | None = None
    # When the new weights began.
    phase_start: datetime | None = None
    # The earlier weights were written down wrongly, and never held.
    correct_weights: bool = False


def revise(experiment: Experiment, spec: ExperimentSpec, now: datetime, revision: Revision) -> Experiment:
    old = experiment.spec
    spec = experiment.completed(spec)
    changes = _differences(old, spec)
    details = list(changes.values())
    revised = replace(experiment, spec=spec)
    if not experiment.has_started(now):
        revised = replace(revised, phases=[Phase(None, spec.shares)])
        return experiment if spec == old else revised.noting(Change("edited", now, details))

    if spec.start != old.start:
        _refuse_late_start(revised)
    if spec.end != old.end:
        revised = replace(revised, former_ends=[*experiment.former_ends, FormerEnd(old.end, now)])
    protected = [line for path, line in changes.items() if _is_protected(path, old, spec)]
    protected += [
        f"the margin of the guardrail {name}: {kept.margin:g} → {margin:g}"
        for name, margin in replace(revised, kept_guardrails={}).guardrails.items()
        if (kept := experiment.kept_guardrails.get(name)) and kept.margin != margin
    ]
    if not revised.has_started(now):
        protected.append(changes["start"])
    renamed = _respelt(old, spec)
    phases = [replace(phase, shares=_under(renamed, phase.shares)) for phase in experiment.phases]
    revised = _with_order_kept(experiment, revised, renamed)
    if (decision := experiment.decision) and decision.variant in (names := _new_names(old, spec)):
        revised = replace(revised, decision=replace(decision, variant=names[decision.variant or ""]))
    earlier = phases
    began = revision.phase_start
    if _is_same_split(spec.shares, phases[-1].shares):
        # With no new weights, a phase start corrects when the present ones began.
        earlier = phases[:-1]
        began = None if began == phases[-1].start else began
        if began and not earlier:
            raise InputError("A phase start needs new weights, and these have held since the start.")
    elif spec.design != old.design or revision.correct_weights or (experiment.has_ended(now) and not began):
        protected += ["the weights that users were already split by"] if spec.design == old.design else []
        earlier = phases[:-1]
        phases = [*phases[:-1], replace(phases[-1], shares=spec.shares)]
    else:
        began = began or now
    if protected and not (revision.amend or "").strip():
        raise AmendmentNeededError(spec.key, protected)

    revised = replace(revised, phases=phases)
    if began:
        revised = replace(revised, phases=[*earlier, _next_phase(revised, earlier, began)])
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


def _refuse_late_start(experiment: Experiment) -> None:
    start = experiment.spec.start
    happened = {
        "the change of weights": experiment.phases[1].start if experiment.phases[1:] else None,
        "the stop": experiment.stopped_at,
        "the decision": experiment.decision and experiment.decision.at,
    }
    for what, when in happened.items():
        if start and when and start >= when:
            raise LateStartError(f"The start must be before {what}, at {phrasing.moment(when)}.")


def _with_guardrails_kept(before: Experiment, after: Experiment, *, has_reason: bool) -> tuple[Experiment, list[str]]:
    """Dropping a guardrail that has been harmed must not turn the advice around unseen. Also says what was done."""
    old = before.spec
    new = after.spec
    kept = {name: each for name, each in before.kept_guardrails.items() if name not in new.online.guardrails}
    said = []
    if has_reason and old == new:
        # The same file again, now with the reason that was missing.
        said = [f"the guardrail {name} is no longer judged" for name in kept]
        kept = {}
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
            said.append(f"the guardrail {name} is still judged, since no reason was given")
    return replace(after, kept_guardrails=kept), said


def _meaning(metric: OnlineMetric | None) -> object:
    return metric and metric.model_dump(exclude={"description"})


def _with_end_kept(
    before: Experiment, after: Experiment, now: datetime, *, has_reason: bool
) -> tuple[Experiment, list[str]]:
    """An end that is chosen after a look at the data is an early stop, which a fixed test does not allow."""
    old = before.spec.end
    new = after.spec.end
    if after.spec.test != "fixed" or new is None or after.has_outcomes:
        return after, []
    # With no end planned, one that has already passed is a stop too, unless it was only left out by mistake.
    planned = old or (None if has_reason else now)
    if planned is None or new >= planned:
        return after, []
    latest = max(planned, before.planned_end or planned)
    return replace(after, planned_end=latest), ["the earlier end is read as an early stop"]


def start(experiment: Experiment, now: datetime) -> Experiment:
    spec = experiment.spec
    now = now.replace(microsecond=0)
    if experiment.has_started(now) or experiment.decision:
        raise ConflictError(f"{spec.key} is {experiment.status(now).words}, and only a draft can be started.")
    if spec.end and spec.end <= now:
        raise ConflictError(f"Its end, {phrasing.moment(spec.end)}, has passed. Give it a later end first.")
    return revise(experiment, spec.model_copy(update={"start": now}), now, Revision())


def _with_order_kept(before: Experiment, after: Experiment, renamed: Mapping[str, str]) -> Experiment:
    """Variants take their users in turn, so listing them in another order must not change whose turn it is."""
    order = [renamed.get(name, name) for name in before.dealing_order]
    return replace(after, dealt_to=[] if order == after.spec.names else order)


def _respelt(old: ExperimentSpec, new: ExperimentSpec) -> dict[str, str]:
    """A new name in an old name's place fixes a spelling, if the variant keeps its model or all keep their weights."""
    names = _new_names(old, new)
    if _is_same_split(_under(names, old.shares), new.shares):
        return names
    pairs = zip(old.variants, new.variants, strict=False)
    return {was.name: now.name for was, now in pairs if was.name in names and was.model == now.model}


def _under(names: Mapping[str, str], shares: Mapping[str, float]) -> dict[str, float]:
    return {names.get(name, name): share for name, share in shares.items()}


def _is_same_split(one: Mapping[str, float], other: Mapping[str, float]) -> bool:
    """A variant with no weight changes no split, and neither does rounding."""
    return all(math.isclose(one.get(name, 0), other.get(name, 0), abs_tol=1e-12) for name in {*one, *other})


def _new_names(old: ExperimentSpec, new: ExperimentSpec) -> dict[str, str]:
    pairs = zip(old.names, new.names, strict=False) if len(old.names) <= len(new.names) else ()
    return {a: b for a, b in pairs if a not in new.names and b not in old.names}


def _next_phase(experiment: Experiment, earlier: list[Phase], start: datetime) -> Phase:
    previous = earlier[-1].start if earlier else None
    previous = previous or experiment.spec.start
    if not earlier or previous is None or start <= previous or (experiment.end and start >= experiment.end):
        raise InputError(
            f"A phase cannot start at {phrasing.moment(start)}: it must follow another phase, later than "
            f"{phrasing.moment(previous)} and before the end."
        )
    if experiment.phases[len(earlier) :] and _is_same_split(experiment.phases[-1].shares, experiment.spec.shares):
        return replace(experiment.phases[-1], start=start)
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
    before = _flat(old, _new_names(old, new))
    after = _flat(new, {})
    return {
        path: f"{path}: {before.get(path, 'none')} → {after.get(path, 'none')}"
        for path in {**before, **after}
        if before.get(path) != after.get(path)
    }


def _flat(spec: ExperimentSpec, renamed: Mapping[str, str]) -> dict[str, str]:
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
    by_name = {renamed.get(name, name): variant for name, variant in by_name.items()}
    return dict(leaves({**tree, "variants": spec.names}, "")) | dict(leaves(by_name, "variants."))
