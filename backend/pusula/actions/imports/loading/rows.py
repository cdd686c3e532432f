"""A load's events before they are stored: their rows, their keys and the joins that they make."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pusula.actions.imports.aliases import EventJoins
from pusula.actions.imports.erased_events import ErasedEvents
from pusula.actions.imports.identity import identify, number_repeats
from pusula.actions.imports.loading.options import EventOptions
from pusula.actions.imports.names import check_name
from pusula.actions.imports.spool import Spool
from pusula.actions.imports.transaction import Importing
from pusula.background import Backlog
from pusula.data.readers.layouts import BUILT_IN_TYPES, EVENTS
from pusula.data.readers.other_columns import packed_others
from pusula.data.readers.placeholders import NO_ANONYMOUS_ID, without
from pusula.data.readers.problems import LINES_APART
from pusula.data.readers.raw import FORMER_POSITION, FORMER_USER, one_array
from pusula.data.store.event_keys import Keys


class EventRows:
    """A row's `place` is its number among the rows, and ties it to its key."""

    def __init__(self, importing: Importing, naming: EventOptions, hashing: Backlog | None = None) -> None:
        """With `hashing`, another thread hashes one part while the next is read."""
        for what, name in (("source", naming.source), ("experiment", naming.experiment)):
            if name is not None:
                check_name(what, name)
        self.importing = importing
        self.naming = naming
        self.spool = importing.spool()
        self.joins = EventJoins(importing)
        # Each file's name, under the digest of its bytes.
        self.digests: dict[str, str] = {}
        # Whether any row was read otherwise by an earlier release.
        self.has_former = False
        # The indexes of the records sent by HTTP that were an erased user's.
        self.erased_lines: set[int] = set()
        self._keys = importing.spool()
        self._hashing = hashing

    def add(self, table: pa.Table) -> pa.Table:
        """Take in a table as it was read. Returns its rows as they will be stored."""
        table = EVENTS.completed(table)
        self.joins.add(table)
        columns = {column.name: one_array(table[column.name]) for column in EVENTS.columns}
        if columns["anonymous_id"].null_count < len(table):
            anonymous = without(columns["anonymous_id"], NO_ANONYMOUS_ID)
            columns["anonymous_id"] = pc.if_else(pc.equal(anonymous, columns["user_id"]), None, anonymous)
        columns["type"] = self._our_types(columns["type"])
        file = np.full(len(table), len(self.importing.files) - 1, np.int32)
        order = {"file": file, "place": np.arange(self.spool.rows, self.spool.rows + len(table))}
        # Each file of a folder counts as one of its own.
        key_order = order | {"file": file.astype(np.int64) << 32 | table["line"].to_numpy() // LINES_APART}
        if self._hashing:
            self._hashing.add(partial(self._add_keys, columns, key_order))
        else:
            self._add_keys(columns, key_order)
        other = table["other"] if "other" in table.column_names else packed_others(table)
        former = {name: table[name] for name in (FORMER_USER, FORMER_POSITION) if name in table.column_names}
        self.has_former |= bool(former)
        rows = pa.table(columns | former | order | {"other": other, "line": table["line"]})
        self.spool.add(rows)
        return rows

    @property
    def keys(self) -> Spool:
        if self._hashing:
            self._hashing.finish()
        return self._keys

    def numbered(self, first_event: int) -> Iterator[pa.Table]:
        """The rows a part at a time, each with the `id` that its event would get."""
        start = first_event
        for table in filter(len, self.spool):
            if self.naming.experiment:
                named = table["experiment"].fill_null(self.naming.experiment)
                table = table.drop_columns("experiment").append_column("experiment", named)
            yield table.append_column("id", pa.array(np.arange(start, start + len(table))))
            start += len(table)

    def sorted_keys(self, first_event: int) -> Iterator[Keys]:
        """The whole keys in their own order, each with the number that its event would get."""
        for table in self.keys.grouped(["high", "low"], ["place"]):
            keys = {name: table[name].to_numpy() for name in table.column_names}
            yield keys | {"part": number_repeats(keys), "event": keys["place"] + first_event}

    def leave_out_erased(self, erased: ErasedEvents) -> None:
        """Afterwards the rows, their keys and their joins are as if the input had lacked those events."""
        importing = self.importing
        rows = importing.spool()
        joins = EventJoins(importing)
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
        self.spool = rows
        self.joins = joins
        self._leave_out_keys(left_out)

    def leave_out(self, places: NDArray[np.int64]) -> None:
        """Drop the rows at these sorted places, and their keys. Their joins stay."""
        rows = self.importing.spool()
        start = 0
        for table in self.spool:
            if len(kept := table.filter(~np.isin(np.arange(start, start + len(table)), places))):
                rows.add(kept)
            start += len(table)
        self.spool = rows
        self._leave_out_keys(places)

    def _leave_out_keys(self, left_out: NDArray[np.int64]) -> None:
        keys = self.importing.spool()
        for table in self.keys:
            place = table["place"].to_numpy()
            table = table.drop_columns("place").append_column("place", [place - np.searchsorted(left_out, place)])
            if len(kept := table.filter(~np.isin(place, left_out))):
                keys.add(kept)
        self._keys = keys

    def _add_keys(self, columns: dict[str, pa.Array], order: Mapping[str, object]) -> None:
        # The identity comes from the file alone, so that a repeat with another --experiment cannot double it.
        self._keys.add(pa.table({**identify(columns, self.naming.source), **order}))

    def _our_types(self, theirs: pa.Array) -> pa.Array:
        encoded = theirs.dictionary_encode()
        names = encoded.dictionary.to_pylist()
        mapped = (self.naming.types.get(name, name) for name in names)
        ours = [name.lower() if name.lower() in BUILT_IN_TYPES else name for name in mapped]
        return theirs if ours == names else pa.array(ours, pa.string()).take(encoded.indices)
