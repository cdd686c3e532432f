"""Estimates from weighted impressions, and the guards on them. docs/reference/methods.md has the formulas."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from pusula import phrasing
from pusula.actions.foresight.replay.result import Contest, Estimate
from pusula.data.engine.whole_log.replay import WeightedImpressions
from pusula.methods.stats.difference import Interval
from pusula.methods.stats.moments import EARLIER_NUMERATOR, Moments
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.sides import Outcome

FEWEST_CLICKS = 25
_WEIGHT_BOUNDS = (0.9, 1.1)
_MOST_UNSHOWN = 0.25
# The top of a range takes the items that were never shown to be this many times as appealing as those that were.
APPEAL = 2
# A candidate's place among the weights. None stands for the log as it was served.
Place = int | None


@dataclass(frozen=True)
class Gap:
    """One candidate's click-through less another's."""

    diff: float | None
    interval: Interval | None
    reason: str | None


class ByPropensity:
    def __init__(self, weighted: WeightedImpressions) -> None:
        self._weighted = weighted

    def estimate(self, place: int) -> Estimate:
        w = _weight(place)
        users = self._weighted.moments(f"{w} * clicked", w, "clicked", "1")
        value, mean_weight = users.ratio(), float(users.mean[1] / users.mean[3])
        effective, error = _effective_clicks(self._weighted, w), _error(users, less_other=False)
        reason = _too_few(effective)
        if not reason and not _WEIGHT_BOUNDS[0] <= mean_weight <= _WEIGHT_BOUNDS[1]:
            reason = (
                f"The mean weight is {mean_weight:.2f}, and should be about 1. The candidate shows items where the log "
                "never could, or the propensities are wrong."
            )
        reason = reason or (None if error else "Too few users differ in their clicks to give an interval.")
        interval = None
        if value is not None and error:
            reach = _multiplier(users, 1) * error + (0 if reason else _missed(value, mean_weight))
            interval = max(value - reach, 0.0), min(value + reach, 1.0)
        return Estimate(
            ctr=value,
            se=error,
            ci=interval,
            effective_clicks=effective,
            mean_weight=mean_weight,
            usable=not reason,
            reason=reason,
        )

    def gap(self, place: int, other: Place, contests: int) -> Gap:
        a, b = _weight(place), _weight(other)
        users = self._weighted.moments(f"{a} * clicked", a, f"{b} * clicked", b)
        value, base, error = users.ratio(), users.ratio(EARLIER_NUMERATOR), _error(users, less_other=True)
        reason = _too_alike(_effective_clicks(self._weighted, f"abs({a} - {b})"))
        if value is None or base is None or not error:
            return Gap(None if value is None or base is None else value - base, None, reason or _too_alike(0))
        shown, own, theirs = self._weighted.sums("1", a, b)
        reach = _multiplier(users, contests) * error + _missed(value, own / shown) + _missed(base, theirs / shown)
        return Gap(value - base, (value - base - reach, value - base + reach), reason)


class ByPosition:
    """It has a table for each guess at the chance of a look, and joins their ranges."""

    def __init__(self, guesses: Sequence[WeightedImpressions]) -> None:
        self._guesses, self._unshown = guesses, cache(self._unshown_share)

    def estimate(self, place: int) -> Estimate:
        ends = [self._ends(each, place) for each in self._guesses]
        values = [
            [top / shown for top in tops]
            for each, cells in zip(self._guesses, ends, strict=True)
            for shown, *tops in [each.sums("1", *cells)]
        ]
        unshown = max(self._unshown(each, place) for each in self._guesses)
        effective = min(_effective_clicks(each, _weight(place)) for each in self._guesses)
        reason = _too_few(effective)
        if unshown > _MOST_UNSHOWN:
            reason = (
                f"{phrasing.percent(unshown)} of the looks would go to items that the log did not show there. Without "
                "propensities, a replay can judge a new order, and not new items."
            )
        bounds = min(low for low, _ in values), min(max(high for _, high in values), 1.0)
        return Estimate(range=bounds, effective_clicks=effective, unshown=unshown, usable=not reason, reason=reason)

    def gap(self, place: int, other: Place, contests: int) -> Gap:
        ends, effective = [], math.inf
        for each in self._guesses:
            (low, high), (their_low, their_high) = self._ends(each, place), self._ends(each, other)
            for sign, cell in ((-1, f"{low} - {their_high}"), (1, f"{high} - {their_low}")):
                users = each.moments(cell, "1", "0", "1")
                reach = _multiplier(users, contests) * (_error(users, less_other=False) or 0)
                ends.append((users.ratio() or 0) + sign * reach)
            effective = min(effective, _effective_clicks(each, f"abs({_weight(place)} - {_weight(other)})"))
        return Gap(None, (min(ends), max(ends)), _too_alike(effective))

    def _ends(self, guess: WeightedImpressions, place: Place) -> tuple[str, str]:
        """What an impression adds to the bottom of the range, and to the top."""
        extra = APPEAL * self._unshown(guess, place)
        return f"({_weight(place)} * clicked)", f"(({_weight(place)} + {extra!r}::DOUBLE) * clicked)"

    @staticmethod
    def _unshown_share(guess: WeightedImpressions, place: Place) -> float:
        seen, looks = guess.sums("look" if place is None else f"seen_{place}", "look")
        return max(1 - seen / looks, 0.0) if looks else 1.0


def contests(
    estimator: ByPropensity | ByPosition, runs: dict[str, Estimate], *, among_runs: bool = True
) -> list[Contest]:
    """Each run against the log, and then each later run against the first."""
    names = list(runs)
    pairs: list[tuple[int, Place]] = [(place, None) for place in range(len(names))]
    pairs += [(place, 0) for place in range(1, len(names))] if among_runs else []
    found = []
    for place, other in pairs:
        run, against = names[place], None if other is None else names[other]
        gap = estimator.gap(place, other, len(pairs))
        faulty = [name for name in (run, against) if name and not runs[name].usable]
        gap = replace(gap, reason=f"The estimate for {faulty[0]} is not usable.") if faulty else gap
        low, high = (0, 0) if gap.reason or gap.interval is None else gap.interval
        outcome = Outcome.BETTER if low > 0 else Outcome.WORSE if high < 0 else Outcome.UNCLEAR
        winner = {Outcome.BETTER: run, Outcome.WORSE: against}.get(outcome)
        found.append(
            Contest(
                run=run,
                against=against,
                diff=gap.diff,
                diff_ci=gap.interval,
                outcome=outcome,
                winner=winner,
                reason=gap.reason,
            )
        )
    return found


def _weight(place: Place) -> str:
    return "1" if place is None else f"w_{place}"


def _effective_clicks(weighted: WeightedImpressions, weight: str) -> float:
    shown, clicks, total, squares = weighted.sums("1", "clicked", weight, f"{weight} * {weight}")
    return clicks / shown * total**2 / squares if squares else 0.0


def _error(users: Moments, *, less_other: bool) -> float | None:
    if users.users < 2:
        return None
    influence = users.influence() - less_other * users.influence(EARLIER_NUMERATOR)
    return math.sqrt(users.variance(influence) / users.users) or None


def _multiplier(users: Moments, contests: int) -> float:
    return Procedure().multiplier(users.users, max(users.users - 1, 1), contests)


def _missed(value: float, mean_weight: float) -> float:
    """For the part of the candidate's lists that the log may not reach."""
    return value * max(0.0, 1 - mean_weight)


def _too_few(effective: float) -> str | None:
    if effective >= FEWEST_CLICKS:
        return None
    return f"It has too few effective clicks: {effective:.1f}, where {FEWEST_CLICKS} are needed."


def _too_alike(effective: float) -> str | None:
    if effective >= FEWEST_CLICKS:
        return None
    return f"Where the two differ there are {effective:.1f} effective clicks, and {FEWEST_CLICKS} are needed."
