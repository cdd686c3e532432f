"""Tests on the traffic of some queries, which may be a very small part of an experiment's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from pusula.methods.stats.moments import Floats, Moments, pool_phases
from pusula.methods.stats.multiplicity import Adjustment, adjusted
from pusula.methods.stats.two_sample import compare_arms
from pusula.methods.verdicts.pairs import State, pair_state
from pusula.methods.verdicts.sides import Hold, OnlineEvidence, Outcome, Rules, Side, decide

K = TypeVar("K")

# With no effect, the smaller variant must expect this many users with a non-zero value.
FEWEST_EXPECTED = 15


def expected_nonzero(nonzero: Floats | int, users: Floats | int, other_users: Floats | int) -> Floats:
    """Of two variants' `nonzero` users, those that the smaller would have with no effect."""
    return np.asarray(nonzero * np.minimum(users, other_users) / np.maximum(users + other_users, 1), np.float64)


@dataclass(frozen=True)
class QueryEvidence(OnlineEvidence):
    """Separate groups of users, on some searches or items.

    A query that lost all its clicks is the one to find. So enough data is judged on both variants together. A variant
    with few clicks then looks steadier than it is, so the variance is at least that of both variants as one group.
    """

    def compare(self, variant: str, against: str) -> Side:
        control, treatment = pool_phases(self.arms[against], self.arms[variant])
        values = control.ratio(), treatment.ratio()
        if None in values and control.users and treatment.users:
            # All of a variant's lists were empty. There is no rate, but each user's total can be compared.
            control, treatment = control.per_user(), treatment.per_user()
        expected = expected_nonzero(control.nonzero + treatment.nonzero, control.users, treatment.users)
        is_enough = expected >= FEWEST_EXPECTED
        if is_enough:
            control, treatment = _with_pooled_variance(control, treatment)
        found = compare_arms(control, treatment, self.rules.procedure, cuped=False)
        shown = replace(found, control_value=values[0], value=values[1])
        hold = self.hold if is_enough else Hold.TOO_LITTLE_DATA
        return Side(**vars(shown), hold=hold, has_units=bool(control.members))


def _with_pooled_variance(control: Moments, treatment: Moments) -> tuple[Moments, Moments]:
    both = control + treatment
    pooled = both.variance(both.influence()) * (1 / control.users + 1 / treatment.users)
    own = sum(arm.variance(arm.influence()) / arm.users for arm in (control, treatment))
    factor = max(pooled / own, 1) if own else 1
    return replace(control, scatter=control.scatter * factor), replace(treatment, scatter=treatment.scatter * factor)


def decided(sides: Mapping[K, Side], rules: Rules, correction: Adjustment) -> dict[K, Side]:
    """Give one family its outcomes. A side with too little data is no test, and has no p."""
    tests = {key: replace(side, p=None) if side.hold is Hold.TOO_LITTLE_DATA else side for key, side in sides.items()}
    # Without a standard error, no time goes on working out how many more users each would need.
    return {key: decide(replace(side, se=None), rules) for key, side in adjusted(tests, correction).items()}


def state_of(gain: float | None, online: Side, strict: Side, rules: Rules) -> State:
    """One query's state, with the sign of its offline `gain` as the offline side.

    `strict` is the online side with an interval that holds for all the queries at once. Only that can rule out a gain.
    """
    if online.hold is Hold.INVALID_EXPERIMENT:
        return State.INVALID
    if gain is None:
        return State.INCONCLUSIVE
    offline = Side(outcome=Outcome.BETTER if gain > 0 else Outcome.WORSE if gain < 0 else Outcome.FLAT)
    return pair_state(offline, replace(online, lift_ci=strict.lift_ci), rules)
