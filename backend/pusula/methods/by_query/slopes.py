"""The slope of the online lift on the offline difference, across the queries of one experiment.

Most queries are too rare to have a lift of their own. But if the lift grows with the offline difference d, the
treatment's clicks lie at a higher mean d than the control's. A lift that is the same everywhere moves neither mean,
whatever the queries' own click rates are.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from pusula.methods.ranking.lists import Codes, Floats
from pusula.methods.stats.difference import Interval
from pusula.methods.stats.procedure import Procedure

FEWEST_DIFFERING = 10
# Queries have effects of their own, so more traffic on one says less and less about the slope. A query counts for
# half of its traffic when about this many of its users act.
_HALF_WEIGHT = 200
_MOST_LEVERAGE = 0.9


@dataclass(frozen=True, kw_only=True)
class SlopeRows:
    """The totals of each query in each variant and phase."""

    code: Codes
    # 1 for the treatment and −1 for the control. With interleaving, 0.
    side: Floats
    weight: Floats
    numerator: Floats
    denominator: Floats


@dataclass(frozen=True, kw_only=True)
class SlopeFit:
    slope: float
    # With queries as the clusters.
    variance: float
    freedom: float
    # For each row, how far one more in its numerator or its denominator moves the slope.
    on_numerator: Floats
    on_denominator: Floats


def query_weights(code: Codes, users: Floats, nonzero: Floats) -> Floats:
    """For each row. They keep a few very common queries from deciding the slope."""
    acting = np.bincount(code, users) * nonzero.sum() / max(users.sum(), 1)
    return np.asarray(1 / (1 + acting[code] / _HALF_WEIGHT), np.float64)


def fit_slope(rows: SlopeRows, difference: Floats) -> SlopeFit | None:
    """`difference` has each row's offline difference, or NaN. None if the data has no slope to give."""
    weight = np.where(np.isnan(difference), 0.0, rows.weight)
    fit = _of_lifts if rows.side.any() else _of_preferences
    with np.errstate(all="ignore"):
        return fit(rows, weight, np.nan_to_num(difference))


def _of_lifts(rows: SlopeRows, weight: Floats, difference: Floats) -> SlopeFit | None:
    arm = (rows.side > 0).astype(np.intp)
    tops = np.bincount(arm, weight * rows.numerator, 2)
    bottoms = np.bincount(arm, weight * rows.denominator, 2)
    if min(*tops, *bottoms) <= 0:
        return None
    per_top = weight / tops[arm]
    per_bottom = weight / bottoms[arm]
    top_means = np.bincount(arm, per_top * rows.numerator * difference, 2)
    bottom_means = np.bincount(arm, per_bottom * rows.denominator * difference, 2)
    shift = float(np.diff(top_means - bottom_means)[0])
    shares = per_top * rows.numerator / 2
    squares = (difference - top_means.mean()) ** 2
    spread = float(shares @ squares)
    if spread <= 0:
        return None
    scale = float(tops[1] / bottoms[1] * bottoms[0] / tops[0]) / spread
    on_top = rows.side * (difference - top_means[arm] + shift) - shift * (squares / spread - 1) / 2
    on_bottom = -rows.side * (difference - bottom_means[arm] + shift)
    return _clustered(rows, scale * shift, (scale * per_top * on_top, scale * per_bottom * on_bottom), shares, squares)


def _of_preferences(rows: SlopeRows, weight: Floats, difference: Floats) -> SlopeFit | None:
    """Weighted least squares. The numerator is the treatment's lead in credits, and the denominator all credits."""
    per_credit = weight / (weight @ rows.denominator)
    shares = per_credit * rows.denominator
    centred = difference - shares @ difference
    spread = float(shares @ centred**2)
    if not spread > 0:
        return None
    on_lead = per_credit * centred / spread
    slope = float(on_lead @ rows.numerator)
    fitted = per_credit @ rows.numerator + slope * centred
    return _clustered(rows, slope, (on_lead, -on_lead * fitted), shares, centred**2)


def _clustered(
    rows: SlopeRows, slope: float, influence: tuple[Floats, Floats], shares: Floats, squares: Floats
) -> SlopeFit | None:
    """A query with much leverage pulls the fit towards itself, so its residual is scaled up as a jackknife would.

    The degrees of freedom are Satterthwaite's. A query's variance grows as its pull if all noise is the users', and as
    the square of that if all is the queries' own effects. The power taken here lies between the two.
    """
    on_numerator, on_denominator = influence
    by_query = np.bincount(rows.code, on_numerator * rows.numerator + on_denominator * rows.denominator)
    pull = np.bincount(rows.code, np.abs(shares) * squares)
    pull = pull / pull.sum()
    leverage = np.minimum(pull + np.bincount(rows.code, np.abs(shares)), _MOST_LEVERAGE)
    variance = float(np.sum((by_query / (1 - leverage)) ** 2))
    if not (variance > 0 and math.isfinite(slope)):
        return None
    return SlopeFit(
        slope=slope,
        variance=variance,
        freedom=max(float(np.sum(pull**1.5) ** 2 / np.sum(pull**3)), 1),
        on_numerator=on_numerator,
        on_denominator=on_denominator,
    )


def judge_slope(
    fit: SlopeFit, by_user: float, by_both: float, users: int, procedure: Procedure
) -> tuple[Interval, float]:
    """The interval and the p, with errors clustered by query and by user.

    `by_user` is the variance with users as the clusters, and `by_both` with each pair of a user and a query as one.
    """
    error = math.sqrt(max(fit.variance + by_user - by_both, fit.variance, by_user))
    if procedure.sequential_users is not None and not procedure.is_studentised:
        # The sequence assumes a known variance, which few queries do not give.
        tail = procedure.alpha / 2
        error *= float(scipy.special.stdtrit(fit.freedom, tail) / scipy.special.ndtri(tail))
    reach = procedure.multiplier(users, fit.freedom) * error
    return (fit.slope - reach, fit.slope + reach), procedure.p_value(fit.slope / error, users, fit.freedom)
