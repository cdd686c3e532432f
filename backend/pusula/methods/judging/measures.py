"""The metrics on arrays of gains, with a rank in each column, so that many guesses at the grades are scored at once.

A test checks that they equal those of `methods.ranking.metrics`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pusula import phrasing
from pusula.errors import InputError
from pusula.methods.ranking.metrics import Metric, discount

Gains = NDArray[np.floating[Any]]


@dataclass(frozen=True, kw_only=True)
class Formula:
    # A list's value before it is divided.
    total: Callable[[Gains], Gains]
    # For each rank, how far the total moves with that rank's gain.
    slope: Callable[[Gains], Gains]
    divisor: Literal["one", "depth", "relevant", "ideal"]


def discounted(gains: Gains) -> Gains:
    return gains @ _discounts(gains)


def _discounts(gains: Gains) -> Gains:
    return discount(np.arange(1, gains.shape[-1] + 1, dtype=np.int32)).astype(gains.dtype)


def _ranks(gains: Gains) -> Gains:
    return np.arange(1, gains.shape[-1] + 1, dtype=gains.dtype)


def _none_above(hits: Gains) -> Gains:
    """The chance that no earlier rank has a hit."""
    chances = np.ones_like(hits)
    chances[..., 1:] = np.cumprod(1 - hits[..., :-1], axis=-1)
    return chances


def _precision_if_hit(hits: Gains) -> Gains:
    return np.asarray((1 + hits.cumsum(axis=-1) - hits) / _ranks(hits))


def _precision_slope(hits: Gains) -> Gains:
    """A hit adds its own precision, and raises that of each hit below it."""
    shares = hits / _ranks(hits)
    return np.asarray(_precision_if_hit(hits) + shares.sum(axis=-1, keepdims=True) - shares.cumsum(axis=-1))


def _discount_slope(gains: Gains) -> Gains:
    return np.ones_like(gains) * _discounts(gains)


def _hits(hits: Gains) -> Gains:
    return np.asarray(hits.sum(axis=-1))


FORMULAS = {
    "nDCG": Formula(total=discounted, slope=_discount_slope, divisor="ideal"),
    "DCG": Formula(total=discounted, slope=_discount_slope, divisor="one"),
    "P": Formula(total=_hits, slope=np.ones_like, divisor="depth"),
    "R": Formula(total=_hits, slope=np.ones_like, divisor="relevant"),
    "MRR": Formula(
        total=lambda hits: (hits * _none_above(hits)) @ (1 / _ranks(hits)),
        slope=lambda hits: _none_above(hits) / _ranks(hits),
        divisor="one",
    ),
    "MAP": Formula(
        total=lambda hits: _hits(hits * _precision_if_hit(hits)), slope=_precision_slope, divisor="relevant"
    ),
    "Success": Formula(total=lambda hits: _hits(hits * _none_above(hits)), slope=_none_above, divisor="one"),
}


def can_be_judged(metric: Metric) -> bool:
    return metric.measure.name in FORMULAS and not metric.skips_unjudged


def formula_of(metric: Metric) -> Formula:
    if not can_be_judged(metric):
        raise InputError(
            f"{metric.name} cannot be estimated from a sample of labels. "
            f"These can, on all listed items: {phrasing.listing(list(FORMULAS))}."
        )
    return FORMULAS[metric.measure.name]
