"""Each candidate against the model in production, and the advice that follows."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pusula import phrasing
from pusula.actions.analysis.causes.registry import cause_name
from pusula.actions.analysis.result import Row
from pusula.actions.foresight.planning.sizing import Need
from pusula.actions.foresight.replay.result import Contest, Estimate
from pusula.methods.causes.diagnosis import Cause
from pusula.methods.offline.results import OfflineOutcome
from pusula.methods.track_record.forecast import Forecast
from pusula.methods.verdicts.sides import Outcome

_HUGE = 1.0
_AS_IN_EVAL: dict[Outcome, OfflineOutcome] = {
    Outcome.BETTER: "better",
    Outcome.WORSE: "worse",
    Outcome.UNSETTLED: "unsettled",
}


Finding = Literal["running", "lost", "turned_down", "replaced", "won", "unclear"]


@dataclass(frozen=True, kw_only=True)
class EarlierTest:
    """An experiment that has already shown a candidate to users."""

    experiment: str
    design: str
    finding: Finding
    against: str
    # The candidate's run is of a later build than was tested, so the finding does not decide the advice.
    is_of_another_build: bool

    def describe(self, subject: str = "It") -> str:
        happened = {
            "running": f"is being tested against {self.against}",
            "lost": f"did worse than {self.against}",
            "turned_down": "was turned down",
            "replaced": f"did worse than {self.against}",
            "won": f"did better than {self.against}",
            "unclear": f"was not clearly different from {self.against}",
        }[self.finding]
        subject = f"An earlier build of {'it' if subject == 'It' else subject}" if self.is_of_another_build else subject
        return f"{subject} {happened} in the {'A/B' if self.design == 'ab' else self.design} test {self.experiment}."


@dataclass(frozen=True, kw_only=True)
class Evidence:
    model: str
    production: str
    offline: Row
    # Those that need no experiment. They question the lead of whichever of the two leads offline.
    causes: list[Cause]
    # Unjudged items could turn the offline result, or hide a gain. They are then the first of the causes.
    needs_labels: bool
    replay: Estimate | None
    # Against the production model's run where that can be replayed, and else against the lists that were served.
    against_the_log: Contest | None
    logged_ctr: float | None
    # Why there is no replay.
    no_replay: str | None
    forecast: Forecast
    # The lift that the needs are worked out for.
    planned_lift: float
    needs: list[Need]
    no_plan: str | None

    @property
    def found(self) -> list[Cause]:
        return [each for each in self.causes if each.status == "found"]

    @property
    def cause_lines(self) -> list[str]:
        lines = [f"{cause_name(each.code)}: {each.evidence}" for each in self.found]
        for reading, words in (("unclear", "May be chance"), ("clear", "Not found"), ("not_checked", "Not checked")):
            names = [cause_name(each.code).lower() for each in self.causes if each.reading == reading]
            lines += [f"{words}: {phrasing.listing(names)}."] if names else []
        return lines

    @property
    def replay_line(self) -> str:
        if self.replay is None or self.against_the_log is None:
            return f"There is none. {self.no_replay}"
        if not self.replay.usable:
            return f"It cannot be used. {self.replay.reason}"
        return (
            f"{self.against_the_log.describe()} Its click-through would be {self.replay.figure}, "
            f"where the log has {self.logged_ctr:.2%}."
        )

    @property
    def may_have_leaked(self) -> bool:
        """Its lead is larger than honest ones usually are, and nothing shows when it was trained."""
        is_unchecked = any(each.code == "leakage" and each.status == "not_checked" for each in self.causes)
        is_usual = self.forecast.lift is not None and not self.forecast.extrapolated
        return (
            is_unchecked
            and not is_usual
            and self.offline.outcome is Outcome.BETTER
            and (self.offline.lift or 0) > _HUGE
        )

    @property
    def replayed(self) -> Outcome:
        return self.against_the_log.outcome if self.against_the_log else Outcome.UNCLEAR


@dataclass(frozen=True, kw_only=True)
class Assessment(Evidence):
    # Of the offline comparison, in the words of `pusula eval`.
    outcome: OfflineOutcome
    # What speaks against the offline result, or against testing it.
    warnings: list[str]
    advice: str
    # The design to start with. None if no test is advised.
    design: str | None
    tested: EarlierTest | None = None

    @property
    def on_registering(self) -> list[str]:
        trails = f"{self.model} trails {self.production} offline: {phrasing.lift(self.offline.lift)}."
        tested = [self.tested.describe(self.model)] if self.tested and self.tested.finding != "won" else []
        return self.warnings + [trails] * (self.offline.outcome is Outcome.WORSE) + tested

    @property
    def is_advised(self) -> bool:
        """The clicks on the log outweigh a doubt about the offline lead, unless it may have learned them."""
        is_outweighed = self.replayed is Outcome.BETTER and not self.may_have_leaked
        has_won = self.tested is not None and self.tested.finding == "won" and not self.tested.is_of_another_build
        return self.design is not None and (not self.warnings or is_outweighed or has_won)


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The candidates come in the order in which to consider them."""

    truth: str
    production: str
    surfaces: list[str] | None
    offline_metric: str
    online_metric: str
    computed_at: datetime
    simulated: bool
    candidates: list[Assessment]
    notes: list[str]


