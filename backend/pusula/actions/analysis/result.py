"""An analysis, as `pusula analyze --json` and the API give it and as it is stored.

Stored analyses must keep opening. A new field needs a default that means "absent", or else a migration.
"""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

from pydantic import TypeAdapter, with_config

from pusula.methods.by_query.result import ByQuery
from pusula.methods.causes.diagnosis import Cause
from pusula.methods.causes.examples import Example
from pusula.methods.definition.lifecycle import Phase
from pusula.methods.definition.looks import FinalLook
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.spec import ExperimentSpec, Role, TestName
from pusula.methods.stats.difference import Effect, Interval
from pusula.methods.stats.procedure import Procedure
from pusula.methods.track_record.predictors import Observation
from pusula.methods.verdicts.grid import Grid
from pusula.methods.verdicts.sides import Hold, Outcome, Side
from pusula.methods.verdicts.verdict import Verdict


@dataclass(frozen=True, kw_only=True)
class Row(Side):
    """One variant against the control on one metric."""

    metric: str
    variant: str
    role: Role = "primary"


@dataclass(frozen=True, kw_only=True)
class Preference:
    """One treatment against the control, by interleaving."""

    variant: str
    metric: str
    role: Role
    # The actions that credit a team, such as "clicks".
    credited: str
    users: int
    control_credits: int
    credits: int
    # The treatment's credits less the control's, over both. It is not a lift.
    preference: float | None
    ci: Interval | None
    p: float | None
    p_adjusted: float | None
    outcome: Outcome
    # Why there is no number, or why it stays unclear.
    note: str | None


@dataclass(frozen=True)
class Arm:
    users: int
    model: str | None
    # Where variants are dealt to units, such as accounts.
    units: int | None = None


@dataclass(frozen=True)
class HealthCheck:
    code: str
    # An alarm makes the experiment invalid. A warning asks for a look.
    status: Literal["ok", "warning", "alarm", "not_checked"]
    title: str
    explanation: str
    # Reports and alerts carry it and are kept for good, so it names no user.
    advice: str | None = None
    # What to put in the experiment's definition to leave out what was found.
    exclude: str | None = None
    # A warning that leaves the numbers standing, and must be settled before there is advice to ship or keep.
    withholds_advice: bool = False
    # Someone who knows that the difference is real can lift the alarm.
    can_be_accepted: bool = False

    @property
    def awaits_acceptance(self) -> bool:
        return self.can_be_accepted and (self.status == "alarm" or self.withholds_advice)


@dataclass(frozen=True)
class DailyRate:
    """One variant on one UTC day."""

    rate: str
    day: date
    variant: str
    # The rate's numerator and denominator.
    count: int
    per: int
    value: float | None
    is_gap: bool


@dataclass(frozen=True, kw_only=True)
class Health:
    srm_p: float | None
    srm_sequential_p: float | None
    multi_variant_users: int
    unknown_variant_users: int
    newest_event: datetime | None
    checks: list[HealthCheck]
    daily: list[DailyRate] = field(default_factory=list)
    gap_days: list[date] = field(default_factory=list)
    # The ids of those that were left out, the 200 most active first.
    likely_bots: list[str] = field(default_factory=list)
    # The result with them counted, where that decides it and nobody has said which holds.
    with_bots: list[Row] = field(default_factory=list)
    # The metric that a few users decide, without them.
    without_outliers: list[Row] = field(default_factory=list)
    # The day on which a treatment's effect turned into a loss.
    losing_since: date | None = None


@dataclass(frozen=True, kw_only=True)
class Point(Effect):
    """One variant against the control on the primary metric, at one step of a series."""

    variant: str
    users: int
    p: float | None
    hold: Hold | None


@dataclass(frozen=True, kw_only=True)
class DayPoint(Point):
    """Everything up to the end of a UTC day."""

    day: date


@dataclass(frozen=True, kw_only=True)
class AgePoint(Point):
    """Only the 24 hours that begin this many days after each user's first exposure."""

    days_since_exposure: int


@dataclass(frozen=True, kw_only=True)
class Period(Effect):
    """One variant against the control on the primary metric, on some UTC days alone."""

    variant: str
    first_day: date
    last_day: date
    # The builds that served the variant then.
    model: str | None
    hold: Hold | None


@dataclass(frozen=True, kw_only=True)
class PhaseRow(Row):
    """The users who entered while one set of weights held."""

    start: datetime
    in_verdict: bool


@dataclass(frozen=True, kw_only=True)
class VariantSeries:
    """The primary metric's moments at each step, by variant and phase, from which any two can be compared."""

    sequential_users: int | None
    procedure: Procedure | None = None
    # Where a day is read by another.
    tests_by_day: dict[date, Procedure] = field(default_factory=dict)
    hold: Hold | None
    by_day: dict[date, dict[str, list[list[float]]]]
    by_days_since_exposure: dict[int, dict[str, list[list[float]]]]


@dataclass(frozen=True)
class PositionRate:
    position: int
    variant: str
    impressions: int
    ctr: float | None
    ci: Interval | None


