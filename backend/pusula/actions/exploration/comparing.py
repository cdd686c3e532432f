"""One metric's groups as rows, with each variant against the control, and what they amount to in words."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pusula import phrasing
from pusula.actions.analysis.answer.readings import cuped_note
from pusula.actions.analysis.result import Row
from pusula.actions.analysis.sides.rows import family_rows
from pusula.actions.exploration.groups import Group, Groups
from pusula.actions.exploration.result import Direction, ExploredRow
from pusula.data.engine.breakdowns.segments import OTHER
from pusula.data.engine.sums.population import Arms, Population
from pusula.data.sources.sql import one_row
from pusula.methods.causes.case import UNKNOWN
from pusula.methods.definition.units import USER
from pusula.methods.stats.heterogeneity import heterogeneity_p
from pusula.methods.stats.moments import DENOMINATOR, Moments, pool_phases, total
from pusula.methods.stats.multiplicity import holm
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.sample_ratio import ALARM, VariantSplit, sample_ratio
from pusula.methods.stats.two_sample import arm_interval
from pusula.methods.verdicts.sides import FEWEST_NONZERO, Hold, OnlineEvidence, Outcome, PreferenceEvidence, Rules

_DIRECTIONS: dict[Outcome, Direction] = {Outcome.BETTER: "higher", Outcome.WORSE: "lower"}


@dataclass(frozen=True)
class Compared:
    rules: Rules
    rows: list[ExploredRow]
    # By group, each variant against the control. Empty with no experiment.
    sides: dict[str | None, list[Row]]

    @property
    def is_adjusted(self) -> bool:
        return cuped_note(row for rows in self.sides.values() for row in rows) is not None

    def is_split_unevenly(self, enrolled: Sequence[int]) -> bool:
        """Whether some group has more of one variant's users than chance would give it."""
        if self.rules.unit != USER:
            # Whole units go to one variant, so their users fall unevenly by design.
            return False
        sizes: dict[str | None, list[int]] = {}
        for row in self.rows:
            sizes.setdefault(row.group, []).append(row.users)
        p_values = [
            sample_ratio([VariantSplit(users, enrolled)]).p for users in sizes.values() if sum(users) >= FEWEST_NONZERO
        ]
        return any(p is not None and p * len(p_values) < ALARM for p in p_values)


def compare(
    groups: Groups, rules: Rules, *, cuped: bool, hold: Hold | None, judges: bool, by_loss: bool = False
) -> Compared:
    """Holm's correction is over all the groups and variants. Unless it `judges`, a lift is only higher or lower."""
    population, variants = groups.population, list(groups.population.variants)
    arms = population.arms({name: group.columns for name, group in groups.by_name.items()})
    users = _members(population, groups.by_name)
    (everyone,) = one_row(population.session, f"SELECT count(*) FROM {population.table}")
    names = [name for name in arms if _is_always_shown(groups.by_name[name]) or _has_value(arms[name])]
    names = names or list(arms)[-1:]
    with suppress(ValueError):
        names = sorted(names, key=lambda name: float("inf" if name in (OTHER, UNKNOWN, None) else str(name)))
    kind = PreferenceEvidence if rules.credited else OnlineEvidence
    procedures = {name: rules.procedure.for_a_group(sum(users[name]) / max(everyone, 1)) for name in names}
    evidence = {name: kind(rules, arms[name], cuped, hold).tested_by(procedures[name]) for name in names}
    sides = family_rows(evidence, variants, holm) if len(variants) > 1 else {}
    gains = {name: [_gained(groups.by_name[name], arms[name], side) for side in own] for name, own in sides.items()}
    if by_loss:
        losses = {
            name: [
                rules.direction * (side.diff or 0 if gain is None else gain)
                for side, gain in zip(own, gains[name], strict=True)
            ]
            for name, own in sides.items()
        }
        names = sorted(names, key=lambda name: min(losses[name]))
    rows = []
    for name in names:
        percentiles = population.percentiles(groups.by_name[name].columns, alpha=rules.procedure.alpha)
        for arm, variant in enumerate(variants):
            if rules.credited:
                rows += [_preference_row(name, users[name][arm], sides[name][arm - 1], judges=judges)] if arm else []
                continue
            moments = _as_compared(arms[name], variant)
            exact = percentiles.get((0, arm, 0)) if population.phases == 1 else None
            row = ExploredRow(
                metric=rules.metric,
                group=name,
                variant=variant if sides else None,
                users=users[name][arm],
                value=moments.ratio(),
                ci=exact.interval if exact else arm_interval(moments, Procedure(rules.procedure.alpha)),
                note=Hold.TOO_LITTLE_DATA.text if moments.users and moments.nonzero < FEWEST_NONZERO else None,
            )
            rows.append(_with_lift(row, sides[name][arm - 1], judges=judges) if arm else row)
    gained = {(name, side.variant): gain for name in sides for side, gain in zip(sides[name], gains[name], strict=True)}
    return Compared(rules, [replace(row, gained=gained.get((row.group, row.variant or ""))) for row in rows], sides)


def _is_always_shown(group: Group) -> bool:
    """The rest, and a pair of values, are shown only if the metric has a value there."""
    return len(group.values) < 2 and {OTHER, UNKNOWN}.isdisjoint(group.values.values())


