"""Days on which a rate left its usual level: in one variant beside the others, or in all of them at once."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import median

import numpy as np
import scipy

# The chance of naming any day in an experiment that has no gap.
ALPHA = 0.01
FEWEST_DAYS = 3
_FACTOR = 1.5
# Weekends and holidays move every variant's rates, so a fall in all of them must be deeper.
_COLLAPSE = 3
_FEWEST_EXPECTED = 5


@dataclass(frozen=True)
class Cell:
    """One day of some users: the sums of their numerators y and denominators d, and of the products."""

    y: float = 0
    d: float = 0
    yy: float = 0
    yd: float = 0
    dd: float = 0

    def __add__(self, other: "Cell") -> "Cell":
        return Cell(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def rate(self) -> float | None:
        return self.y / self.d if self.d else None

    def squares(self, rate: float) -> float:
        """The users' squared distances from what this rate would give them."""
        return max(self.yy - 2 * rate * self.yd + rate * rate * self.dd, 0)


@dataclass(frozen=True)
class Gap:
    day: int
    # None where all the variants fell together.
    arm: int | None
    rate: float | None
    # What the other variants, or the other days, led one to expect.
    expected: float
    p: float


@dataclass(frozen=True)
class Search:
    """The days that lie far enough out, with p-values that do not yet allow for the cells `tested`."""

    candidates: list[Gap]
    tested: int


def search(
    cells: Mapping[tuple[int, int], Cell],
    arms: int,
    *,
    falls_only: bool = False,
    user_days: Mapping[int, float] | None = None,
) -> Search:
    """`cells` is by day and arm. With `falls_only`, only a collapse of one variant counts.

    A rate per active user comes with the `user_days` that all who had entered spent in the test on each day. It is
    also low when many idle users come, and at first, when most who are active have only just entered. So in all
    variants at once, its count must fall too, both in all and for each of those days.
    """
    days = sorted({day for day, _ in cells})
    own = [{day: cells.get((day, arm), Cell()) for day in days} for arm in range(arms)]
    tested: list[Gap | None] = []
    for arm in range(arms):
        others = {day: sum((each[day] for n, each in enumerate(own) if n != arm), Cell()) for day in days}
        tested += _beside_others(arm, own[arm], others, falls_only)
    # Between two variants, each comparison has been made twice.
    count = len(tested) // 2 if arms == 2 and not falls_only else len(tested)
    if not falls_only:
        totals = {day: sum((each[day] for each in own), Cell()) for day in days}
        count += len(together := list(_in_all(totals, user_days)))
        tested += together
    return Search([gap for gap in tested if gap], count)


def beyond_chance(searches: Mapping[str, Search]) -> dict[str, list[Gap]]:
    cells = sum(each.tested for each in searches.values())
    return {name: [gap for gap in each.candidates if gap.p * cells < ALPHA] for name, each in searches.items()}


def at_fault(gaps: list[Gap], cells: Mapping[tuple[int, int], Cell]) -> list[Gap]:
    """One variant's gap also sets the others apart from it. For each day, the one furthest from its own usual rate."""

    def distance(gap: Gap) -> float:
        usual = [cell.rate for (_, arm), cell in cells.items() if arm == gap.arm and cell.rate]
        return abs(math.log(gap.rate / median(usual))) if gap.rate and usual else math.inf

    def precedence(gap: Gap) -> tuple[bool, float]:
        return gap.arm is not None, distance(gap)

    return [max((gap for gap in gaps if gap.day == day), key=precedence) for day in sorted({gap.day for gap in gaps})]


