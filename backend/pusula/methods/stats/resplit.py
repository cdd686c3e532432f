"""How often a test finds a difference between two random halves of the same users."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pusula.methods.stats.difference import Interval
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.two_sample import compare_arms

# The moments of the chosen ones among some groups of users.
Arm = Callable[[NDArray[np.bool_]], Moments]


def arm_from(groups: Sequence[Moments]) -> Arm:
    users = np.array([group.users for group in groups])
    nonzero = np.array([group.nonzero for group in groups])
    means = np.array([group.mean for group in groups])
    scatters = np.array([group.scatter for group in groups])

    def arm(members: NDArray[np.bool_]) -> Moments:
        count = int(users[members].sum())
        if not count:
            return Moments.empty()
        mean = users[members] @ means[members] / count
        offsets = means[members] - mean
        scatter = scatters[members].sum(axis=0) + (offsets.T * users[members]) @ offsets
        return Moments(count, int(nonzero[members].sum()), mean, scatter)

    return arm


def false_positives(
    arm: Arm,
    groups: int,
    share: float,
    procedure: Procedure,
    splits: int,
    rng: np.random.Generator,
    *,
    cuped: bool,
) -> tuple[int, int]:
    """Deal whole groups of users to two arms. Returns the splits found significant, and those testable."""
    found = tested = 0
    for _ in range(splits):
        treated = rng.random(groups) < share
        p = compare_arms(arm(~treated), arm(treated), procedure, cuped=cuped).p
        tested += p is not None
        found += p is not None and p < procedure.alpha
    return found, tested


def wilson(successes: int, trials: int, z: float = 1.959964) -> Interval:
    centre = successes + z * z / 2
    half_width = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4)
    return (centre - half_width) / (trials + z * z), (centre + half_width) / (trials + z * z)
