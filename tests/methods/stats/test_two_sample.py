import numpy as np
import pyarrow as pa
import pytest
import tea_tasting
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from pusula.methods.stats.difference import Reason
from pusula.methods.stats.moments import Moments, pool_phases
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.two_sample import compare_arms

FIXED = Procedure()


def users(rng, n, lift):
    activity = rng.lognormal(2, 0.8, n)
    d, z = 1 + rng.poisson(activity), 1 + rng.poisson(activity)
    chance = rng.beta(2, 6, n)
    return {"y": rng.binomial(d, np.minimum(chance * (1 + lift), 1)), "d": d, "x": rng.binomial(z, chance), "z": z}


@given(
    st.integers(0, 10**6),
    st.integers(10, 300),
    st.integers(10, 300),
    st.floats(-0.5, 0.5),
    st.booleans(),
    st.booleans(),
)
def test_difference_and_p_match_tea_tasting(seed, n_control, n_treatment, lift, ratio, cuped):
    rng = np.random.default_rng(seed)
    arms = [users(rng, n_control, 0), users(rng, n_treatment, lift)]
    table = pa.concat_tables(pa.table({**arm, "variant": [v] * len(arm["y"])}) for v, arm in enumerate(arms))
    columns = ("y", "d" if ratio else None, "x" if cuped else None, "z" if ratio and cuped else None)
    theirs = tea_tasting.RatioOfMeans(*columns).analyze(table, 0, 1, "variant")

    moments = [Moments.of(a["y"], a["d"] if ratio else 1, a["x"], a["z"] if ratio else 1) for a in arms]
    ours = compare_arms(*moments, FIXED, cuped=cuped)

    assert ours.diff == approx(theirs.effect_size, abs=1e-12)
    assert ours.diff_ci == approx((theirs.effect_size_ci_lower, theirs.effect_size_ci_upper))
    assert ours.p == approx(theirs.pvalue)
    assert ours.control_value == approx(arms[0]["y"].sum() / (arms[0]["d"].sum() if ratio else n_control))


@given(st.integers(0, 10**6), st.floats(-0.4, 0.4), st.booleans(), st.sampled_from([None, 500]))
def test_lift_interval_excludes_zero_exactly_when_the_test_rejects(seed, lift, cuped, tuned):
    rng = np.random.default_rng(seed)
    arms = [Moments.of(*users(rng, 100, each).values()) for each in (0, lift)]
    result = compare_arms(*arms, Procedure(sequential_users=tuned), cuped=cuped)
    assert (result.lift_ci[0] > 0 or result.lift_ci[1] < 0) == (result.p < 0.05)
    assert result.lift_ci[0] < result.lift < result.lift_ci[1]


def test_sequential_multiplier_at_its_tuning_size():
    procedure = Procedure(sequential_users=5000)
    assert procedure.multiplier(5000, 1) == approx(3.0352, abs=5e-5)
    assert procedure.p_value(procedure.multiplier(777, 1, comparisons=4), 777, 1) == approx(0.05 / 4)


@pytest.mark.parametrize(
    ("control", "treatment", "reason", "missing"),
    [
        (Moments.empty(), Moments.of([1, 2]), Reason.NO_DATA, ["diff", "p"]),
        (Moments.of([1.0]), Moments.of([1, 2]), Reason.ONE_OBSERVATION, ["diff_ci", "p"]),
        (Moments.of([0.1] * 50), Moments.of([0.7] * 70), Reason.NO_VARIANCE, ["diff_ci", "p"]),
        (Moments.of([1, 2, 7], [10, 20, 70]), Moments.of([3, 9], [10, 30]), Reason.NO_VARIANCE, ["p"]),
        (Moments.of([0, 0, 0]), Moments.of([0, 1, 2]), Reason.ZERO_CONTROL, ["lift", "lift_ci"]),
        (Moments.of([1, 2], 0), Moments.of([1, 2], 3), Reason.NO_DENOMINATOR, ["control_value", "p"]),
        (Moments.of([0, 0, 1]), Moments.of([0, 1, 2]), Reason.UNBOUNDED_LIFT, ["lift_ci"]),
    ],
)
def test_what_cannot_be_computed_is_missing_with_its_reason(control, treatment, reason, missing):
    result = compare_arms(control, treatment, FIXED, cuped=True)
    assert result.reason is reason
    assert [getattr(result, name) for name in missing] == [None] * len(missing)


def test_a_large_offset_does_not_swallow_the_variance():
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 1, 500), rng.normal(0.2, 1, 500)
    far = compare_arms(Moments.of(a + 1e9), Moments.of(b + 1e9), FIXED, cuped=False)
    assert far.p == approx(compare_arms(Moments.of(a), Moments.of(b), FIXED, cuped=False).p, rel=1e-3)


@given(st.integers(0, 10**6), st.integers(0, 40))
def test_moments_of_two_groups_add_to_those_of_the_whole(seed, cut):
    values = np.random.default_rng(seed).lognormal(size=(4, 40))
    whole, added = Moments.of(*values), Moments.of(*values[:, :cut]) + Moments.of(*values[:, cut:])
    assert added.mean == approx(whole.mean)
    assert added.scatter == approx(np.cov(values) * 39)


def test_phases_are_pooled_without_simpsons_paradox():
    # Early users click 10 times and late ones once, in both arms; the control has most of the early ones.
    early, late = [9, 11] * 45, [0, 2] * 25
    control, treatment = [Moments.of(early), Moments.of(late)], [Moments.of(early[:10]), Moments.of(late)]
    assert compare_arms(*pool_phases(control, treatment), FIXED, cuped=False).diff == approx(0)
