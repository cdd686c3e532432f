"""Corrections for testing several things at once. A missing p-value is no test, and stays missing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import TypeVar

from pusula.methods.stats.difference import Difference

K = TypeVar("K")
D = TypeVar("D", bound=Difference)
Adjustment = Callable[[Sequence[float | None]], list[float | None]]


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holds the chance of any false finding at alpha."""
    ascending = _tests(p_values)
    m = len(ascending)
    scaled = accumulate((p * (m - i) for i, (p, _) in enumerate(ascending)), max)
    return _in_place(p_values, dict(zip((place for _, place in ascending), scaled, strict=True)))


def benjamini_hochberg(p_values: Sequence[float | None]) -> list[float | None]:
    """Holds the expected share of false findings at alpha."""
    descending = _tests(p_values)[::-1]
    m = len(descending)
    scaled = accumulate((p * m / (m - i) for i, (p, _) in enumerate(descending)), min)
    return _in_place(p_values, dict(zip((place for _, place in descending), scaled, strict=True)))


def adjusted(family: Mapping[K, D], correction: Adjustment) -> dict[K, D]:
    """Set `p_adjusted` across one family of comparisons. Intervals are left as they are."""
    p_values = correction([difference.p for difference in family.values()])
    return {
        key: replace(difference, p_adjusted=p) for (key, difference), p in zip(family.items(), p_values, strict=True)
    }


def _tests(p_values: Sequence[float | None]) -> list[tuple[float, int]]:
    return sorted((p, place) for place, p in enumerate(p_values) if p is not None)


def _in_place(p_values: Sequence[float | None], scaled: Mapping[int, float]) -> list[float | None]:
    return [min(scaled[place], 1.0) if place in scaled else None for place in range(len(p_values))]
