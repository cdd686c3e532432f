"""How often the results by query are wrong, how often they find a planted loss, and what they cost.

    python -m benchmarks.by_query errors [WORLDS]
    python -m benchmarks.by_query cost [USERS]

`errors` tests the sums of simulated searches directly, with no import and no engine.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.measuring import measure
from benchmarks.search_worlds import DAYS, DEPTH, GROUPS, SearchWorld
from pusula.actions.analysis.by_query import breakdown
from pusula.actions.analysis.run import analyze
from pusula.data.workspace import Workspace
from pusula.methods.by_query.grouping import by_frequency
from pusula.methods.by_query.lifts import FEWEST_EXPECTED, QueryEvidence, decided, expected_nonzero
from pusula.methods.by_query.slopes import SlopeRows, fit_slope, judge_slope, query_weights
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.multiplicity import benjamini_hochberg, holm
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.sides import Rules
from pusula.settings import Settings

PLANTED = [3, 8, 13]


def by_user(searches, labels):
    """The label, user, arm, clicks and impressions of each user in each group."""
    user = searches["user"].to_numpy()
    keys, first, cell = np.unique(labels * 10**7 + user, return_index=True, return_inverse=True)
    clicks = np.bincount(cell, searches["clicks"].to_numpy())
    shown = np.bincount(cell, DEPTH * ~searches["is_empty"].to_numpy())
    return keys // 10**7, user[first], searches["arm"].to_numpy()[first].astype(int), clicks, shown


def outcomes(searches, labels, procedure, correction):
    """Of the groups with a clear result."""
    label, user, arm, y, d = by_user(searches, labels)
    size = 2 * (label.max() + 1)
    terms = (np.ones(len(y)), y != 0, y, d, y * y, y * d, d * d)
    sums = np.array([np.bincount(2 * label + arm, term, size) for term in terms]).T.reshape(-1, 2, len(terms))
    everyone = len(np.unique(user))
    sides = {}
    for each in np.flatnonzero(expected_nonzero(sums[..., 1].sum(axis=1), *sums[..., 0].T) >= FEWEST_EXPECTED):
        arms = {n: [Moments.of_ratio(int(own[0]), int(own[1]), own[2:])] for n, own in enumerate(sums[each])}
        rules = Rules("ctr", procedure.for_a_group(sums[each, :, 0].sum() / everyone))
        sides[each] = QueryEvidence(rules, arms).compare(1, 0)
    found = decided(sides, Rules("ctr", procedure), correction)
    return {each: side.outcome for each, side in found.items() if side.outcome in ("better", "worse")}


def slope(searches, difference, procedure):
    """Its estimate, its interval and its p."""
    query, user, arm, y, d = by_user(searches, searches["query"].to_numpy())
    keys, row = np.unique(2 * query + arm, return_inverse=True)
    rows = SlopeRows(
        code=keys // 2,
        side=2.0 * (keys % 2) - 1,
        weight=query_weights(keys // 2, np.bincount(row), np.bincount(row, y != 0)),
        numerator=np.bincount(row, y),
        denominator=np.bincount(row, d),
    )
    fit = fit_slope(rows, difference[rows.code])
    moves = fit.on_numerator[row] * y + fit.on_denominator[row] * d
    by_users = np.bincount(user, moves)
    return fit.slope, *judge_slope(fit, by_users @ by_users, moves @ moves, len(by_users), procedure)


def offline_differences(world):
    """The click rates follow them."""
    sign = np.select([world.group == name for name in ("better", "worse", "not_in_truth")], [1, -1, np.nan], 0)
    return sign * world.rng.uniform(0.02, 0.4, world.queries)


def false_claims(seed, treated=0.5, *, daily=False):
    """The families that make a claim in a world with no effect."""
    world = SearchWorld(seed, treated=treated)
    difference = offline_differences(world)
    group = np.array([GROUPS.index(name) for name in world.group])
    every = world.searches()
    procedure = Procedure(sequential_users=world.users if daily else None)
    claims = set()
    for day in range(1 if daily else DAYS, DAYS + 1):
        searches = every[every.second < day * 86_400]
        query = searches["query"].to_numpy()
        frequency = by_frequency(np.bincount(query).astype(float)).labels
        found = {
            "groups": outcomes(searches, group[query], procedure, holm),
            "classes": outcomes(searches, frequency[query].astype(int), procedure, holm),
            "queries": outcomes(searches, query, procedure, benjamini_hochberg),
            "slope": slope(searches, difference, procedure)[2] < procedure.alpha,
        }
        claims |= {family for family, claim in found.items() if claim}
    return claims


def slope_with_own_effects(seed, true_slope, judged=200):
    """Every query has an effect of its own, beside a lift of 10% for all."""
    world = SearchWorld(seed, judged=judged)
    difference = offline_differences(world)
    world.effect = (1.1 + true_slope * np.nan_to_num(difference)) * world.rng.lognormal(-0.045, 0.3, world.queries)
    return slope(world.searches(), difference, Procedure())


def planted(seed):
    """The planted queries that are found, and the others that are named."""
    world = SearchWorld(seed)
    world.effect[PLANTED] = 0.3
    searches = world.searches()
    found = outcomes(searches, searches["query"].to_numpy(), Procedure(), benjamini_hochberg)
    return sum(found.get(each) == "worse" for each in PLANTED), len(found.keys() - set(PLANTED))


def errors(worlds=400):
    for name, count, options in (
        ("one look", worlds, {}),
        ("one look, 10% treated", worlds, {"treated": 0.1}),
        ("daily looks", worlds // 4, {"daily": True}),
    ):
        claims = Counter(family for seed in range(count) for family in false_claims(seed, **options))
        rates = (f"{family} {claims[family] / count:.1%}" for family in ("groups", "classes", "queries", "slope"))
        print(f"{name}, {count} worlds: {', '.join(rates)}")
    for true_slope, judged in ((0, 200), (0, 40), (1, 200)):
        fits = [slope_with_own_effects(seed, true_slope, judged) for seed in range(worlds)]
        mean = np.mean([each[0] for each in fits])
        covered = np.mean([low <= true_slope <= high for _, (low, high), _ in fits])
        claimed = np.mean([each[2] < 0.05 for each in fits])
        print(f"slope {true_slope}, {judged} judged: mean {mean:.2f}, covered {covered:.1%}, claimed {claimed:.1%}")
    found, others = np.sum([planted(seed) for seed in range(worlds // 2)], axis=0)
    print(f"planted: {found / len(PLANTED) / (worlds // 2):.1%} found, {others / (found + others):.1%} named falsely")


def opened(folder):
    return Workspace(Settings(home=Path(folder) / "home", database_url=None, lake=f"{folder}/lake.parquet"))


def build(folder, users):
    world = SearchWorld(users=int(users), queries=100_000, judged=5000)
    searches = world.searches()
    events = world.events(searches)
    events.to_parquet(Path(folder) / "lake.parquet")
    with opened(folder) as workspace:
        world.load(workspace, Path(folder), None)
        analyze(workspace, "study")
    print(f"{len(events):,} events and {searches['query'].nunique():,} distinct queries")


def analyse(folder, by_query):
    """The CPU time of one analysis, whose day summaries are built already."""
    if by_query == "without":
        breakdown.read_traffic = lambda *inputs: None
    with opened(folder) as workspace:
        began = time.process_time()
        analyze(workspace, "study")
        print(time.process_time() - began)


def cost(users=305_000):
    own = (sys.executable, "-m", "benchmarks.by_query")
    with tempfile.TemporaryDirectory() as folder:
        print(measure(*own, "build", folder, users).output.strip())
        for by_query in ("without", "with") * 2:
            run = measure(*own, "analyse", folder, by_query)
            print(f"{by_query}: {float(run.output):.1f} CPU seconds, {run.mebibytes:,.0f} MiB")


if __name__ == "__main__":
    command, *arguments = sys.argv[1:]
    steps = {"errors": errors, "cost": cost, "build": build, "analyse": analyse}
    steps[command](*(int(each) if each.isdigit() else each for each in arguments))
