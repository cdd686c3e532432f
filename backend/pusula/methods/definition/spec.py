"""An experiment as it is registered. Files and the API share these defaults."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from pusula.errors import InputError
from pusula.methods.definition.design import Design, designs
from pusula.methods.definition.fields import Definition, Fraction, Instant, Name, OneOf, Surfaces, Text
from pusula.methods.definition.filters import Exclusion
from pusula.methods.definition.metrics import EMPTY_RATE, OnlineMetric, refuse_built_in_names
from pusula.methods.definition.units import USER, Unit

ALLOWANCE_SECONDS = 60

Role = Literal["primary", "guardrail", "secondary"]
TestName = Literal["hybrid", "sequential", "fixed"]
Metrics = Annotated[dict[Name, OnlineMetric], AfterValidator(refuse_built_in_names)]


class Variant(Definition):
    name: Name
    model: Name | None = Field(None, description="Names its run or reported scores; name@2 pins a version.")
    weight: float | None = Field(None, ge=0, le=1e9)


class Offline(Definition):
    truth: Name = Field(description="The ground truth; name@2 pins a version.")
    metric: Name = "nDCG@10"
    margin: Fraction = Field(0.01, lt=1)
    lower_is_better: bool = Field(False, description="For a reported score such as RMSE.")
    query: Literal["user", "item", "search"] | None = Field(
        None, description="What a query is. By default the events decide."
    )
    weights: Literal["equal", "traffic"] = Field("equal", description="traffic weights each query by its lists shown.")


class Online(Definition):
    metric: Name = "ctr"
    margin: Fraction = Field(0.01, lt=1)
    expected_lift: Annotated[Fraction, Field(gt=0)] | None = Field(None, description="The gain hoped for.")
    guardrails: list[Name] = []
    guardrail_margins: dict[Name, Annotated[Fraction, Field(lt=1)]] = Field(
        {}, description="The harm that is acceptable in each guardrail. By default the margin."
    )
    secondary: list[Name] = []

    @model_validator(mode="after")
    def _has_its_guardrails(self) -> Self:
        for name in self.guardrail_margins.keys() - {*self.guardrails, EMPTY_RATE}:
            raise ValueError(f'guardrail_margins has "{name}", which is not among the guardrails')
        return self

    @property
    def roles(self) -> dict[str, Role]:
        """Each metric once, in its most demanding role."""
        roles: dict[str, Role] = {self.metric: "primary"}
        for name in self.guardrails:
            roles.setdefault(name, "guardrail")
        for name in self.secondary:
            roles.setdefault(name, "secondary")
        return roles


class ExperimentSpec(Definition):
    key: Name
    title: Text | None = None
    owner: Text | None = None
    hypothesis: Text | None = None
    start: Instant | None = Field(None, description="Not needed with imported outcomes.")
    end: Instant | None = Field(None, description="Exclusive; absent while running.")
    variants: list[Variant] = Field(min_length=2, max_length=100, description="The first is the control.")
    design: Annotated[str, OneOf(designs)] = Field("ab", description="interleaving shows every user both models.")
    follows: Name | None = Field(None, description="The key of the interleaving test that this A/B test confirms.")
    surface: Surfaces | None = Field(
        None, description="What it changes: a name, a list, or all. By default, where impressions name the experiment."
    )
    offline: Offline | None = None
    online: Online = Online()
    metrics: Metrics = {}
    exclude: Exclusion | None = None
    segments: list[Name] = []
    unit: Unit = Field(USER, description="The property that variants are dealt by, such as account_id.")
    test: TestName = Field("hybrid", description="With no end, a hybrid test is sequential.")
    cuped: bool = True
    alpha: float = Field(0.05, ge=1e-6, le=0.2)
    sequential_users: int | None = Field(
        None, ge=1, le=10**10, description="Where the daily looks are tightest. By default it is set from the traffic."
    )
    allowance_seconds: int = Field(
        ALLOWANCE_SECONDS, ge=0, le=86_400, description="Events this long before exposure count."
    )

    @field_validator("key")
    @classmethod
    def _fits_in_an_address(cls, key: str) -> str:
        if re.search(r"[/\\]", key) or not key.strip("."):
            raise ValueError("a key is part of an address, so it cannot hold a slash or be only dots")
        return key

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        _refuse_repeats("variant", (variant.name for variant in self.variants))
        _refuse_repeats("segment", self.segments)
        weights = [variant.weight for variant in self.variants if variant.weight is not None]
        if weights and len(weights) < len(self.variants):
            raise ValueError("give a weight to every variant or to none")
        if weights and not sum(weights):
            raise ValueError("at least one variant needs a weight above 0")
        if self.start and self.end and self.end <= self.start:
            raise ValueError("end must be later than start")
        return self

    @model_validator(mode="after")
    def _fits_its_design(self) -> Self:
        design = self.test_design
        if self.follows and (design.only_screens or self.follows == self.key):
            raise ValueError("only an A/B test follows another test, which must be an interleaving test")
        if self.has_units and not design.has_groups:
            raise ValueError(f"{design.name} compares models within each user's lists, so it takes no unit")
        try:
            design.check_weights(self.weights)
            design.check_metrics(self.online.roles, self.metrics)
        except InputError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return self

    @property
    def test_design(self) -> Design:
        """The rules of its `design`."""
        return designs()[self.design]

    @property
    def has_units(self) -> bool:
        """Whether variants are dealt to something other than users."""
        return self.unit != USER

    def require_ab(self, what: str) -> None:
        """`what` is a job that compares groups of users."""
        if not self.test_design.has_groups:
            raise InputError(f"{what} needs an A/B test. In {self.key} every user sees both models.")

    @property
    def names(self) -> list[str]:
        return [variant.name for variant in self.variants]

    @property
    def weights(self) -> dict[str, float]:
        return {variant.name: 1.0 if variant.weight is None else variant.weight for variant in self.variants}

    @property
    def shares(self) -> dict[str, float]:
        """The share of users who are assigned to each variant."""
        weights = self.test_design.dealt_weights(self.weights)
        return {name: round(weight / sum(weights.values()), 15) for name, weight in weights.items()}

    @property
    def labels(self) -> dict[str, str]:
        """What sentences call each variant: its model, unless that would not tell them apart."""
        labels = {variant.name: variant.model or variant.name for variant in self.variants}
        return labels if len(set(labels.values())) == len(labels) else {name: name for name in labels}


class MetricsFile(Definition):
    """Metrics that every experiment can name."""

    metrics: Metrics


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise ValueError(f'the {what} "{name}" is listed {times} times')
