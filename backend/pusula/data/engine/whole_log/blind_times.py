"""Times for which the log has actions but no impressions. A rate per impression cannot count those actions."""

from dataclasses import dataclass

from pusula import phrasing
from pusula.data.engine.days.log import Log
from pusula.data.sources.sql import day_of
from pusula.times import DAY, HOUR, SECOND, date_of

# An action may come this long after its impression, and a slow clock may stamp it this long before.
_AFTER = HOUR
_BEFORE = 60 * SECOND


@dataclass(frozen=True)
class BlindTimes:
    # UTC days with events, and with no impression.
    days: list[int]
    # From and until when, in microseconds. Each reaches on to the next impression, if that is on the next day.
    spans: list[tuple[int, int]]

    @property
    def outside(self) -> str:
        """SQL for an event at any other time."""
        within = " OR ".join(f"(timestamp >= {start} AND timestamp < {end})" for start, end in self.spans)
        return f"NOT ({within})" if within else "true"

    @property
    def notes(self) -> list[str]:
        if not self.days:
            return []
        dates = dict.fromkeys(str(date_of(day)) for day in (self.days[0], self.days[-1]))
        return [
            f"No impression is logged on {phrasing.count(len(self.days), 'day')} ({' to '.join(dates)}), "
            "so a rate per impression leaves out the actions of that time."
        ]


def blind_times(log: Log, start: int) -> BlindTimes:
    """Those from `start` on. A log with no impressions at all has none, since it has no such rate."""
    day = day_of("timestamp")
    shown_query = f"SELECT {day}, min(timestamp), max(timestamp) FROM {log.showings} GROUP BY 1"
    shown = {number: (first, last) for number, first, last in log.session.sql(shown_query).fetchall()}
    acted_query = f"SELECT DISTINCT {day} FROM {log.others} WHERE timestamp >= {start} AND impression IS NULL"
    acted = {number for (number,) in log.session.sql(acted_query).fetchall()}
    days = sorted(acted - shown.keys()) if shown else []
    spans: list[tuple[int, int]] = []
    for number in days:
        begins = max(number * DAY, shown[number - 1][1] + _AFTER) if number - 1 in shown else number * DAY
        ends = shown[number + 1][0] - _BEFORE if number + 1 in shown else (number + 1) * DAY
        spans.append((spans.pop()[0] if spans and spans[-1][1] == begins else begins, ends))
    return BlindTimes(days, spans)
