"""What an interleaving test can measure. Every user sees both models, so only an action on an item tells them apart."""

from collections.abc import Mapping

from pusula.errors import InputError
from pusula.methods.definition.metrics import OnlineMetric, built_in

_BOTH = "every user sees both models"


def why_uncreditable(metric: OnlineMetric) -> str | None:
    """None if the events in its numerator can be credited to teams."""
    event = metric.numerator.event
    if metric.kind.uncreditable:
        return metric.kind.uncreditable
    if event in ("visit", "exposure"):
        return f"{_BOTH}, so a return belongs to neither"
    if metric.numerator.measure == "value":
        return "an action credits its team once, whatever its number is"
    if event == "impression":
        return "both teams are shown equally by design"
    if metric.window or metric.cap:
        return "a window or a cap applies to a user's total, and a credit is one action"
    return None


def credited(metric: OnlineMetric) -> str:
    """The actions that it credits, in the plural."""
    return metric.numerator.events_in_words


def refuse_uncreditable(roles: Mapping[str, str], defined: Mapping[str, OnlineMetric]) -> None:
    """A metric that is not known yet passes."""
    for name, role in roles.items():
        if (metric := defined.get(name) or built_in(name)) is None:
            continue
        if not (why := why_uncreditable(metric)) and role == "guardrail" and not metric.is_per_impression:
            why = f"{_BOTH}, so a guardrail on a user's total cannot tell them apart"
        if why:
            raise InputError(f"Interleaving cannot measure {name}: {why}. Keep it for the A/B test that follows.")
