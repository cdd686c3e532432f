"""Error rates of Pusula's own statistics and verdict, on simulated users whose true effect is known.

python -m benchmarks.error_rates [--replicates 5000] [--table NAME]
"""

import argparse
import math
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks import deciding, foresight, interleaving
from pusula.methods.stats.heterogeneity import heterogeneity_p
from pusula.methods.stats.moments import Moments, pool_phases
from pusula.methods.stats.paired import compare_paired
from pusula.methods.stats.power import Sensitivity
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.sample_ratio import ALARM, VariantSplit, sample_ratio
from pusula.methods.stats.two_sample import compare_arms, residual_variance
from pusula.methods.track_record.predictors import Observation, OnlineResult, track_record
from pusula.methods.verdicts.pairs import State, deciding_pairs
from pusula.methods.verdicts.sides import OfflineEvidence, OnlineEvidence, Outcome, Rules, decide

FIXED, SEQUENTIAL = Procedure(), Procedure(sequential_users=5000)
LOOKS = 28
CTR = 0.05


def shoppers(rng, users):
    """Impressions a day (log-normal: the top 1% make about a tenth of them) and each one's chance of a click."""
    return rng.lognormal(-0.5, 1, users), rng.beta(1, 1 / CTR - 1, users)


def browse(rng, activity, propensity, days, lift=0.0):
    impressions = rng.poisson(activity * days)
    return rng.binomial(impressions, np.minimum(propensity * (1 + lift), 1)), impressions


def ctr(rng, lift, users=2000):
    people = shoppers(rng, users)
    return Moments.of(*browse(rng, *people, 14, lift), *browse(rng, *people, 14))


def clicks_per_user(rng, lift, users=2000):
    people = shoppers(rng, users)
    return Moments.of(browse(rng, *people, 14, lift)[0], 1, browse(rng, *people, 14)[0])


def rare_purchase(rng, lift):
    return Moments.of(rng.random(5000) < 0.004 * (1 + lift))


def strong_covariate(rng, lift):
    habit = rng.gamma(2, 5, 1000)
    return Moments.of(habit + rng.normal(10 * lift, 2, 1000), 1, habit)


def covers(interval, truth):
    """An unbounded interval is reported as missing, and excludes nothing."""
    return interval is None or interval[0] <= truth <= interval[1]


def online_coverage(rng, arm, base, lift, cuped):
    control, treatment = arm(rng, 0), arm(rng, lift)
    for name, procedure in (("fixed", FIXED), ("sequential", SEQUENTIAL)):
        result = compare_arms(control, treatment, procedure, cuped=cuped)
        yield f"{name}, difference", covers(result.diff_ci, base * lift)
        yield f"{name}, lift", covers(result.lift_ci, lift)


def query_values(rng, chances, queries=500):
    """Like nDCG@10: zero for most queries, and alike for all models on an easy query."""
    ease = rng.beta(1, 3, queries)
    return [(rng.random(queries) < ease * chance) * rng.beta(2, 3, queries) for chance in chances]


def offline_coverage(rng):
    result = compare_paired(*query_values(rng, [0.8, 0.88]))
    yield "fixed, difference", covers(result.diff_ci, 0.25 * 0.08 * 0.4)
    yield "fixed, lift", covers(result.lift_ci, 0.1)


def roll_out_coverage(rng):
    """Early users are watched for longer, and nine in ten of them are in the control."""
    control, treatment = (
        [Moments.of(browse(rng, *shoppers(rng, users), days)[0]) for users, days in phases]
        for phases in ([(4500, 14), (2000, 4)], [(500, 14), (2000, 4)])
    )
    for name, procedure in (("fixed", FIXED), ("sequential", SEQUENTIAL)):
        result = compare_arms(*pool_phases(control, treatment), procedure, cuped=False)
        yield f"{name}, difference", covers(result.diff_ci, 0)
        yield f"{name}, lift", covers(result.lift_ci, 0)


