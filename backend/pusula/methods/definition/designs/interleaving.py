"""Each user sees lists that mix the control with one treatment. That treatment is the user's lane."""

from collections.abc import Mapping

from pusula.errors import InputError
from pusula.methods.definition.credit import refuse_uncreditable
from pusula.methods.definition.design import Design
from pusula.methods.definition.metrics import OnlineMetric


class Interleaving(Design):
    name = "interleaving"
    label = "Interleaving"
    term = "interleaving"
    has_groups = False
    only_screens = True
    objections = ("Interleaving only screens models. Go by an A/B test.",)
    too_little_data = "Too few actions were credited to decide on."

    def dealt_weights(self, weights: Mapping[str, float]) -> Mapping[str, float]:
        control, *_ = weights
        return {**weights, control: 0.0}

    def audience(self, shares: Mapping[str, float]) -> Mapping[str, float]:
        control, *_ = shares
        return {**shares, control: 1.0}

    def users_seeing(self, assigned: Mapping[str, int]) -> Mapping[str, int]:
        control, *_ = assigned
        return {**assigned, control: sum(assigned.values())}

    def users_in_all(self, seeing: Mapping[str, int]) -> int:
        control, *_ = seeing
        return seeing[control]

    def check_weights(self, weights: Mapping[str, float]) -> None:
        if not any(self.dealt_weights(weights).values()):
            raise InputError("a treatment variant needs a weight above 0")

    def check_metrics(self, roles: Mapping[str, str], defined: Mapping[str, OnlineMetric]) -> None:
        refuse_uncreditable(roles, defined)

    def remarks(self, weights: Mapping[str, float]) -> list[str]:
        control, *treatments = weights
        if control == "treatment" or "control" in treatments:
            return [
                "Log each team by its variant's name. The words that pusula.interleave returns would be misread here."
            ]
        if len(set(weights.values())) > 1:
            return [
                "With interleaving everyone sees the control, so its weight is not used. The others size the lanes."
            ]
        return []


DESIGN = Interleaving()
