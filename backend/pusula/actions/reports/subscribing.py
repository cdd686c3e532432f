"""Add, change, test and remove subscriptions. Each change goes in the audit log under `actor`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, get_args

import sqlalchemy as sa
from pydantic import Field, SecretStr

from pusula import phrasing
from pusula.actions.reports.channels import Apprised, Posted, open_channel
from pusula.actions.reports.destinations import MailServer, Service, posting_url
from pusula.actions.reports.mail_addresses import refuse_unreachable
from pusula.data.store import audit, deliveries, experiments, job_runs, reports, subscriptions
from pusula.data.store.database import Database, hold
from pusula.data.store.keyring import Keyring
from pusula.data.store.reports import Message
from pusula.data.store.subscriptions import Subscription
from pusula.data.workspace import Workspace
from pusula.errors import ConflictError, InputError, suggestion
from pusula.methods.definition.fields import Definition, Name
from pusula.times import utc_now

DELIVERY_JOB = "delivery"
_Secret = Annotated[SecretStr | None, Field(max_length=4000)]
_ONE_DESTINATION = "Say where it goes: to one of mail, Slack, Teams, a webhook or an Apprise URL."
_TRIAL = "This is a test of a subscription. Reports and alerts from Pusula will arrive here."


class NewSubscription(Definition):
    """Give one of mail, slack, teams, webhook and url. It is never shown again. A change may leave it out."""

    mail: MailServer | None = None
    slack: _Secret = Field(None, description="The address of an incoming webhook.")
    teams: _Secret = Field(None, description="The address of a workflow.")
    webhook: _Secret = Field(None, description="A web address, to which JSON is posted.")
    url: _Secret = Field(None, description="An Apprise URL, or any of those addresses.")
    name: Name | None = Field(None, description="Tells it from others to the same service.")
    owner: Name | None = Field(None, description="Only the experiments of this owner.")
    reports: bool = True
    alerts: bool = True


@dataclass(frozen=True)
class Trial:
    # The recipients that the test reached, and why each other one was not reached.
    reached: list[str]
    failed: dict[str, str]
    # How many messages that it was owed are now queued.
    queued: int

    def describe(self) -> str:
        told = [f"The test reached {phrasing.some(self.reached)}."] if self.reached else []
        told += [f"It did not reach {name}: {why.rstrip('.')}." for name, why in list(self.failed.items())[:3]]
        told += [f"Nor did it reach {len(self.failed) - 3:,} more."] if len(self.failed) > 3 else []
        return " ".join([*told, *_queued(self.queued)])


@dataclass(frozen=True)
class SavedSubscription:
    subscription: Subscription
    notes: list[str]
    warnings: list[str]


def save_subscription(
    workspace: Workspace, request: NewSubscription, replacing: int | None = None, *, actor: str = ""
) -> SavedSubscription:
    """Add a subscription, or change the one that it is `replacing`."""
    if replacing is None:
        saved, notes = _add(workspace.database, request, actor, utc_now()), list[str]()
    else:
        saved, notes = _change(workspace.database, replacing, request, actor, utc_now())
    with workspace.database.read() as connection:
        doubt = unknown_owner(request.owner, owners(connection))
    return SavedSubscription(saved, notes, [doubt] if doubt else [])


def _add(database: Database, new: NewSubscription, actor: str, now: datetime) -> Subscription:
    with database.write(reports.LOCK) as connection:
        added = subscriptions.add(connection, created_at=now, **_columns(connection, database.keyring, new, None))
        audit.record(connection, actor, "subscription", str(added.id), f"Added: {_for_log(connection, added)}.", now)
    return added


def _change(
    database: Database, subscription_id: int, new: NewSubscription, actor: str, now: datetime
) -> tuple[Subscription, list[str]]:
    """What it is still owed goes to its new destination."""
    with database.write(reports.LOCK) as connection:
        before = subscriptions.get(connection, subscription_id)
        was = _for_log(connection, before)
        old_url = readable_urls(connection, database.keyring).get(before.id)
        old_recipients = set(deliveries.recipients(connection, before.id))
        after = subscriptions.update(connection, before.id, **_columns(connection, database.keyring, new, before))
        new_recipients = set(deliveries.recipients(connection, after.id))
        changes = [f"Changed: {was} → {_for_log(connection, after)}."]
        if new_recipients != old_recipients:
            added = new_recipients - old_recipients - {""}
            removed = old_recipients - new_recipients - {""}
            changes.append(f"Recipients: {len(added):,} added, {len(removed):,} removed.")
        elif readable_urls(connection, database.keyring).get(after.id) != old_url:
            changes.append("Its address or login is new.")
            deliveries.forget_destination(connection, after.id, now)
        is_same_reader = is_same_owner(before.owner, after.owner)
        dropped = deliveries.readdress(
            connection,
            after.id,
            now,
            reports_due=after.reports and is_same_reader,
            alerts_due=after.alerts and is_same_reader,
        )
        _forget_runs(connection, dropped)
        notes = _queued(_queue_owed(connection, after.id, now))
        if dropped and not is_same_reader:
            notes.append("Its unsent messages were written for other experiments, and are dropped.")
        audit.record(connection, actor, "subscription", str(after.id), " ".join(changes), now)
    return after, notes


def try_out(workspace: Workspace, subscription_id: int, *, actor: str = "") -> Trial:
    """Send a test to each recipient now. If it arrives, what the subscription is owed is queued."""
    database = workspace.database
    now = utc_now()
    with database.read() as connection:
        found = subscriptions.get(connection, subscription_id)
        url = database.keyring.decrypt(subscriptions.encrypted_urls(connection)[found.id])
    message = Message("A test from Pusula", f"<p>{_TRIAL}</p>", {"text": _TRIAL, "brief": _TRIAL})
    errors = {
        each or found.label: open_channel(url).send(message, each, workspace.settings.public_url, is_alert=False)
        for each in open_channel(url).recipients
    }
    reached, failed = [name for name in errors if not errors[name]], {name: why for name, why in errors.items() if why}
    with database.write(reports.LOCK) as connection:
        said = f"Tested: {len(reached)} of {len(errors)} arrived."
        audit.record(connection, actor, "subscription", str(found.id), said, now)
        return Trial(reached, failed, _queue_owed(connection, found.id, now) if reached else 0)


def unsubscribe(workspace: Workspace, subscription_id: int, *, actor: str = "") -> Subscription:
    """What it has not yet been sent is dropped."""
    with workspace.database.write(reports.LOCK) as connection:
        removed = subscriptions.get(connection, subscription_id)
        _forget_runs(connection, deliveries.owed(connection, subscription=removed.id))
        subscriptions.remove(connection, removed.id)
        said = f"Removed: {_for_log(connection, removed)}."
        audit.record(connection, actor, "subscription", str(removed.id), said, utc_now())
    return removed


def readable_urls(connection: sa.Connection, keyring: Keyring) -> dict[int, str]:
    """Each subscription's URL, unless the key to it is missing."""
    encrypted = subscriptions.encrypted_urls(connection)
    return {number: url for number, token in encrypted.items() if (url := keyring.find(token))}


