"""The archive of weekly reports, and the alerts that have been raised."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from pusula import phrasing
from pusula.data.store.tables import alerts, deliveries, delivery_attempts, reports, subscriptions
from pusula.errors import NotFoundError

# Held while reports, alerts, subscriptions or deliveries change.
LOCK = "reports"

Format = Literal["html", "markdown", "pdf"]

State = Literal["not_sent", "waiting", "failed", "partly_sent", "sent"]


@dataclass(frozen=True)
class ArchivedReport:
    week: str
    # None for the report on all experiments.
    owner: str | None
    subject: str
    created_at: datetime
    # It has reached someone.
    sent: bool
    state: State
    # How many recipients have it, wait for a first try, and have not had it after a try.
    delivered: int
    waiting: int
    failed: int

    @property
    def is_final(self) -> bool:
        """It never changes once it is addressed to a subscriber, who may be receiving it now."""
        return self.state != "not_sent"

    @property
    def delivery(self) -> str:
        counts = (("Reached", self.delivered), ("Waiting for", self.waiting), ("Did not reach", self.failed))
        told = [f"{words} {phrasing.count(count, 'recipient')}." for words, count in counts if count]
        return " ".join(told) or "It was sent to no one."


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
    """Replaces an earlier one, unless that is final."""
    earlier, row = find(connection, week, owner), {**vars(edition), "created_at": now}
    if earlier is None:
        connection.execute(reports.insert().values(week=week, owner=owner or "", **row))
    elif not earlier.is_final:
        connection.execute(reports.update().where(_is(week, owner)).values(row))


def mark_issued(connection: sa.Connection, week: str, owner: str | None, now: datetime) -> int:
    """Returns the report's id."""
    statement = reports.update().where(_is(week, owner)).values(issued_at=now).returning(reports.c.id)
    return int(connection.execute(statement).scalar_one())


def issued_weeks(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(reports.c.week).where(reports.c.issued_at.is_not(None))))


def find(connection: sa.Connection, week: str, owner: str | None = None) -> ArchivedReport | None:
    row = connection.execute(_select().where(_is(week, owner))).first()
    return _archived(*row) if row else None


def recent(connection: sa.Connection, limit: int, offset: int = 0) -> list[ArchivedReport]:
    query = _select().order_by(reports.c.week.desc(), reports.c.owner).limit(limit).offset(offset)
    return [_archived(*row) for row in connection.execute(query)]


def content(connection: sa.Connection, week: str, form: Format, owner: str | None = None) -> bytes:
    found: str | bytes | None = connection.scalar(sa.select(reports.c[form]).where(_is(week, owner)))
    if found is None:
        whose = f' on the experiments of "{owner}"' if owner else ""
        raise NotFoundError(f'The archive has no report for "{week}"{whose}.')
    return found.encode() if isinstance(found, str) else found


def edition(connection: sa.Connection, week: str, owner: str | None) -> Edition | None:
    query = sa.select(*(reports.c[field.name] for field in fields(Edition))).where(_is(week, owner))
    row = connection.execute(query).first()
    return Edition(*row) if row else None


def standings(connection: sa.Connection, week: str) -> dict[str, Any]:
    """What a week's report said of each experiment. Empty unless it was issued."""
    query = sa.select(reports.c.standings).where(_is(week, None), reports.c.issued_at.is_not(None))
    return connection.scalar(query) or {}


def experiments_in(connection: sa.Connection, week: str, owner: str | None) -> list[str]:
    return list(connection.scalar(sa.select(reports.c.standings).where(_is(week, owner))) or ())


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
    c = deliveries.c

    def counted(*conditions: sa.ColumnElement[bool]) -> sa.ScalarSelect[int]:
        query = sa.select(sa.func.count()).select_from(deliveries.join(subscriptions))
        return query.where(c.report_id == reports.c.id, *conditions).scalar_subquery()

    was_tried = sa.exists().where(delivery_attempts.c.delivery_id == c.id)
    is_open = sa.and_(c.delivered_at.is_(None), c.dropped_at.is_(None))
    return sa.select(
        reports.c.week,
        sa.func.nullif(reports.c.owner, ""),
        reports.c.subject,
        reports.c.created_at,
        counted(c.delivered_at.is_not(None)),
        counted(is_open, ~was_tried, subscriptions.c.url.is_not(None)),
        counted(is_open, was_tried),
    )


def _archived(
    week: str, owner: str | None, subject: str, created_at: datetime, delivered: int, waiting: int, failed: int
) -> ArchivedReport:
    state: State = "failed" if failed else "waiting" if waiting else "not_sent"
    if delivered:
        state = "partly_sent" if failed or waiting else "sent"
    return ArchivedReport(week, owner, subject, created_at, delivered > 0, state, delivered, waiting, failed)
