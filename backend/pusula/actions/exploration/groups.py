"""One metric's filter and breakdown, as columns of the users' table.

A property that says who a user is picks and splits users, and all their events count. For a metric per impression or
per event, and for a property that says where or what, it picks and splits the events instead.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from pusula import phrasing
from pusula.actions.analysis.sides.metric_notes import metric_notes
from pusula.actions.exploration.question import Question
from pusula.actions.exploration.spans import BY_DAY, Span, builds_of, days_of
from pusula.data.engine.breakdowns.segments import OTHER, group_users
from pusula.data.engine.sums.facts import Fact, Gatherer
from pusula.data.engine.sums.population import MetricColumns, Population
from pusula.data.engine.sums.tallies import FactRatio, missing_property, tally_users
from pusula.data.engine.sums.teams import Teams
from pusula.data.engine.user_sums import Amounts, sum_by_user
from pusula.data.engine.users.properties import users_matching
from pusula.data.engine.users.scope import Scope
from pusula.errors import InputError
from pusula.methods.by_query.result import fewest_users_to_name
from pusula.methods.causes.case import UNKNOWN
from pusula.methods.definition.filters import Clause, Filter, clauses_of
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.tallies import Tally

_SEPARATOR = " / "
_MOST_IN_ALL = 400
_BUILDS = "A model that the control lacks is compared with the control's events while that model served."


@dataclass(frozen=True)
class Group:
    columns: MetricColumns
    # SQL for those of the users who count that are said to be in it.
    members: str = "true"
    # Its value of each property of the breakdown.
    values: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Groups:
    population: Population
    # Without a breakdown, the only one is None.
    by_name: dict[str | None, Group]
    # The properties that were read from each event, and not once for each user.
    of_events: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Whether every group is divided by the same users or events.
    share_users: bool = False


def among_users(
    groups: Groups, where: Filter, splits: Sequence[str], most: int, values: Callable[[str], str | None]
) -> Groups:
    """Keep the users who match, and split them by the `most` common values. `values` is as UserProperties.values."""
    population = groups.population
    session = population.session
    by_name = groups.by_name

    def only(group: Group, users: str, **named: str) -> Group:
        columns = replace(group.columns, eligible=f"{group.columns.eligible} AND {users}")
        return replace(group, columns=columns, values={**group.values, **named})

    matching = users_matching(session, str(population.table), [where], values)[0] if where else None
    if matching:
        table = sum_by_user(session, population.table, [Amounts(matching, {"kept": "1"})], {"kept": "INT"})
        population = replace(population, table=table)
        by_name = {name: only(group, "kept = 1") for name, group in by_name.items()}
    for place, by in enumerate(splits):
        if (split := values(by)) is None:
            continue
        split = f"(SELECT * FROM {split} JOIN {matching} USING (number))" if matching else split
        grouping = group_users(population, split, most, f"label_{place}", fewest_users=fewest_users_to_name(by))
        population = grouping.population
        labels = list(grouping.labels)
        parts = [
            only(group, f"label_{place} = {labels.index(value)}", **{by: value})
            for group in by_name.values()
            for value in dict.fromkeys([*labels[2:], OTHER, UNKNOWN])
        ]
        _refuse_too_many(len(parts))
        by_name = {_SEPARATOR.join(part.values.values()): part for part in parts}
    return replace(groups, population=population, by_name=by_name)


def in_order_of(groups: Groups, splits: Sequence[str]) -> Groups:
    """Name each group of two properties by their values, in the order in which the question has them."""
    if len(splits) < 2:
        return groups
    named = {_SEPARATOR.join(each.values.get(by, UNKNOWN) for by in splits): each for each in groups.by_name.values()}
    return replace(groups, by_name=dict(named.items()))


def _refuse_too_many(groups: int) -> None:
    if groups > _MOST_IN_ALL:
        raise InputError(
            f"That makes {groups:,} groups, and the limit is {_MOST_IN_ALL}. Ask for fewer groups or days."
        )


def _filtered(name: str, metric: OnlineMetric, where: Filter) -> OnlineMetric:
    """A share with no filter of its own, such as search/search, takes the question's for its numerator."""
    if not metric.is_share or metric.where:
        return metric.narrowed(clauses_of(where))
    if not where:
        raise InputError(f"{name} is a share of events. Add a condition on the events that says which share is meant.")
    return metric.model_copy(update={"where": where})


