"""Declared facts. Metrics, checks and causes say which sums they need, and one pass gathers them all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Literal, get_args

from pusula.data.engine.days.showings import shown_at
from pusula.data.engine.sums.event_properties import EventProperties
from pusula.data.engine.sums.lists import score_lists
from pusula.data.engine.user_sums import Amounts, UserTable, sum_by_user
from pusula.data.engine.users.cohort import Cohort
from pusula.data.engine.users.scope import Scope
from pusula.data.sources.sql import day_of, table, text
from pusula.methods.definition.tallies import LIST_MEASURES, Tally

_Rows = Literal["showings", "others", "lists"]
_EVENT_ROWS: tuple[_Rows, ...] = ("showings", "others")


@dataclass(frozen=True)
class Fact:
    """One sum for each user."""

    tally: Tally
    scope: Scope = field(default_factory=Scope)
    # Over the 14 days before exposure, and not the experiment.
    earlier: bool = False
    position: int | None = None
    # A further condition on a summary's row, which also has its user's arm.
    where: str = "true"

    @property
    def is_count(self) -> bool:
        return self.tally.measure in ("count", "any", "activity", "lists", "ranked_lists", "empty_lists")


# Every event of a user, exposures too.
ACTIVITY = Fact(Tally(None, "activity"))


@dataclass(frozen=True)
class Gatherer:
    cohort: Cohort
    properties: EventProperties

    @cached_property
    def lists(self) -> str:
        return score_lists(self.cohort)

    def by_user(self, facts: Iterable[Fact]) -> UserTable:
        columns, parts = self._declared(facts)
        kinds = {column: "INT" if fact.is_count else "DOUBLE" for fact, column in columns.items()}
        return replace(sum_by_user(self.cohort.session, UserTable(self.cohort.users), parts, kinds), columns=columns)

    def by_user_and_day(self, facts: Iterable[Fact], cuts: Sequence[int] = ()) -> UserTable:
        """A row for each user and UTC `day` on which they added to a fact, with their `arm`.

        A day is divided at any of the times in `cuts`, and `cut` is the number of them that have passed.
        """
        cut = f"CASE {' '.join(f'WHEN timestamp < {at} THEN {n}' for n, at in enumerate(cuts))} ELSE {len(cuts)} END"
        columns, parts = self._declared(facts)
        rows = " UNION ALL ".join(
            f"SELECT number, arm, CAST({day_of('timestamp')} AS INT) AS day, {cut if cuts else 0} AS cut, "
            f"{', '.join(f'{part.adds.get(c, 0)} AS {c}' for c in columns.values())} FROM {part.rows} "
            f"WHERE {'true' if ACTIVITY in columns else ' OR '.join(f'{sql} <> 0' for sql in part.adds.values())}"
            for part in parts
        )
        # Every row is activity, so it needs no sum.
        summed = [column for fact, column in columns.items() if fact != ACTIVITY]
        sums = "".join(f", sum(CAST({column} AS DOUBLE)) AS {column}" for column in summed)
        query = f"SELECT number, arm, day, cut {sums} FROM ({rows}) GROUP BY 1, 2, 3, 4"
        return UserTable(table(self.cohort.session, "per_day", query), columns=columns)

    def parts(self, facts: Mapping[str, Fact]) -> list[Amounts]:
        """The rows behind some named facts, for adding them up by more than the user."""
        columns, parts = self._declared(facts.values())
        return [
            Amounts(part.rows, {name: part.adds[columns[f]] for name, f in facts.items() if columns[f] in part.adds})
            for part in parts
        ]

    def amounts(self, fact: Fact) -> str:
        """A table of the `number`, the `amount` and the `events` behind a fact that sums a property."""
        rows: _Rows = "showings" if fact.tally.event == "impression" else "others"
        condition, _ = self._amount(fact, rows) or ("false", "")
        amount = self.properties.number(fact.tally.amount or "")
        query = f"""
            SELECT number, {amount} AS amount, events FROM {self.properties.rows(rows, self.cohort)}
            WHERE {condition} AND {amount} IS NOT NULL
        """
        return table(self.cohort.session, "amounts", query)

    def actions(self, fact: Fact) -> str:
        """SQL for the actions that a fact counts, each beside its user's columns."""
        condition, _ = self._amount(fact, "others") or ("false", "")
        rows = self._source("others", described=bool(fact.tally.properties), history=False)
        return f"(SELECT * FROM {rows} WHERE {condition})"

    def commonest(self, facts: Iterable[Fact], name: str, most: int, fewest_users: int = 0) -> list[str]:
        """The values of a property that most of the events behind the `facts` have, and at least so many users."""
        value = self.properties.text(name)
        parts = []
        described = ((own, kind) for own in facts for each in own.tally.parts for kind in each.described_by)
        for fact, kind in described:
            counted = replace(fact, tally=replace(fact.tally, event=kind, measure="count", amount=None, terms=()))
            parts += [
                f"SELECT {value} AS value, number, events FROM {self.properties.rows(rows, self.cohort)} "
                f"WHERE {found[0]}"
                for rows in _EVENT_ROWS
                if (found := self._amount(counted, rows))
            ]
        users = "count(DISTINCT number)" if fewest_users else "0"
        query = f"""
            SELECT value FROM (
                SELECT value, sum(events) AS total, {users} AS users FROM ({" UNION ALL ".join(parts)})
                WHERE value IS NOT NULL GROUP BY 1
            ) WHERE users >= {fewest_users} ORDER BY total DESC, 1 LIMIT {most}
        """
        return [each for (each,) in self.cohort.session.sql(query).fetchall()]

    def _source(self, rows: _Rows, *, described: bool, history: bool) -> str:
        cohort = self.cohort
        if not described:
            return cohort.of_users(self.lists if rows == "lists" else getattr(cohort.log, rows), history=history)
        if rows == "lists":
            return self.properties.lists(self.lists, cohort, history=history)
        return self.properties.rows(rows, cohort, history=history)

    def _declared(self, facts: Iterable[Fact]) -> tuple[dict[Fact, str], list[Amounts]]:
        columns = {fact: f"fact_{n}" for n, fact in enumerate(dict.fromkeys(facts))}
        parts = []
        for rows, described in product(get_args(_Rows), (False, True)):
            own = (fact for fact in columns if bool(fact.tally.properties) == described)
            wanted = {columns[fact]: found for fact in own if (found := self._amount(fact, rows))}
            if not wanted:
                continue
            # Many facts share a condition, and it is tested once.
            flags = {sql: f"flag_{n}" for n, sql in enumerate(dict.fromkeys(sql for sql, _ in wanted.values()))}
            source = self._source(rows, described=described, history=any(fact.earlier for fact in columns))
            flagged = ", ".join(f"CAST(coalesce({sql}, false) AS INT) AS {flag}" for sql, flag in flags.items())
            adds = {column: f"{flags[condition]} * {amount}" for column, (condition, amount) in wanted.items()}
            # A filter may leave few rows that add to anything.
            shared = set.intersection(*(set(fact.tally.clauses) for fact in columns if columns[fact] in wanted))
            subjects = {each.subject for fact in columns if columns[fact] in wanted for each in fact.tally.parts}
            needed = (each for each in shared if not any(self.properties.lacks(each.name, kind) for kind in subjects))
            kept = self.properties.condition(sorted(needed, key=repr), next(iter(subjects)))
            parts.append(Amounts(f"(SELECT *, {flagged} FROM {source} WHERE {kept})", adds))
        return columns, parts

    def _amount(self, fact: Fact, rows: _Rows) -> tuple[str, str] | None:
        """SQL for whether one of the rows adds to a fact, and for how much. None if no such row can."""
        tally = fact.tally
        during = self.cohort.window.during
        if tally.terms:
            return self._net_amount(fact, rows)
        conditions = [f"NOT {during}" if fact.earlier else during, fact.scope.condition, fact.where]
        if (rows == "lists") != (tally.measure in LIST_MEASURES):
            return None
        if tally.event and (tally.event == "impression") != (rows == "showings"):
            return None
        if rows == "others" and tally.measure != "activity":
            conditions.append(f"type = {text(tally.event)}" if tally.event else "type <> 'exposure'")
        conditions += [f"timestamp >= t0 + {tally.opens}"] if tally.opens else []
        conditions += [f"timestamp < t0 + {tally.closes}"] if tally.closes else []
        amount = f"coalesce({tally.measure}, 0)"
        if fact.is_count and rows != "lists":
            amount = "events" if rows == "showings" else "1"
        conditions += [self.properties.condition(tally.clauses, tally.subject)] if tally.clauses else []
        conditions += [f"{self.properties.number(name)} IS NOT NULL" for name in tally.needed]
        if tally.amount:
            amount = f"coalesce({self.properties.number(tally.amount)}, 0) * events"
        if fact.position:
            at = f"CAST(coalesce(position, 0) = {fact.position} AS INT)"
            amount = shown_at(fact.position) if rows == "showings" else at
        return " AND ".join(each for each in conditions if each != "true"), amount

    def _net_amount(self, fact: Fact, rows: _Rows) -> tuple[str, str] | None:
        terms = ((each.sign, self._amount(replace(fact, tally=each), rows)) for each in fact.tally.parts)
        if not (found := [(sign, *each) for sign, each in terms if each]):
            return None
        amounts = (f"CASE WHEN {condition} THEN {sign} * {amount} ELSE 0 END" for sign, condition, amount in found)
        return f"({' OR '.join(f'({condition})' for _, condition, _ in found)})", f"({' + '.join(amounts)})"
