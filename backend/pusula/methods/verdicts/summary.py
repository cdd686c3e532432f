"""The verdict in an analyst's words. Only a decided side ever has a winner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pusula import phrasing
from pusula.methods.definition import units
from pusula.methods.stats.clusters import FEWEST_UNITS
from pusula.methods.stats.difference import Reason
from pusula.methods.verdicts.guardrails import Guardrail
from pusula.methods.verdicts.pairs import Pair, State
from pusula.methods.verdicts.sides import FEWEST_DECIDED, FEWEST_NONZERO, Hold, Outcome, Rules, Side

SCREENS = (
    "Interleaving shows which model users prefer, and not how much a metric would change. "
    "It takes an A/B test to confirm it."
)
_VERBS = {Outcome.BETTER: "beat", Outcome.WORSE: "lost to", Outcome.FLAT: "matched"}


@dataclass(frozen=True)
class Narrator:
    labels: Mapping[str, str]
    offline: Rules | None
    online: Rules
    has_ended: bool

    def summary(self, pairs: Sequence[Pair], invalid: str | None, guardrails: Sequence[Guardrail]) -> str:
        """The first pair decides. If that leaves the control out, the pair with the control is told too."""
        pair = pairs[0]
        control = next(iter(self.labels))
        sentences = [f"No winner can be named: {invalid}." if invalid else self._finding(pair)]
        sentences += [
            f"{self.labels[each.variant]} {_VERBS[each.online.outcome]} the control, {self.labels[control]}, "
            f"online ({_figure(each.online, self.online)})."
            for each in pairs
            if each.against == control
            and (each is not pair if self.online.credited else control not in (pair.variant, pair.against))
            and not invalid
            and each.online.outcome in _VERBS
        ]
        if not invalid and pair.offline and pair.offline.reason is Reason.MEANS_ONLY:
            sentences.append("The offline side is taken as reported, with no interval.")
        sentences += [each.describe(self.labels[each.variant]) for each in guardrails if each.status == "harmed"]
        if self.online.credited and not invalid and pair.online.outcome in _VERBS:
            sentences.append(SCREENS)
        return " ".join(sentences)

    def before_the_start(self, pair: Pair) -> str:
        said = "No user has entered, since the experiment has not started."
        if self.offline is None or pair.offline is None or pair.offline.outcome not in _VERBS:
            return said
        names = f"{self.labels[pair.variant]} {_VERBS[pair.offline.outcome]} {self.labels[pair.against]}"
        return f"{names} offline ({_figure(pair.offline, self.offline)}). {said}"

    @property
    def _users(self) -> str:
        users = units.plural(self.online.unit)
        if len(self.labels) == 2:
            return users
        return f"{users} in this lane" if self.online.credited else f"{users} in these two variants"

    def _online_doubt(self, pair: Pair) -> str:
        return _doubt(pair.online, self.online, self._users, can_change=not self.has_ended)

    def _finding(self, pair: Pair) -> str:
        variant = self.labels[pair.variant]
        against = self.labels[pair.against]
        online = _figure(pair.online, self.online)
        if self.offline is None or pair.offline is None or pair.offline.outcome is Outcome.UNCLEAR:
            offline_doubt = "there is no offline result to compare with"
            if self.offline and pair.offline and pair.offline.reason is not Reason.NO_DATA:
                offline_doubt = f"the offline side is unclear{_doubt(pair.offline, self.offline, 'queries')}"
            if pair.online.outcome is Outcome.UNCLEAR:
                doubt = self._online_doubt(pair)
                between = (
                    f"For {variant} against {against}" if self.online.credited else f"Between {variant} and {against}"
                )
                return f"{between} the online side is unclear{doubt}, and {offline_doubt}."
            said = f"{variant} {_VERBS[pair.online.outcome]} {against} online ({online})"
            return f"{said}, but {offline_doubt}." if pair.offline else f"{said}. {offline_doubt.capitalize()}."

        opening = f"{variant} {_VERBS[pair.offline.outcome]} {against} offline ({_figure(pair.offline, self.offline)})"
        if pair.state is State.AGREE:
            return f"{opening} and online ({online})."
        if pair.state is State.INCONCLUSIVE:
            return f"{opening}, but the online side is unclear{self._online_doubt(pair)}."
        if pair.online.outcome is Outcome.UNCLEAR:
            hoped = phrasing.percent(self.online.expected_lift or self.online.margin)
            winner = variant if pair.offline.outcome is Outcome.BETTER else against
            return f"{opening}, but online a gain of {hoped} for {winner} is ruled out ({online})."
        ending = {Outcome.BETTER: "won", Outcome.WORSE: "lost", Outcome.FLAT: "made no difference"}
        return f"{opening} but {ending[pair.online.outcome]} online ({online})."


def _figure(side: Side, rules: Rules) -> str:
    if rules.credited:
        return (
            f"it got {phrasing.percent(side.value)} of the credited {rules.credited}"
            + ", where fewer is better" * rules.lower_is_better
        )
    if side.lift is None:
        return f"{rules.metric} {phrasing.number(side.value)} against {phrasing.number(side.control_value)}"
    return f"{rules.metric} {phrasing.lift(side.lift)}"


def _doubt(side: Side, rules: Rules, unit: str, *, can_change: bool = False) -> str:
    """Why a side is unclear and what would settle it, in brackets."""
    if side.diff is None:
        return f" ({(side.reason or Reason.NO_DATA).text})"
    if side.hold is Hold.TOO_LITTLE_DATA:
        remedy = f"each variant needs {FEWEST_NONZERO} users with a non-zero value"
        remedy += f", in {FEWEST_UNITS} {units.plural(rules.unit)}" if side.has_units else ""
        remedy = f"{FEWEST_DECIDED} users must have favoured one model or the other" if rules.credited else remedy
    elif side.hold is Hold.FIXED_TEST_RUNNING:
        remedy = "a fixed test is read only after its end date"
    elif rules.is_diluted:
        return f" ({_figure(side, rules)} over several surfaces, of which the experiment may change only one)"
    elif side.more_needed and rules.procedure.is_final_look:
        everyone = phrasing.roughly(side.observations + side.more_needed)
        remedy = f"a new test with about {everyone:,} {unit} would likely settle it"
    elif rules.at_the_end and side.more_needed == 0:
        remedy = "the final look would likely settle it"
    elif side.more_needed:
        remedy = f"about {phrasing.roughly(side.more_needed):,} more {unit} would likely settle it"
    else:
        remedy = side.reason.text if side.reason else f"far more {unit} would be needed to settle it"
    return f" ({_figure(side, rules)}{' so far' if can_change else ''}; {remedy})"
