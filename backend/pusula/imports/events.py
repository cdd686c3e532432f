"""Events, from files and from HTTP batches."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from pusula import phrasing
from pusula.engine.spool import Spool
from pusula.errors import ConflictError
from pusula.imports.identity import identify, keep_new
from pusula.imports.names import check_name
from pusula.imports.transaction import Importing, ImportOptions, Report
from pusula.readers.layouts import EVENTS
from pusula.readers.problems import Problem, quoted
from pusula.readers.table import OTHER
from pusula.store import bulk, events, imports, tables
from pusula.times import from_micros, to_micros, utc_now
from pusula.workspace import Workspace

DEFAULT_SOURCE = "default"
_BUILT_IN_TYPES = ("exposure", "impression", "click", "save", "visit")
_READING = ("map", "timezone", "types", "encoding", "decimal", "date_order", "first_position")


@dataclass(frozen=True)
class EventOptions:
    # For rows that name none.
    experiment: str | None = None
    # The file's name for an event type, to ours.
    types: Mapping[str, str] = field(default_factory=dict)
    source: str = DEFAULT_SOURCE


def import_events(workspace: Workspace, paths: Sequence[Path], naming: EventOptions, options: ImportOptions) -> Report:
    with Importing(workspace, "events", options) as importing:
        load = _Load(importing, naming)
        same_names = len({path.name for path in paths}) < len(paths)
        for path in paths:
            reader = importing.reader(EVENTS, str(path) if same_names else path.name)
            for table in importing.read(reader, path):
                load.add(table)
            if path.is_file():
                with path.open("rb") as file:
                    load.digests[hashlib.file_digest(file, "sha256").hexdigest()] = reader.name
        importing.require_rows(load.spool)
        load.store()
        importing.report.notes += load.notes()
        return importing.report


def receive_events(workspace: Workspace, records: Iterable[object], source: str) -> tuple[Report, list[Problem]]:
    """A bad record never costs the others. Its problem's `line` is its index."""
    with Importing(workspace, "events", ImportOptions(skip_bad=True)) as importing:
        load = _Load(importing, EventOptions(source=source))
        table = importing.reader(EVENTS, "HTTP").records(records)
        if table.num_rows:
            load.add(table)
        load.store()
        return importing.report, sorted(importing.bad_rows(), key=lambda problem: problem.line)


