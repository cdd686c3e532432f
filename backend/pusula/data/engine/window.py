"""The period of an experiment, and what it leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pusula.data.sources.sql import day_of, text, texts
from pusula.methods.definition.filters import Filter
from pusula.methods.definition.tallies import LIST_EVENTS
from pusula.times import DAY

HISTORY = 14 * DAY
# SQL for an event, other than an impression, that says that a list was asked for.
STANDS_FOR_A_LIST = f"(type IN ({texts(LIST_EVENTS)}) OR (type = 'exposure' AND query_id IS NOT NULL))"
# SQL for an event of a type that can enrol a user.
ENROLS = f"type IN ({texts(('exposure', 'impression', *LIST_EVENTS))})"
# Which likely bots are left out. The `settled` ones were bots before exposure too.
LeftOutBots = Literal["all", "settled", "none"]


@dataclass(frozen=True)
class Window:
    """Times are microseconds, and `end` is exclusive. With no experiment, everyone shown an item is one arm."""

    experiment: str | None
    variants: Sequence[str]
    start: int
    end: int
    allowance: int
    # When the second and later phases start.
    phase_starts: Sequence[int] = ()
    excluded_users: Sequence[Filter] = ()
    # In days since 1970.
    excluded_days: Sequence[int] = ()
    # Events from a user's exposure until this time do not count, though the user does.
    counted_from: int | None = None
    # With no experiment, whether an event of any type makes its user count.
    has_everyone: bool = False
    excluded_bots: LeftOutBots = "all"
    # When users first met the variants, if that was before `start`. Their history is what came before it.
    began: int | None = None
    # Whether comparisons are adjusted for that history.
    cuped: bool = True

    @property
    def phases(self) -> int:
        return len(self.phase_starts) + 1

    @property
    def earliest(self) -> int:
        """No event before this counts for anyone, even as history."""
        return (self.start if self.began is None else self.began) - self.allowance - HISTORY

    @property
    def during(self) -> str:
        """SQL for an event, beside its user's `t0`, that is not history."""
        return f"timestamp >= t0 - {self.allowance}"

    @property
    def with_history(self) -> str:
        """SQL for an event, beside its user's `t0`, that counts or is history."""
        if self.began is None:
            return f"timestamp >= t0 - {self.allowance + HISTORY}"
        return f"({self.during} OR timestamp BETWEEN {self.earliest} AND {self.began - self.allowance - 1})"

    @property
    def is_named(self) -> str:
        """SQL for an event in the period that names the experiment."""
        return f"experiment = {text(self.experiment or '')} AND timestamp >= {self.start}"

    @property
    def enrols(self) -> str:
        """SQL for an event of a type that can be a user's first."""
        return "true" if self.has_everyone else ENROLS

    @property
    def in_period(self) -> str:
        """SQL for an event, beside its user's `t0`, that is history or else is not too early to count."""
        return "true" if self.counted_from is None else f"(timestamp >= {self.counted_from} OR NOT {self.during})"

    @property
    def on_counted_day(self) -> str:
        return (
            f"{day_of('timestamp')} NOT IN ({', '.join(map(str, self.excluded_days))})"
            if self.excluded_days
            else "true"
        )

    def counts_all_of(self, opens: int, closes: int) -> str:
        """SQL for a user whose window, so long after their `t0`, touches no time that is left out."""
        apart = (f"(t0 + {closes} <= {day * DAY} OR t0 + {opens} >= {(day + 1) * DAY})" for day in self.excluded_days)
        late_enough = [] if self.counted_from is None else [f"t0 + {opens} >= {self.counted_from}"]
        return " AND ".join([*apart, *late_enough]) or "true"

    def phase_of(self, column: str) -> str:
        return " + ".join(["0", *(f"CAST({column} >= {start} AS INT)" for start in self.phase_starts)])
