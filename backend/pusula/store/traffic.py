"""The one stored profile of recent traffic, as a JSON document."""

import sqlalchemy as sa

from pusula.store.tables import properties

LOCK = _NAME = "traffic"


def document(connection: sa.Connection) -> str | None:
    stored: str | None = connection.scalar(sa.select(properties.c.value).where(properties.c.name == _NAME))
    return stored


def save(connection: sa.Connection, content: str) -> None:
    connection.execute(properties.delete().where(properties.c.name == _NAME))
    connection.execute(properties.insert().values(name=_NAME, value=content))
