import pytest
from pytest import approx

from pusula.data.engine.sums.population import MetricColumns, RatioColumns
from tests.data.engine.logs import totals


@pytest.mark.parametrize("are_counts", [True, False])
def test_a_ratios_variance_has_the_user_as_its_unit(logs, are_counts):
    users = logs.population([0, 0, 0, 0], y=[0, 1, 3, 99], d=[2, 2, 4, 99])
    arms = users.arms({"m": MetricColumns(RatioColumns("y", "d", are_counts=are_counts), eligible="y < 99")})["m"]
    (a,), (b,) = arms.values()
    # m = 4/8 and the mean of D is 8/3, so u = (−1, 0, 1) · 3/8.
    assert (a.users, a.nonzero, a.ratio(), a.variance(a.influence())) == approx((3, 2, 1 / 2, (3 / 8) ** 2))
    assert b.users == 0


def test_a_cap_is_one_threshold_for_all_arms_and_scales_both_parts(logs):
    users = logs.population([0, 0, 0, 1, 1], y=[1, 2, 3, 4, 8], d=[10] * 5)
    arms = users.arms({"m": users.capped(MetricColumns(RatioColumns("y", "d")), 75)})["m"]
    # The threshold is the fourth of five values, so the last user's 8 of 10 is halved.
    assert (totals(arms["a"]), totals(arms["b"])) == ((3, 6, 30), (2, 4 + 4, 10 + 5))


def test_a_threshold_below_the_smallest_positive_value_is_not_applied(logs):
    users = logs.population([0] * 5, y=[0, 0, 0, 0, 10])
    # The 90th percentile would be 6.
    assert totals(users.arms({"m": users.capped(MetricColumns(RatioColumns("y", None)), 90)})["m"]["a"]) == (5, 10, 5)