def growing_arm(rng, kind, lift, new_users=150):
    """The arm at each daily look: new users arrive, and earlier ones keep clicking."""
    activity, propensity = shoppers(rng, new_users * LOOKS)
    entered = np.arange(LOOKS)[:, None] >= np.arange(new_users * LOOKS) // new_users
    rarity = 0.02 if kind == "rare" else 1
    daily = browse(rng, activity * entered, propensity * rarity, 1, lift)
    clicks, impressions = (each.cumsum(axis=0) for each in daily)
    earlier = browse(rng, activity, propensity * rarity, 14)
    for look in range(LOOKS):
        n = new_users * (look + 1)
        if kind == "ctr":
            yield Moments.of(clicks[look, :n], impressions[look, :n], earlier[0][:n], earlier[1][:n])
        else:
            yield Moments.of(clicks[look, :n], 1, earlier[0][:n])


def looks(rng, kind, lift):
    for control, treatment in zip(growing_arm(rng, kind, 0), growing_arm(rng, kind, lift), strict=True):
        yield {"a": [control], "b": [treatment]}


def daily_looks(rng, kind, lift):
    """With a true lift only a win counts; with none, a call either way is false."""
    calls = {Outcome.BETTER} if lift else {Outcome.BETTER, Outcome.WORSE}
    seen = {FIXED: [], SEQUENTIAL: []}
    for arms in looks(rng, kind, lift):
        for procedure, called in seen.items():
            rules = Rules(kind, procedure)
            called.append(decide(OnlineEvidence(rules, arms, cuped=True).compare("b", "a"), rules).outcome in calls)
    yield "sequential, any of 28 looks", any(seen[SEQUENTIAL])
    yield "fixed, last look only", seen[FIXED][-1]
    if not lift:
        yield "fixed, misused at every look", any(seen[FIXED])


def is_reversal(offline, arms, procedure):
    online = OnlineEvidence(Rules("ctr", procedure), arms, cuped=True)
    return deciding_pairs(list(arms), offline, online)[0].state is State.REVERSAL


def offline_evidence(rng, names, chances):
    values = dict(zip(names, query_values(rng, chances), strict=True))
    return OfflineEvidence(Rules("nDCG@10", FIXED), {name: each.mean() for name, each in values.items()}, values)


def reversals(rng, offline_chances, online_lifts):
    arms = {str(place): [ctr(rng, lift, 1000)] for place, lift in enumerate(online_lifts)}
    offline = offline_evidence(rng, arms, offline_chances)
    yield "fixed", is_reversal(offline, arms, FIXED)
    yield "sequential", is_reversal(offline, arms, SEQUENTIAL)


def reversals_at_any_look(rng):
    offline = offline_evidence(rng, "ab", [0.4, 1])
    yield "sequential", any(is_reversal(offline, arms, SEQUENTIAL) for arms in looks(rng, "ctr", 0))


def false_alarm(rng):
    users = rng.multinomial(300, [0.5, 0.5], LOOKS).cumsum(axis=0)
    yield "rate", any(sample_ratio([VariantSplit(look.tolist(), [1, 1])]).sequential_p < ALARM for look in users)


def false_segment_difference(rng):
    groups = [compare_arms(ctr(rng, 0, n), ctr(rng, 0.1, n), FIXED, cuped=True) for n in (500, 1000, 2000)]
    yield "rate", heterogeneity_p(groups, FIXED) < 0.05


