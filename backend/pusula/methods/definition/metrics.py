"""Online metrics. Each is a ratio of two per-user tallies, or a percentile of events. The engine supplies both."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from pusula.errors import InputError, suggestion
from pusula.methods.definition.fields import Definition, Name, Surfaces, Text, named_surfaces, written_as
from pusula.methods.definition.files import describe_errors
from pusula.methods.definition.filters import Clause, Filter, clauses_of
from pusula.times import DAY, HOUR

Measure = Literal[
    "count", "value", "any", "activity", "lists", "ranked_lists", "empty_lists", "reciprocal_rank", "ndcg"
]
LIST_MEASURES = ("lists", "ranked_lists", "empty_lists", "reciprocal_rank", "ndcg")
# The types of event that stand for a list, whether or not it had any item.
LIST_EVENTS = ("search", "response")
EMPTY_RATE = "empty_rate"

_OF_LISTS: dict[str, tuple[Measure, Measure]] = {
    "mrr": ("reciprocal_rank", "ranked_lists"),
    "ndcg": ("ndcg", "ranked_lists"),
    "empty": ("empty_lists", "lists"),
}
_LONGEST_DAYS = 3650
_Duration = Annotated[str, written_as(r"[1-9]\d{0,3} ?[hd]", "write it in hours or days, such as 24h or 7d")]


@dataclass(frozen=True)
class Tally:
    """One number for each user, from their events of one type (None: any but an exposure, or for `activity` any).

    `opens` and `closes` are microseconds after the user's first exposure.
    """

    event: str | None
    measure: Measure = "count"
    opens: int | None = None
    closes: int | None = None
    # The property that `value` sums, if not the event's own value.
    amount: str | None = None
    clauses: tuple[Clause, ...] = ()
    # An event counts only if it has a number of its own in each of these properties.
    needed: tuple[str, ...] = ()
    # Further sums that are added to this one, each with its `sign`.
    terms: tuple["Tally", ...] = ()
    sign: Literal[1, -1] = 1

    @property
    def parts(self) -> list["Tally"]:
        return [replace(self, terms=()), *(replace(each, opens=self.opens, closes=self.closes) for each in self.terms)]

    @property
    def numbers(self) -> list[str]:
        """The properties that it reads as an event's own number."""
        return list(dict.fromkeys([*filter(None, [self.amount]), *self.needed]))

    @property
    def properties(self) -> list[str]:
        return [*(name for each in self.parts for name in each.numbers), *(clause.name for clause in self.clauses)]

    @property
    def subject(self) -> str | None:
        """The type of the events whose properties it reads."""
        return "impression" if self.measure in LIST_MEASURES else self.event

    @property
    def described_by(self) -> tuple[str | None, ...]:
        """Its subject, and for lists also the types of event that describe an empty one."""
        return ("impression", "exposure", *LIST_EVENTS) if self.measure in LIST_MEASURES else (self.event,)


