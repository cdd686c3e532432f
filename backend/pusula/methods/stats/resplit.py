"""How often a test finds a difference between two random halves of the same users."""

import math
from collections.abc import Sequence

import numpy as np

from pusula.methods.stats.difference import Interval
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.two_sample import compare_arms


def false_positives(
    groups: Sequence[Moments],
    share: float,
    procedure: Procedure,
    splits: int,
    rng: np.random.Generator,
    *,
    cuped: bool,
) -> tuple[int, int]:
    """Deal whole groups of users to two arms. Returns the splits found significant, and those testable."""
    if not groups:
        return 0, 0
    users = np.array([group.users for group in groups])
    nonzero = np.array([group.nonzero for group in groups])
    means = np.array([group.mean for group in groups])
    scatters = np.array([group.scatter for group in groups])

    def arm(members: np.ndarray) -> Moments:
        count = int(users[members].sum())
        if not count:
            return Moments.empty()
        mean = users[members] @ means[members] / count
        offsets = means[members] - mean
        scatter = scatters[members].sum(axis=0) + (offsets.T * users[members]) @ offsets
        return Moments(count, int(nonzero[members].sum()), mean, scatter)

    found = tested = 0
    for _ in range(splits):
        treated = rng.random(len(groups)) < share
        p = compare_arms(arm(~treated), arm(treated), procedure, cuped=cuped).p
        tested += p is not None
        found += p is not None and p < procedure.alpha
    return found, tested


def wilson(successes: int, trials: int, z: float = 1.959964) -> Interval:
    centre = successes + z * z / 2
    half_width = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4)
    return (centre - half_width) / (trials + z * z), (centre + half_width) / (trials + z * z)
