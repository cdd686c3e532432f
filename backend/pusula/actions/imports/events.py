"""Events, from files and from HTTP batches."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from numpy.typing import NDArray

from pusula import phrasing
from pusula.actions.imports.aliases import EventJoins
from pusula.actions.imports.changed_rows import changed_rows
from pusula.actions.imports.erased_events import ErasedEvents
from pusula.actions.imports.identity import RULES, identify, number_repeats
from pusula.actions.imports.misread import correct_stored
from pusula.actions.imports.names import check_name
from pusula.actions.imports.spool import Spool
from pusula.actions.imports.transaction import Importing, ImportOptions, Report
from pusula.data.readers.layouts import BUILT_IN_TYPES, EVENTS
from pusula.data.readers.placeholders import NO_ANONYMOUS_ID, is_among, without
from pusula.data.readers.problems import LINES_APART, Problem, quoted
from pusula.data.readers.raw import FORMER_POSITION, FORMER_USER, ReadOptions, one_array
from pusula.data.readers.table import packed_others
from pusula.data.sources.source import NO_VALUE_IN
from pusula.data.store import batches, event_keys, events, expiry, imports
from pusula.data.store.batches import Span
from pusula.data.workspace import Workspace
from pusula.errors import ConflictError, InputError
from pusula.times import from_micros, to_micros, utc_now

DEFAULT_SOURCE, UBI_SOURCE = "default", "ubi"
_ENROLLING = pa.array(BUILT_IN_TYPES[:2])
_READING = (
    "map",
    "timezone",
    "types",
    "encoding",
    "decimal",
    "date_order",
    "first_position",
    "columns",
    "delimiter",
    "ignore",
)
_IS_ERASED = "its user has been erased, so it was not stored."
_READ_AS_MISSING = {**NO_VALUE_IN, "anonymous_id": NO_ANONYMOUS_ID}
# A load of this many rows fills the columnar copy as it goes, which spares reading them back from the database.
_COPIED_AT_ONCE = 100_000


@dataclass(frozen=True)
class EventOptions:
    # For rows that name none.
    experiment: str | None = None
    # The file's name for an event type, to ours.
    types: Mapping[str, str] = field(default_factory=dict)
    source: str = DEFAULT_SOURCE


@dataclass(frozen=True)
class Rereading:
    """For a source whose rows come again, and may have changed since."""

    # The imports that hold its events.
    import_ids: Sequence[int]
    # Called before changed rows are left out. If it raises, nothing is stored.
    on_changes: Callable[[], None] = lambda: None
    # Gets the numbers of the stored events that came again, changed or not.
    repeated: list[NDArray[np.int64]] | None = None


def import_events(workspace: Workspace, paths: Sequence[Path], naming: EventOptions, options: ImportOptions) -> Report:
    options = replace(options, read=replace(options.read, types=naming.types))
    with Importing(workspace, "events", options) as importing, ThreadPoolExecutor(1) as helper:
        load = _Load(importing, naming, helper)
        same_names = len({path.name for path in paths}) < len(paths)
        for path in paths:
            reader = importing.reader(EVENTS, str(path) if same_names else path.name)
            for table in importing.read(reader, path):
                load.add(table)
                load.count_no_values(table)
            if path.is_file():
                with path.open("rb") as file:
                    load.digests[hashlib.file_digest(file, "sha256").hexdigest()] = reader.name
        importing.require_rows(load.spool)
        load.store()
        return importing.report


def receive_events(
    workspace: Workspace, records: Sequence[object], source: str, read: ReadOptions | None = None
) -> tuple[Report, list[Problem]]:
    """A bad record never costs the others. Its problem's `line` is its index."""
    options = ImportOptions(read or ReadOptions(), skip_bad=True)
    with Importing(workspace, "events", options, stream=source) as importing:
        importing.problems.sent = dict(enumerate(records))
        table = importing.reader(EVENTS, "HTTP").records(records)
        erased = store_events(importing, [table], EventOptions(source=source))
        problems = [*importing.bad_rows(), *(Problem("HTTP", line, None, _IS_ERASED, "") for line in erased)]
        return importing.report, sorted(problems, key=lambda problem: problem.line)


