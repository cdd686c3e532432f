"""The period of an experiment, and what it leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass

from pusula.experiments.filters import Filter
from pusula.sources.sql import day_of, text
from pusula.times import DAY

HISTORY = 14 * DAY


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

    @property
    def phases(self) -> int:
        return len(self.phase_starts) + 1

    @property
    def earliest(self) -> int:
        """No event before this counts for anyone, even as history."""
        return self.start - self.allowance - HISTORY

    @property
    def during(self) -> str:
        """SQL for an event, beside its user's `t0`, that is not history."""
        return f"timestamp >= t0 - {self.allowance}"

    @property
    def is_named(self) -> str:
        """SQL for an event in the period that names the experiment."""
        return f"experiment = {text(self.experiment or '')} AND timestamp >= {self.start}"

    @property
    def on_counted_day(self) -> str:
        return (
            f"{day_of('timestamp')} NOT IN ({', '.join(map(str, self.excluded_days))})"
            if self.excluded_days
            else "true"
        )

    def avoids_excluded_days(self, opens: int, closes: int) -> str:
        """SQL for a user whose window, so long after their `t0`, touches no excluded day."""
        apart = (f"(t0 + {closes} <= {day * DAY} OR t0 + {opens} >= {(day + 1) * DAY})" for day in self.excluded_days)
        return " AND ".join(apart) or "true"

    def phase_of(self, column: str) -> str:
        return " + ".join(["0", *(f"CAST({column} >= {start} AS INT)" for start in self.phase_starts)])
