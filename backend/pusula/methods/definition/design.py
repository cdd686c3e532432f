"""What a design of test answers for itself. Each design is a module in `designs`."""

from collections.abc import Mapping
from functools import cache

from pusula.discovery import declared_in
from pusula.methods.definition.metrics import OnlineMetric


class Design:
    """The defaults are those of an A/B test. Every mapping of variants has the control first."""

    # In a definition, and on pages.
    name: str
    label: str
    # The glossary's entry, for a design that the experiment's page points out.
    term: str | None = None
    # Each variant has users of its own, so the result is a lift. Otherwise actions are credited to teams.
    has_groups = True
    # It picks the models for an A/B test that follows it, and never advises shipping.
    only_screens = False
    # What speaks against shipping on its word, whatever the result.
    objections: tuple[str, ...] = ()
    # The reason that a screening test gives when it cannot be read.
    too_little_data = "There is too little data to decide on."

    def dealt_weights(self, weights: Mapping[str, float]) -> Mapping[str, float]:
        """The weights by which users are assigned, from those that the definition gives."""
        return weights

    def audience(self, shares: Mapping[str, float]) -> Mapping[str, float]:
        """The share of users who see each variant, from the shares that are assigned to each."""
        return shares

    def users_seeing(self, assigned: Mapping[str, int]) -> Mapping[str, int]:
        """The users who saw each variant, from those who were assigned to each."""
        return assigned

    def users_in_all(self, seeing: Mapping[str, int]) -> int:
        """The experiment's users, from those who saw each variant."""
        return sum(seeing.values())

    def check_weights(self, weights: Mapping[str, float]) -> None:
        """Raise an InputError if it cannot run with these weights."""

    def check_metrics(self, roles: Mapping[str, str], defined: Mapping[str, OnlineMetric]) -> None:
        """Raise an InputError if it cannot measure one of the metrics in its role."""

    def remarks(self, weights: Mapping[str, float]) -> list[str]:
        """What to tell someone who registers these variants."""
        return []


@cache
def designs() -> dict[str, Design]:
    """By their names."""
    return {each.name: each for each in declared_in("pusula.methods.definition.designs", "DESIGN")}
