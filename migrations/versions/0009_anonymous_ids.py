"""An event keeps its anonymous id, which says whose it is if its user id turns out to be a placeholder."""

import json
import unicodedata

import sqlalchemy as sa
from alembic import op

from pusula.data.readers.placeholders import PLACEHOLDERS

revision = "0009"
down_revision = "0008"

_PER_IMPORT = 10**10
_ROWS_AT_ONCE = 20_000
# Release 0.1.0 kept the anonymous id among an event's other columns, and 0.2.0 did not keep it at all. Only a user
# id that could be a placeholder needs it: a known word, or one that is joined to many.
_KEPT_BY_0_1_0 = sa.text(f"""
    SELECT id, timestamp, user_id, other FROM events
    WHERE id > :after AND lower(other) LIKE '%anonymous%' AND (
        user_id IN :words OR user_id IN (SELECT user_id FROM aliases GROUP BY user_id HAVING count(*) >= 10)
    )
    ORDER BY id LIMIT {_ROWS_AT_ONCE}
""").bindparams(sa.bindparam("words", expanding=True))
_SET = sa.text("UPDATE events SET anonymous_id = :anonymous_id WHERE id = :id")
_JOIN = sa.text("""
    INSERT INTO aliases (anonymous_id, user_id, since, import_id) VALUES (:anonymous_id, 'NA', :since, :import_id)
""")


def upgrade() -> None:
    op.add_column("events", sa.Column("anonymous_id", sa.Text(), nullable=True))
    connection = op.get_bind()
    # Only the imports of 0.1.0 have no rules.
    kinds = sa.table("imports", sa.column("kind"), sa.column("options", sa.JSON))
    options = connection.scalars(sa.select(kinds.c.options).filter_by(kind="events")).all()
    if any("rules" not in each for each in options):
        _recover(connection)


def _recover(connection: sa.Connection) -> None:
    # NA was never joined. It may be a user or a placeholder, and its joins will show which.
    earliest: dict[tuple[str, int], int] = {}
    after = 0
    while rows := connection.execute(_KEPT_BY_0_1_0, {"after": after, "words": ["NA", *PLACEHOLDERS]}).all():
        after = rows[-1].id
        found = [(row, anonymous) for row in rows if (anonymous := _anonymous_id(row.other)) not in (None, row.user_id)]
        if found:
            connection.execute(_SET, [{"id": row.id, "anonymous_id": anonymous} for row, anonymous in found])
        for row, anonymous in found:
            if row.user_id == "NA":
                key = str(anonymous), row.id // _PER_IMPORT
                earliest[key] = min(earliest.get(key, row.timestamp), row.timestamp)
    joins = [{"anonymous_id": name, "import_id": number, "since": since} for (name, number), since in earliest.items()]
    if joins:
        connection.execute(_JOIN, joins)


def _anonymous_id(other: str) -> str | None:
    for name, value in json.loads(other).items():
        if "".join(filter(str.isalnum, name.casefold())) == "anonymousid":
            return unicodedata.normalize("NFC", str(value))
    return None


def downgrade() -> None:
    op.drop_column("events", "anonymous_id")
