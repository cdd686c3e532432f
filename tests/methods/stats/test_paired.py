import numpy as np
from pytest import approx
from scipy import stats

from pusula.methods.stats.difference import Reason
from pusula.methods.stats.paired import compare_paired, mean_interval, randomisation_p, wins_ties_losses


def sample(n):
    rng = np.random.default_rng(n)
    base = rng.beta(2, 5, n)
    return base, base + rng.normal(0.02, 0.1, n)


def test_matches_scipys_paired_t():
    base, other = sample(80)
    ours, theirs = compare_paired(base, other), stats.ttest_rel(other, base)
    assert ours.p == approx(theirs.pvalue)
    assert ours.diff_ci == approx(tuple(theirs.confidence_interval()))
    assert mean_interval(base) == approx(tuple(stats.ttest_1samp(base, 0).confidence_interval()))


def test_each_end_of_the_lift_interval_is_a_lift_that_is_just_rejected():
    base, other = sample(80)
    for lift in compare_paired(base, other).lift_ci:
        assert stats.ttest_rel(other, base * (1 + lift)).pvalue == approx(0.05)


def test_identical_runs_have_no_p_value():
    base, _ = sample(30)
    result = compare_paired(base, base)
    assert (result.diff, result.p, result.reason) == (0, None, Reason.NO_VARIANCE)
    assert randomisation_p(base, base, 1000, 0) is None


def test_randomisation_matches_scipy_exactly_when_small_and_closely_when_large():
    for n, tolerance in ((10, 1e-12), (120, 0.015)):
        base, other = sample(n)
        theirs = stats.permutation_test((other - base,), np.mean, permutation_type="samples", n_resamples=20_000, rng=1)
        assert randomisation_p(base, other, 10_000, 0) == approx(theirs.pvalue, abs=tolerance)


def test_rounding_is_a_tie():
    assert wins_ties_losses(np.array([0.3, 0.1, 0.5, 0]), np.array([0.1 + 0.2, 0.2, 0.4, 0])) == (1, 2, 1)
