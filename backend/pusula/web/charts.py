"""Where lifts and their intervals fall on an axis. The templates draw them as SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from pusula.stats.difference import Interval

_INSET = 3


class Lifted(Protocol):
    @property
    def lift(self) -> float | None: ...
    @property
    def lift_ci(self) -> Interval | None: ...


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float

    def at(self, lift: float) -> float:
        """A place from 0 to 100. A lift beyond the axis lands on its edge."""
        share = (lift - self.low) / (self.high - self.low)
        return round(min(max(_INSET + share * (100 - 2 * _INSET), 0), 100), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        steps = range(round(self.low / self.step), round(self.high / self.step) + 1)
        return [(self.at(n * self.step), f"{100 * n * self.step:+,g}%" if n else "0") for n in steps]


def axis(estimates: Iterable[Lifted | None]) -> Axis:
    """Round limits that hold zero and every estimate."""
    lifts = [0.0]
    for estimate in estimates:
        if estimate and estimate.lift is not None:
            lifts += [estimate.lift, *(estimate.lift_ci or ())]
    span = max(max(lifts) - min(lifts), 0.002)
    unit = 10 ** math.floor(math.log10(span / 3))
    step = next(unit * n for n in (1, 2, 5, 10) if unit * n >= span / 3)
    low, high = math.floor(min(lifts) / step) * step, math.ceil(max(lifts) / step) * step
    return Axis(low, high, step) if high > low else Axis(-step, step, step)


def centred_axis(estimate: Lifted) -> Axis:
    """Zero in the middle, for a bar that stands alone."""
    reach = max(abs(bound) for bound in (estimate.lift or 0, *(estimate.lift_ci or ()), 0.001))
    return Axis(-reach, reach, reach)


def trend_axis(points: Sequence[Lifted]) -> Axis:
    """The first days' intervals are so wide that they would flatten the rest."""
    return axis(points[len(points) // 4 :])


def trend(points: Sequence[Lifted], scale: Axis) -> tuple[str, str]:
    """SVG points of the line and of the band around it, in a box of 100 by 100. Missing days are not drawn."""
    places = [(100 * n / max(len(points) - 1, 1), point) for n, point in enumerate(points)]
    line = [(x, point.lift) for x, point in places if point.lift is not None]
    bounded = [(x, point.lift_ci) for x, point in places if point.lift_ci]
    band = [*((x, high) for x, (_, high) in bounded), *((x, low) for x, (low, _) in reversed(bounded))]

    def drawn(shape: Sequence[tuple[float, float]]) -> str:
        return " ".join(f"{x:.2f},{100 - scale.at(lift):.2f}" for x, lift in shape)

    return drawn(line), drawn(band)
