"""The offline metrics. To add one, define it here and list it in MEASURES."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from pusula.errors import InputError
from pusula.methods.ranking.catalogue import Catalogue, gini
from pusula.methods.ranking.judged import JudgedRun
from pusula.methods.ranking.lists import Codes, Floats, GroundTruth, Ints, Mask, places
from pusula.methods.stats.difference import Interval


@dataclass(frozen=True)
class Parameter:
    """A convention that can be named in brackets: one of `choices`, or else a number within `bounds`."""

    description: str
    default: str | float | None
    choices: tuple[str, ...] = ()
    bounds: tuple[float, float] = (0, float("inf"))


@dataclass(frozen=True, kw_only=True)
class Measure:
    name: str
    description: str
    cutoff: Literal["required", "optional", "never"] = "optional"
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    aliases: tuple[str, ...] = ()
    # Whether a higher value means better lists, so that the measure can pick a winner.
    accuracy: bool = False
    # What a lead on this measure says about a run, after "it".
    lead_means: str = ""
    # No value is above this, and none is below 0.
    highest: float = 1.0
    # Whether a higher grade earns more, or only hits count.
    reads_grades: bool = False
    skips_unjudged: bool = False


@dataclass(frozen=True)
class Metric:
    """A measure with its cut-off and conventions settled."""

    measure: Measure
    k: int | None = None
    settings: Mapping[str, str | float] = field(default_factory=dict)

    @property
    def family(self) -> str:
        """The name without its cut-off."""
        named = [f"{key}={v if isinstance(v, str) else format(v, 'g')}" for key, v in sorted(self.settings.items())]
        return self.measure.name + (f"({','.join(named)})" if named else "")

    @property
    def name(self) -> str:
        return self.family + (f"@{self.k}" if self.k else "")

    @property
    def depth(self) -> float:
        return self.k or np.inf

    @property
    def reads_grades(self) -> bool:
        return self.measure.reads_grades and self.settings.get("gain") != "binary"

    @property
    def skips_unjudged(self) -> bool:
        return self.measure.skips_unjudged or self.settings.get("judged") == "only"

    @property
    def on_judged_items(self) -> "Metric":
        return replace(self, settings={**self.settings, "judged": "only"})

    @property
    def on_all_items(self) -> "Metric":
        return replace(self, settings={name: value for name, value in self.settings.items() if name != "judged"})

    def bounds(self, catalogue: Catalogue | None = None) -> Interval:
        """The lowest and the highest value that it can have."""
        if isinstance(self.measure, ItemMean) and catalogue:
            extremes = self.measure.of_audience(np.array([0.0, catalogue.users]), catalogue.users)
            return 0.0, float(extremes.max())
        return 0.0, self.measure.highest

    def number(self, parameter: str, fallback: float = 0.0) -> float:
        return float(self.settings.get(parameter, self.measure.parameters[parameter].default or fallback))


@dataclass(frozen=True, kw_only=True)
class SummedMeasure(Measure):
    """A query's value is the sum of its judged items' terms down to the cut-off, over a divisor."""

    term: Callable[[JudgedRun, Metric], Floats | Mask]
    divisor: Callable[[JudgedRun, Metric], Floats | Ints | float] = lambda lists, metric: 1.0
    accuracy: bool = True

    def parts(self, lists: JudgedRun, metric: Metric) -> tuple[Floats, Floats]:
        terms = np.where(lists.rank <= metric.depth, self.term(lists, metric), 0.0)
        divisors = np.broadcast_to(self.divisor(lists, metric), len(lists.truth.queries))
        return terms, divisors.astype(np.float64)


@dataclass(frozen=True, kw_only=True)
class ItemMean(Measure):
    """A query's value is the mean, over its listed items, of a function of the item's audience."""

    of_audience: Callable[[Floats, int], Floats]
    highest: float = np.inf


@dataclass(frozen=True, kw_only=True)
class WholeRun(Measure):
    """One value for the run, from the number of lists that hold each item of the catalogue."""

    of_slots: Callable[[Ints], float | None]


def _relevant(lists: JudgedRun, metric: Metric) -> Ints:
    return lists.truth.relevant_counts


def _map_divisor(lists: JudgedRun, metric: Metric) -> Floats:
    limit = metric.depth if metric.settings.get("norm") == "min" else np.inf
    return lists.truth.relevant_counts.astype(np.float64).clip(max=limit)


def gain(grade: Floats, metric: Metric, truth: GroundTruth) -> Floats:
    if metric.settings.get("gain") == "binary":
        return truth.is_relevant(grade).astype(np.float64)
    positive = np.maximum(grade, 0)
    if metric.settings.get("gain") != "exp":
        return positive
    if positive.max(initial=0) > 500:
        raise InputError(f"{metric.name}: a grade of {positive.max():g} is too large for exponential gain.")
    return np.asarray(np.exp2(positive) - 1, np.float64)


def discount(rank: Codes) -> Floats:
    return np.asarray(1 / np.log2(rank + 1.0), np.float64)


def _discounted_gain(lists: JudgedRun, metric: Metric) -> Floats:
    return gain(lists.grade, metric, lists.truth) * discount(lists.rank)


def _best_discounted_gain(lists: JudgedRun, metric: Metric) -> Floats:
    query, rank, grade = lists.truth.best_order
    return lists.per_query(gain(grade, metric, lists.truth) * discount(rank) * (rank <= metric.depth), query)


def _bpref(lists: JudgedRun, metric: Metric) -> Floats:
    truth = lists.truth
    relevant = truth.relevant_counts[lists.query]
    rejected = lists.per_query((truth.grade >= 0) & ~truth.is_relevant(truth.grade), truth.query)[lists.query]
    above = lists.running_sum((lists.grade >= 0) & ~lists.hit)
    return np.where(lists.hit, 1 - np.minimum(above, relevant) / np.maximum(np.minimum(relevant, rejected), 1), 0)


def _rbp(lists: JudgedRun, metric: Metric) -> Floats:
    patience = metric.number("p")
    return np.where(lists.hit, (1 - patience) * patience ** (lists.rank - 1.0), 0)


def _err(lists: JudgedRun, metric: Metric) -> Floats:
    highest = float(lists.truth.grade.max(initial=0))
    top = metric.number("max", highest)
    if highest > top:
        raise InputError(f"{metric.name}: the ground truth has a grade of {highest:g}, above max.")
    stops = np.exp2(np.maximum(lists.grade, 0) - top) - np.exp2(-top)
    log_goes_on = np.log(np.maximum(1 - stops, 1e-20))
    return np.asarray(stops * np.exp(lists.running_sum(log_goes_on) - log_goes_on) / lists.rank, np.float64)


JUDGED_ONLY = Parameter("`only` takes unjudged items out of each list first.", "all", ("all", "only"))
_GAIN = Parameter(
    "`exp` gains 2^grade − 1, and `binary` 1 for each relevant item.", "linear", ("linear", "exp", "binary")
)

MEASURES: tuple[Measure, ...] = (
    SummedMeasure(
        name="P",
        lead_means="has more hits in all",
        aliases=("precision",),
        cutoff="required",
        description="Hits in the top k, over k, even if the list is shorter.",
        term=lambda lists, metric: lists.hit,
        divisor=lambda lists, metric: metric.depth,
    ),
    SummedMeasure(
        name="R",
        lead_means="finds a larger share of each query's relevant items",
        aliases=("recall",),
        cutoff="required",
        description="Hits in the top k, over the query's relevant items.",
        term=lambda lists, metric: lists.hit,
        divisor=_relevant,
    ),
    SummedMeasure(
        name="F1",
        lead_means="balances hits and misses better",
        cutoff="required",
        description="The harmonic mean of a query's P@k and R@k.",
        term=lambda lists, metric: lists.hit,
        divisor=lambda lists, metric: (lists.truth.relevant_counts.astype(np.float64) + metric.depth) / 2,
    ),
    SummedMeasure(
        name="MRR",
        lead_means="has its first hit earlier",
        aliases=("rr", "recip_rank", "reciprocal_rank"),
        description="1 over the rank of the first hit; 0 if there is none.",
        term=lambda lists, metric: (lists.hit & (lists.hits_so_far == 1)) / lists.rank,
    ),
    SummedMeasure(
        name="MAP",
        lead_means="ranks more of the relevant items high",
        aliases=("ap", "map_cut", "average_precision"),
        description="The sum of the precision at each hit, over the query's relevant items.",
        parameters={"norm": Parameter("`min` divides by k if that is smaller.", "relevant", ("relevant", "min"))},
        term=lambda lists, metric: lists.hit * lists.hits_so_far / lists.rank,
        divisor=_map_divisor,
    ),
    SummedMeasure(
        name="nDCG",
        reads_grades=True,
        lead_means="puts higher grades nearer the top",
        aliases=("ndcg_cut",),
        description="DCG, over the DCG of all judged items in the best order.",
        parameters={"gain": _GAIN},
        term=_discounted_gain,
        divisor=_best_discounted_gain,
    ),
    SummedMeasure(
        name="DCG",
        reads_grades=True,
        highest=np.inf,
        lead_means="gains more on queries with much to find",
        description="The sum of grade / log2(rank + 1). A negative grade gains 0.",
        parameters={"gain": _GAIN},
        term=_discounted_gain,
    ),
    SummedMeasure(
        name="Rprec",
        lead_means="has more hits before the relevant items could run out",
        aliases=("r_precision",),
        cutoff="never",
        description="Precision at the rank that equals the query's count of relevant items.",
        term=lambda lists, metric: lists.hit & (lists.rank <= lists.truth.relevant_counts[lists.query]),
        divisor=_relevant,
    ),
    SummedMeasure(
        name="bpref",
        skips_unjudged=True,
        lead_means="less often ranks a rejected item above a relevant one",
        cutoff="never",
        description="How seldom items judged not relevant rank above relevant ones. Unjudged items do not count.",
        term=_bpref,
        divisor=_relevant,
    ),
    SummedMeasure(
        name="Success",
        lead_means="leaves fewer queries with no hit at all",
        aliases=("hit_rate", "hr", "hit"),
        cutoff="required",
        description="1 if the top k holds a hit, else 0.",
        term=lambda lists, metric: lists.hit & (lists.hits_so_far == 1),
    ),
    SummedMeasure(
        name="RBP",
        lead_means="has more hits where an impatient user looks",
        description="Rank-biased precision: the share of hits that a user sees who may stop after each item.",
        parameters={"p": Parameter("The chance that a user looks at the next item.", 0.8, bounds=(0, 1))},
        term=_rbp,
    ),
    SummedMeasure(
        name="ERR",
        reads_grades=True,
        lead_means="reaches a highly graded item sooner",
        description="The expected 1 / rank at which a user stops, if an item stops (2^grade − 1) / 2^max of them.",
        parameters={"max": Parameter("The top of the grade scale; by default the highest grade present.", None)},
        term=_err,
    ),
    SummedMeasure(
        name="Judged",
        accuracy=False,
        description="The share of the items listed in the top k that have a grade of 0 or more.",
        term=lambda lists, metric: lists.grade >= 0,
        divisor=lambda lists, metric: np.minimum(lists.lengths, metric.depth),
    ),
    WholeRun(
        name="Coverage",
        aliases=("catalogue_coverage", "catalog_coverage"),
        description="The share of the catalogue that is in at least one top k.",
        of_slots=lambda slots: float((slots > 0).mean()),
    ),
    WholeRun(
        name="Gini",
        description="How unevenly the top-k slots are spread over the catalogue: 0 is even, near 1 is one item.",
        of_slots=gini,
    ),
    ItemMean(
        name="Novelty",
        description="The mean of −log2(share of users who had the item). An item nobody had counts as one user's.",
        of_audience=lambda audience, users: np.log2(users / np.maximum(audience, 1)),
    ),
    ItemMean(
        name="AvgPopularity",
        aliases=("popularity", "average_popularity", "arp"),
        description="The mean number of users who had the item.",
        of_audience=lambda audience, users: audience,
    ),
)


def lists_for(metric: Metric, lists: JudgedRun) -> JudgedRun:
    return lists.condensed if metric.settings.get("judged") == "only" else lists


def accuracy(metric: Metric, lists: JudgedRun, item_weights: Floats | None = None) -> Floats:
    """A value for each of the ground truth's queries; 0 without a list. Weights follow the run's items."""
    return over(*accuracy_parts(metric, lists, item_weights), 0.0)


def accuracy_parts(metric: Metric, lists: JudgedRun, item_weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Each query's sum, and what it is divided by."""
    if not isinstance(metric.measure, SummedMeasure):
        raise TypeError(f"{metric.name} is not a sum over judged items")
    lists = lists_for(metric, lists)
    terms, divisors = metric.measure.parts(lists, metric)
    weighted = terms if item_weights is None else terms * item_weights[lists.run.item[lists.row]]
    return lists.per_query(weighted), divisors


