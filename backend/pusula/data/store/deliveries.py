"""What is owed to each recipient, and every attempt to deliver it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from pusula.data.store.reports import Message
from pusula.data.store.subscriptions import IN_FORCE
from pusula.data.store.tables import alerts, deliveries, delivery_attempts, reports, subscriptions

_JOINED = deliveries.join(subscriptions).outerjoin(reports).outerjoin(alerts)
_IS_OWED = sa.and_(deliveries.c.delivered_at.is_(None), deliveries.c.dropped_at.is_(None), IN_FORCE)


@dataclass(frozen=True)
class Parcel:
    encrypted_url: str
    subscription: int
    recipient: str
    is_alert: bool
    # When the message was written, the experiments that it may tell of, and whose they must be.
    written_at: datetime
    experiments: list[str]
    owner: str | None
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
    """Address a message to each of a subscription's recipients who neither has it nor is owed it."""
    row = {"subscription_id": subscription_id, f"{kind}_id": message_id}
    addressed = set(connection.scalars(sa.select(deliveries.c.recipient).filter_by(**row, dropped_at=None)))
    for recipient in recipients(connection, subscription_id):
        if recipient not in addressed:
            connection.execute(deliveries.insert().values(**row, recipient=recipient, created_at=now))


def forget_destination(connection: sa.Connection, subscription_id: int, now: datetime) -> None:
    """For a service with one destination, which has moved: the new one lacks what reached the old one."""
    own = deliveries.update().filter_by(subscription_id=subscription_id, recipient="", dropped_at=None)
    connection.execute(own.where(deliveries.c.delivered_at.is_not(None)).values(dropped_at=now))


def readdress(
    connection: sa.Connection, subscription_id: int, now: datetime, *, reports_due: bool, alerts_due: bool
) -> list[int]:
    """Owe each message that has not arrived to the present recipients who lack it. Returns the deliveries dropped."""
    c = deliveries.c
    present = recipients(connection, subscription_id)
    dropped = []
    rows = connection.execute(
        sa.select(deliveries).where(c.subscription_id == subscription_id, c.dropped_at.is_(None))
    ).all()
    for report_id, alert_id in dict.fromkeys((row.report_id, row.alert_id) for row in rows if not row.delivered_at):
        own = [row for row in rows if (row.report_id, row.alert_id) == (report_id, alert_id)]
        due = present if (reports_due if report_id else alerts_due) else []
        dropped += [row.id for row in own if not row.delivered_at and row.recipient not in due]
        message = {"subscription_id": subscription_id, "report_id": report_id, "alert_id": alert_id}
        for recipient in (each for each in due if each not in {row.recipient for row in own}):
            connection.execute(deliveries.insert().values(**message, recipient=recipient, created_at=now))
    connection.execute(deliveries.update().where(c.id.in_(dropped)).values(dropped_at=now))
    return dropped


def recipients(connection: sa.Connection, subscription_id: int) -> list[str]:
    query = sa.select(subscriptions.c.recipients).where(subscriptions.c.id == subscription_id)
    return list(connection.execute(query).scalar_one())


def owed(
    connection: sa.Connection,
    *,
    since: datetime | None = None,
    week: str | None = None,
    subscription: int | None = None,
) -> list[int]:
    query = sa.select(deliveries.c.id).select_from(_JOINED).where(_IS_OWED).order_by(deliveries.c.id)
    if subscription:
        query = query.where(subscriptions.c.id == subscription)
    if since:
        query = query.where(deliveries.c.created_at >= since)
    if week:
        query = query.where(reports.c.week == week)
    return list(connection.scalars(query))


def parcel(connection: sa.Connection, delivery_id: int) -> Parcel | None:
    """None once it has arrived, or its subscription is removed."""
    columns = (subscriptions.c.url, subscriptions.c.owner, deliveries)
    query = sa.select(*columns).select_from(_JOINED).where(deliveries.c.id == delivery_id, _IS_OWED)
    row = connection.execute(query).first()
    if row is None:
        return None
    table, message_id = (alerts, row.alert_id) if row.alert_id else (reports, row.report_id)
    about = alerts.c.experiment if row.alert_id else reports.c.standings
    parts = (about, table.c.created_at, table.c.subject, table.c.html, table.c.digest)
    keys, written_at, *message = connection.execute(sa.select(*parts).where(table.c.id == message_id)).one()
    return Parcel(
        encrypted_url=row.url,
        subscription=row.subscription_id,
        recipient=row.recipient,
        is_alert=table is alerts,
        written_at=written_at,
        experiments=[keys] if row.alert_id else list(keys),
        owner=row.owner,
        message=Message(*message),
    )


def record_attempt(connection: sa.Connection, delivery_id: int, error: str | None, now: datetime) -> None:
    connection.execute(delivery_attempts.insert().values(delivery_id=delivery_id, at=now, error=error))
    if error is None:
        connection.execute(deliveries.update().where(deliveries.c.id == delivery_id).values(delivered_at=now))


def attempts(
    connection: sa.Connection, limit: int | None, offset: int = 0, *, week: str | None = None
) -> list[Attempt]:
    """The newest first."""
    query = _attempts()
    if week:
        query = query.where(sa.false() if "\x00" in week else reports.c.week == week)
    query = query.order_by(delivery_attempts.c.id.desc()).limit(limit).offset(offset)
    return [Attempt(*row) for row in connection.execute(query)]


def latest_attempts(connection: sa.Connection, numbers: Collection[int]) -> dict[int, Attempt]:
    """The last attempt at each of these deliveries that has had one."""
    if not numbers:
        return {}
    query = _attempts().where(deliveries.c.id.between(min(numbers), max(numbers))).order_by(delivery_attempts.c.id)
    return {attempt.delivery: attempt for attempt in (Attempt(*row) for row in connection.execute(query))}


def _attempts() -> sa.Select[*tuple[Any, ...]]:
    return sa.select(
        delivery_attempts.c.id,
        delivery_attempts.c.at,
        deliveries.c.id,
        subscriptions.c.id,
        sa.func.coalesce(sa.func.nullif(deliveries.c.recipient, ""), subscriptions.c.name, subscriptions.c.target),
        reports.c.week,
        sa.func.coalesce(reports.c.subject, alerts.c.subject),
        delivery_attempts.c.error,
    ).select_from(_JOINED.join(delivery_attempts))
