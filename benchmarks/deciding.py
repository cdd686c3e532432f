"""The hybrid test, units and plans, on skewed simulated traffic that is looked at every day.

python -m benchmarks.error_rates --table Deciding --replicates 2000
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache

import numpy as np

from pusula.actions.foresight.planning.needs import Course, Progress
from pusula.methods.definition import looks
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.stats.clusters import Clusters
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.two_sample import compare_arms, residual_variance
from pusula.methods.verdicts.sides import OnlineEvidence, Outcome, Rules, decide

DAYS, LONGER, CTR = 21, 35, 0.05
SPEC = ExperimentSpec(key="study", variants=[{"name": "a"}, {"name": "b"}])
CALLS = {Outcome.BETTER, Outcome.WORSE}


@dataclass(frozen=True)
class Shop:
    """Users come back at rates of their own. `sizes` is the spread of the accounts' sizes, on a log scale."""

    users: int = 4000
    metric: str = "ctr"
    accounts: int = 0
    sizes: float = 1.0

    def arms(self, rng, lift, days):
        """For each variant, its moments at the end of each day."""
        treated = rng.binomial(self.accounts or self.users, 0.5)
        return [
            self._arm(rng, count, own, days)
            for count, own in (((self.accounts or self.users) - treated, 0), (treated, lift))
        ]

    def _arm(self, rng, count, lift, days):
        account = np.arange(count)
        appetite = np.ones(count)
        if self.accounts:
            mean = np.log(self.users / self.accounts) - self.sizes**2 / 2
            account = np.repeat(account, np.ceil(rng.lognormal(mean, self.sizes, count)).astype(int))
            appetite = rng.gamma(5, 0.2, count)[account]
        activity = rng.lognormal(-1.7, 1, len(account))
        chance = CTR * appetite * rng.gamma(3, 1 / 3, len(account))
        shown = 10 * rng.poisson(activity, (days, len(account)))
        clicks = rng.poisson(shown * chance * (1 + lift)).cumsum(axis=0)
        shown = shown.cumsum(axis=0)
        earlier_shown = 10 * rng.poisson(14 * activity)
        earlier_clicks = rng.poisson(earlier_shown * chance)

        def on(day):
            has_entered = shown[day - 1] > 0
            bottoms = (shown[day - 1], earlier_shown) if self.metric == "ctr" else (has_entered, has_entered)
            parts = [each[has_entered] for each in (clicks[day - 1], bottoms[0], earlier_clicks, bottoms[1])]
            if not self.accounts:
                return Moments.of(*parts)
            members, nonzero, *sums = (
                np.bincount(account[has_entered], each, count) for each in (None, parts[0] > 0, *parts)
            )
            return Clusters(1.0 * (members > 0), members, nonzero, np.column_stack(sums)).moments()

        return on


def in_force(shop, arms, name, status):
    return looks.TestInForce(
        name=name,
        alpha=SPEC.alpha,
        sequential_users=looks.tuned_for(SPEC, sum(arm(1).users for arm in arms), DAYS),
        is_running=False,
        has_units=bool(shop.accounts),
        final_look=looks.FinalLook(at=datetime(2026, 1, 1, tzinfo=UTC), status=status) if name == "hybrid" else None,
    )


def outcome(both, procedure):
    rules = Rules("metric", procedure)
    evidence = OnlineEvidence(rules, {"a": [both[0]], "b": [both[1]]}, cuped=True)
    return decide(replace(evidence.compare("b", "a"), se=None), rules).outcome


def calls(rng, shop, lift, days=DAYS):
    """Someone who stops at the first call. With no lift, they also run on after a miss, and any call is false."""
    wanted = {Outcome.BETTER} if lift else CALLS
    arms = shop.arms(rng, lift, days if lift else LONGER)
    seen = [[arm(day) for arm in arms] for day in range(1, (days if lift else LONGER) + 1)]
    daily, final, sequential, fixed = (
        in_force(shop, arms, *each).procedure
        for each in (("hybrid", "ahead"), ("hybrid", "taken"), ("sequential", None), ("fixed", None))
    )
    by_the_end = outcome(seen[days - 1], final) in wanted or any(
        outcome(each, daily) in wanted for each in seen[: days - 1]
    )
    yield "hybrid", by_the_end
    yield "sequential", any(outcome(each, sequential) in wanted for each in seen[:days])
    yield "fixed", outcome(seen[days - 1], fixed) in wanted
    if not lift:
        yield "hybrid, running on", by_the_end or any(outcome(each, daily) in wanted for each in seen[days:])


def coverage(rng, shop):
    arms = shop.arms(rng, 0.1, DAYS)
    fixed = in_force(shop, arms, "fixed", None).procedure
    for column, cuped in (("no CUPED", False), ("CUPED", True)):
        interval = compare_arms(*(arm(DAYS) for arm in arms), fixed, cuped=cuped).lift_ci
        yield column, interval is None or interval[0] <= 0.1 <= interval[1]


@cache
def planned_lift(shop, test, stored_days, days, seed):
    """The lift for which a plan from so many stored days promises 80% power after `days`."""
    rng = np.random.default_rng(seed)
    everyone = shop._arm(rng, shop.accounts or shop.users, 0, stored_days)
    measured = [
        Progress(
            days=day,
            entered=users.users,
            compared=users.users,
            variance=4 * residual_variance(users, cuped=True) / users.ratio() ** 2 / users.users,
            freedom_of_one=users.freedom / (users.users - 1),
        )
        for day in range(1, stored_days + 1)
        for users in [everyone(day)]
    ]
    course = Course(SPEC.model_copy(update={"unit": "account_id"}) if shop.accounts else SPEC, test, measured, 0.1, 0.8)
    return next(size for size in course.sizes() if size.days == days).detectable_lift


def power_as_planned(rng, shop, test, stored_days=28, days=DAYS):
    """Each replicate takes one of twenty plans, each from traffic of its own."""
    lift = planned_lift(shop, test, stored_days, days, int(rng.integers(20)))
    yield "power", dict(calls(rng, shop, lift, days))[test]


def power_where_fixed_has_80(rng, shop):
    yield from calls(rng, shop, float(np.mean([planned_lift(shop, "fixed", DAYS, DAYS, seed) for seed in range(20)])))
