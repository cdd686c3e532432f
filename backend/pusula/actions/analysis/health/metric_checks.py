"""Health checks on whether the metrics find what they are meant to count."""

from dataclasses import replace

from pusula import phrasing
from pusula.actions.analysis.health.checks import HealthFinding, until_accepted
from pusula.actions.analysis.result import Row
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.metric_notes import UNSEEN, missing_numbers, why_no_value
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.actions.analysis.sides.rows import metric_rows
from pusula.data.engine.sums.facts import Fact
from pusula.data.engine.sums.tallies import EventMetricTable, tally_users
from pusula.data.sources.sql import one_row
from pusula.errors import suggestion
from pusula.methods.definition.metrics import BUILT_IN, EMPTY_RATE
from pusula.methods.stats.moments import DENOMINATOR, NUMERATOR, total
from pusula.methods.verdicts.sides import Outcome, leader


def metric_values(effects: Effects) -> HealthFinding | str:
    """A guardrail may rightly be 0 for everyone, or wait for its window to close. So may a running test's metric."""
    online = effects.online
    if not online.enrolment.entries:
        return "No user has entered."
    tallied, arms = online.counted_plainly()
    types = sorted({each.type for each in online.events.census.acted}) if online.events else []
    for name in effects.judged:
        metric = online.metrics[name]
        if fault := _misfit_term(online, name, types):
            return fault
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
        return HealthFinding(lack, f"Correct the definition of {name}, or {remedy}.{nearest}", withholds_advice=True)
    return HealthFinding("Neither the primary metric nor a guardrail names something that the data lacks.")


def _misfit_term(online: OnlineSide, name: str, types: list[str]) -> HealthFinding | None:
    """Net revenue would be gross if its refunds were misspelt, and more than gross if they were logged below 0."""
    terms = [each for each in online.metrics[name].tallies if each.sign < 0]
    if online.events is None or not terms:
        return None
    tallied = online.events.tallied
    for term in terms:
        if term.event not in types and (nearest := suggestion(term.event or "", types)):
            said = f'{name} subtracts "{term.event}" events, and there are none.'
            return HealthFinding(said, f"Correct the definition of {name}.{nearest}", withholds_advice=True)
        sums = tallied.gatherer.by_user([fact := Fact(term, tallied.scope.of(online.metrics[name]))])
        if (one_row(tallied.cohort.session, f"SELECT sum({sums[fact]}) FROM {sums}")[0] or 0) < 0:
            said = f'{name} subtracts "{term.event}" events whose amounts are already negative, and so adds them.'
            return HealthFinding(said, f"Write + in place of - in the definition of {name}.", withholds_advice=True)
    return None


def numbers(effects: Effects) -> HealthFinding | str:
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
    fine = HealthFinding("No event that counts lacks a number that a metric reads.")
    return max(findings, key=lambda each: (each.withholds_advice, bool(each.advice)), default=fine)


def repeats(effects: Effects) -> HealthFinding | str:
    """What the check says unless the variants differ in it."""
    online = effects.online
    acted = online.events.census.acted if online.events else []
    tallies = (tally for each in online.metrics.values() if each.kind.adds_up for tally in each.tallies)
    summed = {tally.event for tally in tallies if tally.measure in ("count", "value")}
    if not any(each.is_tied and each.names_item and each.type in summed for each in acted):
        return "Needs a metric that adds up actions on items that were shown."
    return HealthFinding("The variants do not clearly differ in how often they log an event twice.")


def _lacking(effects: Effects, name: str, said: str, variant: str | None) -> HealthFinding:
    """A variant can look good by leaving its worst events without a number, as a timeout has no latency."""
    if variant is None:
        return HealthFinding(f"{said}.")
    metric = effects.online.metrics[name]
    advice = f'Find out why more events in "{variant}" lack the number, and log it in every variant.'
    if not (metric.is_over_events and name in effects.judged and leader(effects.online.every[name]) == variant):
        return HealthFinding(f"{said}.", advice)
    accepted = effects.inputs.experiment.accepted_gap
    is_covered = accepted is not None and "missing_numbers" in accepted.checks
    finding = HealthFinding(f'{said}. That alone can make {name} look better in "{variant}".', advice)
    return until_accepted(finding, accepted, "If the difference is real", is_covered=is_covered)


def empty_lists(effects: Effects) -> HealthFinding | str:
    """A ranker that returns nothing on hard queries looks good, unless its empty lists count."""
    online = effects.online
    metric = BUILT_IN[EMPTY_RATE]
    if online.events is None or not online.enrolment.entries:
        return UNSEEN
    if online.events.tallied.is_blind_to(metric):
        return _fewer_results(effects) or UNSEEN
    if EMPTY_RATE in effects.inputs.defined:
        return f"Your own {EMPTY_RATE} replaces the built-in guardrail. Name it among the guardrails, or rename it."
    tallied, arms = online.counted_plainly()
    if EMPTY_RATE not in arms and isinstance(tallied, EventMetricTable):
        arms = tally_users(tallied.cohort, None, tallied.scope, {EMPTY_RATE: metric}, history=False).arms()
    rates = {name: rate for name, phases in arms[EMPTY_RATE].items() if (rate := total(phases).ratio()) is not None}
    if not rates:
        return UNSEEN
    where = "" if online.data.has_groups else "the lane of "
    shares = phrasing.some(f'{phrasing.percent(rate)} in {where}"{name}"' for name, rate in rates.items())
    return HealthFinding(
        f"The share of lists with no item is {shares}." if any(rates.values()) else "No list was empty."
    )


def _fewer_results(effects: Effects) -> HealthFinding | None:
    """Unseen empty lists leave a sign: a rate that wins because there is less to divide by."""
    online = effects.online
    names = effects.inputs.experiment.spec.names
    primary = online.primary
    name = online.primary.rules.metric
    if not online.has_searches or not online.data.has_groups:
        return None

    def per_user(quantity: int) -> dict[str, Row]:
        arms = {arm: [each.per_user(quantity) for each in phases] for arm, phases in primary.arms.items()}
        rules = replace(primary.rules, lower_is_better=False)
        return {row.variant: row for row in metric_rows(replace(primary, arms=arms, rules=rules), names)}

    tops = per_user(NUMERATOR)
    bottoms = per_user(DENOMINATOR)
    for row in metric_rows(primary, names):
        shown = bottoms[row.variant]
        gains = tops[row.variant].outcome is Outcome.BETTER
        if row.outcome is Outcome.BETTER and shown.outcome is Outcome.WORSE and not gains:
            what = "lists" if online.metrics[name].is_of_lists else "impressions"
            finding = HealthFinding(
                f'{name} is higher in "{row.variant}" because its users got {phrasing.percent(-(shown.lift or 0))} '
                f"fewer {what}. It may return nothing for some searches, and this log cannot show that.",
                "Log a search or response event for every search. If yours have another name, import that type "
                "as search.",
            )
            accepted = effects.inputs.experiment.accepted_gap
            is_covered = accepted is not None and "empty_lists" in accepted.checks
            return until_accepted(finding, accepted, "If users need fewer results", is_covered=is_covered)
    return None