class OnlineMetric(Definition):
    """`of` and `per` name an event type to count, or `PROPERTY(TYPE)` to sum a property: `value(order)`.

    Sums can be added and subtracted: `value(order) - value(refund)`.
    """

    type: Literal["proportion", "mean", "ratio", "retention", "mrr", "ndcg", "empty", "percentile"]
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
        needs = {"proportion": ["of"], "mean": ["of"], "ratio": ["of", "per"], "retention": ["days"]}
        needs["percentile"] = ["of", "percentile"]
        allows = {
            "proportion": ["of", "window"],
            "mean": ["of", "window", "cap"],
            "ratio": ["of", "per", "window", "cap"],
            "retention": ["of", "days"],
            "percentile": ["of", "percentile", "window"],
        }
        for field in needs.get(self.type, []):
            if getattr(self, field) is None:
                raise ValueError(f'a metric of type {self.type} needs "{field}"')
        for field in ("of", "per", "days", "percentile", "window", "cap"):
            if getattr(self, field) is not None and field not in allows.get(self.type, ["window", "cap"]):
                raise ValueError(f'"{field}" does not apply to a metric of type {self.type}')
        if self.type in ("proportion", "retention") and _split(self.of or "")[1] == "value":
            raise ValueError(f"a {self.type} counts users, so it takes an event type and not value(...)")
        if self.type not in ("mean", "ratio") and _terms(self.of or "")[1:]:
            raise ValueError("only a mean or a ratio can add or subtract sums")
        if self.type == "percentile" and _split(self.of or "")[1] is None:
            raise ValueError("a percentile is of a number, so write of as PROPERTY(TYPE), such as latency_ms(response)")
        return self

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
        return self.type in _OF_LISTS

    @property
    def action(self) -> str | None:
        """The type of the events that raise it."""
        return "click" if self.type in ("mrr", "ndcg") else self.numerator.event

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
        return self.per is not None and _terms(self.of or "") == _terms(self.per)

    @property
    def averaged(self) -> tuple[str, ...]:
        """The numbers in a ratio of one event type. An event that lacks one is in neither part."""
        if self.per is None or _terms(self.of or "")[1:] or _terms(self.per)[1:]:
            return ()
        (event, top), (other, bottom) = _split(self.of or ""), _split(self.per)
        return tuple(dict.fromkeys(filter(None, (top, bottom)))) if event == other else ()

    @property
    def is_on_surfaces(self) -> bool:
        return self.surface is not None and named_surfaces(self.surface) is not None

    @property
    def takes_cuped(self) -> bool:
        return self.type not in ("retention", "percentile")

    @property
    def numerator(self) -> Tally:
        if self.type == "retention":
            return Tally(self.of, "any", DAY, self.closes, None, self.clauses)
        if self.type == "proportion":
            return self._tally(self.of, "any")
        if self.of is None:
            return self._tally(None, _OF_LISTS[self.type][0])
        if self.type == "percentile":
            event, amount = _split(self.of)
            return self._tally(event, "value", amount)
        return self._summed(self.of, self.clauses)

    @property
    def denominator(self) -> Tally | None:
        """None where the denominator is the user."""
        if self.is_of_lists:
            return self._tally(None, _OF_LISTS[self.type][1])
        if self.type == "percentile":
            return self._tally(self.numerator.event, "count")
        if self.per is None:
            return None
        return self._summed(self.per, self._narrowed_by if self.is_share else self.clauses)

    def _summed(self, text: str, clauses: tuple[Clause, ...]) -> Tally:
        tallies = []
        for sign, term in _terms(text):
            event, amount = _split(term)
            tally = self._tally(event, "value" if amount else "count", None if amount == "value" else amount)
            tallies.append(replace(tally, clauses=clauses, sign=sign))
        return replace(tallies[0], terms=tuple(tallies[1:]))

    def _tally(self, event: str | None, measure: Measure, amount: str | None = None) -> Tally:
        return Tally(event, measure, None, self.closes, amount, self.clauses, self.averaged)


def _terms(text: str) -> list[tuple[Literal[1, -1], str]]:
    """Each sum with its sign. Only sums of properties are joined, since a type's own name may have a dash."""
    first, *rest = re.split(r"(?<=\))\s*([-−+])\s*(?=[^()]*[^()\s]\()", text)
    if _split(first)[1] is None:
        return [(1, text)]
    return [(1, first), *((1 if sign == "+" else -1, term) for sign, term in zip(rest[::2], rest[1::2], strict=True))]


def _split(text: str) -> tuple[str, str | None]:
    """The event type, and the property of it. With a space before the bracket, as in `Played (web)`, it is all type."""
    summed = re.fullmatch(r"([^()]*[^()\s])\((.+)\)", text)
    return (summed[2].strip(), summed[1]) if summed else (text, None)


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
        if name in defined or not (ranked or per or _split(name)[1]):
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
