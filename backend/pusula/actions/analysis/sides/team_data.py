"""The online side where every user sees both models, and each action credits the team that placed its item."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from pusula.actions.analysis.sides.online_data import EventData
from pusula.data.engine.breakdowns.calendar import sums_of_teams
from pusula.data.engine.sums.facts import Fact
from pusula.data.engine.sums.population import Arms
from pusula.data.engine.sums.tallies import EventMetricTable
from pusula.data.engine.sums.teams import Teams
from pusula.data.engine.users.scope import Scope
from pusula.methods.definition.credit import credited
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.stats.difference import Difference, Effect
from pusula.methods.stats.turns import DailyLifts
from pusula.methods.verdicts.sides import OnlineEvidence, PreferenceEvidence


@dataclass(frozen=True, kw_only=True)
class TeamData(EventData):
    """Each metric in `tallied` is a user's lead in credits for the treatment, over all their credits."""

    has_groups: ClassVar[bool] = False

    teams: Teams
    # For each metric, the table of its credits.
    credits: dict[str, str]
    # The same users, with each metric counted as in an A/B test.
    plain: EventMetricTable

    def evidence(self, metric: OnlineMetric, measured: OnlineEvidence) -> OnlineEvidence:
        rules = replace(measured.rules, credited=credited(metric))
        return PreferenceEvidence(rules=rules, arms=measured.arms, cuped=measured.cuped, hold=measured.hold)

    def over_time(self, last_day: int) -> tuple[dict[int, Arms], dict[int, Arms]]:
        return self.teams.by_day(self._primary_credits, last_day), {}

    def daily_lifts(self, bounds: Sequence[int]) -> dict[str, DailyLifts]:
        _, *treatments = self.tallied.cohort.window.variants
        sums = sums_of_teams(self.teams, self._primary_credits, bounds)
        return {
            name: DailyLifts(sums[2 * lane], sums[2 * lane + 1], self.enrolment.users(name))
            for lane, name in enumerate(treatments, 1)
        }

    def lift_as_shown(self, found: Difference) -> Effect:
        """A lift in credits per impression is shown as a preference."""
        if found.lift is None:
            return found
        low, high = (max(each, -1) / (2 + max(each, -1)) for each in found.lift_ci or (0, 0))
        return Effect(diff=found.lift / (2 + found.lift), diff_ci=found.lift_ci and (low, high), is_preference=True)

    @property
    def _primary_credits(self) -> str:
        return next(iter(self.credits.values()))


def from_interleaving(events: EventData, metrics: Mapping[str, OnlineMetric]) -> TeamData:
    """The impression decides an action's surface, unless the metric names its own."""
    teams = Teams(events.tallied)
    credits = {name: teams.credits(Fact(metric.numerator, Scope().of(metric))) for name, metric in metrics.items()}
    counted = replace(events, tallied=teams.counted(credits))
    # A metric that names a property which no event has counts nobody.
    for name, columns in counted.tallied.columns.items():
        counted.tallied.columns[name] = replace(columns, eligible=events.tallied.columns[name].eligible)
    return TeamData(**vars(counted), teams=teams, credits=credits, plain=events.tallied)