@dataclass(frozen=True)
class EventGroups:
    """`gatherer` must know the question's properties for each metric's events."""

    question: Question
    gatherer: Gatherer
    scope: Scope
    # The time of the users' newest event.
    last: int | None
    cuped: bool
    # SQL for an event at a time when impressions were logged.
    could_be_shown: str = "true"
    is_interleaved: bool = field(default=False, kw_only=True)

    def of(self, name: str, metric: OnlineMetric) -> Groups:
        question, properties = self.question, self.gatherer.properties
        timed, of_time = self._spans(metric)
        splits = [each for each in question.splits if each != timed]
        asked = dict.fromkeys([*question.where, *splits])
        of_events = [each for each in asked if not self._is_of_users(each, metric)]
        by_events = [each for each in splits if each in of_events]
        filtered = _filtered(name, metric, {n: each for n, each in question.where.items() if n in of_events})
        whole = filtered.narrowed([Clause(by, has_value=True) for by in by_events])
        values, parts = self._parts(filtered, whole, by_events, timed, list(of_time))
        spans = {label: of_time[own[timed]] for label, own in values.items() if timed in own}
        keys = {label: f"{name} {place}" if by_events or spans else name for place, label in enumerate(parts)}
        only = {keys[label]: span.events for label, span in spans.items()}
        if metric.is_per_impression and not metric.is_of_lists and self.could_be_shown != "true":
            only = {key: f"{only.get(key, 'true')} AND {self.could_be_shown}" for key in (name, *keys.values())}
        seen = {
            label: self._activity(each, only.get(keys[label], "true"))
            for label, each in parts.items()
            if each.denominator and (of_events or spans)
        }
        tallied = tally_users(
            self.gatherer.cohort,
            self.last if metric.closes else None,
            self.scope,
            {name: whole} | {keys[label]: each for label, each in parts.items()},
            seen.values(),
            gatherer=self.gatherer,
            history=self.cuped and not spans,
            only=only,
        )
        counted = tallied
        if self.is_interleaved:
            teams = Teams(tallied)
            facts = {
                keys[label]: Fact(each.numerator, Scope().of(each), where=only.get(keys[label], "true"))
                for label, each in parts.items()
            }
            counted = teams.counted({key: teams.credits(fact) for key, fact in facts.items()})
            for key, credits in counted.columns.items():
                counted.columns[key] = replace(credits, eligible=tallied.columns[key].eligible)
        by_name = {label: Group(counted.columns[key]) for label, key in keys.items()}
        for label, span in spans.items():
            columns = by_name[label].columns
            by_name[label] = Group(replace(columns, eligible=f"{columns.eligible} AND {span.users}"))
        for label, fact in seen.items():
            # Users with nothing in the group add nothing to a ratio, and would only make it look well founded.
            columns, is_active = by_name[label].columns, f"{tallied.per_user[fact]} > 0"
            before = [f"{sql} <> 0" for sql in columns.earlier_expressions] if columns.earlier else []
            eligible = f"{columns.eligible} AND ({' OR '.join([is_active, *before])})"
            by_name[label] = Group(replace(columns, eligible=eligible), is_active)
        arms = tallied.population.arms({name: tallied.columns[name]})[name]
        groups = Groups(
            counted.population,
            {label: replace(group, values=values[label]) for label, group in by_name.items()},
            of_events,
            list(metric_notes(name, whole, tallied, arms)),
            [*self._how(name, metric, of_events), *([_BUILDS] if timed == "model" else [])],
            bool(spans)
            or any(metric.denominator is None or properties.lacks(by, metric.denominator.subject) for by in by_events),
        )
        of_users = {n: each for n, each in question.where.items() if n not in of_events}
        by_users = [each for each in splits if each not in of_events]
        return among_users(groups, of_users, by_users, question.most_values, properties.of_users)

    def _parts(
        self, filtered: OnlineMetric, whole: OnlineMetric, splits: list[str], timed: str, spans: list[str]
    ) -> tuple[dict[str | None, dict[str, str]], dict[str | None, OnlineMetric]]:
        """By the name of each group of events: its value of each property, and the metric on its events."""
        choices: dict[str, Mapping[str, list[Clause]]] = {}
        if spans:
            choices[timed] = {span: [Clause("model")] if timed == "model" else [] for span in spans}
        for by in splits:
            choices[by] = {UNKNOWN: [Clause(by, has_value=True)]}
            if not missing_property(self.gatherer.properties, whole):
                choices[by] = {value: [clause] for value, clause in self._groups(whole, by).items()}
        _refuse_too_many(math.prod(map(len, choices.values())))
        values = {
            _SEPARATOR.join(each) or None: dict(zip(choices, each, strict=True)) for each in product(*choices.values())
        }
        parts = {
            label: filtered.narrowed(clause for by, value in own.items() for clause in choices[by][value])
            for label, own in values.items()
        }
        return values, parts

    def _spans(self, metric: OnlineMetric) -> tuple[str, dict[str, Span]]:
        """The property that breaks it down by time, and its spans. A team's own property named day comes first."""
        splits, cohort, properties = self.question.splits, self.gatherer.cohort, self.gatherer.properties
        if BY_DAY in splits and not properties.is_known(BY_DAY):
            if metric.closes:
                raise InputError("A metric with a window counts from each user's exposure, and has no value for a day.")
            return BY_DAY, days_of(cohort)
        if "model" in splits and self.question.experiment and not self.is_interleaved:
            found = builds_of(cohort, self.scope, properties.text("model"), is_rate=metric.is_per_impression)
            return "model" if found else "", found
        return "", {}

    def _is_of_users(self, name: str, metric: OnlineMetric) -> bool:
        properties = self.gatherer.properties
        is_on_events = bool(properties.presence(name, None).own)
        return (metric.denominator is None or not is_on_events) and properties.of_users(name) is not None

    def _groups(self, whole: OnlineMetric, by: str) -> dict[str, Clause]:
        most = self.question.most_values
        fewest_users = fewest_users_to_name(by)
        gatherer = self.gatherer
        if not (fewest_users or any(part.opens or part.closes for each in whole.tallies for part in each.parts)):
            gatherer = replace(gatherer, properties=gatherer.properties.in_total())
        values = gatherer.commonest(FactRatio.of(whole, self.scope).facts, by, most + 1, fewest_users)
        kept = tuple(value for value in values[:most] if value not in (OTHER, UNKNOWN))
        clauses = {value: Clause(by, (value,), has_value=True) for value in kept}
        rest = {OTHER: Clause(by, other_than=kept, has_value=True)} if fewest_users or len(kept) < len(values) else {}
        return clauses | rest | {UNKNOWN: Clause(by, has_value=False)}

    def _activity(self, metric: OnlineMetric, where: str) -> Fact:
        """A user's events in a group of a ratio."""
        lacks, bottom = self.gatherer.properties.lacks, metric.denominator or metric.numerator
        clauses = tuple(each for each in bottom.clauses if not lacks(each.name, bottom.subject))
        if metric.is_of_lists:
            return Fact(Tally(None, "lists", clauses=clauses), where=where)
        return Fact(Tally(None, "activity", clauses=clauses), where=where)

    def _how(self, name: str, metric: OnlineMetric, of_events: list[str]) -> list[str]:
        if metric.denominator is not None:
            return []
        properties, notes = self.gatherer.properties, []
        if of_events:
            notes.append(f"For {name}, {phrasing.listing(of_events)} picks events and not users, so every user counts.")
        of_users = (each for each in self.question.properties if each not in (*of_events, "model"))
        if logged := [each for each in of_users if properties.presence(each, None).own]:
            first = f"their first event in the {'experiment' if self.question.experiment else 'period'}"
            notes.append(
                f"For {name}, a user has the {phrasing.listing(logged)} of {first}, and all their events count."
            )
        return notes