def store_events(
    importing: Importing,
    tables: Iterable[pa.Table],
    naming: EventOptions,
    rereading: Rereading | None = None,
) -> set[int]:
    """For a stream, in which there may be nothing new. Returns the indexes of erased users' records."""
    load = _Load(importing, naming)
    load.rereading = rereading
    for table in filter(len, tables):
        load.add(table)
    if load.spool.rows or importing.report.first_problems:
        load.store()
    return load.erased_lines


class _Load:
    def __init__(self, importing: Importing, naming: EventOptions, helper: ThreadPoolExecutor | None = None) -> None:
        """A load of files has a `helper`, which hashes one part while the next is read."""
        for what, name in (("source", naming.source), ("experiment", naming.experiment)):
            if name is not None:
                check_name(what, name)
        self._importing, self._naming = importing, naming
        self.spool: Spool = importing.spool()
        self._keys = importing.spool()
        self._joins = EventJoins(importing)
        self._no_values: Counter[tuple[str, str]] = Counter()
        self._repeats_others, self._other_values, self._has_teams = False, 0, False
        # Whether any row was read otherwise by an earlier release, and the stored events that were corrected.
        self._has_former = False
        self._corrected = 0
        self._helper = helper
        self._hashing: Future[None] | None = None
        # The first and last timestamp of the events added.
        self._period: tuple[int, ...] = ()
        # Each file's name, under the digest of its bytes.
        self.digests: dict[str, str] = {}
        # The indexes of the records sent by HTTP that were an erased user's.
        self.erased_lines: set[int] = set()
        self.rereading: Rereading | None = None
        self._types: Counter[str] = Counter()
        self._their_types: set[str] = set()
        self._without_experiment = self._without_variant = 0

    def add(self, table: pa.Table) -> None:
        rows, table = table.num_rows, EVENTS.completed(table)
        self._joins.add(table)
        columns = {c.name: one_array(table[c.name]) for c in EVENTS.columns}
        anonymous = without(columns["anonymous_id"], NO_ANONYMOUS_ID)
        columns["anonymous_id"] = pc.if_else(pc.equal(anonymous, columns["user_id"]), None, anonymous)
        columns["type"] = self._our_types(columns["type"])
        file = np.full(rows, len(self._importing.files) - 1, np.int32)
        # The identity comes from the file alone, so that a repeat with another --experiment cannot double it.
        order = {"file": file, "place": np.arange(self.spool.rows, self.spool.rows + rows)}
        # Each file of a folder counts as one of its own.
        key_order = order | {"file": file.astype(np.int64) << 32 | table["line"].to_numpy() // LINES_APART}
        if self._helper:
            self._await_keys()
            self._hashing = self._helper.submit(self._add_keys, dict(columns), key_order)
        else:
            self._add_keys(columns, key_order)
        enrolling = pc.is_in(columns["type"], _ENROLLING).to_numpy(zero_copy_only=False)
        experiment, variant = (columns[n].is_valid().to_numpy(zero_copy_only=False) for n in ("experiment", "variant"))
        experiment = experiment | bool(self._naming.experiment)
        self._without_experiment += int((enrolling & variant & ~experiment).sum())
        other = table["other"] if "other" in table.column_names else packed_others(table)
        if bare := int((enrolling & experiment & ~variant).sum()):
            # An interleaved list needs no variant.
            self._has_teams = self._has_teams or bool(pc.any(pc.match_substring(other, '"team')).as_py())
            self._without_variant += bare
        if self._helper and columns["item_id"].null_count and other.null_count < rows:
            is_bare = pc.and_(pc.equal(columns["type"], "impression"), columns["item_id"].is_null())
            self._refuse_unread_list(other.filter(is_bare))
        former = {name: table[name] for name in (FORMER_USER, FORMER_POSITION) if name in table.column_names}
        self._has_former |= bool(former)
        self.spool.add(pa.table(columns | former | order | {"other": other, "line": table["line"]}))

    def _refuse_unread_list(self, properties: pa.ChunkedArray) -> None:
        """Of impressions with no item. Counted once, a list of ten would make click-through ten times too high."""
        names = pc.extract_regex(properties, r'"(?P<name>[^"]*)":"\[[^"]*(?:\\"[^"]*)*\]"').drop_null()
        for found in names[:1].to_pylist():
            raise InputError(
                f"{self._importing.files[-1]}: an impression has no item, and a list in {quoted(found['name'])}. If "
                f"that list has its items, pass --map item_id={found['name']}. If not, pass --ignore {found['name']}. "
                "Nothing was stored."
            )

    def count_no_values(self, table: pa.Table) -> None:
        for name, words in _READ_AS_MISSING.items():
            if name not in table.column_names:
                continue
            found = table[name].filter(is_among(table[name], words))
            for word, count in (row.values() for row in pc.value_counts(found).to_pylist()):
                self._no_values[name, word] += count
        if FORMER_USER in table.column_names:
            for word, count in (row.values() for row in pc.value_counts(table[FORMER_USER].drop_null()).to_pylist()):
                self._no_values["user_id", word] += count

    def _add_keys(self, columns: dict[str, pa.Array], order: Mapping[str, object]) -> None:
        self._keys.add(pa.table({**identify(columns, self._naming.source), **order}))

    def _await_keys(self) -> None:
        if self._hashing:
            self._hashing.result()

    def store(self) -> None:
        self._await_keys()
        importing, naming = self._importing, self._naming
        settings = {
            "source": naming.source,
            "experiment": naming.experiment,
            "types": dict(naming.types),
            "rules": RULES,
        }
        is_large = self.spool.rows >= _COPIED_AT_ONCE and not importing.options.dry_run
        with (
            importing.workspace.copy.early_copy(importing.options.read.timezone) if is_large else nullcontext() as copy,
            importing.transaction({**settings, "digests": list(self.digests)}) as (connection, import_id),
        ):
            importing.workspace.refuse_unread_events(connection)
            erased = self._find_erased(connection)
            self._correct_stored(connection, erased)
            if erased:
                self._leave_out(erased)
            if self.rereading and self.rereading.import_ids:
                self._leave_out_changed(connection, self.rereading)
            span = batches.add(connection, import_id, self.spool.rows)
            for new in self._add_events(connection, span, self._claim_keys(connection, span)):
                times = [*pc.min_max(new["timestamp"]).as_py().values(), *self._period]
                self._period = min(times), max(times)
                importing.report.added += new.num_rows
                if copy:
                    copy.add(new, span)
            self._joins.store(connection, span)
            importing.report.notes += [*self._notes(), *self._late_notes(connection)] if self._helper else []
            if importing.report.added and self.digests:
                self._refuse_second_reading(connection, import_id)
            # Another import's events must outlive its undo if they came here too, unless in the very same files.
            is_known = self.digests and all(len(imports.mentioning(connection, each)) > 1 for each in self.digests)
            has_changes = self._joins.new or self._corrected or (erased and erased.has_further_ids)
            importing.must_be_kept = bool(has_changes) or (self._repeats_others and not is_known)

    def _find_erased(self, connection: sa.Connection) -> ErasedEvents | None:
        """None unless some row has an erased id."""
        known = self._importing.erased_ids(connection)
        if known is None:
            return None
        ids = self.spool.distinct("user_id", "anonymous_id")
        erased = ErasedEvents(known, self._importing.workspace.database.keyring, ids, self._joins)
        return erased if erased.until else None

    def _leave_out(self, erased: ErasedEvents) -> None:
        """Afterwards the rows, their keys and their joins are as if the input had lacked those events."""
        importing = self._importing
        rows, joins = importing.spool(), EventJoins(importing)
        places = [np.empty(0, np.int64)]
        for table in map(erased.marked, self.spool):
            gone = table.filter(table["is_erased"])
            places.append(gone["place"].to_numpy())
            self.erased_lines.update(gone["line"].to_pylist() if importing.problems.sent else ())
            if len(kept := table.filter(pc.invert(table["is_erased"])).drop_columns("is_erased")):
                rows.add(kept)
                joins.add(kept)
        left_out = np.concatenate(places)
        importing.report.erased += len(left_out)
        self.spool, self._keys, self._joins = rows, self._keys_without(left_out), joins

    def _leave_out_changed(self, connection: sa.Connection, rereading: Rereading) -> None:
        """They are not kept as repeats, since an undo would then bring back both forms of a row."""
        importing = self._importing
        changed = changed_rows(connection, rereading.import_ids, self.spool, self._keys, importing.spool())
        if not len(changed.places):
            return
        rereading.on_changes()
        rows, start = importing.spool(), 0
        for table in self.spool:
            if len(kept := table.filter(~np.isin(np.arange(start, start + len(table)), changed.places))):
                rows.add(kept)
            start += len(table)
        importing.report.duplicates += len(changed.places)
        importing.report.notes.append(
            f"{phrasing.count(len(changed.places), 'row has', 'rows have')} changed, and a stored event stays as it "
            "is. To store every row as it is now, undo the source's imports."
        )
        self._note_repeated(changed.events)
        self.spool, self._keys = rows, self._keys_without(changed.places)

    def _note_repeated(self, stored: NDArray[np.int64]) -> None:
        if self.rereading and self.rereading.repeated is not None:
            self.rereading.repeated.append(stored)

    def _keys_without(self, left_out: NDArray[np.int64]) -> Spool:
        keys = self._importing.spool()
        for table in self._keys:
            place = table["place"].to_numpy()
            table = table.drop_columns("place").append_column("place", [place - np.searchsorted(left_out, place)])
            if len(kept := table.filter(~np.isin(place, left_out))):
                keys.add(kept)
        return keys

    def _correct_stored(self, connection: sa.Connection, erased: ErasedEvents | None) -> None:
        if not event_keys.any_stored(connection):
            return
        doubtful = self._joins.doubtful_users()
        for table in self.spool if doubtful or self._has_former else ():
            rows = erased.marked(table) if erased else table.append_column("is_erased", pa.repeat(False, len(table)))
            self._corrected += correct_stored(connection, rows, self._naming.source, doubtful)
        if self._corrected:
            corrected = phrasing.count(self._corrected, "stored event")
            self._importing.report.notes.append(f"Corrected {corrected} that lacked the right user or position.")

    def _claim_keys(self, connection: sa.Connection, span: Span) -> Spool:
        """Keys go in in their own order, which keeps the index fast at any size. Returns those already known."""
        known, look_up, done = self._importing.spool(), event_keys.any_stored(connection), 0
        for table in self._keys.grouped(["high", "low"], ["place"]):
            keys = {name: table[name].to_numpy() for name in table.column_names}
            keys |= {"part": number_repeats(keys), "event": keys["place"] + span.start}
            if (found := event_keys.claim(connection, keys, look_up=look_up)).num_rows:
                known.add(found)
            done += table.num_rows
            self._importing.options.progress("Finding repeats", done / self.spool.rows)
        return known

    def _add_events(self, connection: sa.Connection, span: Span, known: Spool) -> Iterator[pa.Table]:
        """Yields the events that were new."""
        later, start = known.grouped(["event"]), span.start
        held = next(later, pa.table({"event": pa.array([], pa.int64())}))
        for table in self.spool:
            stop = start + table.num_rows
            while held.num_rows and held["event"][-1].as_py() < stop and (more := next(later, None)):
                held = pa.concat_tables([held, more])
            cut = int(np.searchsorted(held["event"].to_numpy(), stop))
            repeats, held = held[:cut], held[cut:]
            table = table.append_column("id", pa.array(np.arange(start, stop)))
            if self._naming.experiment:
                named = table["experiment"].fill_null(self._naming.experiment)
                table = table.drop_columns("experiment").append_column("experiment", named)
            repeats = self._with_reused_ids(connection, table, repeats, span) if cut else repeats
            new = events.add(connection, span.import_id, table, repeats)
            if cut:
                self._note_repeated(repeats["holder"].to_numpy())
                clashes = repeats.filter(repeats["clash"])
                holders = repeats.filter(pc.invert(repeats["clash"]))["holder"].to_numpy() // batches.PER_IMPORT
                self._repeats_others |= bool((holders != span.import_id).any())
                self._importing.report.duplicates += cut - clashes.num_rows
                self._set_aside(connection, table.take(clashes["event"].to_numpy() - start), clashes["holder"])
            if new.num_rows:
                yield new
            start = stop
            self._importing.options.progress("Storing", (stop - span.start) / self.spool.rows)

    def _with_reused_ids(self, connection: sa.Connection, table: pa.Table, repeats: pa.Table, span: Span) -> pa.Table:
        """A known id with another item or value is no retry, and so is a `clash` too.

        Another value in a later import may be a correction. It is kept for an undo, and counted for a note.
        """
        start, is_clash = table["id"][0].as_py(), repeats["clash"].to_numpy().copy()
        if self._naming.source == UBI_SOURCE:
            # These ids are our own. A search's hits and its impression events may name the user in different ways.
            is_clash[:] = False
        elif not self._is_known(connection, span):
            rows = table.select(["event_id", "item_id", "value"]).take(repeats["event"].to_numpy() - start)
            doubtful = np.flatnonzero(rows["event_id"].is_valid().to_numpy() & ~is_clash)
            holders = repeats["holder"].to_numpy()[doubtful].tolist()
            held = events.looked_up(
                connection, [each for each in holders if not start <= each < span.stop], "item_id", "value"
            )
            # A source's pulls share an import, and its rows may change between them.
            first = span.start if self.rereading else span.import_id * batches.PER_IMPORT
            here = [each for each in holders if each not in held]
            held |= zip(here, _items_and_values(table.take(pa.array(here, pa.int64()).to_numpy() - start)), strict=True)
            for place, holder, own in zip(doubtful, holders, _items_and_values(rows.take(doubtful)), strict=True):
                is_together = first <= holder < span.stop
                is_clash[place] = own[0] != held[holder][0] or (is_together and own != held[holder])
                self._other_values += not is_clash[place] and own != held[holder]
        return repeats.set_column(repeats.column_names.index("clash"), "clash", pa.array(is_clash))

    def _is_known(self, connection: sa.Connection, span: Span) -> bool:
        """Whether the very same files were imported before, with no row set aside."""
        earlier = (
            [each for each in imports.mentioning(connection, digest) if each.id != span.import_id]
            for digest in self.digests
        )
        return bool(self.digests) and all(found and not any(each.set_aside for each in found) for found in earlier)

    def _refuse_second_reading(self, connection: sa.Connection, import_id: int) -> None:
        """Read another way, a file's rows look new, and every event in it would count twice."""
        ours = imports.get(connection, import_id).options
        for digest, name in self.digests.items():
            for earlier in imports.mentioning(connection, digest):
                # What 0.1.0 read otherwise cannot be corrected. It recorded no rules.
                differs = "rules" not in earlier.options
                differs |= any(earlier.options.get(option) != ours.get(option) for option in _READING)
                if differs and earlier.options["source"] == ours["source"]:
                    raise ConflictError(
                        f"{name} was read in another way in import {earlier.id}, and its events would count "
                        f"twice. Nothing was stored. First undo import {earlier.id}."
                    )

    def _notes(self) -> list[str]:
        kinds = ", ".join(f"{kind} {count:,}" for kind, count in self._types.most_common(12))
        notes = [f"Types read: {kinds}{', and more' if len(self._types) > 12 else ''}."]
        if period := self._period:
            notes.append(f"Added from {' to '.join(phrasing.moment(from_micros(time)) for time in period)}.")
            if period[1] > to_micros(utc_now()):
                notes.append("Some events are in the future, and count only once their time has come.")
        if self._joins.new:
            pairs = phrasing.count(self._joins.new, "new pair")
            notes.append(
                f"Read {pairs} of an anonymous id and a user. An id seen with only one user is joined to them."
            )
        if self._other_values:
            notes.append(
                f"{phrasing.count(self._other_values, 'row has', 'rows have')} a stored event's id and another value."
            )
        if self._repeats_others and not self._corrected:
            notes.append(
                "A stored event is never changed. If these rows correct earlier ones, undo the import that added "
                "those, and these take their place."
            )
        for (name, word), count in self._no_values.items():
            rows = f"{phrasing.count(count, 'row has', 'rows have')} the {name} {quoted(word)}"
            instead = (
                " The anonymous id stands in for it; a row with none counts for no one." if name == "user_id" else ""
            )
            notes.append(f"{rows}, which is read as missing.{instead}")
        if unused := [theirs for theirs in self._naming.types if theirs not in self._their_types]:
            notes.append(f"No row has the type {phrasing.listing([quoted(name) for name in unused])} given in --type.")
        if self._types.keys().isdisjoint(BUILT_IN_TYPES):
            notes.append("None of these is a built-in type. Name yours with, for example, --type click=THEIR_NAME.")
        if self._without_experiment:
            notes.append(
                f"{self._without_experiment:,} exposures and impressions name a variant but no experiment, so they "
                "enrol nobody. To fix that, undo this import and pass --experiment KEY."
            )
        if self._without_variant and not self._has_teams:
            notes.append(
                f"{self._without_variant:,} exposures and impressions name an experiment but no variant, "
                "so they enrol nobody in an A/B test."
            )
        return notes

    def _late_notes(self, connection: sa.Connection) -> list[str]:
        if not self._period or not expiry.within(expiry.lost_days(connection), self._period[0], self._period[1] + 1):
            return []
        return [
            "Some days of this period have expired. Their events count only once the whole day is imported again, "
            "with its events of every type."
        ]

    def _our_types(self, theirs: pa.Array) -> pa.Array:
        counts = pc.value_counts(theirs)
        ours = []
        for name, count in zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True):
            self._their_types.add(name)
            mapped = self._naming.types.get(name, name)
            ours.append(mapped.lower() if mapped.lower() in BUILT_IN_TYPES else mapped)
            self._types[ours[-1]] += count
        return pa.array(ours, pa.string()).take(pc.index_in(theirs, counts.field("values")))

    def _set_aside(self, connection: sa.Connection, clashing: pa.Table, holders: pa.ChunkedArray) -> None:
        stored = events.looked_up(connection, holders.to_pylist(), "user_id", "type", "item_id", "value")
        shown = clashing.select([*(column.name for column in EVENTS.columns), "other", "file", "line"])
        for event, holder in zip(shown.to_pylist(), holders.to_pylist(), strict=True):
            file, line = self._importing.files[event.pop("file")], event.pop("line")
            user_id, kind, *rest = stored[holder]
            whose = f"of user {quoted(user_id)}"
            if (user_id, kind) == (event["user_id"], event["type"]):
                whose = "with another item" if rest[0] != event["item_id"] else "with another value"
            cause = (
                f"the id {quoted(event['event_id'])} already belongs to a {quoted(kind)} event {whose}. "
                "If the ids come from another system, name it with --source."
            )
            event["timestamp"] = from_micros(event["timestamp"]).isoformat()
            self._importing.problems.add(
                file, line, "event_id", cause, {k: v for k, v in event.items() if v is not None}
            )


def _items_and_values(table: pa.Table) -> Iterator[tuple[object, object]]:
    return zip(table["item_id"].to_pylist(), table["value"].to_pylist(), strict=True)
