"""The addresses of sources and subscriptions are encrypted."""

from collections.abc import Callable

import sqlalchemy as sa
from alembic import context, op

revision = "0008"
down_revision = "0007"

_SOURCES = sa.table("sql_sources", sa.column("name"), sa.column("url"), sa.column("shown_url"))
_SUBSCRIPTIONS = sa.table("subscriptions", sa.column("id"), sa.column("url"))
_PROPERTIES = sa.table("properties", sa.column("name"), sa.column("value"))


def upgrade() -> None:
    connection = op.get_bind()
    op.add_column("sql_sources", sa.Column("shown_url", sa.Text(), server_default="", nullable=False))
    for name, address in connection.execute(sa.select(_SOURCES.c.name, _SOURCES.c.url)).all():
        url = sa.make_url(address)
        shown = url.set(drivername=url.get_backend_name(), query={}).render_as_string(hide_password=True)
        connection.execute(_SOURCES.update().where(_SOURCES.c.name == name).values(shown_url=shown))
    _rewrite(lambda url: context.config.attributes["keyring"].encrypt(url))
    if connection.dialect.name == "postgresql":
        # This drops the planner's samples of the column, which an empty table would keep.
        for table in ("sql_sources", "subscriptions"):
            op.alter_column(table, "url", type_=sa.Text())
    # Free space may also hold the address of one that has been removed.
    traces = (
        "SELECT 1 FROM sql_sources UNION SELECT 1 FROM subscriptions "
        "UNION SELECT 1 FROM audit_log WHERE kind = 'source'"
    )
    if connection.scalar(sa.text(traces)):
        connection.execute(_PROPERTIES.insert().values(name="needs vacuum", value="yes"))


def downgrade() -> None:
    _rewrite(lambda url: context.config.attributes["keyring"].decrypt(url))
    op.drop_column("sql_sources", "shown_url")
    op.execute(_PROPERTIES.delete().where(_PROPERTIES.c.name == "needs vacuum"))


def _rewrite(change: Callable[[str], str]) -> None:
    connection = op.get_bind()
    for table, key in ((_SOURCES, _SOURCES.c.name), (_SUBSCRIPTIONS, _SUBSCRIPTIONS.c.id)):
        for value, url in connection.execute(sa.select(key, table.c.url).where(table.c.url.is_not(None))).all():
            connection.execute(table.update().where(key == value).values(url=change(url)))
