"""Health checks on which surfaces were counted."""

from collections.abc import Mapping

from pusula import phrasing
from pusula.actions.analysis.health.checks import HealthFinding, share_seen
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.online_data import EventData
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.actions.analysis.sides.rows import metric_rows
from pusula.errors import suggestion
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.verdicts.sides import Outcome


def surfaces(effects: Effects) -> HealthFinding | str:
    online = effects.online
    spec = effects.inputs.experiment.spec
    events = online.events
    if events is None or not (events.census.shown or events.census.acted):
        return "Needs impressions."
    scope = events.tallied.scope
    census = events.census
    shown = sorted(filter(None, census.by_surface()))
    logged = sorted({*shown, *(each.surface for each in census.acted if each.surface)})
    declared = {"The experiment": scope} if spec.surface else {}
    declared |= {name: scope.of(metric) for name, metric in online.metrics.items() if metric.surface}
    for who, own in declared.items():
        for name in (name for name in own.surfaces or () if name not in logged):
            has = f"They have {phrasing.some(logged)}." if logged else "They name no surface."
            return HealthFinding(
                f'{who} names the surface "{name}", and no event of these users is on it. {has}',
                f'Correct the name "{name}", or log that surface with each impression.{suggestion(name, logged)}',
                withholds_advice=bool(logged) and who in ("The experiment", *effects.judged),
            )
    if not shown:
        return "Needs impressions that name a surface."
    if spec.surface and events.naming and not any(map(scope.has, events.naming)):
        return HealthFinding(
            f"Impressions name this experiment on {phrasing.some(events.naming)}, but its definition has "
            f"{phrasing.some(scope.surfaces or ())}.",
            "Correct the experiment's surface to the one that it changes.",
            withholds_advice=any(online.metrics[name].follows_the_experiment for name in effects.judged),
        )
    if spec.surface or len(events.surfaces) < 2 or not any(m.follows_the_experiment for m in online.metrics.values()):
        return HealthFinding(f"The experiment's impressions are on {phrasing.some(filter(scope.has, shown))}.")
    return HealthFinding(
        f"Impressions on {len(events.surfaces):,} surfaces are counted together: {phrasing.some(events.surfaces)}. "
        "Any that the experiment does not change dilute its effect.",
        f"Say which surface the experiment changes: {phrasing.some(events.surfaces).replace(' and ', ', ')}, or all.",
        withholds_advice=online.primary.rules.is_diluted and _depends_on_the_surface(online),
    )


def _depends_on_the_surface(online: OnlineSide) -> bool:
    """Dilution can hide an effect, so only a clear result that no surface contradicts needs no answer."""
    rows = metric_rows(online.primary, list(online.primary.arms))
    on_surfaces = {(row.variant, row.outcome) for each in online.surface_rows().values() for row in each}
    opposite = {Outcome.BETTER: Outcome.WORSE, Outcome.WORSE: Outcome.BETTER}
    standing = [
        row.outcome
        for row in rows
        if row.outcome in opposite and (row.variant, opposite[row.outcome]) not in on_surfaces
    ]
    return Outcome.BETTER not in standing and len(standing) < len(rows)


def actions_without_surface(events: EventData | None, metrics: Mapping[str, OnlineMetric]) -> HealthFinding | str:
    """Of the metrics that count only some surfaces, the one with the largest share of such actions."""
    worst: tuple[float, int, int, str] | None = None
    for name, metric in metrics.items() if events else ():
        if events is None or events.tallied.scope.of(metric).surfaces is None:
            continue
        acted = [each for each in events.census.acted if each.type == metric.action]
        unplaced = sum(each.events for each in acted if each.surface is None)
        every = sum(each.events for each in acted)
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
