"""The users that interleaving needs, beside an A/B test with CUPED, under two click models.

python -m benchmarks.interleaving [--users 400000]

benchmarks.error_rates takes its interleaving scenarios from here.
"""

import argparse
from dataclasses import dataclass
from functools import cache

import numpy as np

from pusula import interleave
from pusula.methods.ranking.overlap import overlap_of_lists
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.power import Sensitivity
from pusula.methods.stats.preference import compare_teams, imbalance_p
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.sample_ratio import ALARM
from pusula.methods.stats.two_sample import compare_arms
from pusula.methods.verdicts.pairs import deciding_pairs
from pusula.methods.verdicts.sides import Outcome, PreferenceEvidence, Rules

SLOTS, CANDIDATES, QUERIES, LOOKS = 10, 60, 4000, 28
FIXED, SEQUENTIAL = Procedure(), Procedure(sequential_users=5000)
SIDES = {"control": -1, "treatment": 1, None: 0}


def by_position(rng, appeal):
    """Each slot is looked at on its own, less often further down."""
    return rng.random(appeal.shape) < appeal / np.arange(1, SLOTS + 1) ** 0.7


def cascade(rng, appeal):
    """The user reads from the top, and may stop after any item, most often after a click."""
    clicks = rng.random(appeal.shape) < appeal
    goes_on = rng.random(appeal.shape) < np.where(clicks, 0.4, 0.9)
    return clicks & np.pad(goes_on[:, :-1], ((0, 0), (1, 0)), constant_values=True).cumprod(axis=1).astype(bool)


def at_random(rng, appeal):
    return by_position(rng, np.broadcast_to(appeal.mean(axis=1, keepdims=True), appeal.shape))


@dataclass(frozen=True)
class Lists:
    """The appeal of each slot: in each model's list for each query, and in the merged list for both coins."""

    control: np.ndarray
    treatment: np.ndarray
    merged: np.ndarray
    sides: np.ndarray
    # Each query's two runs.
    runs: list


@cache
def lists_of(pair):
    rng = np.random.default_rng(7)
    quality, noise, fresh = rng.normal(size=(3, QUERIES, CANDIDATES))
    control = np.argsort(-(quality + noise), axis=1)
    scores = {"unrelated": quality + 0.88 * fresh, "retrained": quality + 0.8 * noise + 0.35 * fresh}
    treatment = np.argsort(-scores.get(pair, quality + fresh), axis=1)
    if pair == "good top, poor tail":
        treatment = np.hstack([np.argsort(-scores["retrained"], axis=1)[:, :6], control[:, 30:]])
    appeal = 0.12 / (1 + np.exp(1.5 - 1.2 * quality)) * 2
    if pair == "equal":
        # Each query comes twice, with the two lists swapped.
        control, treatment, appeal = (
            np.vstack([control, treatment]),
            np.vstack([treatment, control]),
            np.tile(appeal, (2, 1)),
        )
    tops = [[list(dict.fromkeys(row))[:SLOTS] for row in each.tolist()] for each in (control, treatment)]
    runs = [
        [list(dict.fromkeys(row))[: 2 * SLOTS] for row in two]
        for two in zip(control[:300].tolist(), treatment.tolist(), strict=False)
    ]
    coins = {interleave([0], [1], seed=seed)[0][1]: seed for seed in range(20)}.values()
    merged = [[interleave(*two, seed=seed) for two in zip(*tops, strict=True)] for seed in coins]
    items, teams = (
        np.array([[[read(slot) for slot in row] for row in side] for side in merged])
        for read in (lambda s: s[0], lambda s: SIDES[s[1]])
    )
    shown = [np.take_along_axis(appeal, np.array(each), axis=1) for each in (*tops, *items)]
    return Lists(shown[0], shown[1], np.vstack(shown[2:]), teams.reshape(-1, SLOTS), runs)


def people(rng, users):
    """Each one's lists in two weeks, and how readily they click."""
    return rng.lognormal(0.7, 1, users), rng.gamma(3, 1 / 3, users)