def _beside_others(
    arm: int, own: Mapping[int, Cell], others: Mapping[int, Cell], falls_only: bool
) -> Iterator[Gap | None]:
    """Yields for each day that is tested."""

    def is_large(one: Cell, rest: Cell) -> bool:
        return min(one.d, rest.d) * (one.y + rest.y) >= _FEWEST_EXPECTED * (one.d + rest.d) > 0

    # A day with nothing at all is an outage, and says nothing of the usual ratio.
    ratios = [
        (a.rate / b.rate, a.d + b.d)
        for a, b in zip(own.values(), others.values(), strict=True)
        if a.rate and b.rate and is_large(a, b)
    ]
    if len(ratios) < FEWEST_DAYS - 1 or sum(bool(own[day].y + others[day].y) for day in own) < FEWEST_DAYS:
        return
    usual = _usual(ratios)
    for day, one in own.items():
        rest = others[day]
        if not (one.d and rest.d and one.y + rest.y):
            continue
        expected = usual * rest.y / rest.d * one.d
        is_out = one.y * _COLLAPSE <= expected if falls_only else not expected / _FACTOR < one.y < expected * _FACTOR
        # A score test, with each user's distance taken from the rate that both sides would share. A lone bot then
        # raises the variance as much as the count.
        rate = (one.y + rest.y) / (usual * one.d + rest.d)
        share = usual * one.d / (usual * one.d + rest.d)
        mine = one.squares(usual * rate)
        theirs = rest.squares(rate)
        variance = max((1 - share) ** 2 * mine + share**2 * theirs, share * (1 - share) * (mine + theirs))
        p = _p(one.y - usual * rate * one.d, variance, len(ratios))
        yield Gap(day, arm, one.rate, expected / one.d, p) if is_out else None


def _usual(days: list[tuple[float, float]]) -> float:
    """The median of pairs of a ratio and its day's size. A day that is quieter than most counts for less."""
    ratios, sizes = np.array(sorted(days)).T
    weights = np.minimum(sizes, np.median(sizes))
    return float(np.interp(weights.sum() / 2, weights.cumsum() - weights / 2, ratios))


def _in_all(days: Mapping[int, Cell], user_days: Mapping[int, float] | None) -> Iterator[Gap | None]:
    rates = [cell.rate for cell in days.values() if cell.rate]
    if len(rates) < FEWEST_DAYS - 1 or len(days) < FEWEST_DAYS:
        return
    usual = median(rates)
    whole = sum(days.values(), Cell())
    spread = whole.squares(whole.rate or 0) / whole.d
    counts = dict.fromkeys(days, math.inf)
    if user_days:
        busy = {day: cell.y for day, cell in days.items() if cell.y}
        paces = [y / user_days[day] for day, y in busy.items() if user_days[day]]
        counts = {day: min(median(busy.values()), median(paces or [0]) * user_days[day]) for day in days}
    for day, cell in days.items():
        if cell.d:
            p = _p(cell.y - usual * cell.d, max(cell.squares(usual), spread * cell.d), len(rates))
            yield (
                Gap(day, None, cell.rate, usual, p) if cell.y * _COLLAPSE <= min(usual * cell.d, counts[day]) else None
            )


def _p(distance: float, variance: float, days: int) -> float:
    """The usual level is itself a median of `days`, whose variance is π/2 times a mean's."""
    variance *= 1 + math.pi / 2 / days
    return float(2 * scipy.special.ndtr(-abs(distance) / math.sqrt(variance))) if variance else 1.0


def lasting(gaps: list[Gap], cells: Mapping[tuple[int, int], Cell], *, backwards: bool = False) -> list[Gap]:
    """Those of one variant's gaps after which the rate is never seen to recover; or before which it was never usual."""
    own = sorted((gap for gap in gaps if gap.arm is not None), key=lambda gap: gap.day, reverse=not backwards)
    flagged = {gap.day for gap in gaps}
    found = []
    for gap in own:
        beyond = {day for day, _ in cells if (day < gap.day if backwards else day > gap.day)} - flagged
        if _is_usual(gap, cells, beyond):
            break
        found.append(gap)
    return found


def _is_usual(gap: Gap, cells: Mapping[tuple[int, int], Cell], days: set[int]) -> bool:
    """Whether on these days the variant is nearer its usual ratio to the others than the gap's, and clearly so."""

    def others(day: int) -> float:
        return sum((cell for (at, arm), cell in cells.items() if at == day and arm != gap.arm), Cell()).rate or 0

    if not others(gap.day) or not gap.expected:
        return bool(days)
    own = {day: cells.get((day, gap.arm or 0), Cell()) for day in days}
    usual = gap.expected / others(gap.day) * sum(others(day) * cell.d for day, cell in own.items())
    seen = sum(cell.y for cell in own.values())
    as_in_the_gap = usual * (gap.rate or 0) / gap.expected
    away = abs(seen - as_in_the_gap)
    return abs(seen - usual) < away and away > 2 * math.sqrt(max(seen, as_in_the_gap))
