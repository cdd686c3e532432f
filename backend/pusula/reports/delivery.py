"""Send what is owed, one recipient at a time, and record each attempt."""

from datetime import datetime

from pusula.errors import BusyError, InputError
from pusula.reports.channels import Channel
from pusula.store import deliveries, reports
from pusula.workspace import Workspace


class UndeliveredError(BusyError):
    """The worker tries again later."""


def deliver(workspace: Workspace, delivery_id: int, now: datetime) -> None:
    with workspace.database.read() as connection:
        parcel = deliveries.parcel(connection, delivery_id)
    if parcel is None:
        return
    try:
        error = Channel(parcel.url).send(parcel.message, parcel.recipient, is_alert=parcel.is_alert)
    except InputError as refusal:
        error = str(refusal)
    with workspace.database.write(reports.LOCK) as connection:
        deliveries.record_attempt(connection, delivery_id, error, now)
    if error:
        raise UndeliveredError(f"Not delivered to {parcel.recipient or parcel.target}: {error}")
