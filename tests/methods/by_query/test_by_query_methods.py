import numpy as np
import pyarrow as pa
from pytest import approx

from benchmarks import by_query as simulated
from pusula.methods.by_query.grouping import by_frequency, same_lists
from pusula.methods.by_query.lifts import QueryEvidence, decided
from pusula.methods.by_query.matching import code_queries
from pusula.methods.by_query.slopes import SlopeRows, fit_slope
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.lists import Run, build_pairs, build_truth
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.multiplicity import holm
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.sides import Rules


def test_searches_match_whatever_their_case_and_spacing():
    typed = ["Red  Shoes", "red shoes", "İSTANBUL map", "Mug", " mug", "mug", "SKU-1", "Sku-1"]
    codes = code_queries(typed, ["red shoes", "q7"], {"q7": "istanbul map"}, folds=True)
    assert [codes.names[each] for each in codes.of_spellings] == [
        *["red shoes"] * 2,
        "q7",
        *["mug"] * 3,
        *["SKU-1"] * 2,
    ]
    assert codes.offline_place.tolist() == [-1, 0, 1, -1, -1]
    assert code_queries(["aB", "Ab"], ["ab"], {}, folds=False).offline_place.tolist() == [-1, -1, -1]


def test_lists_are_the_same_only_as_deep_as_they_are_shown():
    rows = {"query_id": list("abcd"), "item_id": ["x"] * 4, "grade": [1.0] * 4, "timestamp": pa.nulls(4, pa.int64())}
    truth = build_truth(pa.table(rows), None, print)

    def run(**lists):
        listed = [(query, item, rank) for query, items in lists.items() for rank, item in enumerate(items, 1)]
        query, item, rank = zip(*listed, strict=True)
        pairs = build_pairs(pa.table({"query_id": query, "item_id": item}))
        return judge_run(truth, Run(**vars(pairs), rank=np.array(rank, np.int32), tied=np.zeros(len(rank), bool)))

    runs = run(a="xyz", b="xyz", c="xy"), run(c="xyw", b="xyw", a="xyz")
    assert same_lists(*runs, 2, 2).tolist() == [True, True, True, False]
    assert same_lists(*runs, 2, 3).tolist() == [True, False, False, False]
    assert not same_lists(*runs, 2, 4).any()


def test_equally_common_queries_share_a_frequency():
    assert by_frequency(np.array([0, 40, 15, 15, 10, 10, 10.0])).labels.tolist() == [-1, 0, 1, 1, 2, 2, 2]


def test_a_query_that_lost_every_click_or_every_item_is_worse():
    control = [Moments.of(np.arange(100) % 2, 5.0)]
    rules = Rules("ctr", Procedure())
    for shown in (5.0, 0.0):
        side = QueryEvidence(rules, {"a": control, "b": [Moments.of(np.zeros(100), shown)]}).compare("b", "a")
        assert (side.lift, side.control_value, decided({0: side}, rules, holm)[0].outcome) == (-1, approx(0.1), "worse")
    assert QueryEvidence(rules, {"a": control, "b": [Moments.empty()]}).compare("b", "a").lift is None


def test_the_slope_is_that_of_the_relative_lift_whatever_the_base_rates():
    difference = np.linspace(-0.3, 0.3, 21)
    base = 100 * np.exp(3 * difference) + np.arange(21) % 3
    for slope in (0, 0.2):
        rows = SlopeRows(
            code=np.tile(np.arange(21), 2),
            side=np.repeat([-1.0, 1.0], 21),
            weight=np.ones(42),
            numerator=np.append(base, base * (1.5 + slope * difference) + 1e-6 * (np.arange(21) % 2)),
            denominator=np.full(42, 1000.0),
        )
        assert fit_slope(rows, np.tile(difference, 2)).slope == approx(slope, abs=0.003)


def test_the_slope_of_a_preference_is_weighted_least_squares():
    rng = np.random.default_rng(0)
    difference = rng.normal(size=30)
    credits = rng.integers(10, 99, 30).astype(float)
    lead = credits * rng.uniform(-0.5, 0.5, 30)
    rows = SlopeRows(code=np.arange(30), side=np.zeros(30), weight=np.ones(30), numerator=lead, denominator=credits)
    assert fit_slope(rows, difference).slope == approx(np.polyfit(difference, lead / credits, 1, w=credits**0.5)[0])


def test_simulated_worlds_give_few_false_claims():
    # At 5% each, 40 worlds make more than 14 claims in four families about once in 50 times.
    assert sum(len(simulated.false_claims(seed)) for seed in range(40)) <= 14
    assert sum(simulated.slope_with_own_effects(seed, 0)[2] < 0.05 for seed in range(60)) <= 7
