"""Joins of ids may come from events, and every joined id has the form that events store."""

import json
import unicodedata
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_PER_IMPORT = 10**10
_NO_ID = ("NULL", "null", "NA", "\\N", "None", "NaN", "undefined")
_ROWS_AT_ONCE = 20_000


def upgrade() -> None:
    op.drop_index("ix_aliases_import_id", "aliases")
    op.rename_table("aliases", "aliases_before")
    aliases = op.create_table(
        "aliases",
        sa.Column("anonymous_id", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("since", sa.BigInteger(), nullable=True),
        sa.Column("import_id", sa.BigInteger(), nullable=False),
        sa.Column("batch", sa.BigInteger(), server_default="0", nullable=False),
    )
    connection = op.get_bind()
    for rows in (*_identified(connection), *_from_events(connection)):
        connection.execute(aliases.insert(), rows)
    op.drop_table("aliases_before")
    op.create_index(op.f("ix_aliases_import_id"), "aliases", ["import_id"])
    op.create_index(op.f("ix_aliases_anonymous_id"), "aliases", ["anonymous_id"], postgresql_using="hash")


def downgrade() -> None:
    op.drop_index("ix_aliases_anonymous_id", "aliases")
    op.drop_index("ix_aliases_import_id", "aliases")
    op.rename_table("aliases", "aliases_after")
    op.create_table(
        "aliases",
        sa.Column("anonymous_id", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("import_id", sa.BigInteger(), nullable=False),
        sa.Column("batch", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("anonymous_id", "user_id", name=op.f("pk_aliases")),
    )
    op.execute("""
        INSERT INTO aliases SELECT anonymous_id, user_id, import_id, batch FROM aliases_after
        WHERE since IS NULL ON CONFLICT DO NOTHING
    """)
    op.drop_table("aliases_after")
    op.create_index(op.f("ix_aliases_import_id"), "aliases", ["import_id"])


def _identified(connection: sa.Connection) -> Iterator[list[dict[str, Any]]]:
    for rows in _read(connection, "SELECT anonymous_id, user_id, import_id, batch FROM aliases_before"):
        yield [{**row, **{name: _stored(row[name]) for name in ("anonymous_id", "user_id")}} for row in rows]


def _from_events(connection: sa.Connection) -> Iterator[list[dict[str, Any]]]:
    """An anonymous_id was kept among an event's other columns, however its header was spelt."""
    earliest: dict[tuple[str, str, int], int] = {}
    for rows in _read(
        connection, "SELECT id, timestamp, user_id, other FROM events WHERE lower(other) LIKE '%anonymous%'"
    ):
        for row in rows:
            for name, value in json.loads(row["other"]).items():
                is_id = "".join(filter(str.isalnum, name.casefold())) == "anonymousid"
                pair = _stored(str(value)), row["user_id"]
                if is_id and pair[0] != pair[1] and not any(each in _NO_ID for each in pair):
                    key = *pair, row["id"] // _PER_IMPORT
                    earliest[key] = min(earliest.get(key, row["timestamp"]), row["timestamp"])
    joins = [
        dict(zip(("anonymous_id", "user_id", "import_id"), key, strict=True), since=t) for key, t in earliest.items()
    ]
    return (joins[start : start + _ROWS_AT_ONCE] for start in range(0, len(joins), _ROWS_AT_ONCE))


def _read(connection: sa.Connection, query: str) -> Iterator[Any]:
    with connection.execute(sa.text(query), execution_options={"yield_per": _ROWS_AT_ONCE}) as result:
        yield from result.mappings().partitions()


def _stored(text: str) -> str:
    has_marks = any(unicodedata.category(each)[0] == "M" or "\u1160" <= each <= "\u11ff" for each in text)
    return unicodedata.normalize("NFC", text) if has_marks else text
