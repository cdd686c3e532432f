"""The schema. A change here needs a migration."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pusula.times import as_utc


class UtcTime(sa.TypeDecorator[datetime]):
    """Stored without a zone and always in UTC, so that no server or session setting can shift it."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and as_utc(value).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and as_utc(value)


metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)


def _id() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def _required(name: str, kind: type[sa.types.TypeEngine[Any]] = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _owner(name: str) -> sa.Column[int]:
    """A bulk row's import or data set. It has no foreign key, which would be checked for every row loaded."""
    return sa.Column(name, sa.BigInteger, nullable=False, index=True)


properties = sa.Table("properties", metadata, sa.Column("name", sa.Text, primary_key=True), _required("value"))

imports = sa.Table(
    "imports",
    metadata,
    _id(),
    # Random, so the columnar copy can tell this import from one with the same id in another database.
    _required("token"),
    _required("kind"),
    _required("files", sa.JSON),
    _required("options", sa.JSON),
    _required("added", sa.BigInteger),
    _required("duplicates", sa.BigInteger),
    _required("set_aside", sa.BigInteger),
    _required("digest"),
    sa.Column("earliest", sa.BigInteger),
    sa.Column("latest", sa.BigInteger),
    _required("created_at", UtcTime),
    sa.Column("undone_at", UtcTime),
    sa.Index(None, "kind", "latest"),
    sqlite_autoincrement=True,
)

set_aside_rows = sa.Table(
    "set_aside_rows",
    metadata,
    _owner("import_id"),
    _required("file"),
    _required("line", sa.BigInteger),
    sa.Column("column_name", sa.Text),
    _required("cause"),
    _required("content"),
)

# In bulk tables a time is microseconds since 1970 in UTC.
events = sa.Table(
    "events",
    metadata,
    # What makes an event count once; see pusula.imports.identity.
    sa.Column("identity", sa.LargeBinary, primary_key=True),
    sa.Column("part", sa.BigInteger, primary_key=True, autoincrement=False),
    _owner("import_id"),
    _required("timestamp", sa.BigInteger),
    _required("user_id"),
    _required("type"),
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
    _owner("import_id"),
    _required("user_id"),
    sa.Column("valid_from", sa.BigInteger),
    _required("attribute"),
    sa.Column("value", sa.Text),
)

# One version of a ground truth, its training side, a run, reported scores, outcomes or items. Never changed.
datasets = sa.Table(
    "datasets",
    metadata,
    _id(),
    sa.Column("import_id", sa.BigInteger, sa.ForeignKey("imports.id"), nullable=False),
    _required("kind"),
    # The ground truth's name; for outcomes, the experiment's key.
    _required("name"),
    _required("model"),
    _required("metric"),
    _required("version", sa.Integer),
    _required("digest"),
    _required("rows", sa.BigInteger),
    _required("details", sa.JSON),
    _required("created_at", UtcTime),
    sa.UniqueConstraint("name", "kind", "model", "metric", "version"),
    sqlite_autoincrement=True,
)

judgments = sa.Table(
    "judgments",
    metadata,
    _owner("dataset_id"),
    _required("query_id"),
    _required("item_id"),
    _required("grade", sa.Double),
    sa.Column("timestamp", sa.BigInteger),
)

run_items = sa.Table(
    "run_items",
    metadata,
    _owner("dataset_id"),
    _required("query_id"),
    _required("item_id"),
    _required("rank", sa.Integer),
    _required("tied", sa.Boolean),
)

reported_scores = sa.Table(
    "reported_scores",
    metadata,
    _owner("dataset_id"),
    sa.Column("query_id", sa.Text),
    _required("value", sa.Double),
)

outcomes = sa.Table(
    "outcomes",
    metadata,
    _owner("dataset_id"),
    sa.Column("user_id", sa.Text),
    _required("variant"),
    # A JSON array, in the order of the data set's columns.
    _required("cells"),
)

items = sa.Table(
    "items",
    metadata,
    _owner("dataset_id"),
    _required("item_id"),
    sa.Column("title", sa.Text),
    sa.Column("released", sa.BigInteger),
)

history = sa.Table(
    "history",
    metadata,
    _owner("import_id"),
    _required("experiment"),
    _required("side"),
    _required("metric"),
    _required("lift", sa.Double),
    sa.Column("low", sa.Double),
    sa.Column("high", sa.Double),
)

experiments = sa.Table(
    "experiments",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    _required("document", sa.JSON),
    # The analysis that pages and the API show.
    sa.Column("analysis_id", sa.BigInteger),
)

pins = sa.Table(
    "pins",
    metadata,
    sa.Column("experiment_key", sa.Text, sa.ForeignKey("experiments.key"), primary_key=True),
    sa.Column("dataset_id", sa.BigInteger, sa.ForeignKey("datasets.id"), primary_key=True),
    _required("place", sa.Integer),
)

online_metrics = sa.Table(
    "online_metrics", metadata, sa.Column("name", sa.Text, primary_key=True), _required("definition", sa.JSON)
)

analyses = sa.Table(
    "analyses",
    metadata,
    _id(),
    sa.Column("experiment_key", sa.Text, sa.ForeignKey("experiments.key"), nullable=False, index=True),
    _required("fingerprint"),
    _required("origin"),
    _required("computed_at", UtcTime),
    # These repeat parts of the result, so that the overview and the track record need not load whole analyses.
    _required("verdict", sa.JSON),
    sa.Column("observation", sa.JSON(none_as_null=True)),
    _required("result", sa.JSON),
    sqlite_autoincrement=True,
)

# Leaderboards and the track record. Only the current one of each is kept.
summaries = sa.Table(
    "summaries",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    _required("fingerprint"),
    _required("computed_at", UtcTime),
    _required("result", sa.JSON),
)

job_runs = sa.Table(
    "job_runs",
    metadata,
    _id(),
    _required("job"),
    _required("subject"),
    # What this run covers. Two workers cannot both insert it.
    _required("period"),
    _required("status"),
    _required("attempts", sa.Integer),
    _required("worker"),
    _required("started_at", UtcTime),
    sa.Column("finished_at", UtcTime),
    # While running, the end of the worker's lease; after a failure, the next try. NULL means never.
    sa.Column("available_at", UtcTime),
    sa.Column("error", sa.Text),
    sa.UniqueConstraint("job", "subject", "period"),
    sqlite_autoincrement=True,
)
