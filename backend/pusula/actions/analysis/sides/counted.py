"""What a result counted, in words."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pusula import phrasing
from pusula.actions.analysis.result import Counting, SurfaceCount
from pusula.actions.analysis.sides.online_data import EventData
from pusula.actions.analysis.sides.team_data import TeamData
from pusula.data.engine.users.cohort import Enrolment
from pusula.data.engine.users.scope import Scope
from pusula.methods.definition import units
from pusula.methods.definition.credit import credited
from pusula.methods.definition.filters import describe_filter
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.spec import ExperimentSpec

_MOST_SURFACES = 20
FROM_OUTCOMES = Counting(summary="The numbers are those of the imported outcomes, whatever surfaces they cover.")


def what_was_counted(events: EventData, spec: ExperimentSpec, metrics: Mapping[str, OnlineMetric]) -> Counting:
    scope = events.tallied.scope
    shown = events.census.by_surface()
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
    return Counting(summary=" ".join(sentences), impressions=[SurfaceCount(s, n, scope.has(s)) for s, n in largest])


def what_was_credited(events: TeamData, metrics: Mapping[str, OnlineMetric]) -> str:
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


def with_exclusions(counted: Counting, spec: ExperimentSpec, enrolment: Enrolment, events: int | None) -> Counting:
    """`events` are those on the excluded dates; None with outcomes, which have no dates."""
    sentences = [counted.summary]
    dealt = enrolment.entries.total() if spec.has_units else None
    if dealt is not None:
        sentences.append(
            f"Variants were dealt by {spec.unit}, so the intervals rest on {units.count(dealt, spec.unit)}, "
            f"with {phrasing.count(enrolment.everyone or 0, 'user')}."
        )
    if spec.exclude and spec.exclude.filters:
        parts = phrasing.some(f"{users:,} in {variant}" for variant, users in enrolment.excluded.items())
        users = phrasing.count(enrolment.excluded.total(), "user")
        which = ", or ".join(map(describe_filter, spec.exclude.filters))
        sentences.append(f"It excludes {users}{f' ({parts})' if parts else ''} where {which}.")
    if spec.exclude and spec.exclude.dates and events is not None:
        dates = phrasing.some(map(str, sorted(set(spec.exclude.dates))))
        sentences.append(f"It excludes {phrasing.count(events, 'event')} on {dates}.")
    return replace(
        counted,
        summary=" ".join([*sentences, *enrolment.bots.notes]),
        excluded_users=dict(enrolment.excluded),
        excluded_events=events or 0,
        units=dealt,
        users=enrolment.everyone,
        bots={spec.names[arm]: users for arm, users in sorted(enrolment.bots.users.items())},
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
