"""What a reader should know about one metric's numbers: why it has none, and which events lack its properties."""

from collections.abc import Iterator, Mapping, Sequence

from pusula import phrasing
from pusula.analysis.counted import place_of
from pusula.engine.event_properties import EventProperties
from pusula.engine.tallies import Tallied, TalliedEvents, missing_property
from pusula.errors import suggestion
from pusula.experiments.metrics import OnlineMetric, Tally
from pusula.stats.moments import Moments, total

_WORTH_TELLING = 0.01


def metric_notes(
    name: str, metric: OnlineMetric, tallied: Tallied, arms: Mapping[str, Sequence[Moments]]
) -> Iterator[str]:
    events = tallied if isinstance(tallied, TalliedEvents) else None
    if events and (missing := missing_property(events.gatherer.properties, metric)):
        yield f"{name} has no value: {_why_missing(events.gatherer.properties, *missing)}"
        return
    phases = [moments for arm in arms.values() for moments in arm]
    caps = tallied.columns[name].during.caps
    if metric.closes and not any(moments.users for moments in phases):
        window, rest = events.cohort.window if events else None, ", and there are none yet"
        if window and (window.excluded_days or window.counted_from):
            rest = " and touches no time that is left out, and there are none"
        yield f"{name} counts users whose window has closed{rest}."
    elif events and not metric.is_of_lists and total(phases).ratio() is None:
        finds = "no such events" if metric.percentile else "nothing to divide by"
        yield f"{name} has no value: it counts {place_of(metric, events.scope)}, and finds {finds}."
    elif not any(moments.nonzero for moments in phases):
        that = " that pass the filter" if metric.clauses else ""
        wanted = f' Are there "{metric.numerator.event}" events{that}?' if metric.of and events else ""
        if metric.is_of_lists:
            wanted = " It needs impressions with a position, and clicks with an item or a request id."
        yield f"{name} is 0 for every user.{wanted}"
    elif metric.cap and caps[0] is None:
        rest = " Its denominator still is." if caps[1] else ""
        yield f"{name} is not capped: its {metric.cap:g}th percentile lies among the zeros.{rest}"
    if len(arms) > 1 and (total(next(iter(arms.values()))).ratio() or 0) < 0:
        yield f"{name} is negative in the control. Its lift is the change over the size of that value."
    if events:
        yield from dict.fromkeys(n for t in metric.tallies for n in _gaps(events.gatherer.properties, name, metric, t))


def _events(tally: Tally) -> str:
    return f"{tally.subject} event" if tally.subject else "event"


def _why_missing(properties: EventProperties, name: str, tally: Tally) -> str:
    seen = properties.presence(name, tally.subject)
    if not properties.is_known(name):
        return f'no event has the property "{name}".{suggestion(name, properties.names())}'
    if not seen.events:
        return f'there is no "{tally.subject}" event.'
    if tally.amount == name and seen.not_a_number:
        return f'no {_events(tally)} has a number in "{name}". One has "{seen.not_a_number[:40]}".'
    on_lists = (
        " An action never takes a number from its impression."
        if properties.presence(name, "impression").numbers
        else ""
    )
    return f'no {_events(tally)} has the property "{name}".{on_lists}'


def _gaps(properties: EventProperties, name: str, metric: OnlineMetric, tally: Tally) -> Iterator[str]:
    if tally.amount and (seen := properties.presence(tally.amount, tally.event)).numbers < seen.events:
        example = f' One has "{seen.not_a_number[:40]}".' if seen.not_a_number else ""
        fate = "leaves them out" if metric.percentile else "counts each as 0"
        yield (
            f"{seen.events - seen.numbers:,} of {phrasing.count(seen.events, _events(tally))} have no number in "
            f"{tally.amount}, and {name} {fate}.{example}"
        )
    for clause in tally.clauses:
        seen, wanted = properties.presence(clause.name, tally.subject), clause.name
        if properties.lacks(wanted, tally.subject):
            yield f"No {_events(tally)} has {wanted}, so {name} takes them all, whatever the {wanted}."
        elif not seen.having:
            if seen.events and any(properties.presence(wanted, kind).own for kind in (None, "exposure")):
                yield f"No {_events(tally)} has {wanted}, so each takes that of its user's first event."
        elif clause.needs_value and seen.having < (1 - _WORTH_TELLING) * seen.events:
            lacking = seen.events - seen.having
            yield f"{lacking:,} of {phrasing.count(seen.events, _events(tally))} have no {wanted}."
