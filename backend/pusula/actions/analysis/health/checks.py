"""What a health check returns. One that cannot run returns what it needs, as text."""

from dataclasses import dataclass, replace
from typing import Literal

from pusula import phrasing
from pusula.methods.definition.lifecycle import AcceptedGap

STRAY_SHARE = 0.05


@dataclass(frozen=True)
class HealthFinding:
    """What one check saw. `advice` is given only when something is wrong."""

    explanation: str
    advice: str | None = None
    level: Literal["warning", "alarm"] = "warning"
    exclude: str | None = None
    withholds_advice: bool = False
    can_be_accepted: bool = False


def unless_accepted(alarm: HealthFinding, acceptance: AcceptedGap | None, *, is_covered: bool) -> HealthFinding:
    """An alarm about a difference that may be real. `is_covered` says whether the `acceptance` is of this one."""
    if acceptance and is_covered:
        explanation = f"{alarm.explanation} It was accepted as real ({acceptance.reason})."
        return replace(alarm, explanation=explanation, level="warning", can_be_accepted=True)
    accept = "If the difference is real, accept this finding"
    return replace(alarm, advice=f"{accept}. {alarm.advice}", level="alarm", can_be_accepted=True)


def until_accepted(
    finding: HealthFinding, acceptance: AcceptedGap | None, when: str, *, is_covered: bool
) -> HealthFinding:
    """As `unless_accepted`, for what leaves the numbers standing. `when` says when to accept it."""
    if acceptance and is_covered:
        return unless_accepted(replace(finding, advice="It counts as it is."), acceptance, is_covered=True)
    advice = f"{finding.advice} {when}, accept this finding."
    return replace(finding, advice=advice, withholds_advice=True, can_be_accepted=True)


def share_seen(count: int, of: int, fact: str, advice: str) -> HealthFinding:
    share = count / of
    return HealthFinding(
        f"{count:,} of {of:,} {fact} ({phrasing.percent(share)}).", advice if share > STRAY_SHARE else None
    )
