"""Health checks on whether the metrics find what they are meant to count."""

from dataclasses import replace

from pusula.agreement.sides import leader
from pusula.analysis.checks import Seen, unless_accepted
from pusula.analysis.effects import Effects
from pusula.analysis.metric_notes import missing_numbers, why_no_value
from pusula.errors import suggestion
from pusula.stats.moments import total


def metric_values(effects: Effects) -> Seen | str:
    """A guardrail may rightly be 0 for everyone, or wait for its window to close. So may a running test's metric."""
    online = effects.online
    if not online.enrolment.entries:
        return "No users have entered yet."
    tallied, arms = online.counted_plainly()
    types = sorted({each.type for each in online.events.census.acted}) if online.events else []
    for name in effects.judged:
        metric = online.metrics[name]
        if (lack := why_no_value(name, metric, tallied, arms[name])) is None:
            continue
        event = metric.numerator.event
        nearest = suggestion(event, types) if event and event not in (*types, "impression") else ""
        everyone = total([moments for arm in arms[name].values() for moments in arm])
        is_waiting = bool(metric.closes) and not everyone.users and tallied.columns[name].eligible != "false"
        is_zero = everyone.ratio() == 0 and not nearest
        is_primary = name == online.primary.rules.metric
        if (is_waiting or is_zero) and (effects.inputs.is_running or not is_primary):
            continue
        remedy = "run the test for longer" if is_waiting else "log the events that it needs"
        return Seen(lack, f"Correct the definition of {name}, or {remedy}.{nearest}", withholds_advice=True)
    return Seen("Neither the primary metric nor a guardrail names something that the data lacks.")


def numbers(effects: Effects) -> Seen | str:
    online = effects.online
    read = [
        (name, tally, number)
        for name, metric in online.metrics.items()
        for tally in metric.tallies
        for number in tally.numbers
    ]
    if online.events is None or not read or not online.enrolment.entries:
        return "Applies when a metric reads a number from a property."
    findings = []
    for name, tally, number in read:
        if missing := missing_numbers(online.events.tallied, online.metrics[name], tally, number):
            findings.append(_lacking(effects, name, *missing))
    fine = Seen("No event that counts lacks a number that a metric reads.")
    return max(findings, key=lambda each: (each.withholds_advice, bool(each.advice)), default=fine)


def repeats(effects: Effects) -> Seen | str:
    """What the check says unless the variants differ in it."""
    online = effects.online
    acted = online.events.census.acted if online.events else []
    tallies = (tally for each in online.metrics.values() if not each.percentile for tally in each.tallies)
    summed = {tally.event for tally in tallies if tally.measure in ("count", "value")}
    if not any(each.is_tied and each.names_item and each.type in summed for each in acted):
        return "Needs a metric that adds up actions on items that were shown."
    return Seen("The variants do not clearly differ in how often they log an event twice.")


def _lacking(effects: Effects, name: str, said: str, variant: str | None) -> Seen:
    """A variant can look good by leaving its worst events without a number, as a timeout has no latency."""
    if variant is None:
        return Seen(f"{said}.")
    metric = effects.online.metrics[name]
    advice = f'Find out why more events in "{variant}" lack the number, and log it in every variant.'
    is_average = bool(metric.averaged or metric.percentile)
    if not (is_average and name in effects.judged and leader(effects.online.every[name]) == variant):
        return Seen(f"{said}.", advice)
    accepted = effects.inputs.experiment.accepted_gap
    is_covered = accepted is not None and "missing_numbers" in accepted.checks
    finding = Seen(f'{said}. That alone can make {name} look better in "{variant}".', advice)
    seen = unless_accepted(finding, accepted, is_covered=is_covered)
    return replace(seen, level="warning", withholds_advice=not is_covered)