def _gained(group: Group, arms: Arms, side: Row) -> float | None:
    """The difference, over all of the treatment's traffic in the group. A percentile has no total."""
    treated = total(arms[side.variant])
    if side.diff is None or group.columns.ranked:
        return None
    return side.diff * treated.users * float(treated.mean[DENOMINATOR])


def _preference_row(group: str | None, users: int, side: Row, *, judges: bool) -> ExploredRow:
    """With interleaving the control has no row, and the value is the treatment's share of the credits."""
    row = ExploredRow(
        metric=side.metric,
        group=group,
        variant=side.variant,
        users=users,
        value=side.value,
        ci=side.diff_ci and ((1 + side.diff_ci[0]) / 2, (1 + side.diff_ci[1]) / 2),
        preference=side.diff,
        preference_ci=side.diff_ci,
    )
    return _with_lift(row, side, judges=judges)


def _as_compared(arms: Arms, variant: str) -> Moments:
    """With its phases weighted as they are in its lift. The control's are as beside the first treatment."""
    control, *treatments = arms
    if not treatments:
        return total(arms[variant])
    base, other = pool_phases(arms[control], arms[treatments[0] if variant == control else variant])
    return (base if variant == control else other) if base.users and other.users else total(arms[variant])


def _has_value(arms: Arms) -> bool:
    """Clicks that fall in a group with no impressions give it none."""
    return any(total(phases).ratio() is not None for phases in arms.values())


def _members(population: Population, groups: dict[str | None, Group]) -> dict[str | None, list[int]]:
    counts = ", ".join(
        f"count(CASE WHEN {each.columns.eligible} AND {each.members} THEN 1 END)" for each in groups.values()
    )
    found = {
        arm: rest
        for arm, *rest in population.session.sql(f"SELECT arm, {counts} FROM {population.table} GROUP BY 1").fetchall()
    }
    arms = range(len(population.variants))
    return {name: [found[arm][place] if arm in found else 0 for arm in arms] for place, name in enumerate(groups)}


def _with_lift(row: ExploredRow, side: Row, *, judges: bool) -> ExploredRow:
    outcome = side.outcome if judges else _DIRECTIONS.get(side.outcome, side.outcome)
    return replace(
        row,
        lift=side.lift,
        lift_ci=side.lift_ci,
        p=side.p,
        p_adjusted=side.p_adjusted,
        outcome=outcome,
        note=side.doubt,
    )


def finding(compared: Compared, by: str | None, *, share_users: bool) -> str:
    metric, known = compared.rules.metric, [row for row in compared.rows if row.value is not None]
    if not known:
        return f"{metric} has no value."
    if not compared.sides:
        return _levels(metric, known, by)
    variants = dict.fromkeys(row.variant for rows in compared.sides.values() for row in rows)
    return " ".join(_lifts(compared, variant, by, share_users=share_users) for variant in variants)


def _levels(metric: str, rows: list[ExploredRow], by: str | None) -> str:
    solid = sorted((row for row in rows if not row.note), key=lambda row: row.value or 0)
    if len(solid) > 1:
        low, high = (f"{phrasing.number(row.value)} for {row.group}" for row in (solid[0], solid[-1]))
        return f"By {by}, {metric} runs from {low} to {high}."
    if len(rows) > 1:
        return f"There is too little data to compare {metric} by {by}."
    (row,) = rows
    interval = f" ({' to '.join(map(phrasing.number, row.ci))})" if row.ci else ""
    return f"{metric} is {phrasing.number(row.value)}{interval}{f' for {row.group}' if by else ''}."


def _lifts(compared: Compared, variant: str, by: str | None, *, share_users: bool) -> str:
    metric, procedure = compared.rules.metric, compared.rules.procedure
    own = [row for row in compared.rows if row.variant == variant]
    tested = [
        s for sides in compared.sides.values() for s in sides if s.variant == variant and not s.hold and s.p is not None
    ]
    opening = f'With "{variant}", {metric}'
    effect = "preference" if compared.rules.credited else "lift"
    if by is None:
        reading = "is not clearly different" if own[0].outcome is Outcome.UNCLEAR else f"is {own[0].outcome}"
        lift = "" if own[0].effect is None else f" ({phrasing.lift(own[0].effect)})"
        return f"{opening} {reading if tested else 'cannot be judged'}{lift}."
    if not tested:
        return f"{opening} cannot be judged for any {by}."
    told = [
        f"{outcome} for {phrasing.some(names)}"
        for outcome in (*_DIRECTIONS, *_DIRECTIONS.values())
        if (names := [f"{row.group} ({phrasing.lift(row.effect)})" for row in own if row.outcome == outcome])
    ]
    said = f"{opening} is {', and '.join(told) or f'not clearly different for any {by}'}."
    if share_users or (p := heterogeneity_p(tested, procedure)) is None:
        return f"{said} Whether the {effect} differs by {by} was not tested."
    p = min(p * len(next(iter(compared.sides.values()))), 1.0)
    differs = "differs" if p < procedure.alpha else "does not clearly differ"
    return f"{said} The {effect} {differs} by {by} (p {phrasing.p_value(p)})."
