"""Experiments, and what is computed from them."""

import sqlalchemy as sa

from pusula.data.store.tables.columns import UtcTime, metadata, required, serial_id

properties = sa.Table("properties", metadata, sa.Column("name", sa.Text, primary_key=True), required("value"))

experiments = sa.Table(
    "experiments",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    required("document", sa.JSON),
    # The analysis that pages and the API show.
    sa.Column("analysis_id", sa.BigInteger),
)

pins = sa.Table(
    "pins",
    metadata,
    sa.Column("experiment_key", sa.Text, sa.ForeignKey("experiments.key"), primary_key=True),
    sa.Column("dataset_id", sa.BigInteger, sa.ForeignKey("datasets.id"), primary_key=True),
    required("place", sa.Integer),
)

online_metrics = sa.Table(
    "online_metrics", metadata, sa.Column("name", sa.Text, primary_key=True), required("definition", sa.JSON)
)

analyses = sa.Table(
    "analyses",
    metadata,
    serial_id(),
    sa.Column("experiment_key", sa.Text, sa.ForeignKey("experiments.key"), nullable=False, index=True),
    required("fingerprint"),
    required("origin"),
    required("computed_at", UtcTime),
    # The verdict, observation and provenance repeat parts of the result, so that lists need not load whole analyses.
    required("verdict", sa.JSON),
    sa.Column("observation", sa.JSON(none_as_null=True)),
    required("result", sa.JSON),
    sa.Column("provenance", sa.JSON),
    sqlite_autoincrement=True,
)

# What jobs keep beside analyses, such as leaderboards and forecasts. Only the current one of each is kept.
summaries = sa.Table(
    "summaries",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    required("fingerprint"),
    required("computed_at", UtcTime),
    required("result", sa.JSON),
)
