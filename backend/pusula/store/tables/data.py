"""What users load: imports, events and versioned data sets."""

import sqlalchemy as sa

from pusula.store.tables.columns import UtcTime, metadata, owner, required, serial_id

imports = sa.Table(
    "imports",
    metadata,
    serial_id(),
    # Random, so the columnar copy can tell this import from one with the same id in another database.
    required("token"),
    required("kind"),
    required("files", sa.JSON),
    required("options", sa.JSON),
    required("added", sa.BigInteger),
    required("duplicates", sa.BigInteger),
    required("set_aside", sa.BigInteger),
    required("digest"),
    sa.Column("earliest", sa.BigInteger),
    sa.Column("latest", sa.BigInteger),
    required("created_at", UtcTime),
    sa.Column("undone_at", UtcTime),
    sa.Index(None, "kind", "latest"),
    sqlite_autoincrement=True,
)

set_aside_rows = sa.Table(
    "set_aside_rows",
    metadata,
    owner("import_id"),
    required("file"),
    required("line", sa.BigInteger),
    sa.Column("column_name", sa.Text),
    required("cause"),
    required("content"),
)

# In bulk tables a time is microseconds since 1970 in UTC.
events = sa.Table(
    "events",
    metadata,
    # What makes an event count once; see pusula.imports.identity.
    sa.Column("identity", sa.LargeBinary, primary_key=True),
    sa.Column("part", sa.BigInteger, primary_key=True, autoincrement=False),
    owner("import_id"),
    required("timestamp", sa.BigInteger),
    required("user_id"),
    required("type"),
    sa.Column("event_id", sa.Text),
    sa.Column("item_id", sa.Text),
    sa.Column("position", sa.Integer),
    sa.Column("request_id", sa.Text),
    sa.Column("query_id", sa.Text),
    sa.Column("surface", sa.Text),
    sa.Column("experiment", sa.Text),
    sa.Column("variant", sa.Text),
    sa.Column("model", sa.Text),
    sa.Column("value", sa.Double),
    # The file's other columns, as a JSON object.
    sa.Column("other", sa.Text),
)

user_attributes = sa.Table(
    "user_attributes",
    metadata,
    owner("import_id"),
    required("user_id"),
    sa.Column("valid_from", sa.BigInteger),
    required("attribute"),
    sa.Column("value", sa.Text),
)

# An anonymous id and a user who was seen behind it; see pusula.engine.aliases.
aliases = sa.Table(
    "aliases",
    metadata,
    sa.Column("anonymous_id", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, primary_key=True),
    owner("import_id"),
)

# One version of a ground truth, its training side, a run, reported scores, outcomes or items. Never changed.
datasets = sa.Table(
    "datasets",
    metadata,
    serial_id(),
    sa.Column("import_id", sa.BigInteger, sa.ForeignKey("imports.id"), nullable=False),
    required("kind"),
    # The ground truth's name; for outcomes, the experiment's key.
    required("name"),
    required("model"),
    required("metric"),
    required("version", sa.Integer),
    required("digest"),
    required("rows", sa.BigInteger),
    required("details", sa.JSON),
    required("created_at", UtcTime),
    sa.UniqueConstraint("name", "kind", "model", "metric", "version"),
    sqlite_autoincrement=True,
)

judgments = sa.Table(
    "judgments",
    metadata,
    owner("dataset_id"),
    required("query_id"),
    required("item_id"),
    required("grade", sa.Double),
    sa.Column("timestamp", sa.BigInteger),
)

run_items = sa.Table(
    "run_items",
    metadata,
    owner("dataset_id"),
    required("query_id"),
    required("item_id"),
    required("rank", sa.Integer),
    required("tied", sa.Boolean),
)

reported_scores = sa.Table(
    "reported_scores",
    metadata,
    owner("dataset_id"),
    sa.Column("query_id", sa.Text),
    required("value", sa.Double),
)

outcomes = sa.Table(
    "outcomes",
    metadata,
    owner("dataset_id"),
    sa.Column("user_id", sa.Text),
    required("variant"),
    # A JSON array, in the order of the data set's columns.
    required("cells"),
)

items = sa.Table(
    "items",
    metadata,
    owner("dataset_id"),
    required("item_id"),
    sa.Column("title", sa.Text),
    sa.Column("released", sa.BigInteger),
)

history = sa.Table(
    "history",
    metadata,
    owner("import_id"),
    required("experiment"),
    required("side"),
    required("metric"),
    required("lift", sa.Double),
    sa.Column("low", sa.Double),
    sa.Column("high", sa.Double),
)
