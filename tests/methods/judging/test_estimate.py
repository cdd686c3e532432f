import numpy as np
import pytest
from pytest import approx

from benchmarks import judging
from pusula.data.readers.offline.inputs import load_run, load_truth
from pusula.methods.judging.drawing import draw_pairs
from pusula.methods.judging.pool import Collection, PairValues, Pool
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.metrics import accuracy
from pusula.methods.ranking.names import parse_metric


def collection(seed, queries=40, gap=0.0):
    """Each list has a quality of its own, and the runs share some items."""
    rng = np.random.default_rng(seed)
    grades, old, new = {}, {}, {}
    for query in map(str, range(queries)):
        quality = np.repeat(rng.beta(2, 3, 2), 12) + np.repeat([0, gap], 12)
        grades[query] = {f"d{item}": float(rng.binomial(3, each.clip(0, 1))) for item, each in enumerate(quality)}
        old[query] = [f"d{item}" for item in rng.permutation(13)[:10]]
        new[query] = [f"d{item}" for item in 11 + rng.permutation(13)[:10]]
    return grades, load_run(old), load_run(new)


@pytest.mark.parametrize(
    "name",
    ["nDCG@5", "nDCG", "nDCG(gain=exp)@20", "DCG@10", "P@12", "R@5", "MRR@3", "MAP(norm=min)@4", "MAP", "Success@2"],
)
def test_the_formulas_are_those_of_eval(name):
    grades, *runs = collection(0)
    truth = load_truth(grades, 2)[0]
    metric = parse_metric(name)
    pool = Pool(Collection(truth, dict(zip("ab", runs, strict=True))), ("a", "b"), metric, np.arange(4.0))
    for values, run in zip(pool.values(pool.gains), runs, strict=True):
        assert values == approx(accuracy(metric, judge_run(truth, run)))


def test_a_pair_is_drawn_as_often_as_its_chance_says():
    candidates = PairValues(np.arange(200), np.repeat([1.0, 4.0], 100))
    draws = [draw_pairs(candidates, 50, seed) for seed in range(200)]
    assert np.mean([(1 / chances[keys < 100]).sum() for keys, chances in draws]) == approx(100, rel=0.06)
    assert np.mean([(keys >= 100).mean() for keys, _ in draws]) == approx(0.78, abs=0.02)


def test_the_estimate_is_centred_even_if_a_model_favours_one_run():
    errors = []
    for seed in range(25):
        grades, old, new = collection(seed)
        trial = judging.Trial(load_truth(grades)[0], old, new, "nDCG@10", seed)
        trial.by_model = PairValues(trial.keys, (trial.answers.values + 2 * (trial.pool().side == 1)).clip(max=3))
        trial.label(trial.draw(80))
        found = trial.result()
        assert found.ci[0] < trial.reference.diff < found.ci[1]
        errors.append(found.diff - trial.reference.diff)
    assert abs(np.mean(errors)) < 0.015


@pytest.mark.parametrize("rater", [judging.skipping_misses, judging.adding_the_best])
def test_labels_that_someone_chose_make_no_winner(rater):
    for seed in range(5):
        grades, old, new = collection(seed, queries=150, gap=-0.03)
        trial = judging.Trial(load_truth(grades)[0], old, new, "nDCG@10", seed)
        rater(trial, trial.draw(150))
        found = trial.result()
        assert found.outcome != "better"
        assert found.ci[0] < trial.reference.diff < found.ci[1]


def test_an_early_look_needs_stronger_evidence(monkeypatch):
    def width(labels):
        grades, old, new = collection(0, queries=150)
        trial = judging.Trial(load_truth(grades)[0], old, new, "nDCG@10", 0)
        trial.label(trial.draw(labels))
        return np.ptp(trial.result().ci)

    early, later = width(20), width(50)
    monkeypatch.setattr("pusula.methods.judging.estimate.STEADY_LABELS", 0)
    assert early > 1.3 * width(20)
    assert later == width(50)