def destination_of(url: str) -> MailServer | Service | None:
    """None for another of Apprise's services."""
    channel = open_channel(url)
    if isinstance(channel, Posted):
        return channel.service
    return channel.mail_server if isinstance(channel, Apprised) and channel.is_mail else None


def describe(subscription: Subscription) -> str:
    kinds = " and ".join(kind for kind in ("reports", "alerts") if getattr(subscription, kind))
    whose = f"the experiments of {subscription.owner}" if subscription.owner else "all experiments"
    return f"{subscription.label}, for {kinds} on {whose}"


def _for_log(connection: sa.Connection, subscription: Subscription) -> str:
    """Describe it for the audit log, which counts mail recipients and never names them."""
    addresses = list(filter(None, deliveries.recipients(connection, subscription.id)))
    target = f"mail to {phrasing.count(len(addresses), 'recipient')}" if addresses else subscription.target
    return describe(replace(subscription, target=target))


def is_same_owner(one: str | None, other: str | None) -> bool:
    return (one or "").casefold() == (other or "").casefold()


def owners(connection: sa.Connection) -> list[str]:
    return sorted({each.spec.owner for each in experiments.every(connection) if each.spec.owner})


def unknown_owner(owner: str | None, known: Iterable[str]) -> str | None:
    names = list(known)
    if owner is None or any(is_same_owner(owner, each) for each in names):
        return None
    return f'No experiment has the owner "{owner}".{suggestion(owner, names)}'


