"""Events that come in bulk are stored in blocks, and a batch that waited in the inbox leaves its token."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "event_blocks",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        sa.Column("last_id", sa.BigInteger(), nullable=False),
        sa.Column("earliest", sa.BigInteger(), nullable=False),
        sa.Column("latest", sa.BigInteger(), nullable=False),
        sa.Column("parquet", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_event_blocks")),
    )
    op.create_table(
        "inbox_tokens",
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("stored_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("token", name=op.f("pk_inbox_tokens")),
    )
    op.create_index(op.f("ix_inbox_tokens_stored_at"), "inbox_tokens", ["stored_at"])


def downgrade() -> None:
    if op.get_bind().scalar(sa.text("SELECT count(*) FROM event_blocks")):
        raise RuntimeError("Some events are stored in blocks, which an earlier revision cannot hold.")
    op.drop_table("event_blocks")
    op.drop_table("inbox_tokens")
