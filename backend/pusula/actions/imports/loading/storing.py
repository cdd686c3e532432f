"""Store a load's events in one transaction."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.imports.changed_rows import changed_rows
from pusula.actions.imports.erased_events import ErasedEvents
from pusula.actions.imports.identity import RULES
from pusula.actions.imports.loading.known_files import refuse_second_reading, were_imported
from pusula.actions.imports.loading.options import Rereading
from pusula.actions.imports.loading.reused_ids import ReusedIds
from pusula.actions.imports.loading.rows import EventRows
from pusula.actions.imports.misread import correct_stored
from pusula.actions.imports.spool import Spool
from pusula.data.store import batches, event_keys, events, expiry
from pusula.data.store.batches import Span

# A load of this many rows fills the columnar copy as it goes, which spares reading them back from the database.
_COPIED_AT_ONCE = 100_000


@dataclass
class StoredEvents:
    """What storing found, beyond the counts of the report."""

    # The first and last timestamp of the events added.
    period: tuple[int, ...] = ()
    has_expired_days: bool = False
    # Stored events that an earlier release had read otherwise.
    corrected: int = 0
    new_joins: int = 0
    # Whether another import holds some of the events.
    repeats_others: bool = False
    # See ReusedIds.
    other_values: int = 0


def store(
    rows: EventRows, rereading: Rereading | None = None, notes: Callable[[StoredEvents], list[str]] | None = None
) -> None:
    """Store the rows that are new, and count them in the import's report. `notes` words what was found."""
    importing = rows.importing
    workspace = importing.workspace
    stored = StoredEvents()
    is_large = rows.spool.rows >= _COPIED_AT_ONCE and not importing.options.dry_run
    with (
        workspace.copy.early_copy(importing.options.read.timezone) if is_large else nullcontext() as copy,
        importing.transaction(_settings(rows)) as (connection, import_id),
    ):
        # What waited was acknowledged before the home had a lake.
        if not importing.token:
            workspace.refuse_unread_events(connection)
        erased = _find_erased(connection, rows)
        if erased:
            erased.remember_further_ids(workspace.database.keyring)
        stored.corrected = _correct_stored(connection, rows, erased)
        if erased:
            rows.leave_out_erased(erased)
        if rereading and rereading.import_ids:
            _leave_out_changed(connection, rows, rereading)
        span = batches.add(connection, import_id, rows.spool.rows)
        if copy:
            copy.begin(rows.numbered(span.start), span)
        for part, new in _add_events(connection, rows, span, rereading, stored):
            if copy and len(new) < len(part):
                copy.narrow(part, new)
        rows.joins.store(connection, span)
        stored.new_joins = rows.joins.new
        if notes:
            stored.has_expired_days = _has_expired_days(connection, stored.period)
            importing.report.notes += notes(stored)
        if importing.report.added:
            refuse_second_reading(connection, import_id, rows.digests)
        # Another import's events must outlive its undo if they came here too, unless in the very same files.
        is_heir = stored.repeats_others and not were_imported(connection, import_id, rows.digests)
        importing.must_be_kept = bool(stored.new_joins or stored.corrected or (erased and erased.further) or is_heir)


def count_without_storing(rows: EventRows) -> None:
    """Fill in the report from the database as it stands, with no need of its write lock."""
    importing = rows.importing
    with importing.workspace.database.read() as connection:
        importing.workspace.refuse_unread_events(connection)
        if erased := _find_erased(connection, rows):
            rows.leave_out_erased(erased)
        for keys in rows.sorted_keys(first_event=0):
            new = int((event_keys.holders(connection, keys) == keys["event"]).sum())
            importing.report.added += new
            importing.report.duplicates += len(keys["event"]) - new


def _settings(rows: EventRows) -> dict[str, object]:
    return {
        "source": rows.naming.source,
        "experiment": rows.naming.experiment,
        "types": dict(rows.naming.types),
        "rules": RULES,
        "digests": list(rows.digests),
    }


def _find_erased(connection: sa.Connection, rows: EventRows) -> ErasedEvents | None:
    """None unless some row has an erased id."""
    known = rows.importing.erased_ids(connection)
    if known is None:
        return None
    erased = ErasedEvents(known, rows.spool.distinct("user_id", "anonymous_id"), rows.joins)
    return erased if erased.until else None


