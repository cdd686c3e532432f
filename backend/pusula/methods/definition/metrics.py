"""Online metrics. Each is a ratio of two per-user tallies, or a percentile of events. The engine supplies both."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from pusula.errors import InputError, suggestion
from pusula.methods.definition.fields import Definition, Name, OneOf, Surfaces, Text, named_surfaces, written_as
from pusula.methods.definition.files import describe_errors
from pusula.methods.definition.filters import Clause, Filter, clauses_of
from pusula.methods.definition.metric_type import MetricType, metric_types
from pusula.methods.definition.tallies import Tally, TallyMeasure, event_and_property, terms_of
from pusula.times import DAY, HOUR

EMPTY_RATE = "empty_rate"

_LONGEST_DAYS = 3650
_Duration = Annotated[str, written_as(r"[1-9]\d{0,3} ?[hd]", "write it in hours or days, such as 24h or 7d")]


class OnlineMetric(Definition):
    """`of` and `per` name an event type to count, or `PROPERTY(TYPE)` to sum a property: `value(order)`.

    Sums can be added and subtracted: `value(order) - value(refund)`.
    """

    type: Annotated[str, OneOf(metric_types)]
    of: Name | None = None
    per: Name | None = None
    days: int | None = Field(None, ge=2, le=_LONGEST_DAYS, description="For retention: the window's end.")
    percentile: float | None = Field(None, gt=0, lt=100, description="For a percentile: which, such as 90.")
    where: Filter | None = Field(None, description="A filter on the events that count; in a share, on the numerator.")
    surface: Surfaces | None = Field(None, description="Where to count: a name, a list, or all.")
    window: _Duration | None = Field(None, description="Time after first exposure, such as 24h or 7d.")
    cap: float | None = Field(None, gt=50, lt=100, description="A percentile, such as 99.9.")
    lower_is_better: bool = False
    description: Text | None = None
    _narrowed_by: tuple[Clause, ...] = PrivateAttr(())

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        kind = self.kind
        for field in kind.needs:
            if getattr(self, field) is None:
                raise ValueError(f'a metric of type {self.type} needs "{field}"')
        for field in ("of", "per", "days", "percentile", "window", "cap"):
            if getattr(self, field) is not None and field not in (*kind.needs, *kind.allows):
                raise ValueError(f'"{field}" does not apply to a metric of type {self.type}')
        kind.check(self)
        if not kind.joins_sums and terms_of(self.of or "")[1:]:
            raise ValueError("only a mean or a ratio can add or subtract sums")
        return self

    @property
    def kind(self) -> MetricType:
        """The rules of its `type`."""
        return metric_types()[self.type]

    @property
    def clauses(self) -> tuple[Clause, ...]:
        return *clauses_of(self.where or {}), *self._narrowed_by

    def narrowed(self, clauses: Iterable[Clause]) -> "OnlineMetric":
        """The same metric on only those of its events that also meet the `clauses`."""
        copy = self.model_copy()
        copy._narrowed_by = (*self._narrowed_by, *clauses)
        return copy

    @property
    def tallies(self) -> list[Tally]:
        return [*self.numerator.parts, *(self.denominator.parts if self.denominator else ())]

    @property
    def reads_properties(self) -> bool:
        return any(each.properties for each in self.tallies)

    @property
    def closes(self) -> int | None:
        """A user counts only once this much time has passed since their first exposure."""
        if self.days:
            return self.days * DAY
        if self.window:
            return int(self.window[:-1]) * (DAY if self.window.endswith("d") else HOUR)
        return None

    @property
    def is_of_lists(self) -> bool:
        return self.kind.is_of_lists

    @property
    def action(self) -> str | None:
        """The type of the events that raise it."""
        return self.kind.action or self.numerator.event

    @property
    def is_per_impression(self) -> bool:
        """Such a metric describes lists, so it counts the experiment's surfaces. Others count the whole product."""
        return self.is_of_lists or (self.denominator is not None and self.denominator.event == "impression")

    @property
    def follows_the_experiment(self) -> bool:
        """It counts the experiment's surfaces, since it is per impression and picks none of its own."""
        return self.is_per_impression and not self.surface and all(each.name != "surface" for each in self.clauses)

    @property
    def is_share(self) -> bool:
        """Both parts count the same thing, and `where` selects the numerator."""
        return self.per is not None and terms_of(self.of or "") == terms_of(self.per)

    @property
    def averaged(self) -> tuple[str, ...]:
        """The numbers in a ratio of one event type. An event that lacks one is in neither part."""
        if self.per is None or terms_of(self.of or "")[1:] or terms_of(self.per)[1:]:
            return ()
        event, top = event_and_property(self.of or "")
        other, bottom = event_and_property(self.per)
        return tuple(dict.fromkeys(filter(None, (top, bottom)))) if event == other else ()

    @property
    def is_on_surfaces(self) -> bool:
        return self.surface is not None and named_surfaces(self.surface) is not None

    @property
    def is_over_events(self) -> bool:
        """It describes the events that have its number, so an event with none is left out and does not count as 0."""
        return bool(self.averaged) or not self.kind.adds_up

    @property
    def numerator(self) -> Tally:
        return self.kind.numerator(self)

    @property
    def denominator(self) -> Tally | None:
        """None where the denominator is the user."""
        return self.kind.denominator(self)

    def sum_of(self, text: str, *, filtered: bool = True) -> Tally:
        """The tally that `of` or `per` writes out. Unless it is `filtered`, `where` does not apply to it."""
        clauses = self.clauses if filtered else self._narrowed_by
        tallies = []
        for sign, term in terms_of(text):
            event, amount = event_and_property(term)
            tally = self.tally(event, "value" if amount else "count", None if amount == "value" else amount)
            tallies.append(replace(tally, clauses=clauses, sign=sign))
        return replace(tallies[0], terms=tuple(tallies[1:]))

    def tally(self, event: str | None, measure: TallyMeasure, amount: str | None = None) -> Tally:
        """A tally with this metric's window and filter."""
        return Tally(event, measure, closes=self.closes, amount=amount, clauses=self.clauses, needed=self.averaged)