def visits(rng, crowd, appeal, click):
    """The user, the row of `appeal` and the clicks of each list."""
    user = np.repeat(np.arange(len(crowd[0])), 1 + rng.poisson(crowd[0]))
    row = rng.integers(len(appeal), size=len(user))
    return user, row, click(rng, appeal[row] * crowd[1][user, None])


def lead_and_count(user, signs, users):
    return Moments.of(*(np.bincount(user, each, users) for each in (signs.sum(axis=1), np.abs(signs).sum(axis=1))))


def arm(rng, users, now, before, click):
    crowd, sums = people(rng, users), []
    for appeal in (now, before):
        user, _, clicks = visits(rng, crowd, appeal, click)
        sums += [np.bincount(user, clicks.sum(axis=1), users), SLOTS * np.bincount(user, minlength=users)]
    return Moments.of(*sums)


def has_winner(users, procedure):
    evidence = PreferenceEvidence(Rules("ctr", procedure, credited="clicks"), {"a": [Moments.empty()], "b": [users]})
    return deciding_pairs(["a", "b"], None, evidence)[0].online.outcome in (Outcome.BETTER, Outcome.WORSE)


def false_calls(rng, pair, click, users=2800):
    """New users come on each of 28 days, and each one's lists are spread over the days that are left."""
    lists = lists_of(pair)
    user, row, clicks = visits(rng, people(rng, users), lists.merged, click)
    sides, entry = lists.sides[row], np.arange(users) * LOOKS // users
    day = np.where(np.diff(user, prepend=-1), entry[user], rng.integers(entry[user], LOOKS))
    leads = np.take_along_axis(sides, np.abs(sides).argmax(axis=1)[:, None], axis=1)

    def looks(signs):
        cells = (np.bincount(day * users + user, each, LOOKS * users) for each in (signs.sum(1), np.abs(signs).sum(1)))
        lead, both = (each.reshape(LOOKS, users).cumsum(axis=0) for each in cells)
        return [Moments.of(lead[look][entry <= look], both[look][entry <= look]) for look in range(LOOKS)]

    return looks(sides * clicks), looks(leads), looks(sides)


def false_winners(rng, pair, click):
    credits, _, _ = false_calls(rng, pair, click)
    yield "fixed, last look only", has_winner(credits[-1], FIXED)
    yield "sequential, any of 28 looks", any(has_winner(each, SEQUENTIAL) for each in credits)


def false_alarms(rng, pair):
    _, *counts = false_calls(rng, pair, at_random)
    yield "fixed, last look only", any(imbalance_p(each[-1], Procedure(ALARM)) < ALARM for each in counts)
    watching = Procedure(ALARM, SEQUENTIAL.sequential_users)
    yield "sequential, any of 28 looks", any(imbalance_p(look, watching) < ALARM for each in counts for look in each)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=400_000)
    users, rng = parser.parse_args().users, np.random.default_rng(0)
    print("| models | clicks | ctr lift | preference | A/B with CUPED | interleaving | ratio | as `plan` assumes |")
    print("|:--|:--|--:|--:|--:|--:|--:|--:|")
    for pair in ("unrelated", "retrained", "good top, poor tail"):
        for click in (by_position, cascade):
            lists = lists_of(pair)
            arms = [arm(rng, users, each, lists.control, click) for each in (lists.control, lists.treatment)]
            user, row, clicks = visits(rng, people(rng, users), lists.merged, click)
            found = (
                compare_arms(*arms, FIXED, cuped=True),
                compare_teams(lead_and_count(user, lists.sides[row] * clicks, users), FIXED),
            )
            ab, mixed = (Sensitivity(each.se**2 * each.observations, FIXED).needed(each.diff) for each in found)
            shares = click(rng, np.tile(lists.control, (20, 1))).mean(axis=0)
            overlap = overlap_of_lists(lists.runs, shares.tolist())
            variance = overlap.credited / overlap.lead**2 * users / clicks.sum()
            planned = Sensitivity(variance, FIXED).needed(found[0].lift)
            print(
                f"| {pair} | {click.__name__.replace('_', ' ')} | {found[0].lift:+.1%} | {found[1].diff:+.1%} | "
                f"{ab:,} | {mixed:,} | {ab / mixed:.1f} | {planned:,} |"
            )


if __name__ == "__main__":
    main()
