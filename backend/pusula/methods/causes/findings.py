"""What a check returns, and the arithmetic of repeating a comparison with one thing corrected."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy

from pusula import phrasing
from pusula.methods.causes.case import FEWEST_QUERIES, Case
from pusula.methods.ranking.lists import Floats, Mask
from pusula.methods.stats.difference import Difference, Interval
from pusula.methods.stats.moments import EARLIER_NUMERATOR, NUMERATOR, Moments
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.two_sample import compare_arms
from pusula.methods.verdicts.sides import FEWEST_NONZERO

# A correction is material when it removes this share of the lead.
HALF = 0.5

Unit = Literal["difference", "lift", "share", "days"]


class Needs(Exception):  # noqa: N818
    """The check cannot run. The message is the data that would allow it."""


@dataclass(frozen=True)
class Lead:
    value: float
    ci: Interval | None


@dataclass(frozen=True)
class Figure:
    """One of the numbers in a finding's sentence, for its chart."""

    label: str
    value: float
    ci: Interval | None = None


@dataclass(frozen=True, kw_only=True)
class CauseFinding:
    evidence: str
    material: bool
    # 0 for a plain fact, and None where nothing could be tested.
    p: float | None
    share_explained: float | None = None
    before: Lead | None = None
    after: Lead | None = None
    figures: Sequence[Figure] = ()
    unit: Unit = "difference"


def strongest(findings: Iterable[CauseFinding]) -> CauseFinding:
    """The best of several ways of asking one question. Its p allows for their number."""
    asked = list(findings)
    level = 0.05 / len(asked)

    def strength(finding: CauseFinding) -> tuple[bool, bool, float, float]:
        p = 1.0 if finding.p is None else finding.p
        return finding.material and p < level / 10, finding.material, finding.share_explained or 0, -p

    best = max(asked, key=strength)
    return replace(best, p=None if best.p is None else min(best.p * len(asked), 1.0))


def corrected(
    case: Case,
    leader: Floats,
    rival: Floats,
    how: str,
    weights: Floats | Mask | None = None,
    *,
    label: str,
    plausible: bool = True,
    at_random: tuple[Floats, Floats, Floats] | None = None,
) -> CauseFinding:
    """Compare the lead with what is left of it. `how` ends the sentence, and `label` names it in a chart.

    A correction also changes the metric's scale: fewer relevant items, or a shorter list, shrink any
    lead. So both the difference and the difference relative to the two models' level must shrink.

    Dropping any items closes the lists up, which can turn a lead by itself. So a correction that drops items is also
    compared with the two models' values and the queries' weights after dropping as many `at_random`.
    """
    if case.values is None:
        raise Needs("offline values for each query")
    scale = case.weights if weights is None else case.weights * weights
    if np.count_nonzero(scale) < FEWEST_QUERIES:
        raise Needs(f"at least {FEWEST_QUERIES} queries with a relevant item after the correction")
    before = _leads(*case.values, case.weights / case.weights.mean())
    after = _leads(leader, rival, scale / scale.mean())
    shares = []
    p_values = []
    for (old, old_influence), (new, new_influence) in zip(before, after, strict=True):
        shares.append(1 - new / old)
        p_values.append(two_sided_p(old - new, _standard_error(old_influence - new_influence)))
    lead, _ = before[0]
    left, _ = after[0]
    control = ""
    if at_random is not None and (random_scale := case.weights * at_random[2]).any():
        usual, usual_influence = _leads(at_random[0], at_random[1], random_scale / random_scale.mean())[0]
        beyond = (usual - left) / lead / max(usual / lead, HALF)
        if beyond < HALF <= min(shares):
            side = "trails" if usual * lead < 0 else "leads"
            control = f" But with as many items dropped at random, it {side} by {phrasing.number(abs(usual), 2)}."
        shares.append(beyond)
        p_values.append(two_sided_p(usual - left, _standard_error(usual_influence - after[0][1])))
    q = Procedure(case.procedure.alpha).multiplier(len(leader), len(leader) - 1)
    leads = [Lead(v, (v - q * _standard_error(i), v + q * _standard_error(i))) for v, i in (before[0], after[0])]
    share = min(shares)
    verb = "trails by" if left * lead < 0 else "by only" if share >= HALF else "by"
    return CauseFinding(
        evidence=f"{case.leader} leads by {phrasing.number(abs(lead), 2)} {case.offline_metric}, "
        f"{'but' if share >= HALF else 'and'} {verb} {phrasing.number(abs(left), 2)} {how}.{control}",
        material=case.lead_in_doubt and plausible and share >= HALF,
        p=max(p_values),
        share_explained=share,
        before=leads[0],
        after=leads[1],
        figures=[Figure(name, lead.value, lead.ci) for name, lead in zip(("As measured", label), leads, strict=True)],
    )


def two_sided_p(estimate: float, standard_error: float) -> float:
    return float(2 * scipy.special.ndtr(-abs(estimate) / standard_error)) if standard_error else float(not estimate)


def share_above(users: Moments, floor: float) -> tuple[float, float | None]:
    """A ratio, and the p of its being above a floor. The user is the unit."""
    share = users.ratio() or 0.0
    if users.nonzero < FEWEST_QUERIES or share <= floor:
        return share, None
    return share, two_sided_p(share - floor, math.sqrt(users.variance(users.influence()) / users.users))


def _leads(leader: Floats, rival: Floats, weights: Floats) -> list[tuple[float, Floats]]:
    """The plain and the relative lead, each with every query's influence on it."""
    step = leader - rival
    level = np.abs(leader + rival) / 2
    lead = float((weights * step).mean())
    mean_level = float((weights * level).mean()) or 1.0
    relative = lead / mean_level
    return [(lead, weights * (step - lead)), (relative, weights * (step - relative * level) / mean_level)]


def _standard_error(influence: Floats) -> float:
    return float(influence.std(ddof=1)) / math.sqrt(len(influence))


@dataclass(frozen=True)
class TwoLifts:
    """The second arm's lift over the first, measured twice on the same users."""

    main: Difference
    other: Difference
    # ln(1 + lift) of each, and the p of their being equal.
    logs: tuple[float, float]
    p: float | None


def two_lifts(base: Moments, arm: Moments, procedure: Procedure) -> TwoLifts | None:
    """The other lift is that of the moments' earlier period. None unless all four rates are positive."""
    main = compare_arms(base, arm, procedure, cuped=False)
    other = compare_arms(base.earlier(), arm.earlier(), procedure, cuped=False)
    rates = (main.control_value, main.value, other.control_value, other.value)
    if min(base.nonzero, arm.nonzero) < FEWEST_NONZERO or any(not rate or rate < 0 for rate in rates):
        return None
    logs = math.log1p(main.lift or 0), math.log1p(other.lift or 0)
    variance = sum(
        each.variance(log_influence(each) - log_influence(each, EARLIER_NUMERATOR)) / each.users for each in (base, arm)
    )
    return TwoLifts(main, other, logs, p_of(logs[0] - logs[1], variance, main.observations, procedure))


def log_influence(arm: Moments, numerator: int = NUMERATOR) -> Floats:
    """A user's influence on the logarithm of the arm's value."""
    return arm.influence(numerator) / (arm.ratio(numerator) or np.inf)


def p_of(estimate: float, variance: float, users: int, procedure: Procedure) -> float | None:
    return procedure.p_value(estimate / math.sqrt(variance), users, users - 2) if variance > 0 else None