@dataclass(frozen=True, kw_only=True)
class ItemSpread:
    """How one variant's items spread over the catalogue: in what it served, or in its run."""

    variant: str
    side: Literal["served", "offline"]
    # Impressions that name an item; or places in the run's lists, down to `depth`.
    slots: int
    depth: int | None = None
    items: int
    catalogue: int
    coverage: float | None
    gini: float | None
    # The mean number of users who had a listed item, in the training side or else the ground truth.
    popularity: float | None


@dataclass(frozen=True)
class SegmentValue:
    value: str
    users: int
    online: list[Row]
    offline: list[Row]


@dataclass(frozen=True, kw_only=True)
class SegmentTest:
    """Does a variant's lift differ between an attribute's values?"""

    side: Literal["online", "offline"]
    variant: str
    p: float | None
    p_adjusted: float | None = None
    differs: bool = False


@dataclass(frozen=True)
class Segment:
    attribute: str
    values: list[SegmentValue]
    tests: list[SegmentTest]


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """What the primary metric can show now, and when the experiment is likely to be decided."""

    detectable_lift: float | None
    new_users_per_day: float | None = None
    users_needed: int | None = None
    days_left: int | None = None
    decision_date: date | None = None
    summary: str


@dataclass(frozen=True)
class SurfaceCount:
    # None for impressions that name no surface.
    surface: str | None
    impressions: int
    counted: bool


@dataclass(frozen=True, kw_only=True)
class SurfaceRow(Row):
    """What the primary metric would give if the experiment named only this surface."""

    surface: str


@dataclass(frozen=True, kw_only=True)
class Counting:
    summary: str
    # What the experiment's users were shown, the 20 largest surfaces first.
    impressions: list[SurfaceCount] = field(default_factory=list)
    # What `exclude` removed: users by variant, and events on its dates.
    excluded_users: dict[str, int] = field(default_factory=dict)
    excluded_events: int = 0
    # The likely bots that were left out, by variant.
    bots: dict[str, int] = field(default_factory=dict)
    # Where there are units: how many, and their users. A user whose sessions are in several variants counts once.
    units: int | None = None
    users: int | None = None


@dataclass(frozen=True)
class DataVersion:
    kind: str
    name: str
    version: int
    digest: str
    rows: int


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """The data and the settings that an analysis came from."""

    pusula_version: str
    fingerprint: str
    spec: ExperimentSpec
    phases: list[Phase]
    end: datetime | None
    metrics: dict[str, OnlineMetric]
    datasets: list[DataVersion]
    # Its users' events, from 14 days before the start: how many imports have them, their number, and the last import.
    event_imports: int
    events: int
    last_event_import: int | None
    last_users_import: int | None
    # How many amendments and other changes after the start it knew of. None if that was not recorded.
    caveats: int | None = None
    # How many of the days that it reads had expired when it was computed.
    expired_days: int

    @property
    def has_outcomes(self) -> bool:
        return any(each.kind == "outcomes" for each in self.datasets)


# Its schema takes a twentieth of a second to build, and most commands have no use for it.
@with_config(defer_build=True)
@dataclass(frozen=True, kw_only=True)
class Analysis:
    experiment: str
    as_of: datetime
    computed_at: datetime
    simulated: bool
    # The test that was applied. A hybrid test with no end, and a fixed test that was stopped early, are sequential.
    test: TestName
    final_look: FinalLook | None = None
    # What the daily looks are tuned for.
    sequential_users: int | None = None
    verdict: Verdict
    health: Health
    variants: dict[str, Arm]
    online: list[Row]
    offline: list[Row]
    causes: list[Cause]
    grid: Grid | None
    examples: list[Example]
    # What this experiment adds to the track record, once it has ended and if it is valid.
    observation: Observation | None
    segments: list[Segment]
    by_day: list[DayPoint]
    by_days_since_exposure: list[AgePoint]
    by_position: list[PositionRate]
    outlook: Outlook
    notes: list[str]
    provenance: Provenance
    # The surfaces that metrics per impression and per list count. None for all.
    surfaces: list[str] | None = None
    counted: Counting
    item_spread: list[ItemSpread] = field(default_factory=list)
    # With more than two variants.
    variant_series: VariantSeries | None = None
    # With interleaving these two stand in for `online`: the primary metric, and the others.
    preference: list[Preference] = field(default_factory=list)
    other_preferences: list[Preference] = field(default_factory=list)
    # What would settle an offline win that users have not confirmed.
    next_step: str | None = None
    # Where several surfaces count and the experiment names none.
    by_surface: list[SurfaceRow] = field(default_factory=list)
    on_each_day: list[Period] = field(default_factory=list)
    # Where a treatment was served by several builds of its model.
    by_model: list[Period] = field(default_factory=list)
    # Where the weights changed.
    by_phase: list[PhaseRow] = field(default_factory=list)
    # Where the traffic cannot be tied to queries, the note says what to log.
    by_query: ByQuery | None = None
    by_query_note: str | None = None

    @property
    def users(self) -> int:
        spec = self.provenance.spec
        return self.counted.users or spec.test_design.users_in_all(
            {name: self.variants[name].users for name in spec.names}
        )

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """Each treatment against the control, on the primary metric."""
        return {row.variant: row.outcome for row in self.online if row.role == "primary"} | {
            row.variant: row.outcome for row in self.preference
        }


ANALYSIS = TypeAdapter(Analysis)
VERDICT = TypeAdapter(Verdict)
PROVENANCE = TypeAdapter(Provenance)
