"""Job runs, workers, and what is sent to subscribers."""

import sqlalchemy as sa

from pusula.data.store.tables.columns import UtcTime, metadata, required, serial_id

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
    # When a worker may take it: once queued, at the end of a lease, or for the next try. NULL means never.
    sa.Column("available_at", UtcTime, index=True),
    sa.Column("error", sa.Text),
    sa.UniqueConstraint("job", "subject", "period"),
    sqlite_autoincrement=True,
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    required("host"),
    required("seen_at", UtcTime),
    required("stopped", sa.Boolean),
)

# When each calendar job began. Every period from then on is owed.
schedules = sa.Table("schedules", metadata, sa.Column("job", sa.Text, primary_key=True), required("since", UtcTime))

reports = sa.Table(
    "reports",
    metadata,
    serial_id(),
    required("week"),
    # Empty for the report on all experiments.
    required("owner"),
    required("subject"),
    required("created_at", UtcTime),
    # When it was offered to the subscribers, even if there were none.
    sa.Column("issued_at", UtcTime),
    # What it said of each experiment, for the next week's comparison.
    required("standings", sa.JSON),
    required("digest", sa.JSON),
    required("html"),
    required("markdown"),
    required("pdf", sa.LargeBinary),
    sa.UniqueConstraint("week", "owner"),
    sqlite_autoincrement=True,
)

alerts = sa.Table(
    "alerts",
    metadata,
    serial_id(),
    required("experiment"),
    # What happened. It is told once.
    required("occasion"),
    required("subject"),
    required("created_at", UtcTime),
    required("digest", sa.JSON),
    required("html"),
    sa.UniqueConstraint("experiment", "occasion"),
    sqlite_autoincrement=True,
)

subscriptions = sa.Table(
    "subscriptions",
    metadata,
    serial_id(),
    # Encrypted; see pusula.store.keyring. It is erased when the subscription is removed.
    sa.Column("url", sa.Text),
    required("target"),
    required("recipients", sa.JSON),
    sa.Column("name", sa.Text),
    sa.Column("owner", sa.Text),
    required("reports", sa.Boolean),
    required("alerts", sa.Boolean),
    required("created_at", UtcTime),
    sqlite_autoincrement=True,
)

# One report or alert, owed to one recipient.
deliveries = sa.Table(
    "deliveries",
    metadata,
    serial_id(),
    sa.Column("subscription_id", sa.BigInteger, sa.ForeignKey("subscriptions.id"), nullable=False),
    # A mail address. Empty for a service with one destination.
    required("recipient"),
    sa.Column("report_id", sa.BigInteger, sa.ForeignKey("reports.id"), index=True),
    sa.Column("alert_id", sa.BigInteger, sa.ForeignKey("alerts.id")),
    required("created_at", UtcTime),
    sa.Column("delivered_at", UtcTime, index=True),
    # When a change to the subscription left it owed no more.
    sa.Column("dropped_at", UtcTime),
    sqlite_autoincrement=True,
)

delivery_attempts = sa.Table(
    "delivery_attempts",
    metadata,
    serial_id(),
    sa.Column("delivery_id", sa.BigInteger, sa.ForeignKey("deliveries.id"), nullable=False),
    required("at", UtcTime),
    sa.Column("error", sa.Text),
    sqlite_autoincrement=True,
)

sql_sources = sa.Table(
    "sql_sources",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    # Encrypted, since it may hold a password.
    required("url"),
    required("definition", sa.JSON),
    required("progress", sa.JSON),
    # The address without its password and its options.
    sa.Column("shown_url", sa.Text, nullable=False, server_default=""),
)
