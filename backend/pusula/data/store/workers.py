"""Which workers are alive."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from pusula.data.store.job_runs import LEASE
from pusula.data.store.tables import workers

_KEPT_FOR = timedelta(days=1)


@dataclass(frozen=True)
class Presence:
    alive: int
    # None until a worker has run.
    last_seen: datetime | None


def sign_in(connection: sa.Connection, name: str, host: str, now: datetime, *, stopped: bool = False) -> None:
    """Hold the lock of the job runs."""
    connection.execute(workers.delete().where(sa.or_(workers.c.name == name, workers.c.seen_at < now - _KEPT_FOR)))
    connection.execute(workers.insert().values(name=name, host=host, seen_at=now, stopped=stopped))


def presence(connection: sa.Connection, now: datetime, host: str | None = None) -> Presence:
    rows = [row for row in connection.execute(sa.select(workers)) if host in (None, row.host)]
    alive = sum(not row.stopped and now - row.seen_at < LEASE for row in rows)
    return Presence(alive, max((row.seen_at for row in rows), default=None))


def mark_stopped(connection: sa.Connection, tag: str) -> None:
    """For a worker that is known to have died. Its name ends with its tag."""
    connection.execute(workers.update().where(workers.c.name.endswith(f" {tag}")).values(stopped=True))