def planned_power(rng):
    pilot = ctr(rng, 0, 4000)
    users = Sensitivity(4 * residual_variance(pilot, cuped=True), FIXED).needed(0.1 * CTR)
    yield "rate", compare_arms(ctr(rng, 0, users // 2), ctr(rng, 0.1, users // 2), FIXED, cuped=True).p < 0.05


def best_metric_named(rng, experiments, metrics, signal):
    """Most treatments win, or most lose; each metric leans its own way. Only the first can carry `signal`."""
    effects = rng.normal(rng.uniform(-0.04, 0.04), 0.05, experiments)
    lifts = rng.normal(rng.uniform(-0.04, 0.04, metrics), 0.05, (experiments, metrics))
    lifts[:, 0] += signal * effects
    observations = [
        Observation(
            str(n),
            {str(m): lift for m, lift in enumerate(lifts[n])},
            {"ctr": OnlineResult(effect, Outcome.BETTER if effect > 0 else Outcome.WORSE)},
        )
        for n, effect in enumerate(effects)
    ]
    best = track_record(observations, "ctr").best
    yield "rate", best == "0" if signal else best is not None


@dataclass(frozen=True)
class Scenario:
    table: str
    name: str
    replicate: Callable[[np.random.Generator], Iterator[tuple[str, bool]]]
    # The promise: each rate lies between these, give or take Monte Carlo error.
    low: float = 0
    high: float = 1

    def rates(self, replicates: int) -> dict[str, float]:
        rng = np.random.default_rng(zlib.crc32(f"{self.table} {self.name}".encode()))
        counts = Counter()
        for _ in range(replicates):
            for column, happened in self.replicate(rng):
                counts[column] += bool(happened)
        return {column: count / replicates for column, count in counts.items()}

    def broken(self, rates: dict[str, float], replicates: int) -> list[str]:
        """The columns that are more than three Monte Carlo standard errors past the promise."""
        broken = []
        for column, rate in rates.items():
            high = (
                1
                if "misused" in column
                or "no promise" in column
                or (self.table == "Coverage" and "sequential" in column)
                else self.high
            )
            slack = [3 * math.sqrt(bound * (1 - bound) / replicates) for bound in (self.low, high)]
            if not self.low - slack[0] <= rate <= high + slack[1]:
                broken.append(column)
        return broken


def coverage(name, arm, base, lift, cuped, high=0.95):
    return Scenario("Coverage", name, partial(online_coverage, arm=arm, base=base, lift=lift, cuped=cuped), 0.95, high)


def false_reversals(name, chances, lifts):
    return Scenario("False reversals", name, partial(reversals, offline_chances=chances, online_lifts=lifts), 0, 0.025)


KINDS = {"ctr": "ctr", "mean": "clicks per user", "rare": "rare events per user"}
SHOPS = {
    "ctr": deciding.Shop(),
    "clicks per user": deciding.Shop(metric="mean"),
    "ctr, 100 accounts": deciding.Shop(accounts=100),
}
ACCOUNTS = {
    f"{accounts} {words} accounts, {KINDS[metric]}": deciding.Shop(2000, metric, accounts, sizes)
    for accounts in (40, 400)
    for words, sizes, metric in (("uneven", 1.0, "ctr"), ("uneven", 1.0, "mean"), ("very uneven", 1.5, "ctr"))
}
PLANS = {
    "hybrid": {"shop": SHOPS["ctr"], "test": "hybrid"},
    "hybrid, clicks per user": {"shop": SHOPS["clicks per user"], "test": "hybrid"},
    "hybrid, twice the stored days": {"shop": SHOPS["ctr"], "test": "hybrid", "stored_days": 14, "days": 28},
    "hybrid, 100 accounts": {"shop": SHOPS["ctr, 100 accounts"], "test": "hybrid"},
    "hybrid, 400 accounts": {"shop": deciding.Shop(accounts=400), "test": "hybrid"},
    "hybrid, 60 accounts, clicks per user": {"shop": deciding.Shop(metric="mean", accounts=60), "test": "hybrid"},
    "sequential": {"shop": SHOPS["ctr"], "test": "sequential"},
}
SCENARIOS = (
    *(
        Scenario("Deciding: false calls", name, partial(deciding.calls, shop=shop, lift=0), 0, 0.05)
        for name, shop in SHOPS.items()
    ),
    *(
        Scenario("Deciding: power", name, partial(deciding.power_where_fixed_has_80, shop=shop))
        for name, shop in SHOPS.items()
    ),
    *(
        Scenario("Deciding: coverage", name, partial(deciding.coverage, shop=shop), 0.93)
        for name, shop in ACCOUNTS.items()
    ),
    *(
        Scenario("Deciding: plans", name, partial(deciding.power_as_planned, **plan), 0.75, 0.85)
        for name, plan in PLANS.items()
    ),
    coverage("ctr", ctr, CTR, 0.05, cuped=False),
    coverage("ctr, CUPED", ctr, CTR, 0.05, cuped=True),
    coverage("clicks per user", clicks_per_user, 14 * CTR, 0.05, cuped=False),
    coverage("clicks per user, CUPED", clicks_per_user, 14 * CTR, 0.05, cuped=True),
    coverage("additive effect, strong covariate", strong_covariate, 10, 0.3, cuped=True),
    coverage("a purchase by 0.4% of users", rare_purchase, 0.004, 0.1, cuped=False, high=1),
    Scenario("Coverage", "roll-out from 10% to 50%", roll_out_coverage, 0.95, 0.95),
    Scenario("Coverage", "offline, 500 paired queries", offline_coverage, 0.95, 0.95),
    *(Scenario("False wins", name, partial(daily_looks, kind=kind, lift=0), 0, 0.05) for kind, name in KINDS.items()),
    *(
        Scenario("Power", f"{KINDS[kind]}, true lift {lift:.0%}", partial(daily_looks, kind=kind, lift=lift))
        for kind, lift in (("ctr", 0.1), ("ctr", 0.2), ("mean", 0.2))
    ),
    false_reversals("2 variants, equal on both sides", [0.8] * 2, [0] * 2),
    false_reversals("2 variants, a true winner offline only", [0.4, 1], [0] * 2),
    false_reversals("2 variants, a true loser online only", [0.8] * 2, [0, -0.5]),
    false_reversals("12 variants, equal on both sides", [0.8] * 12, [0] * 12),
    false_reversals("12 variants, a true winner offline only", [0.4] * 11 + [1], [0] * 12),
    false_reversals("12 variants, all different online only", [0.8] * 12, np.linspace(-0.8, 1.5, 12).tolist()),
    Scenario(
        "False reversals", "2 variants, a true winner offline only, any of 28 looks", reversals_at_any_look, 0, 0.025
    ),
    *(
        Scenario(
            "Interleaving",
            f"false winners: {name}",
            partial(interleaving.false_winners, pair=pair, click=click),
            0,
            0.05,
        )
        for name, pair, click in (
            ("unequal models, random clicks", "unrelated", interleaving.at_random),
            ("a poor tail, random clicks", "good top, poor tail", interleaving.at_random),
            ("equal models, clicks by position", "equal", interleaving.by_position),
            ("equal models, cascade", "equal", interleaving.cascade),
        )
    ),
    *(
        Scenario(
            "Interleaving", f"false balance alarms: {pair}", partial(interleaving.false_alarms, pair=pair), 0, 0.01
        )
        for pair in ("unrelated", "retrained")
    ),
    *(
        Scenario(
            "Forecast",
            f"{level}% interval covers: {kind}",
            partial(foresight.forecast_coverage, kind=kind, level=level),
            least,
        )
        for level, least in ((80, 0.77), (95, 0.92))
        for kind in foresight.HISTORIES
    ),
    *(
        Scenario("Forecast", f"called predictive: {kind}", partial(foresight.called_predictive, kind=kind), 0, 0.07)
        for kind in foresight.HISTORIES
        if "useless" in kind
    ),
    Scenario("Replay coverage", "usable estimates with propensities", foresight.replay_coverage, 0.92),
    *(Scenario("Replay", kind, partial(foresight.wrong_winners, kind=kind), 0, 0.025) for kind in foresight.LOGS),
    Scenario("Other", "sample-ratio alarm on a fair split, any of 28 looks", false_alarm, 0, ALARM),
    Scenario("Other", "three segments with one lift are said to differ", false_segment_difference, 0, 0.05),
    Scenario("Other", "a 10% lift is found at the size planned for 80% power", planned_power, 0.75, 0.85),
    *(
        Scenario(
            "A best metric is named",
            f"{n} experiments, {m} useless metrics",
            partial(best_metric_named, experiments=n, metrics=m, signal=0),
            0,
            0.05,
        )
        for n, m in ((20, 2), (20, 10), (100, 2), (100, 10))
    ),
    Scenario(
        "A best metric is named",
        "100 experiments, 1 good metric among 5",
        partial(best_metric_named, experiments=100, metrics=5, signal=4),
        0.5,
    ),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=5000)
    parser.add_argument("--table", help="only the tables whose names start so")
    given = parser.parse_args()
    replicates, scenarios = given.replicates, [s for s in SCENARIOS if s.table.startswith(given.table or "")]
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(Scenario.rates, scenarios, [replicates] * len(scenarios)))
    table, columns, broken = None, [], []
    for scenario, rates in zip(scenarios, found, strict=True):
        if scenario.table != table:
            table, columns = scenario.table, list(rates)
            print(f"\n| {table} | {' | '.join(columns)} |\n|:--|{'--:|' * len(columns)}")
        cells = (f"{rates[column]:.2%}" if column in rates else "" for column in columns)
        print(f"| {scenario.name} | {' | '.join(cells)} |")
        broken += [f"{scenario.name}: {column}" for column in scenario.broken(rates, replicates)]
    if broken:
        sys.exit(f"Past the promise: {broken}")


if __name__ == "__main__":
    main()
