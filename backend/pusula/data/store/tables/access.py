"""Accounts, keys and the audit log. Secrets are stored only as hashes."""

import sqlalchemy as sa

from pusula.data.store.tables.columns import UtcTime, metadata, required, serial_id

accounts = sa.Table(
    "accounts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    required("role"),
    # Empty for an account that a provider vouches for.
    required("password_hash"),
    required("created_at", UtcTime),
    # That provider, and its id for the person.
    sa.Column("issuer", sa.Text),
    sa.Column("subject", sa.Text),
    sa.Index("ix_accounts_issuer", "issuer", "subject", unique=True),
)

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("account", sa.Text, sa.ForeignKey("accounts.name"), nullable=False),
    required("expires_at", UtcTime),
)

# Recent attempts that did not succeed. People type passwords into the name field, so the name is hashed.
sign_in_attempts = sa.Table(
    "sign_in_attempts", metadata, required("name_digest"), required("address"), required("at", UtcTime)
)

api_keys = sa.Table(
    "api_keys",
    metadata,
    serial_id(),
    required("name"),
    required("scope"),
    # The key's first characters, by which its owner can tell it from others.
    required("prefix"),
    sa.Column("digest", sa.Text, nullable=False, unique=True),
    required("created_at", UtcTime),
    sa.Column("revoked_at", UtcTime),
    sa.Column("created_by", sa.Text),
    sa.Column("last_used_at", UtcTime),
    sqlite_autoincrement=True,
)

audit_log = sa.Table(
    "audit_log",
    metadata,
    serial_id(),
    required("at", UtcTime),
    required("actor"),
    required("kind"),
    required("subject"),
    required("change"),
    sqlite_autoincrement=True,
)
