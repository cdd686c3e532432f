"""One metric's filter and breakdown, as columns of the users' table.

A property that says who a user is picks and splits users, and all their events count. For a metric per impression or
per event, and for a property that says where or what, it picks and splits the events instead.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pusula import phrasing
from pusula.actions.analysis.sides.metric_notes import metric_notes
from pusula.actions.exploration.question import Question
from pusula.actions.exploration.spans import BY_DAY, Span, builds_of, days_of
from pusula.data.engine.breakdowns.segments import MOST_VALUES, OTHER, group_users
from pusula.data.engine.sums.facts import Fact, Gatherer
from pusula.data.engine.sums.population import MetricColumns, Population
from pusula.data.engine.sums.tallies import FactRatio, missing_property, tally_users
from pusula.data.engine.sums.user_sums import Amounts, sum_by_user
from pusula.data.engine.users.properties import users_matching
from pusula.data.engine.users.scope import Scope
from pusula.errors import InputError
from pusula.methods.causes.case import UNKNOWN
from pusula.methods.definition.filters import Clause, Filter, clauses_of
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.tallies import Tally

_BUILDS = "A model that the control lacks is compared with the control's events while that model served."


@dataclass(frozen=True)
class Group:
    columns: MetricColumns
    # SQL for those of the users who count that are said to be in it.
    members: str = "true"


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


def among_users(groups: Groups, where: Filter, by: str | None, values: Callable[[str], str | None]) -> Groups:
    """Keep the users who match, and split them. `values` is as UserProperties.values."""
    population, kept, split = groups.population, "true", values(by) if by else None
    session = population.session
    if where and (matching := users_matching(session, str(population.table), [where], values)[0]):
        table = sum_by_user(session, population.table, [Amounts(matching, {"kept": "1"})], {"kept": "INT"})
        population, kept = replace(population, table=table), "kept = 1"
        split = split and f"(SELECT * FROM {split} JOIN {matching} USING (number))"

    def only(group: Group, users: str) -> Group:
        return replace(group, columns=replace(group.columns, eligible=f"{group.columns.eligible} AND {users}"))

    by_name = {name: only(group, kept) for name, group in groups.by_name.items()}
    if split:
        grouping = group_users(population, split)
        population, labels = grouping.population, list(grouping.labels)
        by_name = {name: only(by_name[None], f"label = {labels.index(name)}") for name in (*labels[2:], OTHER, UNKNOWN)}
    return replace(groups, population=population, by_name=by_name)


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

    def of(self, name: str, metric: OnlineMetric) -> Groups:
        question, properties = self.question, self.gatherer.properties
        spans = self._spans(metric)
        asked = question.where if spans else question.properties
        of_events = [each for each in asked if not self._is_of_users(each, metric)]
        by = question.by if question.by in of_events and not spans else None
        filtered = _filtered(name, metric, {n: each for n, each in question.where.items() if n in of_events})
        whole = filtered.narrowed([Clause(by, has_value=True)] if by else [])
        parts: dict[str | None, OnlineMetric] = {UNKNOWN if by else None: whole}
        if by and not missing_property(properties, whole):
            parts = {label: filtered.narrowed([clause]) for label, clause in self._groups(whole, by).items()}
        if spans:
            parts = dict.fromkeys(spans, filtered.narrowed([Clause("model")] if question.by == "model" else []))
        keys = {label: f"{name} {place}" if by or spans else name for place, label in enumerate(parts)}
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
        by_name = {label: Group(tallied.columns[key]) for label, key in keys.items()}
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
            tallied.population,
            by_name,
            of_events,
            list(metric_notes(name, whole, tallied, arms)),
            [*self._how(name, metric, of_events), *([_BUILDS] if spans and question.by == "model" else [])],
            bool(spans)
            or (by is not None and (metric.denominator is None or properties.lacks(by, metric.denominator.subject))),
        )
        of_users = {n: each for n, each in question.where.items() if n not in of_events}
        return among_users(groups, of_users, None if by or spans else question.by, properties.of_users)

    def _spans(self, metric: OnlineMetric) -> dict[str | None, Span]:
        """Empty unless the breakdown is by time. A team's own property named day comes first."""
        by, cohort, properties = self.question.by, self.gatherer.cohort, self.gatherer.properties
        if by == BY_DAY and not properties.is_known(BY_DAY):
            if metric.closes:
                raise InputError("A metric with a window counts from each user's exposure, and has no value for a day.")
            return dict(days_of(cohort).items())
        if by == "model" and self.question.experiment:
            found = builds_of(cohort, self.scope, properties.text(by), is_rate=metric.is_per_impression)
            return dict(found.items())
        return {}

    def _is_of_users(self, name: str, metric: OnlineMetric) -> bool:
        properties = self.gatherer.properties
        is_on_events = bool(properties.presence(name, None).own)
        return (metric.denominator is None or not is_on_events) and properties.of_users(name) is not None

    def _groups(self, whole: OnlineMetric, by: str) -> dict[str, Clause]:
        values = self.gatherer.commonest(FactRatio.of(whole, self.scope).facts, by, MOST_VALUES + 1)
        kept = tuple(value for value in values[:MOST_VALUES] if value not in (OTHER, UNKNOWN))
        clauses = {value: Clause(by, (value,), has_value=True) for value in kept}
        rest = {OTHER: Clause(by, other_than=kept, has_value=True)} if len(kept) < len(values) else {}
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
