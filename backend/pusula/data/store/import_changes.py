"""When someone last imported, undid or restored each import."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from pusula.data.store.tables import audit_log, event_days, imports


@dataclass(frozen=True, kw_only=True)
class ImportChange:
    at: datetime
    kind: str
    # The ground truth that it was filed under, if it names one.
    truth: str | None
    # The times of its first and its last event, while it has any.
    span: tuple[int, int] | None


def every(connection: sa.Connection) -> list[ImportChange]:
    """An import that grows through a day is among them only once it is undone."""
    # A restoration has its time only in the audit log.
    logged = sa.select(audit_log.c.subject, sa.func.max(audit_log.c.at)).where(audit_log.c.kind == "import")
    touched = {row[0]: row[1] for row in connection.execute(logged.group_by(audit_log.c.subject))}
    days = event_days.c
    ends = (sa.func.min(days.earliest).label("earliest"), sa.func.max(days.latest).label("latest"))
    spans = sa.select(days.import_id, *ends).group_by(days.import_id).subquery()
    truth = imports.c.options["truth"].as_string().label("truth")
    query = sa.select(imports.c.id, imports.c.kind, imports.c.created_at, truth, spans.c.earliest, spans.c.latest)
    joined = imports.outerjoin(spans, spans.c.import_id == imports.c.id)
    return [
        ImportChange(
            at=touched.get(str(row.id), row.created_at),
            kind=row.kind,
            truth=row.truth,
            span=None if row.earliest is None else (row.earliest, row.latest),
        )
        for row in connection.execute(query.select_from(joined).where(imports.c.stream.is_(None)))
    ]
