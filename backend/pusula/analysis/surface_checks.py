"""Health checks on which surfaces were counted."""

from collections.abc import Mapping

from pusula import phrasing
from pusula.analysis.checks import Seen, share_seen
from pusula.analysis.online_data import FromEvents
from pusula.errors import suggestion
from pusula.experiments.metrics import OnlineMetric
from pusula.experiments.spec import ExperimentSpec


def surfaces(events: FromEvents | None, spec: ExperimentSpec, metrics: Mapping[str, OnlineMetric]) -> Seen | str:
    if events is None or not (events.census.shown or events.census.acted):
        return "Needs impressions."
    scope, census = events.tallied.scope, events.census
    shown = sorted(filter(None, census.by_surface()))
    logged = sorted({*shown, *(each.surface for each in census.acted if each.surface)})
    declared = {"The experiment": scope} if spec.surface else {}
    declared |= {name: scope.of(metric) for name, metric in metrics.items() if metric.surface}
    for who, own in declared.items():
        for name in (name for name in own.surfaces or () if name not in logged):
            has = f"They have {phrasing.some(logged)}.{suggestion(name, logged)}" if logged else "They name no surface."
            return Seen(
                f'{who} names the surface "{name}", and no event of these users is on it. {has}',
                "Correct the name, or log the surface with each impression.",
            )
    if not shown:
        return "Needs impressions that name a surface."
    counted = [name for name in shown if scope.has(name)]
    if spec.surface and events.naming and not any(map(scope.has, events.naming)):
        return Seen(
            f"Impressions name this experiment on {phrasing.some(events.naming)}, but its definition has "
            f"{phrasing.some(scope.surfaces or ())}.",
            "Check that the registered surface is the one that the experiment changes.",
        )
    is_mixed = len(counted) > 1 and any(each.is_per_impression and not each.surface for each in metrics.values())
    if is_mixed and not spec.surface:
        return Seen(
            f"Impressions on {len(counted):,} surfaces are counted together: {phrasing.some(counted)}.",
            "If the experiment changes only some of them, the others dilute its effect. Name them as its surface, "
            "or give it the surface all.",
        )
    return Seen(f"The experiment's impressions are on {phrasing.some(counted)}.")


def actions_without_surface(events: FromEvents | None, metrics: Mapping[str, OnlineMetric]) -> Seen | str:
    """Of the metrics that count only some surfaces, the one with the largest share of such actions."""
    worst: tuple[float, int, int, str] | None = None
    for name, metric in metrics.items() if events else ():
        if events is None or events.tallied.scope.of(metric).surfaces is None:
            continue
        acted = [
            each
            for each in events.census.acted
            if each.type == ("click" if metric.is_of_lists else metric.numerator.event)
        ]
        unplaced, every = sum(each.events for each in acted if each.surface is None), sum(each.events for each in acted)
        if every and (worst is None or unplaced / every > worst[0]):
            worst = unplaced / every, unplaced, every, name
    if worst is None:
        return "Needs a metric that counts only some surfaces, and actions for it."
    _, unplaced, every, name = worst
    effect = (
        "They count, though they may be from another surface."
        if metrics[name].is_per_impression
        else "They do not count."
    )
    return share_seen(
        unplaced,
        every,
        f"actions behind {name} name no surface, and could be tied to none",
        f"{effect} Log the item_id or the request_id of the list with each.",
    )
