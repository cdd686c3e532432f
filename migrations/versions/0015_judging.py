"""Labels extend a ground truth, and draws choose the pairs to label."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_TABLES = ("claims", "drawn_pairs", "draws", "extensions", "opinions", "labels")


def _needed(kind: type[sa.types.TypeEngine[Any]], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind(), nullable=False) for name in names]


def _serial_id() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False)


def upgrade() -> None:
    op.add_column("datasets", sa.Column("extends", sa.BigInteger(), nullable=True))
    op.create_table(
        "labels",
        _serial_id(),
        *_needed(sa.BigInteger, "import_id"),
        *_needed(sa.Text, "truth", "pair", "query_id", "item_id", "rater"),
        *_needed(sa.Boolean, "by_model"),
        sa.Column("grade", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_labels"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_labels_import_id", "labels", ["import_id"])
    op.create_index("ix_labels_truth", "labels", ["truth", "pair"])
    op.create_table(
        "opinions",
        *_needed(sa.BigInteger, "dataset_id"),
        *_needed(sa.Text, "query_id", "item_id", "rater"),
        *_needed(sa.Double, "grade"),
    )
    op.create_index("ix_opinions_dataset_id", "opinions", ["dataset_id"])
    op.create_table(
        "extensions",
        *_needed(sa.BigInteger, "dataset_id", "import_id"),
        sa.PrimaryKeyConstraint("dataset_id", "import_id", name="pk_extensions"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_extensions_dataset_id"),
        sa.ForeignKeyConstraint(["import_id"], ["imports.id"], name="fk_extensions_import_id"),
    )
    op.create_table(
        "draws",
        _serial_id(),
        *_needed(sa.Text, "truth", "metric"),
        *_needed(sa.BigInteger, "dataset_id", "seed"),
        *_needed(sa.JSON, "runs"),
        *_needed(sa.Boolean, "is_open"),
        *_needed(sa.DateTime, "created_at"),
        sa.PrimaryKeyConstraint("id", name="pk_draws"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_draws_dataset_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "drawn_pairs",
        *_needed(sa.BigInteger, "draw_id"),
        *_needed(sa.Integer, "position"),
        *_needed(sa.Text, "pair", "query_id", "item_id"),
        *_needed(sa.Double, "chance"),
        sa.Column("recent", sa.Text(), nullable=True),
    )
    op.create_index("ix_drawn_pairs_draw_id", "drawn_pairs", ["draw_id"])
    op.create_table(
        "claims",
        *_needed(sa.Text, "truth", "pair", "rater"),
        sa.Column("until", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("truth", "pair", "rater", name="pk_claims"),
    )


def downgrade() -> None:
    for name in _TABLES:
        op.drop_table(name)
    for name in ("judgments", "pins"):
        op.execute(f"DELETE FROM {name} WHERE dataset_id IN (SELECT id FROM datasets WHERE extends IS NOT NULL)")
    op.execute("DELETE FROM datasets WHERE extends IS NOT NULL")
    op.drop_column("datasets", "extends")
