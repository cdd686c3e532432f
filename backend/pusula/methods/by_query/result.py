"""The `by_query` part of an analysis. It is stored, so a new field needs a default that means "absent"."""

from dataclasses import dataclass, field
from typing import Literal

from pusula.methods.stats.difference import Interval
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.sides import Outcome

# Search text may be personal. A query that fewer users made is never listed or stored.
FEWEST_USERS = 25

# In the plural. They are `queries` if nothing says whether they are searches or items.
QueryKind = Literal["users", "searches", "items", "queries"]
Prediction = Literal["predicts", "opposes", "unclear"]


def fewest_users_to_name(property_name: str) -> int:
    """How many users must share a value of this property before a result may show it."""
    return FEWEST_USERS if property_name == "query_id" else 0


@dataclass(frozen=True, kw_only=True)
class QueryLift:
    """One treatment against the control, on the traffic of some queries."""

    variant: str
    # In the two variants together. There are no lists where the queries are users.
    users: int
    lists: int | None
    share_of_traffic: float
    # The offline metric of the treatment less the control's. For several queries, its mean over their traffic.
    offline_diff: float | None
    control: float | None
    value: float | None
    lift: float | None
    lift_ci: Interval | None
    # With interleaving, in place of the lift.
    preference: float | None
    preference_ci: Interval | None
    p: float | None
    p_adjusted: float | None
    outcome: Outcome
    # The clicks that the treatment's lists got, less what they would have got at the control's clicks per list.
    # With interleaving, its credits less the control's.
    clicks_gained: float | None
    # The shares of lists that had no item, where the log can show them.
    control_empty_rate: float | None
    empty_rate: float | None
    # Why a number is missing, or why the outcome stays unclear.
    note: str | None

    @property
    def effect(self) -> float | None:
        """The figure to show: the lift, or else the preference."""
        return self.lift if self.preference is None else self.preference

    @property
    def effect_ci(self) -> Interval | None:
        return self.lift_ci or self.preference_ci

    @property
    def is_decided(self) -> bool:
        return self.outcome in (Outcome.BETTER, Outcome.WORSE)


@dataclass(frozen=True, kw_only=True)
class GroupRow(QueryLift):
    """The queries of which the offline side said the same."""

    group: str
    # Those that had traffic.
    queries: int
    # Its part of the whole online difference, once that is decided. It is negative if it pulls the other way.
    share_of_difference: float | None = None
    # The two variants' users made these queries at different rates.
    rates_differ: bool = False


@dataclass(frozen=True, kw_only=True)
class ClassRow(QueryLift):
    """The queries with one frequency, or with one value in a column of `import queries`."""

    attribute: str
    group: str
    queries: int


@dataclass(frozen=True, kw_only=True)
class ListedItem:
    """One item, as one variant showed it for one query."""

    item: str
    title: str | None
    grade: float | None
    # The mean over its impressions.
    position: float | None
    impressions: int
    clicks: int
    ctr: float


@dataclass(frozen=True, kw_only=True)
class QueryRow(QueryLift):
    """One search or item."""

    query_id: str
    # From `import queries`, or an item's title.
    text: str | None
    group: str | None
    state: State
    # By variant, the items that were shown most. Only the first queries have them.
    shown: dict[str, list[ListedItem]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """How the online lift changes from query to query with one offline metric's difference."""

    variant: str
    metric: str
    queries: int
    # The change in the lift, or in the preference, for an offline difference of 1.
    slope: float | None
    ci: Interval | None
    p: float | None
    p_adjusted: float | None
    outcome: Prediction
    note: str | None


@dataclass(frozen=True, kw_only=True)
class ByQuery:
    kind: QueryKind
    # The online metric: the primary one, unless that cannot be tied to a query.
    metric: str
    offline_metric: str | None
    # The share of the traffic whose query the offline side has.
    matched: float | None
    # The answer in words, for each treatment. It names no query, because reports keep it for good.
    summaries: dict[str, str]
    groups: list[GroupRow]
    classes: list[ClassRow]
    queries: list[QueryRow]
    predictors: list[Predictor]
    # Queries with a similar offline difference, for the picture where few have a lift of their own.
    bands: list[QueryLift]
    notes: list[str]

    @property
    def findings(self) -> list[str]:
        """The summaries of the treatments that clearly won or lost somewhere."""
        decided = {row.variant for row in (*self.groups, *self.classes, *self.queries) if row.is_decided}
        return [summary for variant, summary in self.summaries.items() if variant in decided]
