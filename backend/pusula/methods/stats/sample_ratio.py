"""Did users land in the variants in the shares that were registered?"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import scipy

ALARM = 0.001
_PRIOR_USERS = 100


@dataclass(frozen=True)
class VariantSplit:
    """Users in each arm while one set of weights held."""

    users: Sequence[int]
    weights: Sequence[float]


@dataclass(frozen=True)
class SampleRatio:
    p: float | None
    sequential_p: float | None

    def deciding_p(self, *, running: bool) -> float | None:
        """A running experiment is looked at again and again, so it needs the sequential test."""
        return self.sequential_p if running else self.p


def excess_p(few: Sequence[int], sizes: Sequence[int]) -> float:
    """Whether some arm has too many of a few users for its size. It is exact, where χ² needs many."""
    tails = (
        scipy.special.bdtrc(own - 1, sum(few), size / sum(sizes)) for own, size in zip(few, sizes, strict=True) if own
    )
    return min(float(min(tails, default=1)) * len(sizes), 1.0)


def sample_ratio(splits: Iterable[VariantSplit]) -> SampleRatio:
    """χ² and the Dirichlet-multinomial Bayes factor, over arms with weight. Phases are independent."""
    chi_square = log_bayes_factor = 0.0
    freedom = 0
    for split in splits:
        arms = [(n, w / sum(split.weights)) for n, w in zip(split.users, split.weights, strict=True) if w > 0]
        users = sum(n for n, _ in arms)
        if users == 0 or len(arms) < 2:
            continue
        freedom += len(arms) - 1
        log_bayes_factor += math.lgamma(_PRIOR_USERS) - math.lgamma(_PRIOR_USERS + users)
        for n, share in arms:
            chi_square += (n - users * share) ** 2 / (users * share)
            prior = _PRIOR_USERS * share
            log_bayes_factor += math.lgamma(prior + n) - math.lgamma(prior) - n * math.log(share)
    if freedom == 0:
        return SampleRatio(None, None)
    return SampleRatio(float(scipy.special.chdtrc(freedom, chi_square)), math.exp(min(0.0, -log_bayes_factor)))
