"""What a type of online metric answers for itself. Each type is a module in `metric_types`."""

from abc import ABC, abstractmethod
from functools import cache
from typing import TYPE_CHECKING

from pusula.discovery import declared_in
from pusula.methods.definition.tallies import Tally, TallyMeasure, event_and_property

if TYPE_CHECKING:
    from pusula.methods.definition.metrics import OnlineMetric


class MetricType(ABC):
    """The defaults are those of a total for each user."""

    # In a definition, and in the form's list of types. That list has the lowest `place` first.
    name: str
    label: str
    place: int
    # The fields that a definition must have, and the others that it may have.
    needs: tuple[str, ...] = ()
    allows: tuple[str, ...] = ("window", "cap")
    # Its `of` can add and subtract sums.
    joins_sums = False
    # Its value follows from users' totals. Daily series, plans and the checks of tracking need that.
    adds_up = True
    # Its totals in two periods add up to those of both, so an early and a late effect can be compared.
    splits_over_time = True
    takes_cuped = True
    # It scores whole lists.
    is_of_lists = False
    # It counts empty lists. It has no value where the log cannot show them, and 0 for everyone is no fault.
    counts_empty_lists = False
    # As a guardrail, its margin is a difference and not a lift.
    has_absolute_margin = False
    # The type of the events that raise it, if its numerator names none.
    action: str | None = None
    # Why interleaving cannot credit it to a team.
    uncreditable: str | None = None
    # What it finds when its denominator is 0.
    finds_nothing = "nothing to divide by"

    @abstractmethod
    def numerator(self, metric: "OnlineMetric") -> Tally: ...

    def denominator(self, metric: "OnlineMetric") -> Tally | None:
        """None where the denominator is the user."""
        return None

    def quantile(self, metric: "OnlineMetric") -> float | None:
        """For a type that does not add up, which quantile of the numerator's events it is."""
        return None

    def check(self, metric: "OnlineMetric") -> None:
        """Raise a ValueError if the definition does not fit the type."""
        return

    @abstractmethod
    def define(self, metric: "OnlineMetric") -> str:
        """The glossary's sentence."""

    def total_in_words(self, name: str, metric: "OnlineMetric", *, from_events: bool) -> str | None:
        """What its numerator counts, to follow a number. None if that total says nothing of an effect's size."""
        return None


class ShareOfUsers(MetricType):
    """It saturates as the period grows, which would look like fading."""

    splits_over_time = False

    def check(self, metric: "OnlineMetric") -> None:
        if event_and_property(metric.of or "")[1] == "value":
            raise ValueError(f"a {self.name} counts users, so it takes an event type and not value(...)")


class ListScore(MetricType):
    """The mean of a `score` over the `lists` that can have one."""

    score: TallyMeasure
    lists: TallyMeasure
    is_of_lists = True
    uncreditable = "it scores a whole list, and each list comes from both models"

    def numerator(self, metric: "OnlineMetric") -> Tally:
        return metric.tally(None, self.score)

    def denominator(self, metric: "OnlineMetric") -> Tally:
        return metric.tally(None, self.lists)


@cache
def metric_types() -> dict[str, MetricType]:
    """By their names."""
    found = declared_in("pusula.methods.definition.metric_types", "TYPE")
    return {each.name: each for each in sorted(found, key=lambda each: each.place)}
