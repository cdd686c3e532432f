"""One pull of a SQL source: which rows it reads, and how they are kept from counting twice."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from numpy.typing import NDArray

from pusula import phrasing
from pusula.actions.imports.events import EventOptions, Rereading, store_events
from pusula.actions.imports.spool import Spool
from pusula.actions.imports.sql import cursors
from pusula.actions.imports.sql import overlap as sql_overlap
from pusula.actions.imports.sql.connection import SourceQuery
from pusula.actions.imports.sql.counts import as_given, count_rows, in_changed_ranges
from pusula.actions.imports.sql.rows import STRAY_ROWS, SourceRows, cursor_among, read_options
from pusula.actions.imports.transaction import Importing, ImportOptions, Report
from pusula.data.readers.problems import Problem, Problems
from pusula.data.store import expiry, imports
from pusula.data.store.sql_sources import SqlSource
from pusula.data.workspace import Workspace
from pusula.digests import hashed
from pusula.errors import ConflictError
from pusula.times import DAY

_BAD_ROWS_REMEMBERED = 20_000
# Unless a count is quick, the next one waits this many times as long as it took.
_COUNT_REST, _QUICK = 100, timedelta(seconds=5)


class PartlyReadError(Exception):
    """A row looks changed. But it may be a further one, beside a row of the same time that was not read."""


class Pull:
    """`progress` is to be saved once `run` has returned."""

    def __init__(
        self, workspace: Workspace, source: SqlSource, query: SourceQuery, now: datetime, *, from_start: bool
    ) -> None:
        self._workspace = workspace
        self._definition = source.definition
        self._query = query
        self._now = now
        self._from_start = from_start
        self._cursor: sa.ColumnClause[Any] = sa.column(cursor_among(query.columns, source.definition.cursor))
        self.progress = source.progress
        with workspace.database.read() as connection:
            self._stored = sql_overlap.stored_imports(connection)
            self._lost_days = expiry.lost_days(connection)
            undone = imports.undone_count(connection, self._name)
        if from_start or undone != self.progress.undone:
            is_compared = self.progress.is_compared and not self.progress.floor
            self.progress = replace(self.progress, counts=None, bad_rows=[], undone=undone, is_compared=is_compared)

    @property
    def _name(self) -> str:
        return self.progress.stored_as or self._definition.name

    @property
    def _imports(self) -> list[int]:
        return self._stored.get(self._name, [])

    def run(self, *, whole_moments: bool = False) -> Report:
        """With `whole_moments`, all rows of a timestamp are read if one is. Without, it may raise PartlyReadError."""
        if not self._imports:
            self.progress = replace(self.progress, floor=None, stored_as=None)
        elif not self.progress.is_compared:
            self._compare()
        options = ImportOptions(read_options(self._definition), skip_bad=True)
        with Importing(self._workspace, "events", options) as importing:
            bad_rows = _BadRows(importing, self.progress.bad_rows if self._imports else [])
            reading = SourceRows(self._query, self._definition, importing, self._now)
            wanted = self._wanted()
            is_whole = wanted is sa.true() or reading.time_column == self._cursor.name
            if whole_moments and not is_whole:
                wanted, is_whole = self._at_same_times(wanted, reading.time_column), True
            rows = reading.read(self._above_floor(wanted), had_positions=self.progress.has_positions)
            # Storing may take long, and the source's tables must not stay locked for it.
            self._query.close()
            if bad_rows.new > (STRAY_ROWS if self._imports else 0):
                importing.require_rows(rows)
            if not self._imports:
                self._join_earlier_source(rows)
            progress = cursors.advanced(self.progress, reading.greatest, self._cursor.name)
            self._store(importing, rows, Rereading(self._imports, partial(_require, is_whole)))
        report = importing.report
        is_stuck = bool(bad_rows.met) and not report.added
        self.progress = replace(
            progress,
            is_compared=True,
            has_positions=progress.has_positions or reading.has_positions,
            bad_rows=list(dict.fromkeys([*bad_rows.met, *progress.bad_rows]))[:_BAD_ROWS_REMEMBERED],
            bad_in_a_row=progress.bad_in_a_row + report.set_aside if is_stuck else 0,
        )
        return report

    def _wanted(self) -> sa.ColumnElement[bool]:
        """The overlap, the ranges whose counts changed, and any row with no value in the cursor.

        Counting comes first, so a row that arrives during the pull changes the next count.
        """
        cursor, before = self._cursor, self.progress
        changed = []
        if before.counts is None or before.next_count is None or self._now >= before.next_count:
            began = time.monotonic()
            ranges = count_rows(self._query, cursor)
            took = timedelta(seconds=time.monotonic() - began)
            next_count = self._now + _COUNT_REST * took if took > _QUICK else None
            self.progress = replace(before, counts=[each.digest for each in ranges], next_count=next_count)
            changed = in_changed_ranges(cursor, ranges, set(before.counts or ()))
        since = cursors.starting_value(before, self._definition.overlap, self._now)
        if since is None or before.counts is None:
            return sa.true()
        return sa.or_(cursor >= as_given(since), cursor.is_(None), *changed)

    def _at_same_times(self, wanted: sa.ColumnElement[bool], time_column: str | None) -> sa.ColumnElement[bool]:
        if time_column is None:
            return sa.true()
        moment: sa.ColumnClause[Any] = sa.column(time_column)
        return wanted | moment.in_(self._query.select(moment).where(wanted).correlate(None))

    def _above_floor(self, wanted: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
        floor = self.progress.floor
        return wanted & (self._cursor > as_given(cursors.value(floor, self.progress.kind))) if floor else wanted

    def _compare(self) -> None:
        """Read the earlier rows again. If they now look different, only later ones will be pulled."""
        cursor, position = self._cursor, self.progress.position
        last = as_given(position and cursors.value(position, self.progress.kind))
        with self._trial() as trial:
            earlier = self._read(trial, sa.true() if position is None else (cursor <= last) | cursor.is_(None))
            is_different = self._would_count_twice(earlier)
            if is_different and (position is None or self._from_start):
                raise self._refusal()
            # A new query may have moved the cursor's own values, and stored rows then pass for later ones.
            may_have_moved = position is not None and (is_different or not earlier.rows)
            if may_have_moved and self._mostly_stored(self._read(trial, cursor > last), self._imports):
                raise self._refusal()
        self.progress = replace(self.progress, floor=position if is_different else None)

    def _read(self, trial: Importing, condition: sa.ColumnElement[bool]) -> Spool:
        reading = SourceRows(self._query, self._definition, trial, self._now)
        return reading.read(condition, had_positions=self.progress.has_positions)

    def _join_earlier_source(self, rows: Spool) -> None:
        """Events are compared only within one source. So the same rows under a new name are stored under the old."""
        earlier = next((name for name, ids in self._stored.items() if self._mostly_stored(rows, ids)), None)
        self.progress = replace(self.progress, stored_as=earlier)
        if earlier and self._would_count_twice(rows):
            raise self._refusal()

    def _mostly_stored(self, rows: Spool, import_ids: Sequence[int]) -> bool:
        with self._workspace.database.read() as connection:
            return sql_overlap.mostly_stored(connection, import_ids, rows, self._definition.types)

    def _would_count_twice(self, rows: Spool) -> bool:
        """If some rows look new while some stored events are missing, they may be the same ones."""
        repeated: list[NDArray[np.int64]] = []
        with self._trial() as trial:
            self._store(trial, rows, Rereading(self._imports, repeated=repeated))
        if not trial.report.added:
            return False
        with self._workspace.database.read() as connection:
            return sql_overlap.lacks_stored_events(connection, self._imports, rows, repeated)

    def _trial(self) -> Importing:
        options = ImportOptions(read_options(self._definition), skip_bad=True, dry_run=True)
        trial = Importing(self._workspace, "events", options)
        trial.files.append(self._definition.name)
        return trial

    def _store(self, importing: Importing, rows: Spool, rereading: Rereading) -> None:
        importing.stream = sql_overlap.stream_of(self._name)
        naming = EventOptions(self._definition.experiment, self._definition.types, self._name)
        store_events(importing, self._unexpired(rows), naming, rereading)

    def _unexpired(self, rows: Spool) -> Iterator[pa.Table]:
        """Reading a day again must not bring back its expired events, unless that was asked for."""
        lost = self._lost_days if self._imports and not self._from_start else []
        return (table.filter(~np.isin(table["timestamp"].to_numpy() // DAY, lost)) for table in rows)

    def _refusal(self) -> ConflictError:
        return ConflictError(
            f"Its rows differ from the events that {self._name} has stored, so they could count twice. "
            f"First {undoing(self._imports)}, or add a source of another name whose query gives only later rows."
        )


def _require(is_whole: bool) -> None:
    if not is_whole:
        raise PartlyReadError


def undoing(import_ids: Sequence[int]) -> str:
    return f"undo its imports ({phrasing.some(list(map(str, import_ids)))})"


class _BadRows:
    """Sets each bad row aside once, though later pulls read it again."""

    def __init__(self, importing: Importing, known: Sequence[str]) -> None:
        self._importing = importing
        self._known = set(known)
        # Digests of this pull's bad rows.
        self.met: list[str] = []
        self.new = 0
        importing.problems = Problems(self._add)

    def _add(self, problem: Problem) -> None:
        digest = hashed((problem.cause, problem.content), 16)
        self.met.append(digest)
        if digest not in self._known:
            self.new += 1
            self._importing.set_aside(problem)
