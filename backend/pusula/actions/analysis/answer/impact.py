"""Each treatment's effect in things that a product manager counts, such as clicks or revenue a week."""

from dataclasses import replace

from pusula.actions.analysis.inputs.inputs import Inputs
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.methods.stats.moments import DENOMINATOR, NUMERATOR, total
from pusula.methods.verdicts.verdict import Impact
from pusula.times import DAY, HOUR, to_micros

# A test's last hours may have no event, as at night. After longer, its data has not all arrived.
_QUIET = 8 * HOUR


def impacts(inputs: Inputs, online: OnlineSide) -> dict[str, Impact]:
    """The total behind the primary metric, since a rate can also move through its denominator."""
    name = online.primary.rules.metric
    metric = online.metrics[name]
    what = metric.kind.total_in_words(name, metric, from_events=online.events is not None)
    if metric.action == "click" and metric.is_of_lists:
        name = "clicks_per_user"
        what = "clicks"
    if what is None or name not in online.every or not online.data.has_groups:
        return {}
    what += " under its cap" if metric.cap else ""
    rates = online.every[name]
    # Units differ in size, so their totals would mostly show which variant got the large ones.
    per_user = {arm: [each.per_user() for each in phases] for arm, phases in rates.arms.items()}
    totals = rates if online.tallied.population.units else replace(rates, arms=per_user)
    control, *treatments = totals.arms
    users = [
        sum(online.enrolment.users(arm, phase) for arm in totals.arms) for phase in range(len(totals.arms[control]))
    ]
    # Earlier phases' users have been counted for longer, and weigh more in the total than in the comparison.
    baseline = sum(count * each.mean[NUMERATOR] for count, each in zip(users, totals.arms[control], strict=True))
    weeks = _days(inputs, online) / 7
    found = {}
    for variant in treatments:
        side = totals.compare(variant, control)
        if side.hold or side.diff is None or side.diff_ci is None or not side.control_value:
            continue
        scale = float(abs(baseline / side.control_value)) / weeks if weeks else 1000
        if everyone := online.enrolment.everyone:
            whole = total([each for phases in rates.arms.values() for each in phases])
            scale = float(whole.users * whole.mean[DENOMINATOR]) / (weeks or everyone / 1000)
        found[variant] = Impact(
            variant=variant,
            what=what,
            per="week" if weeks else "1,000 users",
            change=scale * side.diff,
            ci=(scale * side.diff_ci[0], scale * side.diff_ci[1]),
        )
    return found


def _days(inputs: Inputs, online: OnlineSide) -> float:
    """Those that count, as far as the data reaches. 0 if there is less than one, or if nothing says."""
    if online.events and online.newest:
        window = online.events.tallied.cohort.window
        start = max(window.start, min(online.enrolment.by_day()) * DAY)
        # An event with only a date stands for its whole day.
        end = (online.newest // DAY + 1) * DAY if online.events.census.undated_types else online.newest
        if not inputs.is_running and window.end - end < _QUIET:
            end = window.end
        end = min(end, max(online.enrolment.horizons))
        left_out = (max(min(end, (day + 1) * DAY) - max(start, day * DAY), 0) for day in set(window.excluded_days))
        days = (end - start - sum(left_out)) / DAY
    else:
        first = inputs.experiment.spec.start
        last = inputs.experiment.end
        days = (to_micros(last) - to_micros(first)) / DAY if first and last else 0
    return days if days >= 1 else 0
