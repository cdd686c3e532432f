"""Each guardrail for each variant: harmed, shown to be within its margin, or not known."""

from dataclasses import dataclass
from typing import Literal

from pusula import phrasing
from pusula.methods.stats.difference import Interval
from pusula.methods.stats.moments import total
from pusula.methods.stats.multiplicity import adjusted, holm
from pusula.methods.verdicts.sides import FEWEST_DECIDED, FEWEST_NONZERO, OnlineEvidence, Rules, Side


@dataclass(frozen=True, kw_only=True)
class Guardrail:
    """One variant against the control."""

    metric: str
    variant: str
    status: Literal["harmed", "within_margin", "unknown"]
    margin: float
    lift: float | None
    lift_ci: Interval | None
    # The largest harm, as a share of the control's value, that the interval allows.
    worst: float | None
    # With interleaving, which can show a harm but cannot bound it: the variant's share of the credited actions.
    share: float | None = None
    # The control's value and the variant's, where `margin` and `worst` are differences between them.
    values: tuple[float, float] | None = None

    @property
    def effect(self) -> float | None:
        """The lift, or with interleaving the preference."""
        return self.lift if self.share is None else 2 * self.share - 1

    @property
    def label(self) -> str:
        within = f"within {phrasing.percent(self.margin)}"
        return {"harmed": "harmed", "within_margin": within, "unknown": "not known"}[self.status]

    def describe(self, name: str) -> str:
        """`name` is what sentences call the variant."""
        of = " of lists" if self.values else ""
        if self.status == "harmed":
            size = "" if self.lift is None else f" ({phrasing.lift(self.lift)})"
            size = size if self.share is None else f" (it got {phrasing.percent(self.share)} of the credits)"
            if self.values:
                size = f" ({phrasing.percent(self.values[1])} of lists, against {phrasing.percent(self.values[0])})"
            return f"The guardrail {self.metric} is worse with {name}{size}."
        if self.status == "within_margin":
            return f"With {name}, any harm to {self.metric} is under {phrasing.percent(self.margin)}{of}."
        if self.share is not None:
            return f"Interleaving cannot rule out a harm to {self.metric} with {name}. An A/B test can."
        known = "" if self.worst is None else f": a harm of up to {phrasing.percent(self.worst)}{of} is not ruled out"
        return f"With {name}, the guardrail {self.metric} is not known{known}."


def judge_guardrail(evidence: OnlineEvidence, margin: float, *, trusted: bool) -> list[Guardrail]:
    """Unless the experiment is `trusted`, nothing is said to be within its margin.

    For a harm, one arm with enough non-zero users is enough: a variant that breaks saving has no saves at all.
    """
    control, *treatments = evidence.arms
    rules = evidence.rules
    found = []
    for variant, side in adjusted({name: evidence.compare(name, control) for name in treatments}, holm).items():
        nonzero = [total(evidence.arms[name]).nonzero for name in (control, variant)]
        users = min(total(evidence.arms[name]).users for name in (control, variant))
        worst = _worst(side, rules, users, min(nonzero)) if trusted and not rules.is_diluted else None
        values = None
        if rules.has_absolute_margin and side.control_value is not None and side.value is not None:
            values = side.control_value, side.value
        is_clear = side.is_unanimous or (side.p_adjusted is not None and side.p_adjusted < rules.procedure.alpha)
        # A guardrail that nobody asked for must not block one sound test in forty.
        is_worse = is_clear and -rules.direction * (side.diff or 0) > (margin if rules.has_absolute_margin else 0)
        status: Literal["harmed", "within_margin", "unknown"] = "unknown"
        if worst is not None and worst < margin:
            status = "within_margin"
        elif is_worse and max(nonzero) >= (FEWEST_DECIDED if side.is_preference else FEWEST_NONZERO):
            status = "harmed"
        found.append(
            Guardrail(
                metric=rules.metric,
                variant=variant,
                status=status,
                margin=margin,
                lift=side.lift,
                lift_ci=side.lift_ci,
                worst=worst,
                share=side.value if side.is_preference else None,
                values=values,
            )
        )
    return found


def _worst(side: Side, rules: Rules, users: int, nonzero: int) -> float | None:
    """`users` and `nonzero` are those of the arm that has fewer."""
    if not rules.has_absolute_margin:
        bounds = side.lift_ci if nonzero >= FEWEST_NONZERO else None
        return max(0.0, *(-rules.direction * bound for bound in bounds)) if bounds else None
    if side.diff is None:
        return None
    # By the rule of three, what none of n users met may still happen to 3 in n.
    unseen = 3 / users if nonzero < FEWEST_NONZERO else 0
    return min(max(0.0, *(-rules.direction * bound for bound in side.diff_ci or [side.diff])) + unseen, 1.0)
