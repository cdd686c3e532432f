"""What a result counted, in words; and why it differs from what release 0.1.0 stored for the same experiment."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pusula import phrasing
from pusula.analysis.online_data import FromEvents, FromInterleaving
from pusula.analysis.result import Analysis, Counted, Row, SurfaceCount
from pusula.engine.cohort import Enrolment
from pusula.engine.lists import lists_with_pages
from pusula.engine.scope import Scope
from pusula.experiments.credit import credited
from pusula.experiments.filters import describe_filter
from pusula.experiments.metrics import OnlineMetric
from pusula.experiments.spec import ExperimentSpec
from pusula.times import from_micros

_MOST_SURFACES = 20
FROM_OUTCOMES = Counted(summary="The numbers are those of the imported outcomes, whatever surfaces they cover.")


def what_was_counted(events: FromEvents, spec: ExperimentSpec, metrics: Mapping[str, OnlineMetric]) -> Counted:
    scope, shown = events.tallied.scope, events.census.by_surface()
    names_by_place: dict[str, list[str]] = {}
    for name, metric in metrics.items():
        names_by_place.setdefault(place_of(metric, scope, list(filter(None, shown))), []).append(name)
    sentences = [
        f"{phrasing.listing(names)} {'counts' if len(names) == 1 else 'count'} {place}."
        for place, names in names_by_place.items()
    ]
    if scope.surfaces and any(metric.is_per_impression and not metric.surface for metric in metrics.values()):
        where = "its definition says so" if spec.surface else "its impressions name it there"
        sentences.append(f"The experiment is on {phrasing.some(scope.surfaces)} because {where}.")
        if elsewhere := [surface for surface, _ in shown.most_common() if surface and not scope.has(surface)]:
            share = sum(shown[surface] for surface in elsewhere) / shown.total()
            sentences.append(
                f"That leaves out {phrasing.some(sorted(elsewhere))}: {phrasing.percent(share)} of impressions."
            )
    largest = sorted(shown.items(), key=lambda each: (-each[1], each[0] or ""))[:_MOST_SURFACES]
    return Counted(summary=" ".join(sentences), impressions=[SurfaceCount(s, n, scope.has(s)) for s, n in largest])


def what_was_credited(events: FromInterleaving, metrics: Mapping[str, OnlineMetric]) -> str:
    kinds = (
        credited(metric)
        + (f" on {phrasing.some(Scope().of(metric).surfaces or ())}" if metric.is_on_surfaces else "")
        + (f" where {describe_filter(metric.where)}" if metric.where else "")
        for metric in metrics.values()
    )
    surfaces = events.tallied.scope.surfaces
    return (
        f"It counts {phrasing.listing(list(dict.fromkeys(kinds)))}, in the lists that name this experiment"
        f"{f' on {phrasing.some(surfaces)}' if surfaces else ''}. Each credits the model that placed its item, "
        "once for each impression. An item that both models placed credits neither."
    )


def with_exclusions(counted: Counted, spec: ExperimentSpec, enrolment: Enrolment, events: int | None) -> Counted:
    """`events` are those on the excluded dates; None with outcomes, which have no dates."""
    sentences = [counted.summary]
    if spec.exclude and spec.exclude.filters:
        parts = phrasing.some(f"{users:,} in {variant}" for variant, users in enrolment.excluded.items())
        users = phrasing.count(enrolment.excluded.total(), "user")
        which = ", or ".join(map(describe_filter, spec.exclude.filters))
        sentences.append(f"It excludes {users}{f' ({parts})' if parts else ''} where {which}.")
    if spec.exclude and spec.exclude.dates and events is not None:
        dates = phrasing.some(map(str, sorted(set(spec.exclude.dates))))
        sentences.append(f"It excludes {phrasing.count(events, 'event')} on {dates}.")
    return replace(
        counted, summary=" ".join(sentences), excluded_users=dict(enrolment.excluded), excluded_events=events or 0
    )


def place_of(metric: OnlineMetric, scope: Scope, logged: Sequence[str] = ()) -> str:
    """Where a metric counts, to follow "counts". `logged` has the surfaces that impressions name."""
    where = f" where {describe_filter(metric.where)}" if metric.where else ""
    return _surfaces_of(metric, scope, logged) + where


def _surfaces_of(metric: OnlineMetric, scope: Scope, logged: Sequence[str]) -> str:
    if surfaces := scope.of(metric).surfaces:
        return f"the {'surface' if len(surfaces) == 1 else 'surfaces'} {phrasing.some(surfaces)}"
    if not metric.is_per_impression:
        return "the whole product"
    return f"every surface ({phrasing.some(sorted(logged))})" if logged else "every impression"


def changes_of_rule(
    earlier: Analysis, events: FromEvents, metrics: Mapping[str, OnlineMetric], rows: Sequence[Row]
) -> list[str]:
    """A note for each metric whose result moved, where a rule that is new since `earlier` bears on it."""
    before, notes = {(row.metric, row.variant): row for row in earlier.online}, []
    release = earlier.provenance.pusula_version
    for name, metric in metrics.items():
        pairs = ((before.get((name, row.variant)), row) for row in rows if row.metric == name)
        moved = next(((old, new) for old, new in pairs if old and _figures(old) != _figures(new)), None)
        if moved and (reasons := list(_reasons(events, metric))):
            notes.append(
                f'Pusula {release} gave {name} {_figures(moved[0])} for "{moved[1].variant}", '
                f"and it is now {_figures(moved[1])}. The rules have changed: {'; '.join(reasons)}."
            )
    return notes


def _figures(row: Row) -> str:
    return f"{phrasing.number(row.value)} against {phrasing.number(row.control_value)} ({phrasing.lift(row.lift)})"


def _reasons(events: FromEvents, metric: OnlineMetric) -> Iterator[str]:
    tallied, census, scope = events.tallied, events.census, events.tallied.scope.of(metric)
    types = {"click"} if metric.is_of_lists else {each.event for each in (metric.numerator, metric.denominator) if each}
    acted = [each for each in census.acted if each.type in types or None in types]
    if not metric.surface and not all(map(scope.has, (*census.by_surface(), *(each.surface for each in acted)))):
        yield f"it counts only {place_of(metric, tallied.scope)}, where it counted every surface"
    if metric.surface and not metric.is_on_surfaces:
        yield "surface: all now means the whole product"
    if metric.is_on_surfaces and (
        found := sum(a.events for a in acted if not a.names_surface and scope.has(a.surface))
    ):
        yield f"{phrasing.count(found, 'event')} with no surface of their own now count, where they were dropped"
    if metric.is_of_lists:
        if paged := lists_with_pages(tallied.cohort, tallied.gatherer.lists):
            yield f"{phrasing.count(paged, 'list')} with several pages now count once, and not once for each page"
        yield "a click is tied to an impression only within 24 hours, and only on its own surface"
    if metric.closes and tallied.reach and tallied.reach.newest < tallied.reach.last:
        newest = phrasing.moment(from_micros(tallied.reach.newest))
        yield f"the data reaches {newest}, and a few later events no longer extend it"
    if tallied.cohort.undated.keys() & types:
        yield "an event with a date and no time now counts on the day of its user's first exposure"
    if tallied.cohort.log.owners:
        yield "events with both an anonymous_id and a user_id now join the two"
    if events.enrolment.unknown_variants:
        yield "a variant that is not registered no longer makes a user one of several variants"
