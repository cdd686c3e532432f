"""What a reader should know about one metric's numbers: why it has none, and which events lack its properties."""

from collections.abc import Iterator, Mapping, Sequence

from pusula import phrasing
from pusula.actions.analysis.sides.counted import place_of
from pusula.data.engine.sums.event_properties import EventProperties
from pusula.data.engine.sums.tallies import EventMetricTable, MetricTable, missing_property
from pusula.data.engine.users.properties import unmatched
from pusula.data.sources.sql import Session
from pusula.errors import suggestion
from pusula.methods.by_query.result import fewest_users_to_name
from pusula.methods.definition.filters import Clause, clauses_of
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.tallies import Tally
from pusula.methods.stats.moments import Moments, total

UNSEEN = "Empty lists cannot be seen: that needs impressions, and a search or response event for every list."
_WORTH_TELLING = 0.01
_UNEVEN = 0.02
_MOST_TOLD = 3


def metric_notes(
    name: str, metric: OnlineMetric, tallied: MetricTable, arms: Mapping[str, Sequence[Moments]]
) -> Iterator[str]:
    events = tallied if isinstance(tallied, EventMetricTable) else None
    caps = tallied.columns[name].during.caps
    if lack := why_no_value(name, metric, tallied, arms):
        yield lack
    elif metric.cap and caps[0] is None:
        rest = " Its denominator still is." if caps[1] else ""
        yield f"{name} is not capped: its {metric.cap:g}th percentile lies among the zeros.{rest}"
    if events and missing_property(events.gatherer.properties, metric):
        return
    if len(arms) > 1 and (total(next(iter(arms.values()))).ratio() or 0) < 0:
        yield f"{name} is negative in the control. Its lift is the change over the size of that value."
    if events:
        yield from dict.fromkeys(note for tally in metric.tallies for note in _gaps(events, name, metric, tally))
        for clause in clauses_of(metric.where or {}):
            yield from unknown_values(events.cohort.session, events.gatherer.properties.values(clause.name), clause)


def why_no_value(
    name: str, metric: OnlineMetric, tallied: MetricTable, arms: Mapping[str, Sequence[Moments]]
) -> str | None:
    """None if there is something to compare."""
    events = tallied if isinstance(tallied, EventMetricTable) else None
    if events and (missing := missing_property(events.gatherer.properties, metric)):
        return f"{name} has no value: {_why_missing(events.gatherer.properties, *missing)}"
    if events and events.is_blind_to(metric):
        return f"{name} has no value. {UNSEEN}"
    everyone = total([moments for arm in arms.values() for moments in arm])
    if metric.closes and not everyone.users:
        window = events.cohort.window if events else None
        rest = ", and the events that count end before anyone's does"
        if window and (window.excluded_days or window.counted_from):
            rest = " and touches no time that is left out, and there are none"
        return f"{name} counts users whose window has closed{rest}."
    if events and not metric.is_of_lists and everyone.ratio() is None:
        return (
            f"{name} has no value: it counts {place_of(metric, events.scope)}, and finds {metric.kind.finds_nothing}."
        )
    if metric.is_of_lists and metric.clauses and everyone.ratio() is None:
        return f"{name} has no value: no list passes. A list has only the values that all its first impressions share."
    if metric.kind.counts_empty_lists and everyone.ratio() == 0:
        return None
    if not everyone.nonzero:
        that = " that pass the filter" if metric.clauses else ""
        wanted = f' Are there "{metric.numerator.event}" events{that}?' if metric.of and events else ""
        if metric.is_of_lists:
            wanted = " It needs impressions with a position, and clicks with an item or a request id."
        return f"{name} is 0 for every user.{wanted}"
    if lacking := [variant for variant, arm in arms.items() if total(arm).users and total(arm).ratio() is None]:
        return f"{name} has no value in {phrasing.some(lacking)}, where it finds nothing to divide by."
    return None


