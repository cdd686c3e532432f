"""Events that tracking has mishandled, counted for each user so that the variants can be compared."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pusula.data.engine.sums.population import Arms, MetricColumns, RatioColumns
from pusula.data.engine.sums.tallies import EventMetricTable
from pusula.data.engine.user_sums import Amounts, sum_by_user
from pusula.data.engine.users.census import Census
from pusula.data.sources.sql import key_of, text
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.tallies import Tally
from pusula.methods.stats.moments import DENOMINATOR, NUMERATOR
from pusula.times import DAY, HOUR, SECOND

FaultKind = Literal["untied", "early", "unplaced", "repeated", "lacking"]

# Two of a user's actions on one impression within the same stretch of this length are one action, logged twice.
_INSTANT = 10 * SECOND


@dataclass(frozen=True)
class TrackingFault:
    """One way in which some of the events behind one part of a metric can be wrong."""

    kind: FaultKind
    event: str
    # Whether the metric misses such events. Otherwise it counts them, and perhaps should not.
    is_lost: bool
    # SQL for rows with a user's `number`; for a row's faulty events; and for all its events, faulty or not.
    rows: str
    faulty: str
    every: str
    # The property that they lack.
    name: str | None = None


def faults_of(tallied: EventMetricTable, census: Census, metric: OnlineMetric) -> Iterator[tuple[int, TrackingFault]]:
    """Each with the quantity of the metric's moments that it bears on."""
    if not metric.kind.adds_up:
        return
    for quantity, tally in ((NUMERATOR, metric.numerator), (DENOMINATOR, metric.denominator)):
        if tally is None or (metric.is_of_lists and quantity == DENOMINATOR):
            continue
        event = metric.action if quantity == NUMERATOR else tally.event
        if event is None:
            continue
        if event != "impression":
            yield from ((quantity, fault) for fault in _of_actions(tallied, metric, tally, event))
        elif any(each.copies > 1 for each in census.shown):
            yield quantity, _repeated_impressions(tallied, metric)
        if not metric.is_of_lists:
            yield from ((quantity, fault) for fault in _of_properties(tallied, metric, tally, event))


def count_faults(
    tallied: EventMetricTable, faults: Sequence[TrackingFault]
) -> Mapping[TrackingFault, tuple[Arms, Arms]]:
    """For each fault, the faulty events as a share of all, and for each user."""
    adds: dict[str, dict[str, str]] = {}
    for n, fault in enumerate(faults):
        adds.setdefault(fault.rows, {}).update({f"faulty_{n}": fault.faulty, f"every_{n}": fault.every})
    population = tallied.population
    users = sum_by_user(
        population.session,
        population.table,
        [Amounts(rows, cells) for rows, cells in adds.items()],
        {name: "INT" for cells in adds.values() for name in cells},
    )
    wanted = {
        (n, is_share): MetricColumns(RatioColumns(f"faulty_{n}", f"every_{n}" if is_share else None, are_counts=True))
        for n in range(len(faults))
        for is_share in (True, False)
    }
    arms = replace(population, table=users).arms(wanted)
    return {fault: (arms[n, True], arms[n, False]) for n, fault in enumerate(faults)}


def _of_actions(tallied: EventMetricTable, metric: OnlineMetric, tally: Tally, event: str) -> Iterator[TrackingFault]:
    cohort = tallied.cohort
    scope = tallied.scope.of(metric)
    window = cohort.window
    is_near = f"type = {text(event)} AND timestamp >= {window.start - window.allowance - DAY}"
    rows = f"(SELECT * FROM {cohort.of_users(cohort.log.others, history=True)} WHERE {is_near})"
    is_own = f"type = {text(event)} AND {replace(scope, unplaced=True).condition}"

    def count(condition: str) -> str:
        return f"CASE WHEN {is_own} AND {condition} THEN 1 ELSE 0 END"

    during = window.during
    if metric.is_per_impression:
        untied = count(f"{during} AND item_id IS NOT NULL AND impression IS NULL")
        yield TrackingFault("untied", event, metric.is_of_lists, rows, untied, count(during))
    if not tally.opens:
        # A clock that is off by a day leaves an action with no impression. One that is off by less may not.
        since = f"t0 - {window.allowance} - CASE WHEN impression IS NULL THEN {DAY} ELSE {HOUR} END"
        early = count(f"NOT {during} AND timestamp >= {since}")
        yield TrackingFault("early", event, True, rows, early, count(f"timestamp >= {since}"))
    if scope.surfaces and not metric.is_of_lists:
        yield TrackingFault(
            "unplaced", event, not scope.unplaced, rows, count(f"{during} AND surface IS NULL"), count(during)
        )
    if tally.measure in ("count", "value"):
        alike = f"""(
            SELECT number, count(*) AS copies FROM {cohort.of_users(cohort.log.others)}
            WHERE {is_own} AND impression IS NOT NULL AND item_id IS NOT NULL AND NOT at_midnight
            GROUP BY number, {key_of("item_id", "impression", f"timestamp // {_INSTANT}")}
        )"""
        yield TrackingFault("repeated", event, False, alike, "copies - 1", "copies")


def _repeated_impressions(tallied: EventMetricTable, metric: OnlineMetric) -> TrackingFault:
    cohort = tallied.cohort
    rows = f"(SELECT * FROM {cohort.of_users(cohort.log.showings)} WHERE {tallied.scope.of(metric).condition})"
    return TrackingFault("repeated", "impression", False, rows, "events - events // greatest(copies, 1)", "events")


def _of_properties(
    tallied: EventMetricTable, metric: OnlineMetric, tally: Tally, event: str
) -> Iterator[TrackingFault]:
    """Events that add nothing to a total because they lack what it reads. An average leaves them out of both parts."""
    cohort = tallied.cohort
    properties = tallied.gatherer.properties
    is_own = f"type = {text(event)} AND {tallied.scope.of(metric).condition}"
    filtered = [each.name for each in tally.clauses if each.needs_value]
    lacks = {name: properties.text(name) for name in filtered if name != tally.amount}
    if tally.amount and not tally.needed and tally.amount not in filtered:
        lacks[tally.amount] = properties.number(tally.amount)
    for name, cell in lacks.items():
        rows = properties.rows("showings" if event == "impression" else "others", cohort)
        lacking = f"CASE WHEN {is_own} AND {cell} IS NULL THEN events ELSE 0 END"
        yield TrackingFault("lacking", event, True, rows, lacking, f"CASE WHEN {is_own} THEN events ELSE 0 END", name)
    if tally.measure == "value" and not tally.numbers and event != "impression" and "value" not in filtered:
        rows = f"(SELECT * FROM {cohort.of_users(cohort.log.others)} WHERE {is_own})"
        yield TrackingFault("lacking", event, True, rows, "CAST(value IS NULL AS INT)", "1", "value")
