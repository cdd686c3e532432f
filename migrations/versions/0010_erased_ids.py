"""Erased ids are remembered as keyed hashes."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "erased_ids",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("key_name", sa.Text(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_erased_ids")),
    )
    op.create_index(op.f("ix_erased_ids_key_name"), "erased_ids", ["key_name"])


def downgrade() -> None:
    op.drop_table("erased_ids")
