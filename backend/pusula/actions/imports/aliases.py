"""Anonymous ids, joined to the users who turned out to be behind them."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from pusula.actions.imports.transaction import Importing, ImportOptions
from pusula.data.readers.placeholders import DOUBTFUL, FEWEST_PARTNERS, NO_ANONYMOUS_ID, PLACEHOLDERS, is_among
from pusula.data.readers.values import stored_ids
from pusula.data.store import aliases, batches
from pusula.data.store.aliases import Join
from pusula.data.store.batches import Span
from pusula.data.workspace import Workspace

_PAIR = ["anonymous_id", "user_id"]


def join_users(workspace: Workspace, pairs: Iterable[tuple[object, object]], origin: str = "HTTP") -> int:
    """Record pairs of an anonymous id and a user id, and return how many are new.

    No event is changed; see pusula.sources.aliases. A pair that no event could match is passed over.
    """
    listed = list(pairs)
    ids = pa.table([pa.array(stored_ids([pair[side] for pair in listed]), pa.string()) for side in (0, 1)], _PAIR)
    joins: list[Join] = sorted({(row["anonymous_id"], row["user_id"], None) for row in _joinable(ids).to_pylist()})
    if not joins:
        return 0
    with Importing(workspace, "aliases", ImportOptions(), stream=origin) as importing:
        importing.files.append(origin)
        with importing.transaction({}, "aliases") as (connection, import_id):
            if erased := importing.erased_ids(connection):
                # These joins have no time, so a retry cannot be told from a new sign-in.
                theirs = erased.find({each for join in joins for each in join[:2]}).keys()
                joins = [join for join in joins if theirs.isdisjoint(join[:2])]
            if new := aliases.unknown(connection, joins):
                importing.report.added = aliases.add(connection, batches.add(connection, import_id, len(new)), new)
        return importing.report.added


class EventJoins:
    """The joins that one import's events make by having both ids. They are stored, and undone, with it."""

    def __init__(self, importing: Importing) -> None:
        self.pairs = importing.spool()
        # Those that no import had.
        self.new = 0

    def add(self, events: pa.Table) -> None:
        if events["anonymous_id"].null_count < len(events):
            self.pairs.add(_earliest(_joinable(events.select([*_PAIR, "timestamp"]))))

    def doubtful_users(self) -> set[str]:
        """The user ids among them that may be catch-alls."""
        found: set[str] = set()
        for rows in self.pairs.grouped(["user_id"]) if self.pairs.rows else ():
            users = rows.group_by("user_id", use_threads=False).aggregate([("anonymous_id", "count_distinct")])
            has_many = pc.greater_equal(users["anonymous_id_count_distinct"], FEWEST_PARTNERS)
            found.update(users["user_id"].filter(pc.or_(has_many, is_among(users["user_id"], DOUBTFUL))).to_pylist())
        return found

    def store(self, connection: sa.Connection, span: Span) -> None:
        """An import keeps even a join that another has, since the other may be undone."""
        for joins in self._joins():
            if own := aliases.unknown(connection, joins, span.import_id):
                self.new += len(aliases.unknown(connection, own))
                aliases.add(connection, span, own)

    def _joins(self) -> Iterator[list[Join]]:
        for rows in self.pairs.grouped(_PAIR) if self.pairs.rows else ():
            yield list(zip(*_earliest(rows).to_pydict().values(), strict=True))


def _joinable(rows: pa.Table) -> pa.Table:
    """A word that stands for a missing id would join everyone who has it."""
    anonymous, user = (rows[name] for name in _PAIR)
    is_missing = pc.or_(is_among(anonymous, NO_ANONYMOUS_ID), is_among(user, PLACEHOLDERS))
    return rows.filter(pc.and_not(pc.not_equal(anonymous, user), is_missing))


def _earliest(rows: pa.Table) -> pa.Table:
    firsts = rows.group_by(_PAIR, use_threads=False).aggregate([("timestamp", "min")])
    return firsts.select([*_PAIR, "timestamp_min"]).rename_columns([*_PAIR, "timestamp"])
