"""Job runs."""

import sqlalchemy as sa

from pusula.store.tables.columns import UtcTime, metadata, required, serial_id

job_runs = sa.Table(
    "job_runs",
    metadata,
    serial_id(),
    required("job"),
    required("subject"),
    # What this run covers. Two workers cannot both insert it.
    required("period"),
    required("status"),
    required("attempts", sa.Integer),
    required("worker"),
    required("started_at", UtcTime),
    sa.Column("finished_at", UtcTime),
    # While running, the end of the worker's lease; after a failure, the next try. NULL means never.
    sa.Column("available_at", UtcTime),
    sa.Column("error", sa.Text),
    sa.UniqueConstraint("job", "subject", "period"),
    sqlite_autoincrement=True,
)
