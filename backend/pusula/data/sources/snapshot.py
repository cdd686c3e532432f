"""The database and the events, as they stood at one moment."""

from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from pusula.data.sources.aliases import find_owners
from pusula.data.sources.copy import ColumnarCopy
from pusula.data.sources.keeper import Keeper
from pusula.data.sources.lake import Lake
from pusula.data.sources.source import Source
from pusula.data.sources.sql import Session, sent, table, user_key
from pusula.data.sources.visitors import find_catch_alls


@dataclass(frozen=True)
class Snapshot:
    """It holds the cache's lock. The SQL that it gives can still be run after it has ended."""

    session: Session
    connection: sa.Connection
    source: Source
    # Where the engine may keep what it works out from the events. None for Spark, whose rows stay on the executors.
    cache: Path | None
    keeper: Keeper | None
    # What a result should say about where its events came from.
    notes: list[str]
    _copy: ColumnarCopy
    # The same as `session`, unless that is Spark's.
    _local: Session
    # SQL in the local session for the joins of ids.
    _joins: list[str]
    # The ids that the database's joins show to be no person's. A lake has left its own out of its joins.
    catch_alls: frozenset[str]

    def owners(self, end: int) -> str | None:
        """As pusula.sources.aliases.find_owners."""
        return find_owners(self._local, self.session, self._joins, self.catch_alls, end)

    def attributes(self) -> str:
        """As ColumnarCopy.attributes."""
        rows = self._copy.attributes(self.connection, self._local)
        if self._local is self.session:
            return rows
        moved = sent(
            self.session, "moved", self._local.sql(f"SELECT * EXCLUDE (user_key) FROM {rows}").to_arrow_table()
        )
        return table(self.session, "attributes", f"SELECT {user_key('user_id')} AS user_key, * FROM {moved}")


def take_snapshot(
    local: Session, session: Session, connection: sa.Connection, copy: ColumnarCopy, lake: Lake | None
) -> Snapshot:
    joins = copy.joins(connection, local)
    catch_alls = find_catch_alls(lambda query: local.sql(query).fetchall(), joins) if joins else frozenset()
    return Snapshot(
        session=session,
        connection=connection,
        source=lake.source if lake else copy.events(connection, local, catch_alls),
        cache=copy.folder if local is session else None,
        keeper=copy.keeper(connection) if local is session else None,
        notes=[lake.note] if lake else [],
        _copy=copy,
        _local=local,
        _joins=[each for each in (joins, lake.joins if lake else None) if each],
        catch_alls=catch_alls,
    )
