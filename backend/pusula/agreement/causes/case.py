"""What the checks know. Wherever there are two of a thing, the offline leader's comes first."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import numpy as np

from pusula.agreement.sides import Side
from pusula.ranking.judged import Judged
from pusula.ranking.lists import Floats, GroundTruth, Interactions, Pairs
from pusula.ranking.metrics import Metric
from pusula.stats.moments import Moments
from pusula.stats.procedure import Procedure

Arms = tuple[Moments, Moments]

# The segment of a user who has no value for an attribute.
UNKNOWN = "(unknown)"


@dataclass(frozen=True)
class Lists:
    metric: Metric
    runs: tuple[Judged, Judged]
    training: Interactions | None
    trained_until: datetime | None

    @property
    def truth(self) -> GroundTruth:
        return self.runs[0].truth


@dataclass(frozen=True)
class Served(Pairs):
    """What one variant showed for the queries that the runs have, and what came of it."""

    impressions: Floats
    clicks: Floats
    saves: Floats
    # The best position at which the item was shown; NaN where none was logged.
    position: Floats

    def per_query(self, values: Floats) -> Floats:
        return np.bincount(self.query, values, minlength=len(self.queries)).astype(np.float64)


@dataclass(frozen=True)
class Attribute:
    """One user attribute: its value for each offline query, and the experiment's users with each value."""

    of_queries: list[str]
    traffic: Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """Facts from the events. What the data cannot give is None or empty."""

    # The items in a typical list.
    depth: int | None = None
    served: tuple[Served, Served] | None = None
    # Impressions that name another model, over those that name any; and the commonest other model.
    fallback: Arms | None = None
    other_models: tuple[str | None, str | None] = (None, None)
    # Pairs clicked or saved before the ground truth's start.
    seen: Pairs | None = None
    # Clicks on items that no ground-truth row has, and on items newer than it; each over all clicks.
    clicks_on_absent: Arms | None = None
    clicks_on_new: Arms | None = None
    # The share of clicks that old items with no record would draw; None where every item has a release date.
    new_by_chance: float | None = None
    # By a number of days: the metric after them, with the metric during them as its earlier period.
    late_and_early: Mapping[int, Arms] = field(default_factory=dict)
    fading_metric: str = ""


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
    values: tuple[Floats, Floats] | None
    lists: Lists | None
    # The leader against the rival on the other offline metrics, and on clicks, saves and returns.
    other_offline: Mapping[str, Side]
    objectives: Mapping[str, Side]
    online_metric: str
    # The primary metric among the most active 1% of users, and among the rest.
    heavy_and_light: tuple[Arms, Arms] | None
    attributes: Mapping[str, Attribute]
    traffic: Traffic

    @property
    def leader(self) -> str:
        return self.names[0]

    @property
    def rival(self) -> str:
        return self.names[1]

    @cached_property
    def has_lead(self) -> bool:
        return self.values is not None and len(self.values[0]) > 1 and bool((self.values[0] - self.values[1]).mean())
