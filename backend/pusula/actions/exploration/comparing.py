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
from pusula.methods.causes.case import UNKNOWN
from pusula.methods.stats.heterogeneity import heterogeneity_p
from pusula.methods.stats.moments import Moments, pool_phases, total
from pusula.methods.stats.multiplicity import holm
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.sample_ratio import ALARM, VariantSplit, sample_ratio
from pusula.methods.stats.two_sample import arm_interval
from pusula.methods.verdicts.sides import FEWEST_NONZERO, Hold, OnlineEvidence, Outcome, Rules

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
        sizes: dict[str | None, list[int]] = {}
        for row in self.rows:
            sizes.setdefault(row.group, []).append(row.users)
        p_values = [
            sample_ratio([VariantSplit(users, enrolled)]).p for users in sizes.values() if sum(users) >= FEWEST_NONZERO
        ]
        return any(p is not None and p * len(p_values) < ALARM for p in p_values)


def compare(groups: Groups, rules: Rules, *, cuped: bool, hold: Hold | None, judges: bool) -> Compared:
    """Holm's correction is over all the groups and variants. Unless it `judges`, a lift is only higher or lower."""
    population, variants = groups.population, list(groups.population.variants)
    arms = population.arms({name: group.columns for name, group in groups.by_name.items()})
    users = _members(population, groups.by_name)
    names = [name for name in arms if name not in (OTHER, UNKNOWN) or _has_value(arms[name])] or list(arms)[-1:]
    with suppress(ValueError):
        names = sorted(names, key=lambda name: float("inf" if name in (OTHER, UNKNOWN, None) else str(name)))
    evidence = {name: OnlineEvidence(rules, arms[name], cuped, hold) for name in names}
    sides = family_rows(evidence, variants, holm) if len(variants) > 1 else {}
    rows = []
    for name in names:
        percentiles = population.percentiles(groups.by_name[name].columns, alpha=rules.procedure.alpha)
        for arm, variant in enumerate(variants):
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
    return Compared(rules, rows, sides)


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
    if by is None:
        reading = "is not clearly different" if own[0].outcome is Outcome.UNCLEAR else f"is {own[0].outcome}"
        lift = "" if own[0].lift is None else f" ({phrasing.lift(own[0].lift)})"
        return f"{opening} {reading if tested else 'cannot be judged'}{lift}."
    if not tested:
        return f"{opening} cannot be judged for any {by}."
    told = [
        f"{outcome} for {phrasing.some(names)}"
        for outcome in (*_DIRECTIONS, *_DIRECTIONS.values())
        if (names := [f"{row.group} ({phrasing.lift(row.lift)})" for row in own if row.outcome == outcome])
    ]
    said = f"{opening} is {', and '.join(told) or f'not clearly different for any {by}'}."
    if share_users or (p := heterogeneity_p(tested, procedure)) is None:
        return f"{said} Whether the lift differs by {by} was not tested."
    p = min(p * len(next(iter(compared.sides.values()))), 1.0)
    differs = "differs" if p < procedure.alpha else "does not clearly differ"
    return f"{said} The lift {differs} by {by} (p {phrasing.p_value(p)})."
