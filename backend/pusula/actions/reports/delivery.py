"""Send what is owed, one recipient at a time, and record each attempt."""

from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.reports import formats
from pusula.actions.reports.channels import open_channel
from pusula.actions.reports.subscribing import is_same_owner
from pusula.data.store import deliveries, experiments, reports
from pusula.data.workspace import Workspace
from pusula.errors import BusyError, InputError


class UndeliveredError(BusyError):
    """The worker tries again later. Viewers read a job's error, so it names no recipient."""


def deliver(workspace: Workspace, delivery_id: int, now: datetime) -> None:
    with workspace.database.read() as connection:
        if (parcel := deliveries.parcel(connection, delivery_id)) is None:
            return
        news = decided_since(connection, parcel.written_at, parcel.experiments, parcel.owner)
    message, site = formats.with_notice(parcel.message, news) if news else parcel.message, workspace.settings.public_url
    try:
        channel = open_channel(workspace.database.keyring.decrypt(parcel.encrypted_url))
        error = channel.send(message, parcel.recipient, site, is_alert=parcel.is_alert)
    except InputError as refusal:
        error = str(refusal)
    with workspace.database.write(reports.LOCK) as connection:
        deliveries.record_attempt(connection, delivery_id, error, now)
    if error:
        raise UndeliveredError(
            f"Not delivered to subscription {parcel.subscription}. An admin can read why in the list of attempts."
        )


def decided_since(
    connection: sa.Connection, written_at: datetime, keys: Iterable[str], owner: str | None
) -> str | None:
    """What a reader must know of a message that is read late, since its advice may be overtaken."""
    found = filter(None, (experiments.find(connection, key) for key in keys))
    decided = [
        f"{each.spec.key} ({each.decision.label})"
        for each in found
        if each.decision and each.decision.at > written_at and (owner is None or is_same_owner(owner, each.spec.owner))
    ]
    return (
        f"Decided since this was written, so ignore the advice on them: {phrasing.some(decided)}." if decided else None
    )