def assessed(known: Evidence) -> Assessment:
    warnings = known.cause_lines[: len(known.found)]
    if known.against_the_log and known.replayed is Outcome.WORSE:
        warnings.append(f"Replay: {known.against_the_log.describe()}")
    if known.may_have_leaked:
        warnings.append(
            f"{known.model} leads by {phrasing.lift(known.offline.lift)} offline, and leakage was not checked. That "
            "needs a ground truth with timestamps, and a run that is imported with the end of its training."
        )
    if _is_forecast_to_lose(known):
        warnings.append(f"Forecast for {known.model}: {known.forecast.summary}")
    advice, design = _advice(known)
    outcome = _AS_IN_EVAL.get(known.offline.outcome, "unclear")
    return Assessment(**vars(known), outcome=outcome, warnings=warnings, advice=advice, design=design)


def _is_forecast_to_lose(known: Evidence) -> bool:
    return known.forecast.is_trusted and (known.forecast.p_win or 0) < 0.5


def _advice(known: Evidence) -> tuple[str, str | None]:
    quickest = min(known.needs, key=lambda each: (each.users_needed or math.inf, each.design == "ab"), default=None)
    screen = quickest.design if quickest else "interleaving"
    first = "interleave it first" if screen == "interleaving" else "run an A/B test"
    cause = cause_name(known.found[0].code).lower() if known.found else None
    leads = (known.offline.diff or 0) > 0
    if leads and any(each.code == "leakage" for each in known.found):
        return (
            "Do not test it yet: it was trained on the ground truth's period, so train it again and score that run.",
            None,
        )
    if known.replayed is Outcome.WORSE:
        return "Do not test it: on your logged traffic it would get fewer clicks than the model in production.", None
    if known.needs_labels and known.replayed is not Outcome.BETTER:
        return f"The labels do not settle it. {known.found[0].next_step} Or {first}, and let users decide.", screen
    if known.needs_labels:
        return f"The labels do not settle it, but it would get more clicks on your logged traffic, so {first}.", screen
    if known.offline.outcome is Outcome.BETTER:
        if known.may_have_leaked:
            return (
                f"Doubt its offline lead, which is so large that it may be leakage; check that, then {first}.",
                screen,
            )
        if cause and known.replayed is Outcome.BETTER:
            return (
                f"It gets more clicks on your log, so {first}, though {cause} may inflate its offline lead.",
                screen,
            )
        if cause:
            return f"Doubt its offline lead, which {cause} can explain; if you still want it, {first}.", screen
        if _is_forecast_to_lose(known):
            return f"It leads offline, but such leads have mostly lost with your users, so {first}.", screen
        ran = sum(each.status == "clear" for each in known.causes)
        unsure = [cause_name(each.code).lower() for each in known.causes if each.within_chance]
        checks = f"{ran} of {len(known.causes)} checks could run and found no cause"
        checks += f", though {phrasing.listing(unsure)} may yet matter" if unsure else ""
        return f"It is worth a test, so {first}: it leads offline, and {checks}.", screen
    if known.replayed is Outcome.BETTER:
        return f"It does not lead offline, but would get more clicks on your logged traffic, so {first}.", screen
    if cause and not leads:
        return f"It trails offline, but {cause} can explain the lead of {known.production}, so {first}.", screen
    if known.offline.outcome is Outcome.WORSE:
        return f"There is no ground to test it: it trails {known.production} offline.", None
    return f"It is not clearly ahead of {known.production} offline, so test it only for another reason.", None
