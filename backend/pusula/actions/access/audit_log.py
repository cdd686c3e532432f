"""Read the audit log."""

import sqlalchemy as sa
from pydantic import Field

from pusula.data.store.audit import AuditEntry
from pusula.data.store.tables import audit_log
from pusula.data.workspace import Workspace
from pusula.methods.definition.fields import Name, Period


class AuditRequest(Period):
    who: Name | None = Field(None, description="Only the changes that this account or key made.")
    kind: Name | None = Field(None, description="Only the changes of one kind of thing, such as experiment or source.")
    search: Name | None = Field(None, description="Only the entries with this text in their subject or change.")


def read_audit_log(workspace: Workspace, request: AuditRequest, limit: int, offset: int = 0) -> list[AuditEntry]:
    """The entries that pass the request's filters, the latest first."""
    entry = audit_log.c
    query = sa.select(audit_log)
    if request.who:
        query = query.where(entry.actor == request.who)
    if request.kind:
        query = query.where(entry.kind == request.kind)
    if request.search:
        query = query.where((entry.subject + " " + entry.change).icontains(request.search, autoescape=True))
    if request.since:
        query = query.where(entry.at >= request.since)
    if request.until:
        query = query.where(entry.at < request.until)
    with workspace.database.read() as connection:
        rows = connection.execute(query.order_by(entry.id.desc()).limit(limit).offset(offset))
        return [AuditEntry(*row) for row in rows]


def filter_choices(workspace: Workspace) -> dict[str, list[str]]:
    """The values that the log has for `who` and for `kind`."""
    columns = {"who": audit_log.c.actor, "kind": audit_log.c.kind}
    with workspace.database.read() as connection:
        return {name: sorted(connection.scalars(sa.select(column).distinct())) for name, column in columns.items()}
