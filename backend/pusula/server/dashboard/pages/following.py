"""The registration form, filled in for the test that should come next."""

from dataclasses import dataclass

from pusula.actions.analysis.result import Analysis
from pusula.methods.definition.credit import why_uncreditable
from pusula.methods.definition.spec import ExperimentSpec, Online
from pusula.methods.definition.units import USER
from pusula.methods.verdicts.sides import Outcome
from pusula.server.dashboard.forms.experiment import Draft
from pusula.server.dashboard.rendering import address


@dataclass(frozen=True)
class NextTest:
    label: str
    address: str


def form_address(spec: ExperimentSpec) -> str:
    return address("/register", **Draft.of(spec).parameters)


def next_test(analysis: Analysis) -> NextTest | None:
    """An A/B test of the models that users preferred, or interleaving for an offline win that is not confirmed."""
    spec, changes = analysis.provenance.spec, dict[str, object](start=None, end=None, exclude=None)
    if spec.exclude and spec.exclude.filters and not any("user_id" in each for each in spec.exclude.filters):
        changes["exclude"] = spec.exclude.model_copy(update={"dates": []})
    even = [each.model_copy(update={"weight": None}) for each in spec.variants]
    if spec.test_design.only_screens:
        winners = [each for each in even[1:] if analysis.outcomes[each.name] is Outcome.BETTER]
        changes |= {"key": f"{spec.key}-ab", "design": "ab", "follows": spec.key, "variants": [even[0], *winners]}
        return NextTest("Register the A/B test", form_address(spec.model_copy(update=changes))) if winners else None
    if not analysis.next_step:
        return None
    name = "ctr" if why_uncreditable(analysis.provenance.metrics[spec.online.metric]) else spec.online.metric
    metrics = {own: each for own, each in spec.metrics.items() if own == name}
    changes |= {"key": f"{spec.key}-interleaved", "design": "interleaving", "unit": USER, "variants": even}
    changes |= {"online": Online(metric=name), "metrics": metrics}
    return NextTest("Register an interleaving test", form_address(spec.model_copy(update=changes)))