def unknown_values(session: Session, values: str, clause: Clause) -> Iterator[str]:
    """A misspelt value matches nothing, and what is left looks like an answer. No user is named."""
    absent, known = unmatched(session, values, clause) if clause.name != "user_id" else ([], [])
    for value in absent[:_MOST_TOLD]:
        hint = suggestion(value, known) or (f" Its values are {phrasing.some(known, 8)}." if known else "")
        apart = " Give each condition on its own." if "=" in value else ""
        yield f'Nothing has the {clause.name} "{value}".{apart or hint}'


def missing_numbers(
    events: EventMetricTable, metric: OnlineMetric, tally: Tally, name: str
) -> tuple[str, str | None] | None:
    """Which events lack a number that a tally reads, and any variant that lacks it clearly most. None if none does."""
    properties = events.gatherer.properties
    scope = events.scope.of(metric)
    variants = events.cohort.window.variants
    if any(each.name == name and each.needs_value for each in tally.clauses):
        return None
    if (seen := properties.presence(name, tally.event, scope)).numbers == seen.events:
        return None
    said = f"{seen.events - seen.numbers:,} of {phrasing.count(seen.events, _events(tally))} have no number in {name}"
    arms = {variant: properties.presence(name, tally.event, scope, arm) for arm, variant in enumerate(variants)}
    shares = sorted((1 - each.numbers / each.events, each.events, arm) for arm, each in arms.items() if each.events)
    low, few, one = shares[0]
    high, many, other = shares[-1]
    whole = 1 - seen.numbers / seen.events
    # One user's events are alike, so a difference must be well beyond what single events would give by chance.
    differs = high - low > max(_UNEVEN, 5 * (whole * (1 - whole) * (1 / few + 1 / many)) ** 0.5)
    uneven = f': {phrasing.percent(high)} in "{other}" and {phrasing.percent(low)} in "{one}"'
    return (said + uneven, other) if differs else (said, None)


def _events(tally: Tally) -> str:
    return f"{tally.subject} event" if tally.subject else "event"


def _example(name: str, word: str | None) -> str:
    """A sentence with one event's value of a property, unless that may be personal."""
    return f' One has "{word[:40]}".' if word and not fewest_users_to_name(name) else ""


def _why_missing(properties: EventProperties, name: str, tally: Tally) -> str:
    seen = properties.presence(name, tally.subject)
    if not properties.is_known(name):
        return f'no event has the property "{name}".{suggestion(name, properties.names())}'
    if not seen.events:
        return f'there is no "{tally.subject}" event.'
    if name in tally.numbers and seen.not_a_number:
        return f'no {_events(tally)} has a number in "{name}".{_example(name, seen.not_a_number)}'
    on_lists = (
        " An action never takes a number from its impression."
        if properties.presence(name, "impression").numbers
        else ""
    )
    return f'no {_events(tally)} has the property "{name}".{on_lists}'


def _gaps(events: EventMetricTable, name: str, metric: OnlineMetric, tally: Tally) -> Iterator[str]:
    properties = events.gatherer.properties
    for number in tally.numbers:
        if missing := missing_numbers(events, metric, tally, number):
            word = properties.presence(number, tally.event).not_a_number
            fate = "leaves them out" if metric.is_over_events else "is a total, to which they add nothing"
            yield f"{missing[0]}. {name} {fate}.{_example(number, word)}"
    for clause in tally.clauses:
        wanted = clause.name
        seen = properties.presence(clause.name, tally.subject, events.scope.of(metric))
        if properties.lacks(wanted, tally.subject):
            yield f"No {_events(tally)} has {wanted}, so {name} takes them all, whatever the {wanted}."
        elif not properties.presence(wanted, tally.subject).having:
            if seen.events and any(properties.presence(wanted, kind).own for kind in (None, "exposure")):
                yield f"No {_events(tally)} has {wanted}, so each takes that of its user's first event."
        elif (
            clause.needs_value
            and seen.having < (1 - _WORTH_TELLING) * seen.events
            and not properties.has_attribute(wanted)
        ):
            said = f"{seen.events - seen.having:,} of {phrasing.count(seen.events, _events(tally))} have no {wanted}."
            is_top = metric.kind.adds_up and not metric.is_of_lists and tally.event == metric.numerator.event
            yield said + (f" They count for no {wanted}, which can make a value too low, or 0." if is_top else "")
