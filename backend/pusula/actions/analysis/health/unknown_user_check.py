"""The `unknown_users` check: whether the events that belong to no known user could decide the result."""

from collections import Counter
from dataclasses import replace

from pusula.actions.analysis.health.checks import STRAY_SHARE, HealthFinding
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.rows import metric_rows
from pusula.data.engine.users.census import Census
from pusula.data.engine.users.unknown_users import UnknownUsers, count_unknown_users
from pusula.methods.stats.moments import NUMERATOR
from pusula.methods.verdicts.sides import Outcome

_ADVICE = (
    "Log an anonymous_id for visitors who are signed out. Then import the period's events again with that column, "
    "which corrects the stored ones."
)


def unknown_users(effects: Effects) -> HealthFinding | str:
    if effects.opened.users is None:
        return "Needs events."
    cohort, census = effects.opened.users
    unknown = count_unknown_users(cohort)
    if not unknown.total:
        return HealthFinding("No event of the period has a placeholder, such as null, for its only id.")
    said = " ".join(unknown.notes)
    if not _could_decide(effects, unknown, census):
        is_many = unknown.total > STRAY_SHARE * census.events.total()
        why = "None names the experiment." if unknown.are_outsiders else effects.no_change
        return HealthFinding(f"{said} {why}", _ADVICE if is_many else None)
    accepted = effects.inputs.experiment.accepted_gap
    said += " With them, the outcome could differ."
    if accepted and "unknown_users" in accepted.checks:
        return HealthFinding(
            f"{said} Leaving them out was accepted ({accepted.reason}).", _ADVICE, can_be_accepted=True
        )
    accept = "If they need not count, accept this finding"
    return HealthFinding(said, f"{_ADVICE} {accept}.", withholds_advice=True, can_be_accepted=True)


def _could_decide(effects: Effects, unknown: UnknownUsers, census: Census) -> bool:
    """Each variant in turn gets all the events that could be its own, for it and against it."""
    online = effects.online
    variants = effects.opened.window.variants
    known = Counter({"impression": sum(each.impressions for each in census.shown)})
    for each in census.acted:
        known[each.type] += each.events
    everyone = max(online.enrolment.entries.total(), 1)

    def share(name: str, variant: str | None) -> float:
        """The most that they could add to a total that the metric is made from."""
        part = 1 if variant is None else online.enrolment.users(variant) / everyone
        missing = unknown.possibly_in(variant)
        types = {tally.event for tally in online.metrics[name].tallies}
        read = [kind for kind in missing if kind in types or (None in types and kind != "exposure")]
        return max((missing[kind] / max(known[kind] * part, 1) for kind in read), default=0)

    is_much = any(share(name, None) > STRAY_SHARE for name in effects.judged)
    if not online.data.has_groups:
        # Both teams have the same users, so neither can be given any.
        return is_much
    if is_much and any(row.outcome is Outcome.UNCLEAR for row in metric_rows(online.primary, variants)):
        # So many more users could settle it.
        return True
    for variant in variants:
        for direction in (1, -1):
            moved = dict(online.every)
            for name in effects.judged:
                factor = (1 + share(name, variant)) ** direction
                arm = [phase.scaled(NUMERATOR, factor) for phase in moved[name].arms[variant]]
                moved[name] = replace(moved[name], arms={**moved[name].arms, variant: arm})
            if effects.changes(moved):
                return True
    return False
