"""What users load: imports, events and versioned data sets."""

import sqlalchemy as sa

from pusula.data.store.tables.columns import UtcTime, metadata, owner, required, serial_id


def given_id() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False)


def batch_offset() -> sa.Column[int]:
    """Which of its import's batches a row came in."""
    return sa.Column("batch", sa.BigInteger, nullable=False, server_default="0")


imports = sa.Table(
    "imports",
    metadata,
    serial_id(),
    required("kind"),
    required("files", sa.JSON),
    required("options", sa.JSON),
    required("added", sa.BigInteger),
    required("duplicates", sa.BigInteger),
    required("set_aside", sa.BigInteger),
    required("digest"),
    # How many of its numbers its batches have taken; see pusula.store.batches.
    required("numbered", sa.BigInteger),
    # Names an import that grows, batch by batch, for a day.
    sa.Column("stream", sa.Text, unique=True),
    required("created_at", UtcTime),
    sa.Column("undone_at", UtcTime),
    # What its report told the person who made it.
    sa.Column("notes", sa.JSON),
    # When its latest batch came.
    sa.Column("received_at", UtcTime),
    # Its events that have expired. They are no longer among those `added`.
    sa.Column("expired", sa.BigInteger, nullable=False, server_default="0"),
    sqlite_autoincrement=True,
)

# A batch's id is the first number after its own.
batches = sa.Table("batches", metadata, given_id(), required("token"))

# The batches that came through the inbox lately; see pusula.data.store.inbox.
inbox_tokens = sa.Table(
    "inbox_tokens",
    metadata,
    sa.Column("token", sa.Text, primary_key=True),
    sa.Column("stored_at", UtcTime, nullable=False, index=True),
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

# In bulk tables a time is microseconds since 1970 in UTC. Read events through pusula.data.store.event_rows.
events = sa.Table(
    "events",
    metadata,
    # One of its import's numbers.
    given_id(),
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
    # Null where it is the user_id. See pusula.sources.visitors.
    sa.Column("anonymous_id", sa.Text),
)

# The events that came in bulk, and are not in the table above; see pusula.data.store.event_blocks.
event_blocks = sa.Table(
    "event_blocks",
    metadata,
    # Its events' ids lie between these two.
    given_id(),
    required("last_id", sa.BigInteger),
    required("earliest", sa.BigInteger),
    required("latest", sa.BigInteger),
    required("parquet", sa.LargeBinary),
)

# What makes an event count once; see pusula.actions.imports.identity. Kept apart from the events, the keys can be
# written in their own order and the events in the file's.
event_keys = sa.Table(
    "event_keys",
    metadata,
    *(sa.Column(name, sa.BigInteger, primary_key=True, autoincrement=False) for name in ("high", "low", "part")),
    required("who", sa.BigInteger),
    required("event", sa.BigInteger),
    sqlite_with_rowid=False,
)

# How many events each import has on each day since 1970, which tells an analysis whether an import concerns it.
event_days = sa.Table(
    "event_days",
    metadata,
    *(sa.Column(name, sa.BigInteger, primary_key=True, autoincrement=False) for name in ("day", "import_id")),
    *(required(name, sa.BigInteger) for name in ("events", "earliest", "latest")),
    sqlite_with_rowid=False,
)

# How many events a day had when it expired. If it has nearly as many again, they have been imported anew.
expired_days = sa.Table(
    "expired_days",
    metadata,
    sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
    required("events", sa.BigInteger),
    # The count of each type. Release 0.2.0 did not record them.
    sa.Column("types", sa.JSON(none_as_null=True)),
)

# How many events of each type a batch added to an expired day.
returned_events = sa.Table(
    "returned_events",
    metadata,
    required("day", sa.BigInteger),
    required("import_id", sa.BigInteger),
    required("type"),
    required("events", sa.BigInteger),
)

# An import's events that another import, the holder, had already stored. They take its place if it is undone.
repeated_events = sa.Table(
    "repeated_events",
    metadata,
    serial_id(),
    owner("import_id"),
    owner("holder_id"),
    required("parquet", sa.LargeBinary),
)

user_attributes = sa.Table(
    "user_attributes",
    metadata,
    owner("import_id"),
    batch_offset(),
    required("user_id"),
    sa.Column("valid_from", sa.BigInteger),
    required("attribute"),
    sa.Column("value", sa.Text),
)

# An anonymous id and a user who was seen behind it; see pusula.sources.aliases.
aliases = sa.Table(
    "aliases",
    metadata,
    required("anonymous_id"),
    required("user_id"),
    # For a join that events made, the time of the first. A join by `identify` has none.
    sa.Column("since", sa.BigInteger),
    owner("import_id"),
    batch_offset(),
    # In PostgreSQL it is a hash index, since the usual kind refuses a long id.
    sa.Index("ix_aliases_anonymous_id", "anonymous_id"),
)

# See pusula.store.erased_ids.
erased_ids = sa.Table(
    "erased_ids",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("key_name", sa.Text, nullable=False, index=True),
    # What is dated up to this time stays out.
    required("until", sa.BigInteger),
)

# One version of a ground truth, its training side, a run, reported scores, outcomes, items or queries.
# Only the erasure of a user changes it. It is in force while its import is, or one that repeated it.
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
    # For a ground truth that labels made: the imported version, whose import it shares and whose rows it adds to.
    sa.Column("extends", sa.BigInteger),
    sa.UniqueConstraint("name", "kind", "model", "metric", "version"),
    sqlite_autoincrement=True,
)

# A version that an import brought again, beside others that were new.
repeated_datasets = sa.Table(
    "repeated_datasets",
    metadata,
    sa.Column("dataset_id", sa.BigInteger, sa.ForeignKey("datasets.id"), primary_key=True),
    sa.Column("import_id", sa.BigInteger, sa.ForeignKey("imports.id"), primary_key=True),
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
    sa.Column("text", sa.Text),
    sa.Column("image_url", sa.Text),
    # The file's other columns, as a JSON object.
    sa.Column("other", sa.Text),
)

queries = sa.Table(
    "queries",
    metadata,
    owner("dataset_id"),
    required("query_id"),
    sa.Column("text", sa.Text),
    # The file's other columns, as a JSON object.
    sa.Column("other", sa.Text),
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
