"""What is owed to each recipient, and every attempt to deliver it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from pusula.store.reports import Message
from pusula.store.subscriptions import IN_FORCE
from pusula.store.tables import alerts, deliveries, delivery_attempts, reports, subscriptions

_JOINED = deliveries.join(subscriptions).outerjoin(reports).outerjoin(alerts)
_IS_OWED = sa.and_(deliveries.c.delivered_at.is_(None), IN_FORCE)


@dataclass(frozen=True)
class Parcel:
    url: str = field(repr=False)
    target: str
    recipient: str
    is_alert: bool
    message: Message


@dataclass(frozen=True)
class Attempt:
    id: int
    at: datetime
    # The subject of the delivery job that sends it again.
    delivery: int
    subscription: int
    # The recipient, with no secret.
    to: str
    # None for an alert.
    week: str | None
    subject: str
    # None if it arrived.
    error: str | None


def owe(
    connection: sa.Connection, subscription_id: int, kind: Literal["report", "alert"], message_id: int, now: datetime
) -> None:
    """Address a message to each of a subscription's recipients, once."""
    row = {"subscription_id": subscription_id, f"{kind}_id": message_id}
    if connection.scalar(sa.select(deliveries.c.id).filter_by(**row).limit(1)):
        return
    query = sa.select(subscriptions.c.recipients).where(subscriptions.c.id == subscription_id)
    for recipient in connection.execute(query).scalar_one():
        connection.execute(deliveries.insert().values(**row, recipient=recipient, created_at=now))


def owed(connection: sa.Connection, *, since: datetime | None = None, week: str | None = None) -> list[int]:
    query = sa.select(deliveries.c.id).select_from(_JOINED).where(_IS_OWED).order_by(deliveries.c.id)
    if since:
        query = query.where(deliveries.c.created_at >= since)
    if week:
        query = query.where(reports.c.week == week)
    return list(connection.scalars(query))


def parcel(connection: sa.Connection, delivery_id: int) -> Parcel | None:
    """None once it has arrived, or its subscription is removed."""
    columns = (subscriptions.c.url, subscriptions.c.target, deliveries)
    query = sa.select(*columns).select_from(_JOINED).where(deliveries.c.id == delivery_id, _IS_OWED)
    row = connection.execute(query).first()
    if row is None:
        return None
    table, message_id = (alerts, row.alert_id) if row.alert_id else (reports, row.report_id)
    parts = connection.execute(sa.select(table.c.subject, table.c.html, table.c.digest).where(table.c.id == message_id))
    return Parcel(row.url, row.target, row.recipient, table is alerts, Message(*parts.one()))


def record_attempt(connection: sa.Connection, delivery_id: int, error: str | None, now: datetime) -> None:
    connection.execute(delivery_attempts.insert().values(delivery_id=delivery_id, at=now, error=error))
    if error is None:
        connection.execute(deliveries.update().where(deliveries.c.id == delivery_id).values(delivered_at=now))


def attempts(
    connection: sa.Connection, limit: int | None, offset: int = 0, *, week: str | None = None
) -> list[Attempt]:
    """The newest first."""
    query: sa.Select[*tuple[Any, ...]] = sa.select(
        delivery_attempts.c.id,
        delivery_attempts.c.at,
        deliveries.c.id,
        subscriptions.c.id,
        sa.func.coalesce(sa.func.nullif(deliveries.c.recipient, ""), subscriptions.c.name, subscriptions.c.target),
        reports.c.week,
        sa.func.coalesce(reports.c.subject, alerts.c.subject),
        delivery_attempts.c.error,
    ).select_from(_JOINED.join(delivery_attempts))
    if week:
        query = query.where(sa.false() if "\x00" in week else reports.c.week == week)
    query = query.order_by(delivery_attempts.c.id.desc()).limit(limit).offset(offset)
    return [Attempt(*row) for row in connection.execute(query)]
