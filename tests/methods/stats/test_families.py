"""Corrections, the sample ratio, heterogeneity and power."""

import math

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from pusula.methods.stats.difference import Difference
from pusula.methods.stats.heterogeneity import heterogeneity_p
from pusula.methods.stats.multiplicity import benjamini_hochberg, holm
from pusula.methods.stats.power import Sensitivity
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.resplit import wilson
from pusula.methods.stats.sample_ratio import VariantSplit, sample_ratio


def test_holm_steps_down_and_leaves_missing_values_out():
    # 0.005·4, 0.01·3, 0.03·2, then 0.04·1 raised to the 0.06 before it.
    assert holm([0.01, 0.04, None, 0.03, 0.005]) == approx([0.03, 0.06, None, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_benjamini_hochberg_matches_scipy(p_values):
    assert benjamini_hochberg(p_values) == approx(list(stats.false_discovery_control(p_values)))


def test_sample_ratio_matches_scipy():
    users, shares = [480, 260, 0 + 260], [0.5, 0.3, 0.2]
    result = sample_ratio([VariantSplit([*users, 7], [5, 3, 2, 0])])
    assert result.p == approx(stats.chisquare(users, [500, 300, 200]).pvalue)
    null = stats.multinomial.pmf(users, 1000, shares)
    assert result.sequential_p == approx(null / stats.dirichlet_multinomial.pmf(users, [50, 30, 20], 1000))


def test_an_empty_arm_counts_and_no_users_is_no_test():
    assert sample_ratio([VariantSplit([100, 100, 0], [1, 1, 1])]).sequential_p < 1e-9
    assert sample_ratio([VariantSplit([0, 0], [1, 1])]).p is None


def test_two_groups_differ_as_a_z_test_on_their_log_ratios_says():
    groups = [Difference(lift=0.2, lift_se=0.06), Difference(lift=0.0, lift_se=0.04)]
    z = math.log(1.2) / math.hypot(0.06 / 1.2, 0.04)
    assert heterogeneity_p(groups, Procedure()) == approx(2 * stats.norm.sf(z))
    assert heterogeneity_p(groups[:1], Procedure()) is None


def test_sample_size_matches_cohens_table():
    # Cohen (1992), table 2: d = 0.2 needs 393 in each group, and d = 0.5 needs 64.
    for d, each in ((0.2, 393), (0.5, 64)):
        assert Sensitivity(4, Procedure()).needed(d) / 2 == approx(each, abs=1)
    assert Sensitivity(4, Procedure(sequential_users=5000)).needed(0.2) > 2 * 393
    assert Sensitivity(4, Procedure()).needed(0) is None


def test_wilson_matches_scipy():
    assert wilson(7, 90) == approx(tuple(stats.binomtest(7, 90).proportion_ci(method="wilson")))
