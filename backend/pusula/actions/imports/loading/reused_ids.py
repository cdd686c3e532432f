"""Tell a retry from another event that uses a known id."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from pusula.actions.imports.loading.known_files import were_imported
from pusula.actions.imports.loading.options import UBI_SOURCE
from pusula.actions.imports.loading.rows import EventRows
from pusula.data.readers.layouts import EVENTS
from pusula.data.readers.problems import quoted
from pusula.data.store import batches, event_rows
from pusula.data.store.batches import Span
from pusula.times import from_micros


class ReusedIds:
    def __init__(self, connection: sa.Connection, rows: EventRows, span: Span, *, is_reread: bool) -> None:
        self._connection = connection
        self._rows = rows
        self._span = span
        # The first event that came together with these. A source's pulls share an import, and its rows may change.
        self._first = span.start if is_reread else span.import_id * batches.PER_IMPORT
        # The rows that have an earlier import's id and another value. They may be corrections.
        self.other_values = 0

    def marked(self, table: pa.Table, repeats: pa.Table) -> pa.Table:
        """The `repeats` of a table's events. A known id with another item or value is no retry, and so a `clash`."""
        is_clash = repeats["clash"].to_numpy().copy()
        if self._rows.naming.source == UBI_SOURCE:
            # These ids are our own. A search's hits and its impression events may name the user in different ways.
            is_clash[:] = False
        elif not were_imported(self._connection, self._span.import_id, self._rows.digests, whole=True):
            start = table["id"][0].as_py()
            rows = table.select(["event_id", "item_id", "value"]).take(repeats["event"].to_numpy() - start)
            doubtful = np.flatnonzero(rows["event_id"].is_valid().to_numpy() & ~is_clash)
            holders = repeats["holder"].to_numpy()[doubtful].tolist()
            held = self._held(table, holders)
            for place, holder, own in zip(doubtful, holders, _items_and_values(rows.take(doubtful)), strict=True):
                is_together = self._first <= holder < self._span.stop
                is_clash[place] = own[0] != held[holder][0] or (is_together and own != held[holder])
                self.other_values += not is_clash[place] and own != held[holder]
        return repeats.set_column(repeats.column_names.index("clash"), "clash", pa.array(is_clash))

    def set_aside(self, clashing: pa.Table, holders: list[int]) -> None:
        importing = self._rows.importing
        stored = event_rows.looked_up(self._connection, holders, "user_id", "type", "item_id")
        shown = clashing.select([*(column.name for column in EVENTS.columns), "other", "file", "line"])
        for event, holder in zip(shown.to_pylist(), holders, strict=True):
            file = importing.files[event.pop("file")]
            line = event.pop("line")
            user_id, kind, item_id = stored[holder]
            whose = f"of user {quoted(user_id)}"
            if (user_id, kind) == (event["user_id"], event["type"]):
                whose = "with another item" if item_id != event["item_id"] else "with another value"
            cause = (
                f"the id {quoted(event['event_id'])} already belongs to a {quoted(kind)} event {whose}. "
                "If the ids come from another system, name it with --source."
            )
            event["timestamp"] = from_micros(event["timestamp"]).isoformat()
            content = {name: value for name, value in event.items() if value is not None}
            importing.problems.add(file, line, "event_id", cause, content)

    def _held(self, table: pa.Table, holders: list[int]) -> dict[int, tuple[object, ...]]:
        """Each holder's item and value. It is either stored or in the table."""
        start = table["id"][0].as_py()
        stored = [each for each in holders if not start <= each < self._span.stop]
        held = event_rows.looked_up(self._connection, stored, "item_id", "value")
        here = [each for each in holders if each not in held]
        return held | dict(zip(here, _items_and_values(table.take(np.array(here, np.int64) - start)), strict=True))


def _items_and_values(table: pa.Table) -> Iterator[tuple[object, object]]:
    return zip(table["item_id"].to_pylist(), table["value"].to_pylist(), strict=True)
