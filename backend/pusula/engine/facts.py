"""Declared facts. Metrics, checks and causes say which sums they need, and one pass gathers them all."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from pusula.engine.cohort import Cohort
from pusula.engine.lists import score_lists
from pusula.engine.scope import Scope
from pusula.experiments.metrics import LIST_MEASURES, Tally
from pusula.sources.sql import day_of, table, text
from pusula.times import DAY

_Rows = Literal["showings", "others", "lists"]


@dataclass(frozen=True)
class Fact:
    """One sum for each user."""

    tally: Tally
    scope: Scope = field(default_factory=Scope)
    # Over the 14 days before exposure, and not the experiment.
    earlier: bool = False
    # A further condition on a summary's row, which also has its user's arm.
    where: str = "true"

    @property
    def is_count(self) -> bool:
        return self.tally.measure in ("count", "any", "lists", "activity")


# Every event of a user, exposures too.
ACTIVITY = Fact(Tally(None, "activity"))


@dataclass(frozen=True)
class Gathered:
    """A table with user_key, arm, phase and t0, and the name of each fact's column in it."""

    table: str
    columns: Mapping[Fact, str]

    def __getitem__(self, fact: Fact) -> str:
        return self.columns[fact]


@dataclass(frozen=True)
class Gatherer:
    cohort: Cohort

    @cached_property
    def lists(self) -> str:
        return score_lists(self.cohort)

    def by_user(self, facts: Iterable[Fact]) -> Gathered:
        """A row for each user, which also has the time of their `newest` event."""
        return self._gather("per_user", [ACTIVITY, *facts], {}, ", max(timestamp) AS newest")

    def by_user_and_day(self, facts: Iterable[Fact]) -> Gathered:
        """A row for each user, UTC `day` and `age` in whole days at which they had any event in the experiment."""
        steps = {"day": day_of("timestamp"), "age": f"greatest(timestamp - t0, 0) // {DAY}"}
        return self._gather("per_day", [*facts], steps, "", every_row=True)

    def _gather(
        self, name: str, facts: list[Fact], steps: Mapping[str, str], also: str, *, every_row: bool = False
    ) -> Gathered:
        cohort, columns = self.cohort, {fact: f"fact_{n}" for n, fact in enumerate(dict.fromkeys(facts))}
        history, parts = any(fact.earlier for fact in facts), []
        for rows in ("showings", "others", "lists"):
            amounts = {column: self._amount(fact, rows) for fact, column in columns.items()}
            if any(amounts.values()) or (every_row and rows != "lists"):
                cells = [f"{sql or 0} AS {column}" for column, sql in amounts.items()]
                cells += [f"CAST({sql} AS INT) AS {step}" for step, sql in steps.items()]
                source = cohort.of_users(self.lists if rows == "lists" else getattr(cohort.log, rows), history=history)
                parts.append(f"SELECT user_key, arm, phase, t0, timestamp, {', '.join(cells)} FROM {source}")
        sums = (f"CAST(sum({c}) AS {'INT' if fact.is_count else 'DOUBLE'}) AS {c}" for fact, c in columns.items())
        keys = ", ".join(["user_key", "arm", "phase", "t0", *steps])
        query = f"SELECT {keys}, {', '.join(sums)} {also} FROM ({' UNION ALL '.join(parts)}) GROUP BY {keys}"
        return Gathered(table(cohort.session, name, query), columns)

    def _amount(self, fact: Fact, rows: _Rows) -> str | None:
        """SQL for what one of the rows adds to a fact. None if no such row can add anything."""
        tally, during = fact.tally, self.cohort.window.during
        conditions = [f"NOT {during}" if fact.earlier else during, fact.scope.condition, fact.where]
        if (rows == "lists") != (tally.measure in LIST_MEASURES):
            return None
        if tally.event and (tally.event == "impression") != (rows == "showings"):
            return None
        if rows == "others" and tally.measure != "activity":
            conditions.append(f"type = {text(tally.event)}" if tally.event else "type <> 'exposure'")
        conditions += [f"timestamp >= t0 + {tally.opens}"] if tally.opens else []
        conditions += [f"timestamp < t0 + {tally.closes}"] if tally.closes else []
        amount = ("events" if rows == "showings" else "1") if fact.is_count else f"coalesce({tally.measure}, 0)"
        return f"CASE WHEN {' AND '.join(each for each in conditions if each != 'true')} THEN {amount} ELSE 0 END"