def _correct_stored(connection: sa.Connection, rows: EventRows, erased: ErasedEvents | None) -> int:
    if not event_keys.any_stored(connection):
        return 0
    doubtful = rows.joins.doubtful_users()
    corrected = 0
    for table in rows.spool if doubtful or rows.has_former else ():
        marked = erased.marked(table) if erased else table.append_column("is_erased", pa.repeat(False, len(table)))
        corrected += correct_stored(connection, marked, rows.naming.source, doubtful)
    if corrected:
        events_text = phrasing.count(corrected, "stored event")
        rows.importing.report.notes.append(f"Corrected {events_text} that lacked the right user or position.")
    return corrected


def _leave_out_changed(connection: sa.Connection, rows: EventRows, rereading: Rereading) -> None:
    """They are not kept as repeats, since an undo would then bring back both forms of a row."""
    report = rows.importing.report
    changed = changed_rows(connection, rereading.import_ids, rows.spool, rows.keys, rows.importing.spool())
    if not len(changed.places):
        return
    rereading.on_changes()
    rows.leave_out(changed.places)
    report.duplicates += len(changed.places)
    report.notes.append(
        f"{phrasing.count(len(changed.places), 'row has', 'rows have')} changed, and a stored event stays as it "
        "is. To store every row as it is now, undo the source's imports."
    )
    rereading.note_repeated(changed.events)


def _claim_keys(connection: sa.Connection, rows: EventRows, span: Span) -> Spool:
    """Keys go in in their own order, which keeps the index fast at any size. Returns those already known."""
    known = rows.importing.spool()
    look_up = event_keys.any_stored(connection)
    done = 0
    for keys in rows.sorted_keys(span.start):
        if (found := event_keys.claim(connection, keys, look_up=look_up)).num_rows:
            known.add(found)
        done += len(keys["event"])
        rows.importing.options.progress("Finding repeats", done / rows.spool.rows)
    return known


def _add_events(
    connection: sa.Connection, rows: EventRows, span: Span, rereading: Rereading | None, stored: StoredEvents
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Yields each part of the rows, and those of its events that were new."""
    importing = rows.importing
    reused = ReusedIds(connection, rows, span, is_reread=rereading is not None)
    for table, repeats in _with_repeats(rows, span, _claim_keys(connection, rows, span)):
        start = table["id"][0].as_py()
        repeats = reused.marked(table, repeats) if len(repeats) else repeats
        new = events.add(connection, span.import_id, table, repeats)
        if len(repeats):
            if rereading:
                rereading.note_repeated(repeats["holder"].to_numpy())
            clashes = repeats.filter(repeats["clash"])
            retries = repeats.filter(pc.invert(repeats["clash"]))
            stored.repeats_others |= bool((retries["holder"].to_numpy() // batches.PER_IMPORT != span.import_id).any())
            importing.report.duplicates += len(retries)
            reused.set_aside(table.take(clashes["event"].to_numpy() - start), clashes["holder"].to_pylist())
        if new.num_rows:
            times = [*pc.min_max(new["timestamp"]).as_py().values(), *stored.period]
            stored.period = min(times), max(times)
            importing.report.added += new.num_rows
        yield table, new
        importing.options.progress("Storing", (start + len(table) - span.start) / rows.spool.rows)
    stored.other_values = reused.other_values


def _with_repeats(rows: EventRows, span: Span, known: Spool) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Each part of the rows with their `id`, and those of the `known` keys that are theirs."""
    later = known.grouped(["event"])
    held = next(later, pa.table({"event": pa.array([], pa.int64())}))
    for table in rows.numbered(span.start):
        stop = table["id"][-1].as_py() + 1
        while held.num_rows and held["event"][-1].as_py() < stop and (more := next(later, None)):
            held = pa.concat_tables([held, more])
        cut = int(np.searchsorted(held["event"].to_numpy(), stop))
        yield table, held[:cut]
        held = held[cut:]


def _has_expired_days(connection: sa.Connection, period: tuple[int, ...]) -> bool:
    return bool(period and expiry.within(expiry.lost_days(connection), period[0], period[1] + 1))
