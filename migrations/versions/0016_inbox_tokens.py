"""A batch that waited in the inbox leaves its token, so that it is stored once."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "inbox_tokens",
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("stored_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("token", name=op.f("pk_inbox_tokens")),
    )
    op.create_index(op.f("ix_inbox_tokens_stored_at"), "inbox_tokens", ["stored_at"])


def downgrade() -> None:
    op.drop_table("inbox_tokens")