class _Load:
    def __init__(self, importing: Importing, naming: EventOptions) -> None:
        for what, name in (("source", naming.source), ("experiment", naming.experiment)):
            if name is not None:
                check_name(what, name)
        self._importing, self._naming = importing, naming
        self.spool: Spool = importing.spool()
        # Each file's name, under the digest of its bytes.
        self.digests: dict[str, str] = {}
        self._types: Counter[str] = Counter()
        self._their_types: set[str] = set()
        self._without_experiment = self._without_variant = 0

    def add(self, table: pa.Table) -> None:
        rows, table = table.num_rows, EVENTS.completed(table)
        columns = {column.name: table[column.name] for column in EVENTS.columns}
        columns["type"] = self._our_types(table["type"])
        columns |= {
            "other": _others(table),
            "line": table["line"],
            "file": pa.repeat(len(self._importing.files) - 1, rows),
        }
        # The identity comes from the file alone, so that a repeat with another --experiment cannot double it.
        table = identify(pa.table(columns), self._naming.source)
        if self._naming.experiment:
            place = table.column_names.index("experiment")
            table = table.set_column(place, "experiment", table["experiment"].fill_null(self._naming.experiment))
        enrolling = table.select(["experiment", "variant"]).filter(
            pc.is_in(table["type"], pa.array(_BUILT_IN_TYPES[:2]))
        )
        named = [pc.is_valid(column) for column in enrolling.columns]
        self._without_variant += pc.sum(pc.and_not(*named), min_count=0).as_py()
        self._without_experiment += pc.sum(pc.and_not(*named[::-1]), min_count=0).as_py()
        self.spool.add(table)

    def store(self) -> None:
        importing, report, naming = self._importing, self._importing.report, self._naming
        settings = {"source": naming.source, "experiment": naming.experiment, "types": dict(naming.types)}
        with importing.transaction({**settings, "digests": list(self.digests)}) as (connection, import_id):
            has_earlier, done = events.any_stored(connection), 0
            for table in self.spool.grouped(["identity"], ["file", "line"]):
                stored = events.known(connection, table["identity"].to_numpy().tolist()) if has_earlier else {}
                new, clashes = keep_new(table, stored)
                for row, known in clashes.items():
                    self._clash(table, row, known)
                added = bulk.insert(connection, tables.events, new, import_id=import_id)
                report.added += added
                report.duplicates += table.num_rows - added - len(clashes)
                if new.num_rows:
                    times = [*pc.min_max(new["timestamp"]).as_py().values(), *(importing.period or ())]
                    importing.period = min(times), max(times)
                done += table.num_rows
                importing.options.progress("Storing", done / self.spool.rows)
            if report.added:
                self._refuse_second_reading(connection, import_id)

    def _refuse_second_reading(self, connection: sa.Connection, import_id: int) -> None:
        """Read another way, a file's rows look new, and every event in it would count twice."""
        ours = imports.get(connection, import_id).options
        for digest, name in self.digests.items():
            for earlier in imports.of_file(connection, digest):
                differs = any(earlier.options.get(option) != ours.get(option) for option in _READING)
                if differs and earlier.options["source"] == ours["source"]:
                    raise ConflictError(
                        f"{name} was read with other options in import {earlier.id}, and its events would count "
                        f"twice. Nothing was stored. First run: pusula imports undo {earlier.id}"
                    )

    def notes(self) -> list[str]:
        kinds = ", ".join(f"{kind} {count:,}" for kind, count in self._types.most_common(12))
        notes = [f"Types read: {kinds}{', and more' if len(self._types) > 12 else ''}."]
        if period := self._importing.period:
            notes.append(f"Added from {' to '.join(phrasing.moment(from_micros(time)) for time in period)}.")
            if period[1] > to_micros(utc_now()):
                notes.append("Some events are in the future, and count only once their time has come.")
        if unused := [theirs for theirs in self._naming.types if theirs not in self._their_types]:
            notes.append(f"No row has the type {phrasing.listing([quoted(name) for name in unused])} given in --type.")
        if self._types.keys().isdisjoint(_BUILT_IN_TYPES):
            notes.append("None of these is a built-in type. Name yours with, for example, --type click=THEIR_NAME.")
        if self._without_experiment:
            notes.append(
                f"{self._without_experiment:,} exposures and impressions name a variant but no experiment, so they "
                "enrol nobody. To mend that, undo this import (pusula imports undo) and pass --experiment KEY."
            )
        if self._without_variant:
            notes.append(
                f"{self._without_variant:,} exposures and impressions name an experiment but no variant, "
                "so they enrol nobody."
            )
        return notes

    def _our_types(self, theirs: pa.ChunkedArray) -> pa.ChunkedArray:
        counts = pc.value_counts(theirs)
        ours = []
        for name, count in zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True):
            self._their_types.add(name)
            mapped = self._naming.types.get(name, name)
            ours.append(mapped.lower() if mapped.lower() in _BUILT_IN_TYPES else mapped)
            self._types[ours[-1]] += count
        return pa.array(ours, pa.string()).take(pc.index_in(theirs, counts.field("values")))

    def _clash(self, table: pa.Table, row: int, known: events.Known) -> None:
        event = table.slice(row, 1).drop_columns(["identity", "part"]).to_pylist()[0]
        file, line = self._importing.files[event.pop("file")], event.pop("line")
        cause = (
            f"the id {quoted(event['event_id'])} already belongs to a {quoted(known.type)} event of user "
            f"{quoted(known.user_id)}. If the ids come from another system, name it with --source."
        )
        content = {**event, "timestamp": from_micros(event["timestamp"]).isoformat()}
        self._importing.problems.add(file, line, "event_id", cause, {k: v for k, v in content.items() if v is not None})


def _others(table: pa.Table) -> pa.ChunkedArray:
    """Each row's other columns as a JSON object, without the empty ones."""
    members = []
    for name in table.column_names:
        if name.startswith(OTHER):
            key, distinct = (
                json.dumps(name.removeprefix(OTHER), ensure_ascii=False),
                pc.unique(table[name]).drop_null(),
            )
            encoded = [f",{key}:{json.dumps(value, ensure_ascii=False)}" for value in distinct.to_pylist()]
            members.append(pa.array(encoded, pa.string()).take(pc.index_in(table[name], distinct)))
    if not members:
        return pa.nulls(table.num_rows, pa.string())
    joined = pc.binary_join_element_wise(*members, "", null_handling="replace")
    wrapped = pc.binary_join_element_wise("{", pc.utf8_slice_codeunits(joined, 1), "}", "")
    return pc.if_else(pc.equal(joined, ""), None, wrapped)
