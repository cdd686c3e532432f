"""Content that is stored as a numbered version, unless it is what the newest version already holds."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from pusula.actions.imports.erased_events import erased_until
from pusula.actions.imports.spool import Spool
from pusula.actions.imports.transaction import Importing
from pusula.data.readers.layouts import fold
from pusula.data.store import bulk, datasets, properties
from pusula.data.store.datasets import Details, Label
from pusula.errors import InputError
from pusula.times import utc_now

LOCK = "datasets"


class Content:
    """Checked rows in a canonical order, with a digest that does not depend on how they were cut up."""

    def __init__(self, importing: Importing) -> None:
        self._importing = importing
        self.spool = importing.spool()
        self._hashes: dict[str, hashlib._Hash] = {}

    def add(self, table: pa.Table) -> None:
        self.spool.add(table)
        for name, column in zip(table.column_names, table.columns, strict=True):
            # A NUL ends each cell, and no text that has been read can hold one.
            cells = pc.binary_join_element_wise(column.cast(pa.string()), "\x00", "", null_handling="replace")
            for chunk in cells.chunks:
                offsets = np.frombuffer(chunk.buffers()[1], np.int32)[chunk.offset :]
                data = memoryview(chunk.buffers()[2])[offsets[0] : offsets[len(chunk)]] if len(chunk) else b""
                self._hashes.setdefault(name, hashlib.sha256()).update(data)

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(each.digest() for each in self._hashes.values())).hexdigest()

    def store(self, connection: sa.Connection, import_id: int, label: Label, details: Details) -> bool:
        """Returns whether it made a new version. Hold LOCK."""
        report = self._importing.report
        newest = datasets.newest([each for each in datasets.named(connection, label.name) if not each.extends]).get(
            label
        )
        is_new = newest is None or (newest.digest, newest.details) != (self.digest, details)
        version = newest.version if newest and not is_new else datasets.next_version(connection, label)
        if label.kind != "training":
            report.versions.append(f"{label.model or label.name}@{version} {label.metric}".strip())
        if newest and not is_new:
            datasets.record_repeat(connection, newest, import_id)
            report.duplicates += self.spool.rows
            return False
        rows = self.spool
        if label.kind == "outcomes" and "user_id" in self._hashes:
            rows = self.without_erased(connection, "user_id")
        elif label.kind in datasets.OFFLINE_KINDS and self._has_users_as_queries(connection, label, details):
            rows = self.without_erased(connection, "query_id")
        elif label.kind == "queries":
            rows = self.without_erased(connection, "query_id", spares_searches=True)
        if self.spool.rows and not rows.rows and label.kind in ("truth", "outcomes"):
            raise InputError("Every row is an erased user's, so nothing was stored.")
        dataset_id = datasets.add(
            connection,
            label,
            version,
            details,
            import_id=import_id,
            digest=self.digest,
            rows=rows.rows,
            created_at=utc_now(),
        )
        done = 0
        for table in rows:
            done += bulk.insert(connection, datasets.ROW_TABLES[label.kind], table, dataset_id=dataset_id)
            self._importing.options.progress("Storing", done / max(rows.rows, 1))
        report.added += done
        return True

    def without_erased(
        self, connection: sa.Connection, ids: str, time: str | None = None, *, spares_searches: bool = False
    ) -> Spool:
        """The rows to store. An erased user's row is among them only if its `time` is after the erasure."""
        erased = self._importing.erased_ids(connection)
        until = erased.find(self.spool.distinct(ids)) if erased else {}
        for search in datasets.in_a_truth(connection, until) if until and spares_searches else ():
            del until[search]
        if not until:
            return self.spool
        kept = self._importing.spool()
        for table in self.spool:
            limits = erased_until(table[ids], until)
            is_later = pc.greater(table[time], limits).fill_null(False) if time else False
            kept.add(table.filter(pc.or_(limits.is_null(), is_later)))
        self._importing.report.erased += self.spool.rows - kept.rows
        return kept

    def _has_users_as_queries(self, connection: sa.Connection, label: Label, details: Details) -> bool:
        """The ground truth decides for its runs too, so that all of them lose the same queries."""
        named = [fold(reader.theirs.get("query_id", "")) for reader in self._importing.readers[:1]]
        if label.kind == "truth" and (details.protocol or named in (["userid"], ["user"])):
            properties.set_queries_are_users(connection, label.name, True)
        return properties.queries_are_users(connection, label.name)
