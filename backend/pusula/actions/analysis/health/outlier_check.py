"""The `outlier_users` check: whether a few users, taken together, decide a reading."""

import math
from dataclasses import dataclass, field, replace

from pusula import phrasing
from pusula.actions.analysis.health.checks import HealthFinding, until_accepted
from pusula.actions.analysis.result import Row
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.rows import metric_rows
from pusula.methods.stats.moments import total

_FEWEST_NONZERO = 100
# An outlier is this many times further from the mean than nine in ten of the users with a non-zero value.
_TIMES_FURTHER = 10
# Of the variance. Below it, a reading that changes without them was only near the line.
_DECIDING_SHARE = 0.75


@dataclass(frozen=True)
class OutlierFinding:
    seen: HealthFinding | str
    # The metric that they decide, without them.
    without: list[Row] = field(default_factory=list)


def check_outliers(effects: Effects) -> OutlierFinding:
    findings = [_in_metric(effects, name) for name in effects.judged]
    return next((each for each in findings if each.without), findings[0])


def _in_metric(effects: Effects, name: str) -> OutlierFinding:
    """They are found among the users of all variants together, so finding them favours none."""
    online = effects.online
    names = effects.inputs.experiment.spec.names
    evidence = online.every[name]
    columns = online.tallied.columns[name]
    population = online.tallied.population
    everyone = total([moments for phases in evidence.arms.values() for moments in phases])
    if not online.metrics[name].kind.adds_up:
        return OutlierFinding(f"Applies to a metric that adds users up, and not to a {online.metrics[name].type}.")
    if (value := everyone.ratio()) is None or everyone.nonzero < _FEWEST_NONZERO:
        return OutlierFinding(f"Needs {_FEWEST_NONZERO} users with a non-zero {name}.")
    is_far, users, share = population.far_out(columns, value, _TIMES_FURTHER)
    if not users:
        return OutlierFinding(HealthFinding(f"No user is far beyond the others in {name}."))
    cause = f"{'causes' if users == 1 else 'cause'} {phrasing.percent(share)} of the variance in {name}"
    said = f"{phrasing.count(users, 'user')}, far beyond the others, {cause}."
    if share < _DECIDING_SHARE:
        return OutlierFinding(HealthFinding(said))
    arms = population.arms({name: replace(columns, eligible=f"{columns.eligible} AND NOT {is_far}")})[name]
    rest = replace(evidence, arms=arms)
    if not (changes := effects.changes(online.every | {name: rest})):
        return OutlierFinding(HealthFinding(f"{said} {effects.no_change}"))
    change = changes[0]
    them = "that user" if users == 1 else "them"
    explanation = (
        f"{phrasing.count(users, 'user decides', 'users decide')} the reading: {change.subject(names[0])} is "
        f"{change.before} with {them}, and {change.after} for the other {everyone.people - users:,} users. "
        f"{'That user' if users == 1 else 'They'} {cause}."
    )
    finding = HealthFinding(explanation, _remedy(users / everyone.people, name, can_cap=online.data.has_groups))
    role = effects.inputs.experiment.watching(online.every).roles[name]
    accepted = effects.inputs.experiment.accepted_gap
    is_covered = accepted is not None and "outlier_users" in accepted.checks
    seen = until_accepted(finding, accepted, "If they should count in full", is_covered=is_covered)
    return OutlierFinding(seen, metric_rows(rest, names, role))


def _remedy(share_of_users: float, name: str, *, can_cap: bool) -> str:
    """The cap must fall well below the outliers, or it would be one of their own values."""
    cap = max(math.floor(1000 * (1 - 2 * share_of_users)) / 10, 51)
    capping = f", or to cap {name} at percentile {cap:g}" if can_cap else ""
    return f"If the test is not about such users, amend the experiment to exclude them{capping}."
