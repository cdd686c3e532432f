"""What every import shares: reading, rows set aside, one transaction, and the report."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.imports.spool import Spool
from pusula.data.readers.layouts import Layout
from pusula.data.readers.problems import Problem, Problems
from pusula.data.readers.raw import ReadOptions
from pusula.data.readers.table import Reader
from pusula.data.store import bulk, erased_ids, erasure, imports, inbox, tables
from pusula.data.store.erased_ids import ErasedIds
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.times import utc_now

_ADVICE = "Nothing was stored. Fix the file, or pass --skip-bad to set bad rows aside."
_PROBLEM_COLUMNS = ("file", "line", "column_name", "cause", "content")
_PROBLEM_SCHEMA = pa.schema((name, pa.int64() if name == "line" else pa.string()) for name in _PROBLEM_COLUMNS)
_RECORDED = ("timezone", "encoding", "decimal", "date_order", "sheet", "first_position", "delimiter", "ranks")
_PROBLEMS_AT_ONCE = 10_000


@dataclass(frozen=True)
class ImportOptions:
    read: ReadOptions = field(default_factory=ReadOptions)
    dry_run: bool = False
    skip_bad: bool = False
    # Told the current step, and the share of it that is done.
    progress: Callable[[str, float], None] = lambda step, share: None


@dataclass
class Report:
    kind: str
    dry_run: bool
    # None when nothing was recorded: a dry run, or a repeat with no rows to set aside.
    import_id: int | None = None
    added: int = 0
    duplicates: int = 0
    set_aside: int = 0
    # What now holds the content, such as "october@2".
    versions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    first_problems: list[Problem] = field(default_factory=list)
    # Rows that were left out because their user has been erased.
    erased: int = 0

    def describe(self) -> str:
        unit = {"events": "event", "users": "attribute value", "labels": "label"}.get(self.kind, "row")
        text = f"{'Dry run: would add' if self.dry_run else 'Added'} {phrasing.count(self.added, unit)}"
        text += f"; {self.duplicates:,} already stored or repeated" if self.duplicates else ""
        text += f" ({phrasing.some(self.versions, 4)})." if self.versions else "."
        return " ".join([text, *self.erasure_notes()])

    def erasure_notes(self) -> list[str]:
        return [f"Left out {phrasing.count(self.erased, 'row')} of erased users."] if self.erased else []


class Importing:
    """One import. Files are read and checked into spools first, so the database is held only to store."""

    def __init__(
        self,
        workspace: Workspace,
        kind: str,
        options: ImportOptions,
        stream: str | None = None,
        token: str | None = None,
    ) -> None:
        """What arrives over HTTP names its `stream`, and joins that stream's import of the day.

        A batch from the inbox has a `token`. If that was stored before, the transaction raises AlreadyStoredError.
        """
        self.token = token
        self.workspace, self.options, self.stream = workspace, options, stream
        self.report = Report(kind, options.dry_run)
        self.problems = Problems(self.set_aside if options.skip_bad else None, advice=_ADVICE)
        self.files: list[str] = []
        # Set by an import that is worth recording even if it adds no row.
        self.must_be_kept = False
        self.readers: list[Reader] = []
        self._resources = ExitStack()
        self._bad_rows = self.spool()
        self._recent: list[Problem] = []
        self._digest = hashlib.sha256()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def spool(self) -> Spool:
        return self._resources.enter_context(Spool(self.workspace.scratch))

    def reader(self, layout: Layout, name: str) -> Reader:
        self.files.append(name)
        self.readers.append(Reader(layout, name, self.options.read, self.problems))
        return self.readers[-1]

    def read(self, reader: Reader, path: Path) -> Iterator[pa.Table]:
        return reader.file(path, lambda share: self.options.progress(f"Reading {reader.name}", share))

    def load(self, layout: Layout, path: Path) -> tuple[Reader, Spool]:
        reader, spool = self.reader(layout, path.name), self.spool()
        for table in self.read(reader, path):
            spool.add(table)
        self.require_rows(spool)
        return reader, spool

    def require_rows(self, spool: Spool) -> None:
        if spool.rows:
            return
        if not self.report.first_problems:
            raise InputError(f"{', '.join(self.files)} has no rows.")
        first = self.report.first_problems[0]
        raise InputError(
            f"Every row is bad, so nothing was stored. The first: {first.file}, "
            f"{self.problems.place(first.file, first.line)}: {first.cause}"
        )

    @contextmanager
    def transaction(self, settings: dict[str, Any], lock: str | None = None) -> Iterator[tuple[sa.Connection, int]]:
        """Yields the connection and the import's id. The block adds rows, and counts and notes to the report."""
        self.problems.check()
        report, read = self.report, self.options.read
        if read.shared:
            read.require_renames_applied()
        for name in sorted(read.ignored - read.passed_over):
            raise InputError(f'There is no column "{name}" to leave unread. Nothing was stored.')
        report.notes += [note for reader in self.readers for note in reader.notes]
        settings = {"map": dict(read.renames), **{name: getattr(read, name) for name in _RECORDED}, **settings}
        settings |= {"columns": ",".join(read.columns) or None, "ignore": sorted(read.ignored) or None}
        settings |= {"grade": dict(read.grades)} if read.grades else {}
        with self.workspace.database.write(lock) as connection:
            if self.token:
                inbox.mark_stored(connection, self.token, utc_now())
            import_id = imports.begin(connection, report.kind, self.files, settings, utc_now(), self.stream)
            yield connection, import_id
            self.problems.check()
            self._flush()
            bad_rows = self._storable_bad_rows(connection)
            report.set_aside = bad_rows.rows
            digest = self._digest.hexdigest()
            repeated = imports.with_digest(connection, report.kind, digest) if report.set_aside else None
            if report.dry_run or not (report.added or self.must_be_kept or (report.set_aside and not repeated)):
                connection.rollback()
                report.import_id = None if report.dry_run else repeated
                return
            for rows in bad_rows:
                bulk.insert(connection, tables.set_aside_rows, rows, import_id=import_id)
            bad_digest = digest if report.set_aside else None
            counts = report.added, report.duplicates, report.set_aside
            imports.count(connection, import_id, *counts, bad_digest, utc_now())
            if not self.stream:
                imports.set_notes(connection, import_id, [*report.erasure_notes(), *report.notes])
            report.import_id = import_id

    def erased_ids(self, connection: sa.Connection) -> ErasedIds | None:
        """Ask within the transaction, which no erasure can overlap."""
        return erased_ids.opened(connection, self.workspace.database.keyring)

    def _storable_bad_rows(self, connection: sa.Connection) -> Spool:
        """Those that name no erased user."""
        erased = self.erased_ids(connection) if self._bad_rows.rows else None
        if erased is None:
            return self._bad_rows
        kept = self.spool()
        for rows in self._bad_rows:
            fields = list(map(erasure.fields_of, rows["content"].to_pylist()))
            theirs = erased.find(set().union(*fields)).keys()
            kept.add(rows.filter([theirs.isdisjoint(each) for each in fields]))
        self.report.erased += self._bad_rows.rows - kept.rows
        return kept

    def set_aside(self, problem: Problem) -> None:
        self._digest.update(repr(problem).encode())
        self._recent.append(problem)
        if len(self.report.first_problems) < 3:
            self.report.first_problems.append(problem)
        if len(self._recent) >= _PROBLEMS_AT_ONCE:
            self._flush()

    def _flush(self) -> None:
        if self._recent:
            columns = zip(*(vars(problem).values() for problem in self._recent), strict=True)
            self._bad_rows.add(pa.table([list(cells) for cells in columns], schema=_PROBLEM_SCHEMA))
            self._recent = []

    def bad_rows(self) -> Iterator[Problem]:
        self._flush()
        return (Problem(*row.values()) for table in self._bad_rows for row in table.to_pylist())
