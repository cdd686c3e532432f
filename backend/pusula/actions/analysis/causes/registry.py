"""Every cause, and running their checks."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.actions.analysis.sides.online_data import FactPlan
from pusula.data.engine.sums.facts import Fact
from pusula.discovery import declared_in
from pusula.methods.causes.diagnosis import Cause, CauseDefinition, Obstacle, diagnose
from pusula.methods.causes.findings import CauseFinding, Needs


@cache
def checks() -> dict[str, Check[Any]]:
    """By their codes."""
    found = declared_in("pusula.actions.analysis.causes.known", "CHECK")
    return {check.code: check for check in sorted(found, key=lambda check: check.place)}


def cause_name(code: str) -> str:
    return checks()[code].name


def found_causes(causes: Iterable[Cause]) -> dict[CauseDefinition, Cause]:
    """Those that were found, in order, by their definitions."""
    return {checks()[cause.code]: cause for cause in causes if cause.status == "found"}


def declared_facts(plan: FactPlan) -> list[Fact]:
    return [fact for check in checks().values() for fact in check.declare(plan)]


def prepare_diagnosis(inquiry: Inquiry, *, invalid: bool = False) -> Callable[[], list[Cause]]:
    """Gather every check's facts. The function that it returns judges them, and may run on another thread."""
    case = inquiry.case
    steps: dict[CauseDefinition, Obstacle | Callable[[], CauseFinding]] = {}
    for check in checks().values():
        steps[check] = _obstacle(check, inquiry, invalid=invalid) or partial(check.judge, case, check.gather(inquiry))
    return lambda: diagnose({check: _result(step) for check, step in steps.items()}, case.procedure.alpha)


def _obstacle(check: Check[Any], inquiry: Inquiry, *, invalid: bool) -> Obstacle | None:
    lacks_groups = check.needs_groups and not inquiry.has_groups
    remedy = "An A/B test of the two will check it." if lacks_groups else None
    if invalid and not check.voids:
        return Obstacle("a valid experiment", remedy)
    return Obstacle("an A/B test", remedy) if lacks_groups else None


def _result(step: Obstacle | Callable[[], CauseFinding]) -> CauseFinding | Obstacle:
    try:
        return step if isinstance(step, Obstacle) else step()
    except Needs as need:
        return Obstacle(str(need))
