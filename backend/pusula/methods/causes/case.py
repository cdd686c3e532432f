"""What every check knows. Wherever there are two of a thing, the offline leader's comes first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from pusula import phrasing
from pusula.methods.ranking.judged import JudgedRun
from pusula.methods.ranking.lists import Floats, GroundTruth, Interactions, Pairs
from pusula.methods.ranking.metrics import Metric
from pusula.methods.stats.difference import Effect
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.sides import Side

ArmPair = tuple[Moments, Moments]
# Gives what a function works out for each query. It may have kept that under the same name for the same two runs.
Recall = Callable[[object, Callable[[], Sequence[Floats]]], Sequence[Floats]]

FEWEST_QUERIES = 25
# The segment of a user who has no value for an attribute.
UNKNOWN = "(unknown)"


@dataclass(frozen=True)
class Lists:
    metric: Metric
    runs: tuple[JudgedRun, JudgedRun]
    training: Interactions | None
    trained_until: datetime | None
    recall: Recall = lambda name, work_out: work_out()

    @property
    def truth(self) -> GroundTruth:
        return self.runs[0].truth


@dataclass(frozen=True)
class ServedItems(Pairs):
    """What one variant showed for the queries that the runs have, and what came of it."""

    impressions: Floats
    clicks: Floats
    saves: Floats
    # The best position at which the item was shown; NaN where none was logged.
    position: Floats

    def per_query(self, values: Floats) -> Floats:
        return np.bincount(self.query, values, minlength=len(self.queries)).astype(np.float64)


@dataclass(frozen=True, kw_only=True)
class TurnFinding:
    """The time at which a treatment's effect is likeliest to have changed."""

    name: str
    metric: str
    since: datetime
    before: Effect
    after: Effect
    # The model that began to serve then.
    build: str | None
    p: float
    is_real: bool
    # Users of the same age in the test differ by date; and users on the same date differ by age.
    follows_the_date: bool
    fades_with_age: bool
    # It changed for the worse, and the treatment has been behind since.
    loses: bool
    # The days since then call for other advice than the whole test does.
    overturns: bool

    def describe(self) -> str:
        before, after = (phrasing.lift_with_interval(each.effect, each.effect_ci) for each in (self.before, self.after))
        what = (
            f"The preference for {self.name} is" if self.after.is_preference else f"With {self.name}, {self.metric} is"
        )
        build = f", when {self.build} began to serve" if self.build else ""
        return f"{what} {before} before {phrasing.moment(self.since)}{build}, and {after} from then on."


@dataclass(frozen=True, kw_only=True)
class Case:
    """The pair of variants that decides the verdict."""

    names: tuple[str, str]
    # Which of the two is nearer the control, and so the one that users already knew.
    incumbent: int
    # Whether the offline side has a decided lead that the online side does not confirm.
    lead_in_doubt: bool
    margin: float
    procedure: Procedure
    offline_metric: str | None
    lead: Side
    values: tuple[Floats, Floats] | None
    # How much each of those queries counts.
    weights: Floats
    lists: Lists | None
    online_metric: str
    # The number of items in a typical list that was shown.
    depth: int | None

    @property
    def leader(self) -> str:
        return self.names[0]

    @property
    def rival(self) -> str:
        return self.names[1]

    @cached_property
    def has_lead(self) -> bool:
        return (
            self.values is not None
            and len(self.values[0]) > 1
            and bool(self.weights @ (self.values[0] - self.values[1]))
        )
