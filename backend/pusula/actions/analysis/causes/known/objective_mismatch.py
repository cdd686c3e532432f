"""Clicks, saves and returns point different ways."""

from collections.abc import Mapping
from itertools import product

from pusula import phrasing
from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.methods.causes.case import Case
from pusula.methods.causes.findings import CauseFinding, Figure, Needs
from pusula.methods.verdicts.sides import FEWEST_NONZERO, Hold, Side

# One metric each for clicks, saves and returns: the first that has anything to count.
_CHOICES = (("ctr", "clicks_per_user"), ("save_rate", "saves_per_user"), ("return_7d",))


def _gather(inquiry: Inquiry) -> dict[str, Side]:
    every = inquiry.online.every if inquiry.online else {}
    chosen = (next((name for name in names if name in every), None) for names in _CHOICES)
    return inquiry.compared({name: every[name].tested_by(inquiry.case.procedure) for name in chosen if name})


def _judge(case: Case, objectives: Mapping[str, Side]) -> CauseFinding:
    sides = {
        name: side for name, side in objectives.items() if side.p is not None and side.hold is not Hold.TOO_LITTLE_DATA
    }
    if len(sides) < 2:
        raise Needs(f"two of clicks, saves and returns, each from {FEWEST_NONZERO} users in both variants")
    figures = phrasing.listing([f"{name} {phrasing.lift(side.lift)}" for name, side in sides.items()])
    ups = [side for side in sides.values() if (side.lift or 0) >= case.margin]
    downs = [side for side in sides.values() if (side.lift or 0) <= -case.margin]
    # Both halves of the claim must hold, so the weaker one gives the p.
    p_values = [max(up.p or 0, down.p or 0) * (len(sides) - 1) for up, down in product(ups, downs)]
    return CauseFinding(
        evidence=f"With {case.leader} in place of {case.rival}: {figures}.",
        material=bool(p_values),
        p=min(*p_values, 1.0) if p_values else None,
        figures=[Figure(name, side.lift or 0, side.lift_ci) for name, side in sides.items()],
        unit="lift",
    )


CHECK = Check(
    code="objective_mismatch",
    name="Objective mismatch",
    place=100,
    question="Do clicks, saves and returns point different ways?",
    next_step="Agree on which of them the product is for. Judge by that one, offline too.",
    caption="The lift in each.",
    needs_groups=True,
    doubts=("win",),
    gather=_gather,
    judge=_judge,
)
