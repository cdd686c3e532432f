"""Queries are kept with their texts, and items with all their columns."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_ITEM_COLUMNS = ("text", "image_url", "other")


def upgrade() -> None:
    for name in _ITEM_COLUMNS:
        op.add_column("items", sa.Column(name, sa.Text(), nullable=True))
    op.create_table(
        "queries",
        sa.Column("dataset_id", sa.BigInteger(), nullable=False),
        sa.Column("query_id", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=True),
        sa.Column("other", sa.Text(), nullable=True),
    )
    op.create_index("ix_queries_dataset_id", "queries", ["dataset_id"])


def downgrade() -> None:
    op.execute("DELETE FROM repeated_datasets WHERE dataset_id IN (SELECT id FROM datasets WHERE kind = 'queries')")
    op.execute("DELETE FROM datasets WHERE kind = 'queries'")
    op.drop_table("queries")
    for name in _ITEM_COLUMNS:
        op.drop_column("items", name)
