"""Add and remove subscriptions. Each change goes in the audit log; with no actor, it came from the command line."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, SecretStr

from pusula.errors import ConflictError, InputError
from pusula.experiments.fields import Definition, Name
from pusula.reports.channels import Channel
from pusula.store import audit, reports, subscriptions
from pusula.store.database import Database
from pusula.store.subscriptions import Subscription


class NewSubscription(Definition):
    url: Annotated[SecretStr, Field(max_length=4000, description="An Apprise URL. It is never shown again.")]
    name: Name | None = Field(None, description="Tells it from others to the same service.")
    owner: Name | None = Field(None, description="Only the experiments of this owner.")
    reports: bool = True
    alerts: bool = True


def subscribe(database: Database, new: NewSubscription, actor: str, now: datetime) -> Subscription:
    if not (new.reports or new.alerts):
        raise InputError("A subscription needs reports, alerts or both.")
    url = new.url.get_secret_value().strip()
    channel = Channel(url)
    with database.write(reports.LOCK) as connection:
        for other in subscriptions.with_url(connection, url):
            if is_same_owner(other.owner, new.owner) and (other.reports & new.reports or other.alerts & new.alerts):
                raise ConflictError(f"Subscription {other.id} already sends there. Remove it first to change it.")
        added = subscriptions.add(
            connection,
            url=url,
            target=channel.target,
            recipients=channel.recipients,
            created_at=now,
            **new.model_dump(exclude={"url"}),
        )
        audit.record(connection, actor, "subscription", str(added.id), f"Added: {describe(added)}.", now)
    return added


def unsubscribe(database: Database, subscription_id: int, actor: str, now: datetime) -> Subscription:
    """What it has not yet been sent is dropped."""
    with database.write(reports.LOCK) as connection:
        removed = subscriptions.get(connection, subscription_id)
        subscriptions.remove(connection, removed.id)
        audit.record(connection, actor, "subscription", str(removed.id), f"Removed: {describe(removed)}.", now)
    return removed


def describe(subscription: Subscription) -> str:
    kinds = " and ".join(kind for kind in ("reports", "alerts") if getattr(subscription, kind))
    whose = f"the experiments of {subscription.owner}" if subscription.owner else "all experiments"
    return f"{subscription.label}, for {kinds} on {whose}"


def is_same_owner(one: str | None, other: str | None) -> bool:
    return (one or "").casefold() == (other or "").casefold()
