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
    """With no actor, the change came from the command line."""
    actor = actor or _command_line()
    connection.execute(audit_log.insert().values(at=now, actor=actor, kind=kind, subject=subject, change=change))


def recent(connection: sa.Connection, limit: int | None, offset: int = 0) -> list[AuditEntry]:
    query = sa.select(audit_log).order_by(audit_log.c.id.desc()).limit(limit).offset(offset)
    return [AuditEntry(*row) for row in connection.execute(query)]


def _command_line() -> str:
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):
        return "command line"
