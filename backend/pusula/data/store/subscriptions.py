"""Who is sent reports and alerts. A subscription's URL is a secret. It is stored encrypted, and never shown."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pusula.data.store.tables import subscriptions
from pusula.errors import NotFoundError

IN_FORCE = subscriptions.c.url.is_not(None)


@dataclass(frozen=True)
class Subscription:
    id: int
    # Where it goes, with no secret: "mail to search@example.com", "Slack".
    target: str
    name: str | None
    # Only this owner's experiments.
    owner: str | None
    reports: bool
    alerts: bool
    created_at: datetime

    @property
    def label(self) -> str:
        return f"{self.name} ({self.target})" if self.name else self.target


def add(connection: sa.Connection, **columns: object) -> Subscription:
    statement = subscriptions.insert().values(columns).returning(subscriptions.c.id)
    return get(connection, connection.execute(statement).scalar_one())


def update(connection: sa.Connection, subscription_id: int, **columns: object) -> Subscription:
    connection.execute(subscriptions.update().where(subscriptions.c.id == subscription_id).values(columns))
    return get(connection, subscription_id)


def encrypted_urls(connection: sa.Connection) -> dict[int, str]:
    query = sa.select(subscriptions.c.id, subscriptions.c.url).where(IN_FORCE).order_by(subscriptions.c.id)
    return {row.id: row.url for row in connection.execute(query)}


def every(connection: sa.Connection) -> list[Subscription]:
    return [Subscription(*row) for row in connection.execute(_select().order_by(subscriptions.c.id))]


def get(connection: sa.Connection, subscription_id: int) -> Subscription:
    query = _select().where(subscriptions.c.id == subscription_id)
    row = connection.execute(query).first() if abs(subscription_id) < 2**63 else None
    if row is None:
        raise NotFoundError(f"There is no subscription {subscription_id}.")
    return Subscription(*row)


def remove(connection: sa.Connection, subscription_id: int) -> None:
    """The row stays for the record of its deliveries."""
    connection.execute(subscriptions.update().where(subscriptions.c.id == subscription_id).values(url=None))


def _select() -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(subscriptions.c[field.name] for field in fields(Subscription))).where(IN_FORCE)
