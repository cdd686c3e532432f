import math

import pyarrow as pa
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import pusula
from pusula.methods.ranking.lists import encode, places
from pusula.methods.ranking.names import parse_metric

FOUR = {"q": list("abcd")}


@pytest.mark.parametrize(
    ("truth", "run", "expected"),
    [
        (FOUR, list("axbcy"), {"P@5": 0.6, "R@5": 0.75, "MRR": 1, "MAP": 0.604167, "nDCG@5": 0.753698}),
        (FOUR, list("ab"), {"MAP@2": 0.5, "MAP(norm=min)@2": 1, "nDCG@2": 1, "nDCG": 0.6367}),
        ({"q": {"a": 1, "b": 3}}, list("ab"), {"nDCG@2": 0.7967, "nDCG(gain=exp)@2": 0.7098}),
        ({"q": {"a": 0.5, "b": 1.5}}, list("ab"), {"nDCG@2": 0.7967}),
        ({"q": list("ab")}, ["a"], {"nDCG@10": 0.6131, "P@10": 0.1}),
        ({"q": ["a"]}, {"a": 1.00000002, "b": 1.00000001}, {"MRR": 1}),
        ({"q": ["a"]}, {"a": 1, "b": 1}, {"MRR": 0.5}),
        ({"q": ["a", "a"]}, ["a"], {"MAP": 1}),
        (FOUR, list("axbcy"), {"F1@5": 2 * 0.6 * 0.75 / 1.35, "DCG@3": 1.5, "MRR@1": 1, "Success@1": 1, "Rprec": 0.75}),
        (FOUR, list("axb"), {"RBP": 0.2 * (1 + 0.8**2), "RBP(p=0.5)": 0.5 * 1.25, "RBP@2": 0.2}),
        # Users stop at a with chance 1/4 and at b with 3/4; on a scale up to 4, with 1/16 and 3/16.
        ({"q": {"a": 1, "b": 2}}, list("axb"), {"ERR": 1 / 4 + 3 / 4 * 3 / 4 / 3, "ERR(max=4)@3": 1 / 16 + 15 / 256}),
        (
            {"q": {"a": 1, "b": 0, "c": -1}},
            list("cxba"),
            {"Judged@3": 1 / 3, "Judged@10": 0.5, "MRR(judged=only)": 0.5},
        ),
    ],
)
def test_small_cases(truth, run, expected):
    result = pusula.evaluate(truth, {"q": run}, expected)
    assert {name: result[name].mean for name in expected} == approx(expected, abs=5e-5)


def test_every_ground_truth_query_counts_and_no_other():
    truth = {"1": ["a"], "2": ["a"], "3": ["a"]}
    result = pusula.evaluate(truth, {"1": ["a"], "3": ["a"], "9": ["a"]}, "P@1")
    assert (result["P@1"].mean, result.queries, result.missing, result.ignored) == (approx(2 / 3), 3, 1, 1)
    result = pusula.evaluate({"1": {"a": 1}, "2": {"a": 0}, "3": {}}, {"1": ["a"], "2": ["a"]}, "R@1")
    assert (result["R@1"].mean, result.without_relevant) == (approx(1 / 3), 2)


def test_only_ties_that_reach_the_cut_off_are_reported():
    truth, run = {"q": ["a"]}, {"q": {"a": 3, "b": 2, "c": 1, "d": 1}}
    assert [pusula.evaluate(truth, run, f"P@{k}").tied for k in (2, 3)] == [0, 1]
    assert "ties" in pusula.evaluate(truth, run, "MRR").notes[0]


def test_minimum_grade_changes_hits_and_not_gains():
    result = pusula.evaluate({"q": {"a": 1, "b": 3}}, {"q": ["a", "b"]}, ["MRR", "nDCG@2"], min_grade=2)
    assert (result["MRR"].mean, result["nDCG@2"].mean) == approx((0.5, 0.7967), abs=5e-5)


