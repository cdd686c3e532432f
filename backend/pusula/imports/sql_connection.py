"""Read-only queries in another database. Its password appears in nothing that comes out of here."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa

from pusula.errors import InputError
from pusula.store.sql_sources import SourceDefinition

ROWS_AT_ONCE = 20_000
_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    "postgresql": "SET TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
    "mysql": "START TRANSACTION READ ONLY",
    "mariadb": "START TRANSACTION READ ONLY",
}


def parsed_url(text: str) -> sa.URL:
    """A SQLite file gets its full path, since the worker may run in another folder."""
    try:
        url = sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or "@" in f"{url.host}{url.database if url.password else ''}":
        raise InputError(
            "The address must look like postgresql://USER:PASSWORD@HOST/NAME. "
            "In a password, write @ as %40 and / as %2F."
        )
    if url.drivername in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    is_file = url.get_backend_name() == "sqlite" and url.database and "uri" not in url.query
    return url.set(database=str(Path(url.database or "").expanduser().resolve())) if is_file else url


def shown_url(text: str) -> str:
    """A secret may be among the options too, so none of them is shown."""
    url = parsed_url(text)
    return url.set(drivername=url.get_backend_name(), query={}).render_as_string(hide_password=True)


@contextmanager
def pulled(
    address: str, definition: SourceDefinition, since: object, *, after: object = None, limit: int | None = None
) -> Iterator[sa.CursorResult[Any]]:
    """The query's rows from `since`, as they arrive. One with no value in the cursor comes every time."""
    url = parsed_url(address)
    if url.get_backend_name() == "sqlite" and "uri" not in url.query and not Path(url.database or "").is_file():
        raise InputError(f"There is no database file at {url.database}.")
    # A colon would be taken for a parameter, and a comment on the last line would swallow the bracket.
    own = sa.text(definition.query.rstrip("; \t\r\n").replace(":", r"\:") + "\n").columns().subquery("pulled")
    query = sa.select(sa.text("*")).select_from(own).limit(limit)
    cursor: sa.ColumnClause[Any] = sa.column(definition.cursor)
    if after is not None:
        query = query.where(cursor > sa.bindparam("after", after, sa.types.NullType()))
    if since is not None:
        query = query.where(sa.or_(cursor >= sa.bindparam("since", since, sa.types.NullType()), cursor.is_(None)))
    try:
        waiting = {"connect_timeout": 10} if url.get_backend_name() == "postgresql" else {}
        engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, connect_args=waiting)
        # It is never committed.
        with engine.connect() as connection:
            if statement := _READ_ONLY.get(url.get_backend_name()):
                connection.exec_driver_sql(statement)
            yield connection.execute(query, execution_options={"yield_per": ROWS_AT_ONCE})
    except (sa.exc.NoSuchModuleError, ImportError):
        raise InputError(f"The driver for {url.drivername} is not installed. Install its SQLAlchemy package.") from None
    except sa.exc.SQLAlchemyError as error:
        raise InputError(_without_secrets(str(getattr(error, "orig", None) or error), url)) from None


def _without_secrets(message: str, url: sa.URL) -> str:
    options = (
        each
        for name, values in url.normalized_query.items()
        for each in values
        if name not in ("host", "port", "sslmode")
    )
    for secret in filter(None, (url.password, *options)):
        message = message.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return f"The source's database answered: {' '.join(message.split())[:500].rstrip('.')}."
