"""Day summaries, kept as files. They belong to no experiment, and only days that changed are built again."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pusula.background import Backlog, each_of
from pusula.data.engine.days.attribution import LOOK_BACK, summarise_others
from pusula.data.engine.days.memory import Memory, SummaryRows, in_memory
from pusula.data.engine.days.showings import summarise_showings
from pusula.data.sources import cache
from pusula.data.sources.aliases import by_owner
from pusula.data.sources.pieces import by_day
from pusula.data.sources.snapshot import Snapshot
from pusula.data.sources.source import CLOCK_SKEW, PARTS, Day, Part, days_within
from pusula.data.sources.sql import Session, day_of, digest_of, drop, one_row, parquet, sent, user_key
from pusula.digests import hashed
from pusula.times import DAY

# Raise it whenever a summary's query changes.
_RULES = 5
_FOLDER = "summaries"
_EVENTS_AT_ONCE = 700_000
# Experiments that end at different times of one day each need that day cut short in their own way.
_VERSIONS_KEPT = 4
# Of more events than this, too few summaries fit in memory to save time, and the queries need the room.
_MOST_EVENTS_HELD = 40_000_000


@dataclass(frozen=True)
class Summaries:
    """Whole days. Nothing in them comes from an event at or after the `end` that they were made for."""

    showings: SummaryRows
    others: SummaryRows


def summarise(snapshot: Snapshot, start: int, end: int, owners: str | None, memory: Memory | None) -> Summaries:
    """With a `memory`, they are read into it, unless it has them already."""
    source = snapshot.source
    session = snapshot.session

    def showings(since: int, until: int) -> str:
        return summarise_showings(session, source.events("impressions", since, min(until, end)))

    def others(since: int, until: int) -> str:
        shown = source.events("impressions", since - LOOK_BACK, min(until + CLOCK_SKEW, end))
        acted = source.events("others", since, min(until, end))
        return summarise_others(session, by_owner(acted, owners), by_owner(shown, owners))

    first = start // DAY * DAY
    if snapshot.cache is None:
        return Summaries(SummaryRows(showings(first, end)), SummaryRows(others(first, end)))
    events = sum(day.events for part in PARTS for day in days_within(source.days(part), first, end).values())
    shelf = _Shelf(snapshot.cache / _FOLDER, snapshot, memory if events <= _MOST_EVENTS_HELD else None)
    shown, acted = (_states(snapshot, part, first - LOOK_BACK, end) for part in ("impressions", "others"))
    # The day before the first is summarised too where its ids are needed below.
    wanted = {day: state for day, state in shown.items() if owners or day * DAY >= first}
    lists = shelf.days("showings", wanted, showings)
    across = _ties_across_ids(session, lists.sql, source.events("others", first, end), owners) if owners else {}

    def context(day: int) -> object:
        """What the day's ties rest on, beside its own events. It reads the next day for a minute at most."""
        after = source.days("impressions").get(day + 1) if day + 1 in shown else None
        cut = shown[day + 1] if after and end < (day + 1) * DAY + CLOCK_SKEW else None
        return shown.get(day - 1), shown.get(day), after.opening_digest if after else 0, cut, across.get(day)

    states = {day: (state, context(day)) for day, state in acted.items() if day * DAY >= first}
    return Summaries(lists, shelf.days("others", states, others))


def forget_users(session: Session, folder: Path, ids: Collection[str]) -> None:
    """Remove every summary that has one of the ids. The caller holds the cache's lock."""
    listed = sent(session, "erased", pa.table({"id": pa.array(list(ids), pa.string())}))
    keys = session.sql(f"SELECT {user_key('id')} FROM {listed}").to_arrow_table()[0]
    for path in (folder / _FOLDER).glob("*"):
        if not cache.is_intact(path) or pc.any(pc.is_in(pq.ParquetFile(path).read(["user_key"])[0], keys)).as_py():
            path.unlink()


def forget_days(folder: Path, before: int) -> None:
    """The first day that stays goes too, since its ties reach into the day before. The caller holds the lock."""
    kept = (folder / _FOLDER).glob("*.parquet")
    cache.discard(*(path for path in kept if int(path.name.split(".")[1]) <= before))


