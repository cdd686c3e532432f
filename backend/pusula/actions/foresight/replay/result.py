"""A replay, as `pusula replay --json` and the API give it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pusula import phrasing
from pusula.methods.stats.difference import Interval
from pusula.methods.verdicts.sides import Outcome

Method = Literal["propensities", "positions"]


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """With propensities it has `ctr`, and without them `range`. One that fails a guard is not `usable`."""

    ctr: float | None = None
    se: float | None = None
    ci: Interval | None = None
    range: Interval | None = None
    effective_clicks: float
    mean_weight: float | None = None
    # The share of the looks that would go to items which the log did not show there.
    unshown: float | None = None
    usable: bool
    reason: str | None

    @property
    def figure(self) -> str:
        if self.range and _rate(self.range[0]) == _rate(self.range[1]):
            return f"about {_rate(self.range[0])}"
        if self.range:
            return f"between {_rate(self.range[0])} and {_rate(self.range[1])}"
        return _rate(self.ctr) + (f" ({_rate(self.ci[0])} to {_rate(self.ci[1])})" if self.ci else "")


@dataclass(frozen=True, kw_only=True)
class Contest:
    """A run against another, or with no `against`, against the log as it was served."""

    run: str
    against: str | None
    # The run's click-through less the other's. The interval allows for the number of contests.
    diff: float | None
    diff_ci: Interval | None
    outcome: Outcome
    winner: str | None
    reason: str | None

    def describe(self) -> str:
        other = self.against or "the lists that were served"
        if self.outcome is Outcome.UNCLEAR:
            return f"The log cannot tell {self.run} from {other}. {self.reason or ''}".strip()
        more = "more" if self.outcome is Outcome.BETTER else "fewer"
        return f"On the log, {self.run} would get {more} clicks than {other}."


@dataclass(frozen=True, kw_only=True)
class Replay:
    simulated: bool
    method: Method
    start: datetime
    end: datetime
    surfaces: list[str]
    impressions: int
    users: int
    clicks: int
    logged_ctr: float
    runs: dict[str, Estimate]
    comparisons: list[Contest]
    notes: list[str]
    # Those that were left out, the most active first.
    likely_bots: Sequence[str] = ()


def _rate(rate: float | None) -> str:
    return phrasing.MISSING if rate is None else f"{phrasing.number(100 * rate, 3)}%"
