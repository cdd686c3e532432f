"""Labels, the draws that chose their pairs, and who is judging what. `pair` is a digest of the two ids."""

import sqlalchemy as sa

from pusula.data.store.tables.columns import UtcTime, metadata, owner, required, serial_id

labels = sa.Table(
    "labels",
    metadata,
    # A rater's later label replaces an earlier one.
    serial_id(),
    owner("import_id"),
    sa.Column("truth", sa.Text, nullable=False),
    required("pair"),
    required("query_id"),
    required("item_id"),
    required("rater"),
    required("by_model", sa.Boolean),
    # Null if a model's reply was no grade. It is kept so that the pair is not paid for again.
    sa.Column("grade", sa.Double),
    sa.Index("ix_labels_truth", "truth", "pair"),
    sqlite_autoincrement=True,
)

# Each rater's own grades, for a ground truth whose file named its raters.
opinions = sa.Table(
    "opinions",
    metadata,
    owner("dataset_id"),
    required("query_id"),
    required("item_id"),
    required("rater"),
    required("grade", sa.Double),
)

# The imports of labels that a version of a ground truth holds. It is withdrawn while any of them is undone.
extensions = sa.Table(
    "extensions",
    metadata,
    sa.Column("dataset_id", sa.BigInteger, sa.ForeignKey("datasets.id"), primary_key=True),
    sa.Column("import_id", sa.BigInteger, sa.ForeignKey("imports.id"), primary_key=True),
)

draws = sa.Table(
    "draws",
    metadata,
    serial_id(),
    required("truth"),
    # The version of the ground truth at the time, and the id of each run's data set.
    sa.Column("dataset_id", sa.BigInteger, sa.ForeignKey("datasets.id"), nullable=False),
    required("runs", sa.JSON),
    required("metric"),
    required("seed", sa.BigInteger),
    # Whether raters are still given its pairs.
    required("is_open", sa.Boolean),
    required("created_at", UtcTime),
    sqlite_autoincrement=True,
)

drawn_pairs = sa.Table(
    "drawn_pairs",
    metadata,
    owner("draw_id"),
    required("position", sa.Integer),
    required("pair"),
    required("query_id"),
    required("item_id"),
    required("chance", sa.Double),
    # If the query is a user: the ids of their recent items, as a JSON array.
    sa.Column("recent", sa.Text),
)

# A pair that a rater's page holds until some time, in microseconds. With no time, the rater skipped it.
claims = sa.Table(
    "claims",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("truth", "pair", "rater")),
    sa.Column("until", sa.BigInteger),
)