BUILT_IN = {
    "ctr": OnlineMetric(type="ratio", of="click", per="impression", description="Clicks over impressions."),
    "save_rate": OnlineMetric(type="ratio", of="save", per="impression", description="Saves over impressions."),
    "clicks_per_user": OnlineMetric(type="mean", of="click", description="Mean clicks for each user."),
    "saves_per_user": OnlineMetric(type="mean", of="save", description="Mean saves for each user."),
    "click_mrr": OnlineMetric(type="mrr", description="Mean over lists shown of 1 / the best clicked position."),
    "click_ndcg": OnlineMetric(type="ndcg", description="Mean nDCG of the lists shown, with clicks as gains."),
    EMPTY_RATE: OnlineMetric(type="empty", lower_is_better=True, description="Share of lists that had no item."),
}


def built_in(name: str) -> OnlineMetric | None:
    returned = re.fullmatch(r"return_(\d{1,4})d", name)
    if returned and 2 <= (days := int(returned[1])) <= _LONGEST_DAYS:
        description = f"Share of users who came back between 24 hours and {days} days after first exposure."
        return OnlineMetric(type="retention", days=days, description=description)
    return BUILT_IN.get(name)


def listed_metrics(defined: Mapping[str, OnlineMetric]) -> dict[str, OnlineMetric]:
    """return_7d stands for every return_Nd."""
    return {**BUILT_IN, "return_7d": find_metric("return_7d", {}), **defined}


def find_metric(name: str, defined: Mapping[str, OnlineMetric]) -> OnlineMetric:
    metric = defined.get(name) or built_in(name)
    if metric:
        return metric
    if re.fullmatch(r"return_\d+d", name):
        raise InputError(f'"{name}": a return starts after 24 hours, so its days run from 2 to {_LONGEST_DAYS}.')
    known = listed_metrics(defined)
    raise InputError(
        f'Unknown online metric "{name}".{suggestion(name, known)} Known metrics: {", ".join(known)}. '
        "An experiment can also define its own."
    )


def find_or_parse(name: str, defined: Mapping[str, OnlineMetric]) -> OnlineMetric:
    """A known metric, or one that is written out: `order/user`, `value(order)/order` or `p90:latency_ms(response)`."""
    of, _, per = (part.strip() for part in name.partition("/"))
    fields: dict[str, object] = (
        {"type": "mean", "of": of} if per in ("", "user") else {"type": "ratio", "of": of, "per": per}
    )
    if ranked := re.fullmatch(r"p([\d.]+):(.+)", name):
        fields = {"type": "percentile", "percentile": ranked[1], "of": ranked[2]}
    try:
        if name in defined or not (ranked or per or event_and_property(name)[1]):
            return find_metric(name, defined)
        return OnlineMetric.model_validate(fields)
    except InputError as error:
        raise InputError(f"{error} Or write one out, such as order/user or value(order)/order.") from None
    except ValidationError as error:
        raise InputError(f'The metric "{name}": {describe_errors(error.errors())}') from None


def refuse_built_in_names(metrics: dict[str, OnlineMetric]) -> dict[str, OnlineMetric]:
    """A team may have its own `empty_rate`, such as the share of searches with no hit. It replaces the built-in one."""
    for name in metrics:
        if built_in(name) and name != EMPTY_RATE:
            raise ValueError(f'"{name}" is a built-in metric; give yours another name')
    return metrics