def _columns(
    connection: sa.Connection, keyring: Keyring, new: NewSubscription, before: Subscription | None
) -> dict[str, object]:
    if not (new.reports or new.alerts):
        raise InputError("A subscription needs reports, alerts or both.")
    stored = readable_urls(connection, keyring)
    url = _given_url(new, stored.get(before.id) if before else None)
    if url is None and before:
        url = keyring.decrypt(subscriptions.encrypted_urls(connection)[before.id])
    if url is None:
        raise InputError(_ONE_DESTINATION)
    channel = open_channel(url)
    for other in subscriptions.every(connection):
        shares = other.reports & new.reports or other.alerts & new.alerts
        if other != before and stored.get(other.id) == url and is_same_owner(other.owner, new.owner) and shares:
            raise ConflictError(f"Subscription {other.id} already sends there. Change that one instead.")
    columns = new.model_dump(include={"name", "owner", "reports", "alerts"})
    return columns | {"url": keyring.encrypt(url), "target": channel.target, "recipients": channel.recipients}


def _given_url(new: NewSubscription, old_url: str | None) -> str | None:
    urls = [posting_url(each, given.get_secret_value()) for each in get_args(Service) if (given := getattr(new, each))]
    if mail := new.mail:
        old = destination_of(old_url) if old_url else None
        # A stored password goes only to the server that it was given for.
        if isinstance(old, MailServer) and not mail.password and (old.host, old.login) == (mail.host, mail.login):
            mail = mail.model_copy(update={"password": old.password})
        urls.append(old_url if old_url and old == mail else mail.url)
    if new.url:
        urls.append(url := new.url.get_secret_value().strip())
        _refuse_misread_mail(url)
    if len(urls) > 1:
        raise InputError(_ONE_DESTINATION)
    return urls[0] if urls else None


def _refuse_misread_mail(url: str) -> None:
    """Apprise takes a faulty mail URL, and reads another password, host or list of recipients from it."""
    channel = open_channel(url)
    if not (isinstance(channel, Apprised) and channel.is_mail):
        return
    login = re.split("[/?]", url.partition("//")[2])[0].rpartition("@")[0]
    if re.search("[@#]|:.*:", login) or not channel.mail_server.host:
        raise InputError(
            "The mail URL's login or server cannot be read. In a login or a password, write @ as %40, # as %23, "
            "/ as %2F and : as %3A. Or add it as a mail subscription, which has a field for each part."
        )
    refuse_unreachable(url, channel.recipients)


def _queue_owed(connection: sa.Connection, subscription_id: int, now: datetime) -> int:
    hold(connection, job_runs.LOCK)
    owed = deliveries.owed(connection, subscription=subscription_id)
    return len([job_runs.enqueue(connection, DELIVERY_JOB, str(number), now) for number in owed])


def _forget_runs(connection: sa.Connection, numbers: list[int]) -> None:
    hold(connection, job_runs.LOCK)
    job_runs.forget(connection, DELIVERY_JOB, list(map(str, numbers)))


def _queued(count: int) -> list[str]:
    return [f"{phrasing.count(count, 'unsent message is', 'unsent messages are')} queued."] * bool(count)
