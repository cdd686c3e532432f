"""What the checks know. Wherever there are two of a thing, the offline leader's comes first."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import numpy as np

from pusula import phrasing
from pusula.methods.ranking.judged import Judged
from pusula.methods.ranking.lists import Floats, GroundTruth, Interactions, Ints, Pairs, Run, places
from pusula.methods.ranking.metrics import Metric
from pusula.methods.stats.difference import Effect
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.sides import Side

Arms = tuple[Moments, Moments]

FEWEST_QUERIES = 25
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


@dataclass(frozen=True)
class PositionMix:
    """For a primary metric that is some `action` per impression."""

    action: str
    # The second is the moments' earlier period. None where the leader has no loss to explain.
    as_measured_and_reweighted: Arms | None
    per_user: Arms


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
    # Where many slots differ from the runs': some of the lists shown for each query, with positions as ranks.
    lists_shown: tuple[Run, Run] | None = None
    # For each offline query that is not a user, the lists shown for it.
    of_queries: Floats | None = None
    position_mix: PositionMix | None = None
    # Clicks per user on the experiment's surfaces, and on the others.
    clicks_here_and_elsewhere: tuple[Arms, Arms] | None = None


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
    # The leader against the rival on the other offline metrics, and on clicks, saves and returns.
    other_offline: Mapping[str, Side]
    objectives: Mapping[str, Side]
    online_metric: str
    # The primary metric among the most active 1% of users, and among the rest.
    heavy_and_light: tuple[Arms, Arms] | None
    attributes: Mapping[str, Attribute]
    traffic: Traffic
    # Whether each of the two has users of its own, as in an A/B test.
    has_groups: bool = True
    turn: TurnFinding | None = None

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

    @cached_property
    def outside_runs(self) -> list[Moments | None]:
        """For each variant, the impressions that its run does not have; None where too few queries were served."""
        lists, traffic = self.lists, self.traffic
        if not (lists and traffic.served and traffic.depth):
            return [None, None]
        found = (_outside_the_run(*each, traffic.depth) for each in zip(traffic.served, lists.runs, strict=True))
        return [each if each.users >= FEWEST_QUERIES else None for each in found]


def _outside_the_run(served: Served, lists: Judged, depth: int) -> Moments:
    """Impressions that are not in the top of the run, over all impressions, for each query that has a list.

    A product often drops what a user has just clicked, so each click lets the list reach one item deeper.
    """
    run = lists.run
    rank = _ranks(served.keys_in(run), run.keys(), run.rank.astype(np.float64))
    reach = (
        np.maximum(depth, np.nan_to_num(served.position)) + served.per_query(served.clicks.clip(max=1))[served.query]
    )
    lengths = np.append(np.bincount(run.query, minlength=len(run.queries)), 0)[places(served.queries, run.queries)]
    # Nothing can be said of a slot deeper than the run goes.
    shown = served.impressions * ~(served.position > lengths[served.query])
    total = served.per_query(shown)
    listed = (lengths > 0) & (total > 0)
    return Moments.of(served.per_query(shown * (rank > reach))[listed], total[listed])


def _ranks(wanted: Ints, keys: Ints, ranks: Floats) -> Floats:
    order = np.argsort(keys)
    row = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
    return np.where(keys[row] == wanted, ranks[row], np.inf)
