"""Accounts that a provider vouches for, and each key's maker and last use. The audit log loses its mail addresses."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_AUDIT_LOG = sa.table("audit_log", sa.column("id", sa.BigInteger), sa.column("kind"), sa.column("change", sa.Text))
_RECIPIENTS = re.compile(r"mail to \S+@.*?(?=\)?, for (?:reports|alerts))")


def upgrade() -> None:
    op.add_column("accounts", sa.Column("issuer", sa.Text(), nullable=True))
    op.add_column("accounts", sa.Column("subject", sa.Text(), nullable=True))
    op.create_index("ix_accounts_issuer", "accounts", ["issuer", "subject"], unique=True)
    op.add_column("api_keys", sa.Column("created_by", sa.Text(), nullable=True))
    op.add_column("api_keys", sa.Column("last_used_at", sa.DateTime(), nullable=True))
    op.execute("""
        UPDATE api_keys SET created_by = (
            SELECT actor FROM audit_log
            WHERE kind = 'key' AND subject = api_keys.name || ' (key ' || CAST(api_keys.id AS TEXT) || ')'
            ORDER BY audit_log.id LIMIT 1
        )
    """)
    for entry in op.get_bind().execute(sa.select(_AUDIT_LOG).where(_AUDIT_LOG.c.kind == "subscription")).all():
        change = _RECIPIENTS.sub("mail", entry.change)
        op.get_bind().execute(_AUDIT_LOG.update().where(_AUDIT_LOG.c.id == entry.id).values(change=change))


def downgrade() -> None:
    op.execute("DELETE FROM sessions WHERE account IN (SELECT name FROM accounts WHERE issuer IS NOT NULL)")
    op.execute("DELETE FROM accounts WHERE issuer IS NOT NULL")
    op.drop_column("api_keys", "last_used_at")
    op.drop_column("api_keys", "created_by")
    op.drop_index("ix_accounts_issuer", "accounts")
    op.drop_column("accounts", "subject")
    op.drop_column("accounts", "issuer")
