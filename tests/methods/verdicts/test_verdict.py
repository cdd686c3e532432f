import numpy as np
import pytest
from pytest import approx

from pusula.methods.stats.moments import Moments
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.guardrails import judge_guardrail
from pusula.methods.verdicts.sides import Hold, OfflineEvidence, OnlineEvidence, Outcome, Rules
from pusula.methods.verdicts.verdict import judge

NOISE = np.tile([-1.0, 1.0], 500)


def online(means, spread=0.02, hold=None, **rules):
    """With 1,000 users an arm, the lift's interval reaches 0.088·spread each way."""
    arms = {name: [Moments.of(mean + spread * NOISE)] for name, mean in zip("abcd", means, strict=False)}
    return OnlineEvidence(Rules("ctr", Procedure(), **rules), arms, hold=hold)


def offline(means, spread=0.02):
    noise = np.random.default_rng(0).normal(size=(len(means), 1000))
    values = {n: mean + spread * (e - e.mean()) for n, mean, e in zip("abcd", means, noise, strict=False)}
    return OfflineEvidence(Rules("nDCG@10", Procedure()), dict(zip("abcd", means, strict=False)), values)


def verdict(off, on, **options):
    return judge({name: name.upper() for name in on.arms}, off, on, **options)


@pytest.mark.parametrize(
    ("off", "on", "state", "words"),
    [
        (offline([1, 1.1]), online([1, 1.1]), "agree", "B beat A offline (nDCG@10 +10.0%) and online (ctr +10.0%)."),
        (offline([1, 0.9]), online([1, 0.9]), "agree", "B lost to A offline"),
        (offline([1, 1.001]), online([1, 1.005]), "agree", "B matched A offline"),
        (offline([1, 1.1]), online([1, 0.9]), "reversal", "but lost online (ctr -10.0%)"),
        (offline([1, 0.9]), online([1, 1.1]), "reversal", "but won online"),
        (offline([1, 1.1]), online([1, 1.005]), "offline_only", "made no difference online"),
        (offline([1, 1.1]), online([1, 0.97], 0.4), "offline_only", "a gain of 1.0% for B is ruled out"),
        (offline([1, 0.9]), online([1, 1.03], 0.4), "offline_only", "a gain of 1.0% for A is ruled out"),
        (offline([1, 0.9]), online([1, 0.97], 0.4), "inconclusive", "the online side is unclear"),
        (offline([1, 1.1]), online([1, 1.01], 0.4), "inconclusive", "more users would likely settle it"),
        (offline([1, 1.1]), online([1, 1.01], 0.4, expected_lift=0.05), "offline_only", "a gain of 5.0%"),
        (offline([1, 1.001]), online([1, 1.1]), "online_only", "B matched A offline"),
        (offline([1, 1.01], 0.5), online([1, 1.1]), "inconclusive", "more queries would likely settle it"),
        (None, online([1, 1.1]), "inconclusive", "There is no offline result"),
        (offline([1, 1.1]), online([1, 0.9], lower_is_better=True), "agree", "and online (ctr -10.0%)"),
        (offline([1, 1.1]), online([1, 0.9], hold=Hold.FIXED_TEST_RUNNING), "inconclusive", "only after its end date"),
        (offline([1, 1], 0), online([1, 1.1]), "online_only", "B matched A offline"),
    ],
)
def test_states(off, on, state, words):
    result = verdict(off, on)
    assert result.state == state
    assert words in result.summary


def test_an_offline_win_that_is_unclear_online_is_marked_and_names_no_online_winner():
    result = verdict(offline([1, 1.1]), online([1, 1.01], 0.4))
    assert (result.offline_win_unconfirmed, result.online_leader) == (True, "b")
    assert "won" not in result.summary
    assert not verdict(offline([1, 1.01], 0.5), online([1, 1.01], 0.4)).offline_win_unconfirmed


def test_the_users_said_to_be_needed_would_settle_it():
    side = verdict(None, online([1, 1.02], 0.4)).pairs[0].online
    # n = 2·(1.96 + 0.8416)²·0.4² / 0.02² in each arm.
    assert side.more_needed + 2000 == approx(2 * 6279, rel=0.005)


@pytest.mark.parametrize(("nonzero", "outcome"), [(24, Outcome.UNCLEAR), (25, Outcome.BETTER)])
def test_too_few_users_with_a_value_leave_the_side_unclear(nonzero, outcome):
    arms = {"a": [Moments.of(np.arange(1000) < nonzero)], "b": [Moments.of(np.arange(1000) < 200)]}
    side = verdict(None, OnlineEvidence(Rules("ctr", Procedure()), arms)).pairs[0].online
    assert side.p < 1e-9
    assert (side.outcome, side.hold is Hold.TOO_LITTLE_DATA) == (outcome, nonzero < 25)


def test_with_several_variants_the_offline_leader_meets_each_other_one():
    result = verdict(offline([1, 1.1, 1.004, 1.098]), online([1, 1.1, 1.2, 1.05]))
    assert (result.state, result.offline_leader, result.online_leader) == ("reversal", "b", "c")
    assert (result.pairs[0].variant, result.pairs[0].against) == ("b", "c")
    closest = next(pair for pair in result.pairs if pair.against == "d")
    assert len(result.pairs) == 3
    assert closest.offline.p_adjusted >= closest.offline.p


def test_holm_covers_every_offline_pair_but_only_the_leaders_online():
    pairs = verdict(offline([1, 1.04, 1.02, 1.021], 0.3), online([1, 1.04, 1.02, 1.021], 0.3)).pairs
    strongest = next(pair for pair in pairs if pair.against == "a")
    assert strongest.offline.p_adjusted == approx(6 * strongest.offline.p)
    assert strongest.online.p_adjusted == approx(3 * strongest.online.p)


def test_without_a_reversal_the_best_online_rival_decides():
    result = verdict(offline([1, 1.2, 1.1]), online([1, 1.2, 1.19], 0.4))
    assert (result.state, result.pairs[0].against, result.pairs[1].state) == ("inconclusive", "c", "agree")


def test_reported_means_give_a_direction_only():
    result = verdict(OfflineEvidence(Rules("AUC", Procedure()), {"a": 0.7, "b": 0.8}, {}), online([1, 0.9]))
    assert (result.state, result.offline_interval, result.pairs[0].offline.lift_ci) == ("reversal", False, None)
    assert "taken as reported" in result.summary


def test_an_invalid_experiment_names_no_winner_but_still_its_guardrails():
    harms = judge_guardrail(online([1, 0.8]), 0.01, trusted=False)
    result = verdict(offline([1, 1.1]), online([1, 1.1]), invalid="the split is off", guardrails=harms)
    assert (result.state, result.offline_leader, result.online_leader) == ("invalid", None, None)
    assert result.summary == "No winner can be named: the split is off. The guardrail ctr is worse with B (-20.0%)."
