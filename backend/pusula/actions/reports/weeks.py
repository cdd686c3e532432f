"""ISO weeks in a time zone, and when each one's report is due."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Self, get_args
from zoneinfo import ZoneInfo

from pusula.errors import InputError
from pusula.settings.jobs import JobSettings, Weekday
from pusula.times import as_utc


@dataclass(frozen=True)
class Week:
    """From Monday 00:00 to the next, by the local clock: 167 or 169 hours when that changes."""

    monday: date
    zone: ZoneInfo

    @classmethod
    def containing(cls, moment: datetime, zone: ZoneInfo) -> Self:
        day = moment.astimezone(zone).date()
        return cls(day - timedelta(days=day.weekday()), zone)

    def __str__(self) -> str:
        year, number, _ = self.monday.isocalendar()
        return f"{year}-W{number:02}"

    def shifted(self, weeks: int) -> "Week":
        return Week(self.monday + timedelta(weeks=weeks), self.zone)

    def at(self, days: int, clock: time = time()) -> datetime:
        """A time that the clocks skip falls an hour later, and one that they repeat falls on its first round."""
        return as_utc(datetime.combine(self.monday + timedelta(days=days), clock, self.zone))

    @property
    def start(self) -> datetime:
        return self.at(0)

    @property
    def end(self) -> datetime:
        return self.at(7)


def choose_week(name: str | None, settings: JobSettings, now: datetime, *, finished: bool = False) -> Week:
    """With no name, the last week that is over."""
    zone = settings.report_timezone
    present = Week.containing(now, zone)
    if name is None:
        return present.shifted(-1)
    parts = re.fullmatch(r"(19[7-9][0-9]|2[0-9]{3})-?W([0-9]{1,2})", name.strip().upper())
    if not parts:
        raise InputError(f'"{name}" is not a week. Write it as {present.shifted(-1)}.')
    try:
        week = Week(date.fromisocalendar(int(parts[1]), int(parts[2]), 1), zone)
    except ValueError:
        raise InputError(f"{parts[1]} has no week {parts[2]}.") from None
    if week.monday > present.monday:
        raise InputError(f"{week} has not begun. This week is {present}.")
    if finished and week == present:
        raise InputError(
            f"{week} is not over, so its report cannot be sent yet. The last full week is {week.shifted(-1)}."
        )
    return week


def due_at(week: Week, settings: JobSettings) -> datetime:
    return week.at(7 + get_args(Weekday).index(settings.report_day), settings.report_time)


def next_due(settings: JobSettings, after: datetime) -> Week:
    """The first week whose report falls due later than a moment."""
    week = choose_week(None, settings, after)
    return week if due_at(week, settings) > after else week.shifted(1)


def weeks_due(settings: JobSettings, since: datetime, now: datetime) -> Iterator[Week]:
    week = next_due(settings, since)
    while due_at(week, settings) <= now:
        yield week
        week = week.shifted(1)
