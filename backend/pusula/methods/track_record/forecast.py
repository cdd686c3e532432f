"""The online lift to expect, from the track record. A positive lift is always a gain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from pusula import phrasing
from pusula.methods.stats.difference import Interval
from pusula.methods.track_record.predictors import Observation
from pusula.methods.track_record.regression import FEWEST_EXPERIMENTS, Line, Mixture, fit_line, outliers

# So that a lift far outside any history still has a number.
_LARGEST_LOG = 50.0


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """Where there is too little history, the figures are None and `reason` says why."""

    online_metric: str
    offline_metric: str | None = None
    offline_lift: float | None = None
    experiments: int
    lift: float | None = None
    interval_80: Interval | None = None
    interval_95: Interval | None = None
    p_win: float | None = None
    # Whether the slope's 95% interval excludes 0. None with no offline metric.
    predictive: bool | None = None
    slope: float | None = None
    slope_interval: Interval | None = None
    # The offline lift lies outside those of the past experiments.
    extrapolated: bool = False
    # The past experiments that the fit leaves out.
    outliers: list[str] = field(default_factory=list)
    reason: str | None = None
    summary: str

    @property
    def is_trusted(self) -> bool:
        return bool(self.predictive) and not self.extrapolated


@dataclass(frozen=True)
class History:
    """The past experiments that have these metrics. With no `offline` metric, every one that has the online one."""

    observations: Sequence[Observation]
    online: str
    offline: str | None = None

    @cached_property
    def _measured(self) -> dict[str, tuple[float, float, float]]:
        """Each experiment's x, y and y's standard error. A lift of −100% has no logarithm."""
        lifts = (
            (
                each.experiment,
                each.offline.get(self.offline, -1) if self.offline else 0,
                each.online[self.online].lift,
                error,
            )
            for each in self.observations
            if (error := each.errors.get(self.online)) and self.online in each.online
        )
        return {key: (math.log1p(x), math.log1p(y), error) for key, x, y, error in lifts if min(x, y) > -1}

    @cached_property
    def outliers(self) -> list[str]:
        """With no offline metric there is no line to tilt, and a large lift shows how large the next may be."""
        if self.offline is None or len(self._measured) < FEWEST_EXPERIMENTS:
            return []
        x, y, errors = np.array(list(self._measured.values())).T
        return list(compress(self._measured, outliers(y, errors, x)))

    @cached_property
    def points(self) -> np.ndarray:
        """The other experiments, as three rows."""
        rows = [row for key, row in self._measured.items() if key not in self.outliers]
        return np.array(rows, np.float64).reshape(-1, 3).T

    @property
    def lack(self) -> str | None:
        x = self.points[0]
        wanted = f"{self.offline} and {self.online}" if self.offline else self.online
        if len(self._measured) < FEWEST_EXPERIMENTS:
            return (
                f"It takes {FEWEST_EXPERIMENTS} ended A/B tests that measured {wanted}, each with an online interval. "
                f"The track record has {len(x) or 'none'}."
            )
        if self.offline and np.ptp(x) < 1e-9:
            return f"Every past experiment had the same lift in {self.offline}, so nothing shows what another would do."
        return None

    @cached_property
    def line(self) -> Line:
        x, y, errors = self.points
        surprise = float(np.std([each[1] for each in self._measured.values()], ddof=1))
        return fit_line(y, errors, x if self.offline else None, surprise=surprise)

    def expected(self, offline_lift: float | None) -> Mixture:
        return self.line.at(math.log1p(offline_lift or 0))

    def forecast(self, offline_lift: float | None = None) -> Forecast:
        asked = Forecast(
            online_metric=self.online,
            offline_metric=self.offline,
            offline_lift=offline_lift,
            experiments=self.points.shape[1],
            summary="",
        )
        lack = self.lack
        if offline_lift is not None and offline_lift <= -1:
            lack = "An offline lift of −100% cannot be placed among the others."
        if lack:
            return replace(asked, reason=lack, summary=f"There is no forecast. {lack}")
        found = self.expected(offline_lift)
        x = self.points[0]
        slope = self.line.slope.interval(0.95) if self.offline else None
        is_outside = bool(self.offline) and not x.min() - 1e-9 <= math.log1p(offline_lift or 0) <= x.max() + 1e-9
        likely = as_lift(found.mean)
        middle = as_lifts(found.interval(0.8))
        figures = (
            f"The likely improvement in {self.online} is {phrasing.lift(likely)}, with an 80% chance of "
            f"{phrasing.lift_interval(middle)}. "
            f"The chance that it improves at all is {phrasing.chance(found.above(0))}."
        )
        return replace(
            asked,
            lift=likely,
            interval_80=middle,
            interval_95=as_lifts(found.interval(0.95)),
            p_win=found.above(0),
            predictive=None if slope is None else not slope[0] <= 0 <= slope[1],
            slope=self.line.slope.mean if slope else None,
            slope_interval=slope,
            extrapolated=is_outside,
            outliers=self.outliers,
            summary=" ".join([*self._doubts(slope, is_outside=is_outside), figures, self._basis()]),
        )

    def band(self, low: float, high: float, steps: int = 25) -> list[tuple[float, float, Interval]]:
        """Offline lifts in a range, each with the likely online lift and its 80% interval."""
        # Closer together near 0, as on the chart's scale.
        places = np.linspace(math.asinh(100 * max(low, -0.99)), math.asinh(100 * high), steps)
        lifts = () if self.lack else (np.sinh(places) / 100).tolist()
        return [(x, as_lift((at := self.expected(x)).mean), as_lifts(at.interval(0.8))) for x in lifts]

    def _doubts(self, slope: Interval | None, *, is_outside: bool) -> list[str]:
        doubts = []
        x = self.points[0]
        if slope and slope[0] <= 0 <= slope[1]:
            doubts.append(f"Do not rely on this forecast: {self.offline} has not been shown to predict {self.online}.")
        if is_outside:
            past = phrasing.lift_interval(as_lifts((x.min(), x.max())))
            opening = "Also, the" if doubts else "Do not rely on this forecast: the"
            doubts.append(f"{opening} offline lift lies outside the past ones, which run from {past}.")
        if slope and slope[1] < 0:
            doubts.append(f"In the past, a higher {self.offline} went with a worse {self.online}.")
        return doubts

    def _basis(self) -> str:
        alone = "" if self.offline else ", and on nothing about this model"
        odd = f" It leaves out {phrasing.some(self.outliers)}, far from all the others." if self.outliers else ""
        return f"It rests on {phrasing.count(self.points.shape[1], 'past experiment')}{alone}.{odd}"


def as_lift(logarithm: float) -> float:
    return math.expm1(min(logarithm, _LARGEST_LOG))


def as_lifts(logarithms: Interval) -> Interval:
    return as_lift(logarithms[0]), as_lift(logarithms[1])


def log_error(lift: float | None, error: float | None) -> float | None:
    """The standard error of ln(1 + lift), from that of the lift."""
    return error / (1 + lift) if error and lift is not None and lift > -1 else None
