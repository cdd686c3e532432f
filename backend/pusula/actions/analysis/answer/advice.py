"""The one answer: what to do about an experiment, why, and how much it matters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pusula import phrasing
from pusula.actions.analysis.causes.registry import found_causes
from pusula.actions.analysis.result import Analysis, HealthCheck
from pusula.methods.causes.diagnosis import OnlineOutcome
from pusula.methods.verdicts.guardrails import Guardrail
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.sides import Hold, Outcome
from pusula.methods.verdicts.verdict import Advice, Impact
from pusula.methods.verdicts.wording import headline, is_settled


@dataclass(frozen=True)
class _Answer:
    advice: Advice
    recommendation: str
    reason: str
    # The treatment that it is about.
    variant: str | None = None


def with_advice(analysis: Analysis, impacts: Mapping[str, Impact]) -> Analysis:
    """Add the advice to the verdict, with the size of its effect unless the result is in doubt."""
    answer = _Adviser(analysis).answer()
    verdict = replace(
        analysis.verdict,
        advice=answer.advice,
        recommendation=answer.recommendation,
        reason=answer.reason,
        impact=None if answer.advice is Advice.CHECK else impacts.get(answer.variant or ""),
    )
    return replace(analysis, verdict=verdict)


def open_question(analysis: Analysis) -> HealthCheck | None:
    """What must be corrected or answered before there is any advice to ship or to keep."""
    checks = analysis.health.checks
    alarms = (check for check in checks if check.status == "alarm")
    return next(alarms, None) or next((check for check in checks if check.withholds_advice), None)


def objections(analysis: Analysis | None, variant: str) -> list[str]:
    """What speaks against shipping a variant. An unclear result does not, since cost may decide."""
    if analysis is None or variant not in analysis.variants:
        return [f"There is no result for {variant} yet."]
    verdict = analysis.verdict
    spec = analysis.provenance.spec
    if verdict.state is State.INVALID:
        return ["The experiment is invalid: a health check failed, so its numbers cannot be trusted."]
    winners = [spec.names[0]] if analysis.outcomes.get(variant) is Outcome.WORSE else []
    for pair in verdict.pairs:
        ranked = {Outcome.BETTER: (pair.variant, pair.against), Outcome.WORSE: (pair.against, pair.variant)}
        winner, loser = ranked.get(pair.online.outcome, ("", ""))
        winners += [winner] if loser == variant else []
    label = spec.labels[variant]
    rivals = phrasing.some(spec.labels[name] for name in dict.fromkeys(winners))
    lost = [f"{label} lost to {rivals} with users, on {spec.online.metric}."] if winners else []
    harms = [each.describe(label) for each in _Adviser(analysis).harms(variant)]
    doubts = [verdict.reason] if verdict.advice is Advice.CHECK else []
    return [*lost, *harms, *spec.test_design.objections, *doubts]


class _Adviser:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._verdict = analysis.verdict
        self._spec = analysis.provenance.spec
        self._labels = self._spec.labels
        self._outcomes = analysis.outcomes
        self._control = self._labels[self._spec.names[0]]
        self._winners = [name for name, outcome in self._outcomes.items() if outcome is Outcome.BETTER]
        end = analysis.provenance.end
        self._has_ended = (end is not None and end <= analysis.as_of) or analysis.provenance.has_outcomes

    def answer(self) -> _Answer:
        analysis = self._analysis
        verdict = self._verdict
        if not verdict.has_started:
            return _Answer(Advice.WAIT, "Wait for the test to start.", verdict.summary)
        if question := open_question(analysis):
            first = (
                "Do not act on this experiment."
                if question.status == "alarm"
                else "Do not decide until this is settled."
            )
            if question.code == "changed_over_time" and (since := analysis.health.losing_since):
                first = f"Find out why {self._loser} has been losing since {since}, and do not ship it."
            return _Answer(Advice.CHECK, first, f"{question.explanation} {question.advice or ''}".strip())
        if not analysis.users:
            reason = "No user has entered it, so there is nothing to decide on."
            if self._has_ended:
                return _Answer(Advice.CHECK, "Check that its events arrive.", reason)
            return _Answer(Advice.WAIT, "Wait for users.", reason)
        if not (self._has_ended or is_settled(verdict)):
            return self._waiting()
        return self._after_screening() if self._spec.test_design.only_screens else self._after_an_ab_test()

    def harms(self, variant: str) -> list[Guardrail]:
        return [each for each in self._verdict.guardrails if (each.variant, each.status) == (variant, "harmed")]

    def _waiting(self) -> _Answer:
        due = self._analysis.outlook.decision_date
        recommendation = f"Keep the test running{f' until about {due}' if due else ''}."
        if (look := self._analysis.final_look) and look.status == "ahead":
            recommendation = f"Keep the test running until its final look, on {phrasing.moment(look.at)}."
        if self._verdict.pairs[0].online.hold is Hold.FIXED_TEST_RUNNING:
            return _Answer(Advice.WAIT, recommendation, "A fixed test is read only after its end.")
        return _Answer(Advice.WAIT, recommendation, self._finding(), self._treatment)

    def _after_an_ab_test(self) -> _Answer:
        outcomes = set(self._outcomes.values())
        labels = self._labels
        if safe := [name for name in self._winners if not self.harms(name)]:
            return self._shipping(safe)
        is_one = len(self._outcomes) == 1
        variant = self._winners[0] if self._winners else self._treatment
        harms = [each for name in self._winners or self._outcomes for each in self.harms(name)]
        harm = " ".join(each.describe(labels[each.variant]) for each in harms[:3])
        if is_one and outcomes == {Outcome.WORSE}:
            if not harms and (doubt := self._doubt("loss")):
                recommendation = (
                    f"{labels[variant]} lost on {self._spec.online.metric}, but check it before you drop it."
                )
                return _Answer(Advice.CHECK, recommendation, doubt)
            recommendation = f"Keep {self._control}, and do not ship {labels[variant]}."
            return _Answer(Advice.KEEP, recommendation, f"{self._finding()} {harm}".strip(), variant)
        if harms and (self._winners or is_one):
            names = phrasing.some(labels[name] for name in self._winners or self._outcomes)
            harmed = phrasing.listing(list(dict.fromkeys(each.metric for each in harms)))
            return _Answer(Advice.KEEP, f"Do not ship {names} before the harm to {harmed} is understood.", harm)
        still_open = [name for name, each in self._outcomes.items() if each is Outcome.UNCLEAR and not self.harms(name)]
        if not is_one and still_open and not self._has_ended:
            names = phrasing.some(labels[name] for name in still_open)
            return _Answer(Advice.WAIT, f"Keep testing {names}.", f"{self._finding()} {harm}".strip())
        if not is_one:
            reason = f"No variant clearly beat the control, {self._control}, with users. {harm}"
            return _Answer(Advice.KEEP, f"Keep {self._control}.", reason.strip(), variant)
        if outcomes == {Outcome.FLAT}:
            recommendation = f"Keep {self._control}, unless {labels[variant]} is cheaper or simpler."
            return _Answer(Advice.KEEP, recommendation, self._finding() + self._unknowns([variant]), variant)
        again = ", or test again with more users" if self._verdict.state is State.INCONCLUSIVE else ""
        return _Answer(Advice.KEEP, f"Keep {self._control}{again}.", self._finding(), variant)

    def _shipping(self, safe: list[str]) -> _Answer:
        spec = self._spec
        pair = self._verdict.pairs[0]
        rows = {row.variant: row for row in self._analysis.online if row.role == "primary"}
        best = max(safe, key=lambda name: abs(rows[name].diff or 0))
        name = self._labels[best]
        is_deciding = {pair.variant, pair.against} == {spec.names[0], best}
        if is_deciding and (doubt := self._doubt("win")):
            return _Answer(Advice.CHECK, f"{name} won on {spec.online.metric}, but check it before you ship it.", doubt)
        reason = f"Users did better with {name} than with {self._control}. {self._figure(best)}"
        reason = self._finding() if is_deciding else reason
        if others := [self._labels[each] for each in safe if each != best]:
            reason += f" {phrasing.some(others)} also beat the control, and may be as good."
        if harmful := [self._labels[each] for each in self._winners if each not in safe]:
            reason += f" {phrasing.some(harmful)} also beat the control, but harmed a guardrail."
        return _Answer(Advice.SHIP, f"Ship {name}.", reason + self._unknowns([best]), best)

    def _after_screening(self) -> _Answer:
        outcomes = set(self._outcomes.values())
        labels = self._labels
        finding = self._finding()
        if all(pair.online.hold is Hold.TOO_LITTLE_DATA for pair in self._verdict.pairs):
            recommendation = "Look at the health checks, or test with more users."
            return _Answer(Advice.CHECK, recommendation, self._spec.test_design.too_little_data)
        if self._winners:
            harmed = list(dict.fromkeys(each.metric for name in self._winners for each in self.harms(name)))
            watch = f", and watch {phrasing.listing(harmed)} there" if harmed else ""
            names = phrasing.some(labels[name] for name in self._winners)
            return _Answer(Advice.WAIT, f"Confirm {names} with an A/B test before you ship{watch}.", finding)
        if outcomes == {Outcome.WORSE}:
            others = phrasing.some(labels[name] for name in self._outcomes)
            return _Answer(Advice.KEEP, f"Keep {self._control}, and improve {others} before an A/B test.", finding)
        if outcomes == {Outcome.FLAT}:
            return _Answer(Advice.KEEP, f"Keep {self._control}.", f"{finding} An A/B test is unlikely to find a gain.")
        return _Answer(Advice.KEEP, f"Keep {self._control}, or test again with more users.", finding)

    @property
    def _loser(self) -> str:
        return self._labels[self._treatment] if len(self._outcomes) == 1 else "a treatment"

    @property
    def _treatment(self) -> str:
        """One from the pair that decides the verdict."""
        pair = self._verdict.pairs[0]
        return pair.against if pair.variant == self._spec.names[0] else pair.variant

    def _finding(self) -> str:
        """What users did in the pair that decides the verdict, with its figure."""
        pair = self._verdict.pairs[0]
        said = headline(self._verdict, self._labels)
        if pair.online.effect is None or self._spec.names[0] not in (pair.variant, pair.against):
            return f"{said}."
        return f"{said}. {self._figure(self._treatment)}"

    def _figure(self, variant: str) -> str:
        name = self._labels[variant]
        for each in (each for each in self._analysis.preference if each.variant == variant):
            return f"The preference for {name} is {phrasing.lift_with_interval(each.preference, each.ci)}."
        row = next(row for row in self._analysis.online if (row.variant, row.role) == (variant, "primary"))
        return f"With {name}, {row.metric} is {phrasing.lift_with_interval(row.lift, row.lift_ci)}."

    def _unknowns(self, variants: list[str]) -> str:
        unknown = [each for each in self._verdict.guardrails if each.variant in variants and each.status == "unknown"]
        return "".join(f" {each.describe(self._labels[each.variant])}" for each in unknown[:3])

    def _doubt(self, outcome: OnlineOutcome) -> str | None:
        """The first cause that questions such an online result, in words."""
        for definition, cause in found_causes(self._analysis.causes).items():
            if outcome in definition.doubts:
                return f"{cause.evidence} {cause.next_step}"
        return None
