"""Which of an import's events are an erased user's."""

from collections.abc import Collection, Iterable
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from pusula.actions.imports.aliases import EventJoins
from pusula.data.readers.placeholders import DOUBTFUL, is_among
from pusula.data.sources.erased import their_anonymous_ids
from pusula.data.sources.visitors import stored_catch_alls
from pusula.data.store import erased_ids
from pusula.data.store.erased_ids import ErasedIds
from pusula.data.store.keyring import Keyring


class ErasedEvents:
    """What a user did up to their erasure stays out. What they do after it is stored like anyone's."""

    def __init__(self, erased: ErasedIds, ids: Iterable[str], joins: EventJoins) -> None:
        """`ids` are the import's user ids and anonymous ids."""
        self._erased, self._joins = erased, joins
        self.until = erased.find(ids)
        # The anonymous ids that the import's joins give away.
        self.further = their_anonymous_ids(erased.connection, self.until, joins.pairs, self._is_catch_all)
        self.until |= self.further

    def remember_further_ids(self, keyring: Keyring) -> None:
        erased_ids.remember(self._erased.connection, keyring, self.further)

    def marked(self, rows: pa.Table) -> pa.Table:
        """The rows with `is_erased`. Another user's event on an erased user's device loses only the device's id."""
        users, anonymous = rows["user_id"], rows["anonymous_id"]
        is_erased = self._is_old(rows, users)
        on_device = pc.and_not(self._is_old(rows, anonymous), is_erased)
        no_ones = filter(self._is_catch_all, pc.unique(users.filter(on_device)).to_pylist())
        is_erased = pc.or_(is_erased, pc.and_(on_device, is_among(users, no_ones)))
        anonymous = pc.if_else(pc.and_not(on_device, is_erased), None, anonymous)
        rows = rows.set_column(rows.column_names.index("anonymous_id"), "anonymous_id", anonymous)
        return rows.append_column("is_erased", is_erased)

    def _is_old(self, rows: pa.Table, ids: pa.ChunkedArray) -> pa.ChunkedArray:
        """A retry is known by its event_id, since it gets a new time if it was sent with none."""
        until = erased_until(ids, self.until)
        is_later = pc.greater(rows["timestamp"], until)
        retried = self._erased.find(rows["event_id"].filter(is_later).drop_null().to_pylist(), "event")
        return pc.or_(pc.invert(is_later), is_among(rows["event_id"], retried)).fill_null(False)

    def _is_catch_all(self, user_id: str) -> bool:
        return user_id in DOUBTFUL or user_id in self._catch_alls

    @cached_property
    def _catch_alls(self) -> Collection[str]:
        return self._joins.doubtful_users() | stored_catch_alls(self._erased.connection)


def erased_until(ids: pa.ChunkedArray, until: dict[str, int]) -> pa.ChunkedArray:
    """For each id, its time in `until`, or null."""
    return pa.array(until.values(), pa.int64()).take(pc.index_in(ids, pa.array(until, pa.string())))