def test_beyond_accuracy():
    training = {"u1": list("ab"), "u2": list("ab"), "u3": list("ac"), "u4": ["a"]}
    truth, run = {"u1": ["d"], "u2": ["c"], "u3": ["b"]}, {"u1": list("ab"), "u2": list("ac")}
    result = pusula.evaluate(truth, run, ["Coverage@2", "Gini@2", "AvgPopularity@2", "Novelty@2"], training=training)
    # a, b, c and d have audiences of 4, 2, 1 and 0 out of 4, and fill 2, 1, 1 and 0 slots. u3 has no list.
    assert result["Coverage@2"].mean == 3 / 4
    assert result["Gini@2"].mean == sum(abs(x - y) for x in (2, 1, 1, 0) for y in (2, 1, 1, 0)) / (2 * 4 * 4)
    assert result["AvgPopularity@2"].mean == (3 + 2.5) / 2
    assert result["Novelty@2"].mean == ((0 + 1) / 2 + (0 + 2) / 2) / 2
    assert result.per_query["Novelty@2"].to_pylist() == [0.5, 1, None]


ITEMS = st.sampled_from(["a", "b", "B", "10", "9", "ç", "z", "aa", "d1", "d2", "d3", "d4"])
QUERIES = st.sampled_from("pqrs")
NAMES = [
    "P_1",
    "P_5",
    "recall_3",
    "recip_rank",
    "map",
    "map_cut_4",
    "ndcg",
    "ndcg_cut_3",
    "Rprec",
    "bpref",
    "success_2",
]


@given(
    st.dictionaries(QUERIES, st.dictionaries(ITEMS, st.integers(-1, 3), min_size=1), min_size=1),
    st.dictionaries(QUERIES, st.dictionaries(ITEMS, st.integers(-3, 6).map(float), min_size=1), min_size=1),
    st.integers(1, 2),
    st.booleans(),
)
def test_per_query_values_match_pytrec_eval(truth, run, level, judged_only):
    # trec_eval's C code fails on a query with only negative grades.
    truth = {query: {**grades, "rejected": 0} for query, grades in truth.items()}
    theirs = pytrec_eval.RelevanceEvaluator(truth, set(NAMES), level, judged_only).evaluate(run)
    ours = pusula.evaluate(truth, run, NAMES, min_grade=level, judged_only=judged_only).per_query.to_pylist()
    assert len(ours) == len(truth)
    for row in ours:
        expected = {name: theirs.get(row["query_id"], {}).get(name, 0) for name in NAMES}
        expected = {name: 0 if math.isnan(value) else value for name, value in expected.items()}
        assert {name: row[parse_metric(name).name] for name in NAMES} == approx(expected)


@pytest.mark.parametrize(
    ("spelling", "name"),
    {
        "ndcg@10": "nDCG@10", "Precision@5": "P@5", "recall@20": "R@20", "P_10": "P@10", "P.5": "P@5",
        "ndcg_cut_10": "nDCG@10", "recip_rank": "MRR", "map_cut_100": "MAP@100", "hit_rate@3": "Success@3",
        "f1@10": "F1@10", "R-precision": "Rprec", "ndcg_at_5": "nDCG@5", "nDCG(gain=linear)@5": "nDCG@5",
        " NDCG@5(Gain=EXP) ": "nDCG(gain=exp)@5", "rbp(p=0.80)": "RBP",
    }.items(),
)  # fmt: skip
def test_spellings(spelling, name):
    assert parse_metric(spelling).name == name


@pytest.mark.parametrize(
    ("spelling", "words"),
    [
        ("ndgc@10", "Did you mean nDCG@10?"),
        ("precison@5", "Did you mean P@5?"),
        ("P", "needs a cut-off"),
        ("P@0", "at least 1"),
        ("bpref@5", "takes no cut-off"),
        ("nDCG(gain=cubic)", "one of linear, exp"),
        ("RBP(p=1)", "between 0 and 1"),
        ("", "Unknown metric"),
    ],
)
def test_a_bad_name_says_what_to_write(spelling, words):
    with pytest.raises(pusula.InputError) as error:
        parse_metric(spelling)
    assert words in str(error.value)


@pytest.mark.parametrize("odd", ["ş", "12345678", "123456789", "a\x00", ""])
def test_short_ids_are_numbered_as_long_ones_are(odd):
    ids = [odd, "a", *(f"é{n * 7 % 1500}" for n in range(3000)), odd]
    distinct, codes = encode(pa.chunked_array([pa.array(["unused", *ids[:900]])[1:], ids[900:]]), ordered=True)
    assert (distinct.to_pylist(), distinct.take(codes).to_pylist()) == (sorted(set(ids), key=str.encode), ids)
    assert places(pa.array([*ids, "absent"]), distinct).tolist() == [*codes, -1]
