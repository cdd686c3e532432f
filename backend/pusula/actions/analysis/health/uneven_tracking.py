"""Faults in tracking that one variant has more than another. Such a fault can pass for a lift, or hide one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from pusula import phrasing
from pusula.actions.analysis.health.checks import HealthFinding, unless_accepted, until_accepted
from pusula.actions.analysis.sides.effects import Effects
from pusula.data.engine.breakdowns.faults import FaultKind, TrackingFault, count_faults, faults_of
from pusula.data.engine.sums.event_properties import OF_ITEM
from pusula.data.engine.sums.population import Arms
from pusula.methods.stats.difference import Difference
from pusula.methods.stats.moments import pool_phases
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.sample_ratio import ALARM
from pusula.methods.stats.two_sample import compare_arms
from pusula.methods.verdicts.sides import OnlineEvidence

# Users do click twice, and more of them where they click more. A doubled event is far beyond that.
_REPEATS_BEYOND = 3
# A property that most events lack in every variant is an optional one, such as a discount.
_MOST_LACKING = 0.5


@dataclass(frozen=True)
class _Wording:
    code: str
    fact: str
    advice: str


_WORDINGS: dict[FaultKind, _Wording] = {
    "untied": _Wording(
        "clicks_without_impression",
        "follow no logged impression",
        "Check that each variant logs every list, and that an action names its list's request_id.",
    ),
    "early": _Wording(
        "events_before_exposure",
        "are stamped just before the user's first exposure, and do not count",
        "Check each variant's clocks. Log the list's request_id with each action, or allow more time before exposure.",
    ),
    "unplaced": _Wording(
        "actions_without_surface",
        "have no known surface",
        "Log the item_id or the request_id of the list with each action, in every variant.",
    ),
    "repeated": _Wording(
        "repeated_events",
        "repeat one that was just logged",
        "Send each event once, or give it an event_id so that a repeat is skipped.",
    ),
    "lacking": _Wording("missing_numbers", "have no {name}", "Log it in the same way in every variant."),
}


@dataclass(frozen=True)
class _Unevenness:
    fault: TrackingFault
    variant: str
    # Of the events that are faulty.
    shares: Difference

    def describe(self, control: str) -> str:
        fact = _WORDINGS[self.fault.kind].fact.format(name=self.fault.name)
        return (
            f'{phrasing.percent(self.shares.value)} of the {self.fault.event} events in "{self.variant}" {fact}, '
            f'against {phrasing.percent(self.shares.control_value)} in "{control}".'
        )

    @property
    def advice(self) -> str:
        """An item's column comes from the items' file, so no change to the logging would fill it."""
        if (self.fault.name or "").startswith(OF_ITEM):
            return "Import a value for each item that a variant shows."
        return _WORDINGS[self.fault.kind].advice

    @property
    def correction(self) -> float:
        """The factor on the variant's total that would give it as much of the fault as the control has."""
        own, control = (max(1 - (share or 0), 1e-3) for share in (self.shares.value, self.shares.control_value))
        return control / own if self.fault.is_lost else own / control


def uneven_tracking(effects: Effects) -> dict[str, HealthFinding]:
    """By the code of each check in which the variants differ."""
    online = effects.online
    events = online.groups
    if events is None:
        return {}
    bearing = {name: list(faults_of(events.tallied, events.census, each)) for name, each in online.metrics.items()}
    faults = list(dict.fromkeys(fault for each in bearing.values() for _, fault in each))
    if not faults:
        return {}
    found = list(_beyond_chance(count_faults(events.tallied, faults), alarm_procedure(effects)))
    seen = {}
    for kind, wording in _WORDINGS.items():
        if own := [each for each in found if each.fault.kind == kind]:
            corrected = {name: _corrected(online.every[name], bearing[name], own) for name in effects.judged}
            told = dict.fromkeys(each.describe(effects.opened.window.variants[0]) for each in own)
            advice = dict.fromkeys(each.advice for each in own)
            finding = HealthFinding(" ".join(list(told)[:2]), " ".join(advice))
            seen[wording.code] = weighed(effects, wording.code, finding, corrected)
    return seen


def alarm_procedure(effects: Effects) -> Procedure:
    return replace(effects.online.test.for_checks, alpha=ALARM)


def weighed(
    effects: Effects, code: str, finding: HealthFinding, corrected: Mapping[str, OnlineEvidence]
) -> HealthFinding:
    """A difference between the variants is an alarm if the result would read otherwise without it.

    If only the lift's size would differ much, it withholds the advice.
    """
    changes = effects.changes(corrected)
    if (change := changes[0] if changes else effects.misstated(corrected)) is None:
        return replace(finding, explanation=f"{finding.explanation} {effects.no_change}")
    accepted = effects.inputs.experiment.accepted_gap
    subject = change.subject(effects.opened.window.variants[0])
    explanation = f"{finding.explanation} Allowing for that, {subject} is {change.after} and not {change.before}."
    is_covered = accepted is not None and code in accepted.checks
    finding = replace(finding, explanation=explanation)
    if changes:
        return unless_accepted(finding, accepted, is_covered=is_covered)
    return until_accepted(finding, accepted, "If the difference is real", is_covered=is_covered)


def _beyond_chance(counts: Mapping[TrackingFault, tuple[Arms, Arms]], procedure: Procedure) -> Iterator[_Unevenness]:
    """A real lift can change the faulty events' share, or their number for each user. Only a fault changes both."""
    for fault, both in counts.items():
        control, *treatments = both[0]
        tests = len(counts) * len(treatments)
        for variant in treatments:
            pairs = (pool_phases(arms[control], arms[variant]) for arms in both)
            shares, per_user = (compare_arms(*pair, procedure, cuped=False) for pair in pairs)
            if not all(_is_clear(each, ALARM / tests) for each in (shares, per_user)):
                continue
            least, most = sorted((shares.control_value or 0, shares.value or 0))
            is_innocent = (
                (shares.diff or 0) * (per_user.diff or 0) < 0
                or (fault.kind == "repeated" and most < _REPEATS_BEYOND * least)
                or (fault.kind == "lacking" and least > _MOST_LACKING)
            )
            if not is_innocent:
                yield _Unevenness(fault, variant, shares)


def _is_clear(difference: Difference, level: float) -> bool:
    """A fault in every event of one variant, and in none of the other, has no variance."""
    if difference.p is None:
        return difference.is_unanimous and bool(difference.diff)
    return difference.p < level


def _corrected(
    evidence: OnlineEvidence, bearing: list[tuple[int, TrackingFault]], found: list[_Unevenness]
) -> OnlineEvidence:
    arms = dict(evidence.arms)
    for quantity, fault in bearing:
        for each in (each for each in found if each.fault == fault):
            arms[each.variant] = [phase.scaled(quantity, each.correction) for phase in arms[each.variant]]
    return replace(evidence, arms=arms)