def _states(snapshot: Snapshot, part: Part, start: int, end: int) -> dict[int, object]:
    """For each day, what identifies its events before `end`. A running experiment's end moves all the time."""

    def state(number: int, day: Day) -> object:
        if day.latest < end:
            return day.digest, day.events
        before = snapshot.source.events(part, number * DAY, end)
        return day.digest, one_row(snapshot.session, f"SELECT count(*) FROM {before}")[0]

    return {number: state(number, day) for number, day in days_within(snapshot.source.days(part), start, end).items()}


def _ties_across_ids(session: Session, showings: str, others: str, owners: str) -> dict[int, int]:
    """For each day, a digest of the pairs of one user's ids of which one acted while the other was shown something.

    Joins change a day's ties only through these, so a new join leaves every other day as it is.
    """

    def active(rows: str) -> str:
        return f"""(
            SELECT DISTINCT user_key, id_key, {day_of("timestamp")} AS day FROM {by_owner(rows, owners)}
            WHERE user_key IN (SELECT owner_key FROM {owners})
        )"""

    return dict(
        session.sql(f"""
            SELECT day, {digest_of("acting", "shown")} FROM (
                SELECT DISTINCT a.day, a.id_key AS acting, s.id_key AS shown
                FROM {active(others)} a JOIN {active(showings)} s
                  ON a.user_key = s.user_key AND a.id_key <> s.id_key AND s.day BETWEEN a.day - 1 AND a.day + 1
            ) GROUP BY 1
        """).fetchall()
    )


class _Shelf:
    """Files named kind.day.version.checksum.parquet, where the version is a digest of all that the file rests on."""

    def __init__(self, folder: Path, snapshot: Snapshot, memory: Memory | None) -> None:
        self._folder = folder
        self._snapshot = snapshot
        self._memory = memory
        self._files: dict[str, list[Path]] = {}
        for path in folder.glob("*"):
            if path.suffix != ".parquet":
                cache.discard(path)
            self._files.setdefault(".".join(path.name.split(".")[:2]), []).append(path)

    def days(self, kind: str, states: Mapping[int, object], build: Callable[[int, int], str]) -> SummaryRows:
        """The days in `states`. `build` gives a table for a period."""
        session = self._snapshot.session
        versions = {day: hashed((cache.FORMAT, _RULES, s)) for day, s in states.items()}
        found = each_of(lambda day: self._find(f"{kind}.{day}", versions[day]), list(versions))
        paths = {day: path for day, path in zip(versions, found, strict=True) if path}

        def keep(run: list[int], rows: pa.Table) -> None:
            rows, places = by_day(rows)
            for day in run:
                paths[day] = self._put(f"{kind}.{day}", versions[day], rows[places.get(day, slice(0))])

        with closing(Backlog()) as writing:
            for run in list(self._runs(list(versions), paths)):
                made = build(run[0] * DAY, (run[-1] + 1) * DAY)
                writing.add(partial(keep, run, session.sql(f"FROM {made}").to_arrow_table()))
                drop(session, made)
            writing.finish()
        if not versions:
            return SummaryRows(build(0, 0))
        files = [paths[day] for day in versions]
        return SummaryRows(parquet(files)) if self._memory is None else in_memory(session, files, self._memory)

    def _find(self, subject: str, version: str) -> Path | None:
        held = self._memory or {}
        for path in self._files.get(subject, ()):
            if path.name.startswith(f"{subject}.{version}.") and (path in held or cache.is_intact(path)):
                os.utime(path)
                return path
        return None

    def _put(self, subject: str, version: str, rows: pa.Table) -> Path:
        with suppress(FileNotFoundError):
            by_last_use = sorted(self._files.get(subject, ()), key=lambda path: -path.stat().st_mtime_ns)
            damaged = (path for path in by_last_use if path.name.startswith(f"{subject}.{version}."))
            cache.discard(*damaged, *by_last_use[_VERSIONS_KEPT - 1 :])
        return cache.write(self._folder, f"{subject}.{version}", rows)

    def _runs(self, days: list[int], built: Collection[int]) -> Iterator[list[int]]:
        """The days to build, several quiet ones at a time."""
        sizes = [self._snapshot.source.days(part) for part in ("impressions", "others")]
        run: list[int] = []
        events = 0
        for day in days:
            size = sum(each[day].events for each in sizes if day in each)
            if run and (day in built or events + size > _EVENTS_AT_ONCE):
                yield run
                run = []
                events = 0
            if day not in built:
                run = [*run, day]
                events = events + size
        if run:
            yield run
