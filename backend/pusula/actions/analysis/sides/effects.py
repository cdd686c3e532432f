"""Whether a doubt about the data decides the result: the primary metric's outcome, or a guardrail's status."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from pusula import phrasing
from pusula.actions.analysis.inputs.inputs import Inputs
from pusula.actions.analysis.inputs.opening import ExperimentData
from pusula.actions.analysis.sides.online_side import OnlineSide, measure_online
from pusula.actions.analysis.sides.rows import guardrails, metric_rows
from pusula.data.engine.window import Window
from pusula.methods.verdicts.pairs import deciding_pairs
from pusula.methods.verdicts.sides import Evidence, OnlineEvidence, Outcome, Side

_FAR_OFF = 1.5
# A variant, and the one that it is compared with.
Names = tuple[str, str]


@dataclass(frozen=True)
class ChangedReading:
    metric: str
    pair: Names
    # The figure and its reading, as the result has them and as they would be.
    before: str
    after: str

    def subject(self, control: str) -> str:
        variant, against = self.pair
        return f'{self.metric} for "{variant}"' + ("" if against == control else f' against "{against}"')


@dataclass(frozen=True)
class Effects:
    """A result, to set beside others that count the same experiment differently."""

    opened: ExperimentData
    online: OnlineSide
    offline: Evidence | None

    @property
    def inputs(self) -> Inputs:
        return self.opened.inputs

    @property
    def judged(self) -> list[str]:
        """The metrics on which advice rests."""
        guardrails = self.inputs.experiment.watching(self.online.every).guardrails
        return list(dict.fromkeys([self.online.primary.rules.metric, *guardrails]))

    def within(self, window: Window) -> OnlineSide:
        return measure_online(replace(self.opened, other_window=window))

    def changes(self, other: Mapping[str, OnlineEvidence]) -> list[ChangedReading]:
        primary = self.online.primary
        return [
            *_outcome_changes(self.inputs.experiment.spec.names, self.offline, primary, other[primary.rules.metric]),
            *_guardrail_changes(self.inputs, self.online, other),
        ]

    def misstated(self, other: Mapping[str, OnlineEvidence]) -> ChangedReading | None:
        """A clear lift of the primary metric that would be far larger or smaller, though it would read the same."""
        primary = self.online.primary
        names = self.inputs.experiment.spec.names
        for own, row in zip(metric_rows(primary, names), metric_rows(other[primary.rules.metric], names), strict=True):
            if own.outcome not in (Outcome.BETTER, Outcome.WORSE) or None in (own.lift, own.lift_se) or not row.lift:
                continue
            least, most = sorted((abs(own.lift or 0), abs(row.lift)))
            if most >= _FAR_OFF * least and most - least > 2 * (own.lift_se or 0):
                old, new = (phrasing.lift(each.effect) for each in (own, row))
                return ChangedReading(primary.rules.metric, (own.variant, names[0]), old, new)
        return None

    @property
    def no_change(self) -> str:
        """To follow what was doubted."""
        if self.online.test.awaits_its_end:
            return "A fixed test has no outcome yet that this could change."
        return f"That makes no clear change to the outcome in {phrasing.listing(self.judged)}."


def _outcome_changes(
    names: Sequence[str], offline: Evidence | None, own: OnlineEvidence, other: OnlineEvidence
) -> Iterator[ChangedReading]:
    """First in the table's rows, and then in the verdict's pairs, whose correction can differ."""

    def rows(online: OnlineEvidence) -> dict[Names, Side]:
        return {(row.variant, names[0]): row for row in metric_rows(online, names)}

    def pairs(online: OnlineEvidence) -> dict[Names, Side]:
        return {(pair.variant, pair.against): pair.online for pair in deciding_pairs(names, offline, online)}

    for sides in (rows, pairs):
        after = sides(other)
        for pair, side in sides(own).items():
            if side.outcome is not after[pair].outcome:
                old, new = (f"{phrasing.lift(each.effect)} ({each.outcome})" for each in (side, after[pair]))
                yield ChangedReading(own.rules.metric, pair, old, new)


def _guardrail_changes(
    inputs: Inputs, online: OnlineSide, other: Mapping[str, OnlineEvidence]
) -> Iterator[ChangedReading]:
    """One that is not known claims nothing, unless the doubt hides a harm."""
    control = inputs.experiment.spec.names[0]
    own = online.every
    both = [{name: each[name] for name in own if name in other} for each in (own, other)]
    for before, after in zip(
        *(guardrails(each, inputs.experiment, online.test, trusted=True) for each in both), strict=True
    ):
        is_wrong = before.status != after.status and (before.status != "unknown" or after.status == "harmed")
        # A retention window that touches a day which is left out leaves nobody to compare with.
        if is_wrong and after.effect is not None:
            old, new = (f"{phrasing.lift(each.effect)} ({each.label})" for each in (before, after))
            yield ChangedReading(before.metric, (before.variant, control), old, new)
