"""How often a list has no item."""

from typing import TYPE_CHECKING

from pusula.methods.definition.metric_type import ListScore

if TYPE_CHECKING:
    from pusula.methods.definition.metrics import OnlineMetric


class EmptyType(ListScore):
    name = "empty"
    label = "Share of lists that had no item"
    place = 80
    score = "empty_lists"
    lists = "lists"
    counts_empty_lists = True
    # A few empty lists more can be twice as many.
    has_absolute_margin = True

    def define(self, metric: "OnlineMetric") -> str:
        return "The share of lists that had no item."


TYPE = EmptyType()
