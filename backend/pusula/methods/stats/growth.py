"""Carry a quantity that grows with the days beyond those that were measured."""

import math
from collections.abc import Iterator, Mapping

# With each doubling of the days, the exponent of the growth is raised to this power.
_SLOWING = 1.5
# Where one day is all that is known.
_USUAL_EXPONENT = 0.8


def carried_forward(measured: Mapping[int, float]) -> Iterator[float]:
    """Its value on each later day, without end.

    It grows as a power of the days, as it did in their second half. If only new users come, the exponent is 1 and
    stays so. If users return, it is lower, and falls further as more of them have been seen.
    """
    before = min(measured) - 1
    last = max(measured)
    middle = min(measured, key=lambda day: abs(2 * day - before - last))
    value = measured[last]
    exponent = _USUAL_EXPONENT
    if middle < last:
        exponent = min(max(math.log(value / measured[middle], (last - before) / (middle - before)), 0.0), 1.0)
    days = last - before
    while True:
        doublings = math.log2((days + 0.5) / (last - before)) + 0.5
        value *= ((days + 1) / days) ** (exponent ** (_SLOWING**doublings))
        days += 1
        yield value
