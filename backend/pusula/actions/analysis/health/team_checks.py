"""Health checks of an interleaving test. A fair coin gives both teams the same chance, and these see that it did."""

from dataclasses import dataclass, replace
from functools import cached_property

from pusula import phrasing
from pusula.actions.analysis.health.checks import HealthFinding, share_seen
from pusula.actions.analysis.inputs.inputs import Inputs
from pusula.actions.analysis.sides.team_data import TeamData
from pusula.data.engine.sums.population import Arms
from pusula.data.engine.sums.teams import NO_LANE
from pusula.methods.definition.credit import credited
from pusula.methods.definition.looks import TestInForce
from pusula.methods.stats.moments import total
from pusula.methods.stats.preference import imbalance_p
from pusula.methods.stats.sample_ratio import ALARM
from pusula.methods.verdicts.sides import FEWEST_DECIDED

_MOST_WITH_NO_TEAM = 0.25


@dataclass(frozen=True)
class TeamChecks:
    inputs: Inputs
    events: TeamData
    test: TestInForce

    def teams(self) -> HealthFinding | str:
        shown, teamed, unknown = self.events.teams.named()
        if not shown:
            return "No user has entered."
        names = phrasing.some(self.inputs.experiment.spec.names)
        if unknown:
            return HealthFinding(
                "Some impressions have a team that is not one of their lane's two: "
                f"{phrasing.some(f'{name} ({count:,})' for name, count in unknown.items())}.",
                f"They credit nobody. A team is a variant's name ({names}), and is compared as text.",
            )
        if not teamed:
            return HealthFinding(
                "No impression has a team, so no action can be credited.",
                f"Log each item's team: {names}. If a file has it under another name, undo its import, and import it "
                "again with that column as the team. If the teams are logged, the two models gave the same lists.",
            )
        bare = self.events.teams.share_with_no_team()
        return HealthFinding(
            f"{phrasing.percent(teamed / shown)} of the impressions have a team, and {phrasing.percent(bare)} of the "
            "lists have none at all.",
            "That is right only where the two models gave the same list. Otherwise teams are missing from the log, or "
            "one model returned nothing, which costs it no credit."
            if bare > _MOST_WITH_NO_TEAM
            else None,
        )

    def lanes(self) -> HealthFinding | str:
        enrolment = self.events.enrolment
        if not (everyone := enrolment.in_no_variant + enrolment.entries.total()):
            return "No user has entered."
        others = phrasing.some(name for name in enrolment.unknown_variants if name != NO_LANE)
        return share_seen(
            enrolment.in_no_variant,
            everyone,
            "users are in no lane",
            "They do not count. Log the lane's treatment as each impression's variant."
            + (f" These are not registered: {others}." if others else ""),
        )

    def leads(self) -> HealthFinding | str:
        return self._even(
            self._balance[0],
            "lists are led by",
            "Toss a new coin for each list, with a seed such as the request's id. Filter before merging, never after.",
            " and a position",
        )

    def impressions(self) -> HealthFinding | str:
        return self._even(
            self._balance[1],
            "impressions with a team belong to",
            "One team's items are dropped, added or mislabelled after the merge. Filter before merging, never after, "
            "and log every item of the list.",
        )

    def uncredited(self) -> HealthFinding | str:
        metric = next(iter(self.inputs.metrics().values()))
        scope = self.events.tallied.scope
        acted = [a for a in self.events.census.acted if a.type == metric.numerator.event and scope.has(a.surface)]
        if not acted:
            return f"Needs {credited(metric)}."
        return share_seen(
            sum(each.events for each in acted if not (each.is_tied and (each.names_item or each.has_position))),
            sum(each.events for each in acted),
            f"{credited(metric)} cannot be tied to one item that was shown to that user in the 24 hours before",
            "They credit nobody. Log every list, and give each action its item, or else its request and position.",
        )

    @cached_property
    def _balance(self) -> tuple[Arms, Arms]:
        return self.events.teams.balance()

    def _even(self, arms: Arms, fact: str, advice: str, also: str = "") -> HealthFinding | str:
        """It allows for the number of lanes."""
        lanes = {name: users for name, each in arms.items() if (users := total(each)).ratio() is not None}
        procedure = replace(self.test.for_checks, alpha=ALARM)
        p_values = {name: min(imbalance_p(users, procedure) * len(lanes), 1) for name, users in lanes.items()}
        uneven = [name for name, p in p_values.items() if p < ALARM]
        if not uneven and sum(users.users for users in lanes.values()) < FEWEST_DECIDED:
            return f"Needs {FEWEST_DECIDED} users whose impressions have a team{also}."
        shares = (
            f'{phrasing.percent((1 + (lanes[name].ratio() or 0)) / 2)} of the {fact} "{name}" '
            f"(p {phrasing.p_value(p_values[name])})"
            for name in uneven or lanes
        )
        said = f"{phrasing.some(shares)}, and each should have half."
        return HealthFinding(said, f"{advice} Then run the test again." if uneven else None, "alarm")
