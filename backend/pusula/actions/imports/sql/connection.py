"""Read-only queries in another database. Its password appears in nothing that comes out of here."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa

from pusula.actions.imports.sql.cursors import duration
from pusula.data.store.sql_sources import SourceDefinition
from pusula.errors import InputError

ROWS_AT_ONCE = 20_000
_CONNECT_SECONDS = 10
_LOCK_SECONDS = 30
_DRIVERS = {
    "postgresql": "postgresql+psycopg",
    "postgres": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_MYSQL = ("mysql", "mariadb")
# The code of the type TIMESTAMP in MySQL's protocol.
_MYSQL_TIMESTAMP = 7
_SQLITE_STEPS = 100_000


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
    if url.drivername in _DRIVERS:
        return url.set(drivername=_DRIVERS[url.drivername])
    is_file = url.get_backend_name() == "sqlite" and url.database and "uri" not in url.query
    return url.set(database=str(Path(url.database or "").expanduser().resolve())) if is_file else url


def shown_url(text: str) -> str:
    """A secret may be among the options too, so none of them is shown."""
    url = parsed_url(text)
    return url.set(drivername=url.get_backend_name(), query={}).render_as_string(hide_password=True)


class SourceQuery:
    """A source's query, in a transaction that is never committed. Any failure of its database is an InputError."""

    def __init__(self, url: sa.URL, definition: SourceDefinition, resources: ExitStack) -> None:
        self._url = url
        self._seconds = int(duration(definition.timeout).total_seconds())
        self._asked_at = time.monotonic()
        # A colon would be taken for a parameter, and a comment on the last line would swallow the bracket.
        text = definition.query.rstrip("; \t\r\n").replace(":", r"\:") + "\n"
        self._rows = sa.text(text).columns().subquery("pulled")
        with self._asking():
            self._connection = self._connect()
            resources.callback(self.close)
            self._prepare()
            with self._connection.execute(self.select(sa.text("*")).limit(0)) as result:
                self.columns = list(result.keys())
                # These have no zone when they come, but are in the session's, which is UTC.
                self.utc_columns = [
                    name
                    for name, described in zip(self.columns, result.cursor.description or (), strict=False)
                    if url.get_backend_name() in _MYSQL and described[1] == _MYSQL_TIMESTAMP
                ]

    def select(self, *columns: Any) -> sa.Select[Any]:
        return sa.select(*columns).select_from(self._rows)

    def fetch(self, query: sa.Select[Any]) -> Sequence[Sequence[Any]]:
        with self._asking():
            return self._connection.execute(query).all()

    def stream(self, query: sa.Select[Any]) -> Iterator[Sequence[Sequence[Any]]]:
        """The rows, a part at a time. The time limit is for each part, so a table of any size can be read."""
        with self._asking():
            parts = self._connection.execute(query, execution_options={"yield_per": ROWS_AT_ONCE}).partitions()
        while True:
            with self._asking():
                part = next(parts, None)
            if part is None:
                return
            yield part

    def close(self) -> None:
        """Drop the connection. A rollback would first wait for every row that has not been read."""
        self._connection.invalidate()

    def _connect(self) -> sa.Connection:
        url, arguments = self._url, dict[str, object]()
        if url.get_backend_name() == "postgresql":
            arguments = {"connect_timeout": _CONNECT_SECONDS, "keepalives_idle": 60, "keepalives_interval": 10}
            if not url.password and "service" not in url.query:
                # Otherwise libpq would send PGPASSWORD, which is for Pusula's own database.
                arguments["password"] = ""
        elif url.get_backend_name() in _MYSQL and url.get_driver_name() in ("pymysql", "mysqldb"):
            arguments = {"connect_timeout": _CONNECT_SECONDS, "read_timeout": self._seconds}
        arguments = {name: value for name, value in arguments.items() if name not in url.query}
        return sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, connect_args=arguments).connect()

    def _prepare(self) -> None:
        backend, lock_seconds = self._url.get_backend_name(), min(self._seconds, _LOCK_SECONDS)
        statements = {
            "sqlite": ["PRAGMA query_only = ON", f"PRAGMA busy_timeout = {lock_seconds * 1000}"],
            "postgresql": [
                "SET TRANSACTION READ ONLY",
                f"SET LOCAL statement_timeout = '{self._seconds}s'",
                f"SET LOCAL lock_timeout = '{lock_seconds}s'",
            ],
            "oracle": ["SET TRANSACTION READ ONLY"],
            "mysql": [
                f"SET time_zone = '+00:00', lock_wait_timeout = {lock_seconds}, net_write_timeout = {self._seconds}",
                "START TRANSACTION READ ONLY",
            ],
        }
        for statement in statements.get("mysql" if backend in _MYSQL else backend, ()):
            self._connection.exec_driver_sql(statement)
        if backend == "sqlite":
            self._connection.connection.set_progress_handler(self._is_overdue, _SQLITE_STEPS)

    def _is_overdue(self) -> bool:
        return time.monotonic() - self._asked_at >= self._seconds

    @contextmanager
    def _asking(self) -> Iterator[None]:
        self._asked_at = time.monotonic()
        try:
            yield
        except sa.exc.NoSuchModuleError:
            raise InputError(
                f"SQLAlchemy has no dialect for {self._url.drivername}. Check the address, or install the dialect."
            ) from None
        except ModuleNotFoundError as error:
            raise InputError(
                f"The driver for {self._url.drivername} is not installed: there is no module {error.name}."
            ) from None
        except Exception as error:
            # Some dialects raise their own library's errors.
            answer = _without_secrets(str(getattr(error, "orig", None) or error), self._url)
            late = f" The source's timeout is {self._seconds:,} s." if self._is_overdue() else ""
            raise InputError(answer + late) from None


@contextmanager
def open_query(address: str, definition: SourceDefinition) -> Iterator[SourceQuery]:
    url = parsed_url(address)
    if url.get_backend_name() == "sqlite" and "uri" not in url.query and not Path(url.database or "").is_file():
        raise InputError(f"There is no database file at {url.database}.")
    with ExitStack() as resources:
        yield SourceQuery(url, definition, resources)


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
