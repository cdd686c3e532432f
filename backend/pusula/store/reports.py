"""The archive of weekly reports, and the alerts that have been raised."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from pusula.errors import NotFoundError
from pusula.store.tables import alerts, deliveries, reports

# Held while reports, alerts, subscriptions or deliveries change.
LOCK = "reports"

Format = Literal["html", "markdown", "pdf"]

_IS_SENT = sa.exists().where(deliveries.c.report_id == reports.c.id)


@dataclass(frozen=True)
class ArchivedReport:
    week: str
    # None for the report on all experiments.
    owner: str | None
    subject: str
    created_at: datetime
    # Once it is addressed to a subscriber it never changes.
    sent: bool


@dataclass(frozen=True)
class Message:
    """A report or an alert, as it is sent."""

    subject: str
    html: str
    # The short form, for chat and webhooks.
    digest: dict[str, Any]


@dataclass(frozen=True)
class Edition(Message):
    markdown: str
    pdf: bytes
    standings: dict[str, Any]


def save(connection: sa.Connection, week: str, owner: str | None, edition: Edition, now: datetime) -> None:
    """Replaces an earlier one, unless that was sent."""
    earlier, row = find(connection, week, owner), {**vars(edition), "created_at": now}
    if earlier is None:
        connection.execute(reports.insert().values(week=week, owner=owner or "", **row))
    elif not earlier.sent:
        connection.execute(reports.update().where(_is(week, owner)).values(row))


def mark_issued(connection: sa.Connection, week: str, owner: str | None, now: datetime) -> int:
    """Returns the report's id."""
    statement = reports.update().where(_is(week, owner)).values(issued_at=now).returning(reports.c.id)
    return int(connection.execute(statement).scalar_one())


def issued_weeks(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(reports.c.week).where(reports.c.issued_at.is_not(None))))


def find(connection: sa.Connection, week: str, owner: str | None = None) -> ArchivedReport | None:
    row = connection.execute(_select().where(_is(week, owner))).first()
    return ArchivedReport(*row) if row else None


def recent(connection: sa.Connection, limit: int, offset: int = 0) -> list[ArchivedReport]:
    query = _select().order_by(reports.c.week.desc(), reports.c.owner).limit(limit).offset(offset)
    return [ArchivedReport(*row) for row in connection.execute(query)]


def content(connection: sa.Connection, week: str, form: Format, owner: str | None = None) -> bytes:
    found: str | bytes | None = connection.scalar(sa.select(reports.c[form]).where(_is(week, owner)))
    if found is None:
        whose = f' on the experiments of "{owner}"' if owner else ""
        raise NotFoundError(f'The archive has no report for "{week}"{whose}. Make one with: pusula report --week WEEK')
    return found.encode() if isinstance(found, str) else found


def standings(connection: sa.Connection, week: str) -> dict[str, Any]:
    """What a week's report said of each experiment. Empty unless it was issued."""
    query = sa.select(reports.c.standings).where(_is(week, None), reports.c.issued_at.is_not(None))
    return connection.scalar(query) or {}


def occasions(connection: sa.Connection, experiment: str) -> set[str]:
    return set(connection.scalars(sa.select(alerts.c.occasion).where(alerts.c.experiment == experiment)))


def add_alert(connection: sa.Connection, experiment: str, occasions: list[str], message: Message, now: datetime) -> int:
    """One message may tell of several occasions. Returns the id under which it is sent."""
    row = {"experiment": experiment, "created_at": now, **vars(message)}
    statement = alerts.insert().returning(alerts.c.id)
    return min(int(connection.execute(statement.values(**row, occasion=each)).scalar_one()) for each in occasions)


def _is(week: str, owner: str | None) -> sa.ColumnElement[bool]:
    if "\x00" in week + (owner or ""):
        return sa.false()
    return sa.and_(reports.c.week == week, reports.c.owner == (owner or ""))


def _select() -> sa.Select[*tuple[Any, ...]]:
    owner = sa.func.nullif(reports.c.owner, "")
    return sa.select(reports.c.week, owner, reports.c.subject, reports.c.created_at, _IS_SENT)
