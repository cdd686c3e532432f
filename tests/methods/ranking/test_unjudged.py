import pytest
import pytrec_eval
from pytest import approx

from pusula.data.readers.offline.inputs import load_run, load_truth
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.metrics import MEASURES
from pusula.methods.ranking.names import parse_metric
from pusula.methods.ranking.unjudged import Gaps, GradedLists, depth_in_doubt


def graded(truth, *runs):
    loaded, _ = load_truth(truth)
    return [GradedLists.of(judge_run(loaded, load_run(run))) for run in runs]


def test_generous_grades_give_what_pytrec_eval_gives_with_those_grades():
    # p's labels are all on the winner's list, so its top is the scale's 8, and its generous grade (8 + 2)/2 = 5.
    # Half of q's are, so its top moves from 4 to 6, and the grade is (6 + 2)/2 = 4. r holds the scale's top.
    truth = {"p": {"a": 4, "b": 0}, "q": {"a": 3, "b": 1, "c": 4, "d": 0}, "r": {"a": 8}}
    winner = {"p": list("ab"), "q": list("axb"), "r": ["a"]}
    loser = {"p": list("yaz"), "q": list("ycz")}
    filled = truth | {"p": truth["p"] | {"y": 5, "z": 5}, "q": truth["q"] | {"x": 4, "y": 4, "z": 4}}
    gaps = Gaps(parse_metric("nDCG@3"), *graded(truth, winner, loser), 3)
    for run, values in zip((winner, loser), gaps.as_good_items(), strict=True):
        scores = {query: {item: -float(n) for n, item in enumerate(items)} for query, items in run.items()}
        theirs = pytrec_eval.RelevanceEvaluator(filled, {"ndcg_cut_3"}).evaluate(scores)
        assert list(values) == approx([theirs[query]["ndcg_cut_3"] if query in run else 0 for query in "pqr"])


def test_where_only_hits_count_an_unjudged_item_has_a_chance_of_one():
    # Half of the winner's items are hits, so the chance is (1 + 1/2)/2. Recall is over a, x and y.
    lists = graded({"q": {"a": 1, "b": 0}}, {"q": list("ab")}, {"q": list("xy")})
    for metric, expected in {"P@2": (1 / 2, 3 / 4), "R@2": (1 / 3, 1.5 / 3), "MRR@2": (1, 3 / 4)}.items():
        assert [each[0] for each in Gaps(parse_metric(metric), *lists, 2).as_good_items()] == approx(expected)


@pytest.mark.parametrize("measure", [each for each in MEASURES if each.accuracy], ids=lambda each: each.name)
def test_every_metric_that_picks_a_winner_credits_unjudged_items(measure):
    metric = parse_metric(measure.name + "@2" * (measure.cutoff == "required"))
    gaps = Gaps(metric, *graded({"q": {"a": 1, "b": 0}}, {"q": list("ab")}, {"q": list("xy")}), 2)
    assert gaps.as_good_items()[1][0] > gaps.as_misses()[1][0] == 0


@pytest.mark.parametrize(
    ("labelled", "own_items", "metric", "depth"),
    [
        (range(10), False, "nDCG@10", 10),
        (range(10), False, "R@20", 20),
        # 10 of the top 11 are nearly all.
        (range(10), False, "R@50", 11),
        (range(3), False, "nDCG@10", 10),
        ((1, 6), False, "nDCG@10", 0),
        ((1, 6), True, "nDCG@10", 10),
    ],
)
def test_labelled_lists_are_told_from_sparse_ratings(labelled, own_items, metric, depth):
    items = {query: [f"{query if own_items else ''}d{n}" for n in range(100)] for query in range(60)}
    truth = {query: {own[n]: n % 2 for n in labelled} for query, own in items.items()}
    first, last = ({query: own[part] for query, own in items.items()} for part in (slice(50), slice(50, None)))
    assert depth_in_doubt(parse_metric(metric), *graded(truth, first, last)) == depth