def per_query(metric: Metric, lists: JudgedRun, catalogue: Catalogue | None = None) -> Floats | None:
    """None for a measure of the whole run. A mean over no items is NaN, since 0 would read as a popularity."""
    measure = metric.measure
    if isinstance(measure, SummedMeasure):
        return accuracy(metric, lists)
    if isinstance(measure, ItemMean) and catalogue:
        query, item = lists.top(metric.k)
        values = measure.of_audience(catalogue.audience_of(lists.run.items), catalogue.users)[item]
        return over(lists.per_query(values, query), lists.per_query(np.ones(len(query)), query), np.nan)
    return None


def whole_run(metric: Metric, lists: JudgedRun, catalogue: Catalogue | None) -> float | None:
    if not isinstance(metric.measure, WholeRun) or catalogue is None:
        return None
    item = places(lists.run.items, catalogue.items)[lists.top(metric.k)[1]]
    return metric.measure.of_slots(np.bincount(item[item >= 0], minlength=len(catalogue.items)))


def over(sums: Floats, divisors: Floats, otherwise: float) -> Floats:
    values = np.full(len(sums), otherwise)
    np.divide(sums, divisors, out=values, where=divisors > 0)
    return values


def gain_note(metrics: Iterable[Metric], min_grade: float | None, least_positive: float | None) -> list[str]:
    """As in trec_eval, --min-grade leaves gains alone. That matters if the least positive grade is below it."""
    graded = [m for m in metrics if "gain" in m.measure.parameters and m.settings.get("gain") != "binary"]
    if not graded or min_grade is None or least_positive is None or least_positive >= min_grade:
        return []
    binary = Metric(graded[0].measure, graded[0].k, {**graded[0].settings, "gain": "binary"})
    return [
        f"In {graded[0].name}, items graded below the minimum grade of {min_grade:g} still earn their grade as "
        f"gain. To count only relevant items, use {binary.name}."
    ]
