"""Who changed what. An entry is written in the transaction of its change."""

import getpass
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from pusula.data.store.tables import audit_log


@dataclass(frozen=True)
class AuditEntry:
    id: int
    at: datetime
    actor: str
    # Such as "experiment" or "key"; the subject is its name.
    kind: str
    subject: str
    change: str


def record(connection: sa.Connection, actor: str, kind: str, subject: str, change: str, now: datetime) -> None:
    actor = actor_name(actor)
    connection.execute(audit_log.insert().values(at=now, actor=actor, kind=kind, subject=subject, change=change))


def last_change(connection: sa.Connection, kind: str, subject: str) -> datetime | None:
    latest: datetime | None = connection.scalar(
        sa.select(sa.func.max(audit_log.c.at)).where(audit_log.c.kind == kind, audit_log.c.subject == subject)
    )
    return latest


def actor_name(actor: str) -> str:
    """What the log calls an actor. With none, the change came from the command line."""
    try:
        return actor or f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):
        return "command line"
