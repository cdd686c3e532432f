"""A session of either engine, and values written into its SQL. Queries are written in DuckDB's dialect."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeGuard

import duckdb
import pyarrow as pa

from pusula.times import DAY

# In one batch of Arrow. DuckDB gives each batch to one thread.
ROWS_AT_ONCE = 100_000
_numbers = itertools.count()
# A member of a JSON object, as text, whatever characters its name has. pusula.sources.spark has the same function.
_PROPERTY_OF = """
    CREATE TEMP MACRO property_of(members, name) AS
    try(json_extract_string(members, '/' || replace(replace(name, '~', '~0'), '/', '~1')))
"""
# The same values as DuckDB's own macro, which goes through a text of 128 digits and takes four times as long.
QUICK_MD5 = "CREATE TEMP MACRO md5_number_lower(text) AS CAST(md5_number(text) >> 64 AS UBIGINT)"


class Rows(Protocol):
    def fetchall(self) -> list[tuple[Any, ...]]: ...
    def to_arrow_table(self) -> pa.Table: ...


class Session(Protocol):
    """The part of DuckDB's connection that pusula.sources.spark also has."""

    def execute(self, statement: str, /) -> object: ...
    def sql(self, query: str, /) -> Rows: ...
    def register(self, name: str, table: pa.Table, /) -> object: ...
    def unregister(self, name: str, /) -> object: ...


@contextmanager
def open_session(scratch: Path, memory_mb: int) -> Iterator[duckdb.DuckDBPyConnection]:
    with tempfile.TemporaryDirectory(dir=scratch) as spill:
        config: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": f"{memory_mb}MiB",
            "temp_directory": spill,
            "preserve_insertion_order": False,
            # The operating system already caches the files, and freed memory should go back to it.
            "enable_external_file_cache": False,
            "allocator_flush_threshold": "8MiB",
            "allocator_bulk_deallocation_flush_threshold": "16MiB",
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=config) as session:
            # Each thread needs room of its own, so a small limit on a large machine needs fewer of them.
            (cores,) = session.sql("SELECT current_setting('threads')").fetchall()[0]
            session.execute(f"SET threads = {max(min(cores, memory_mb // 128), 1)}")
            session.execute("SET enable_progress_bar = false")
            session.execute(_PROPERTY_OF)
            session.execute(QUICK_MD5)
            yield session


def is_local(session: Session) -> TypeGuard[duckdb.DuckDBPyConnection]:
    return isinstance(session, duckdb.DuckDBPyConnection)


def table(session: Session, name: str, query: str) -> str:
    """Run a query now and keep its rows. Returns the table's name, which no other table has."""
    session.execute(f"CREATE TEMP TABLE {(name := _unique(name))} AS {query}")
    return name


def view(session: Session, name: str, query: str) -> str:
    """As `table`, but the query runs again each time that it is read."""
    session.execute(f"CREATE TEMP VIEW {(name := _unique(name))} AS {query}")
    return name


def sent(session: Session, name: str, rows: pa.Table) -> str:
    """As `table`, for rows that this process holds."""
    session.register(name := _unique(name), rows)
    return name


def drop(session: Session, *tables: str) -> None:
    for name in tables:
        session.execute(f"DROP TABLE {name}")


def one_row(session: Session, query: str) -> tuple[Any, ...]:
    return all_rows(session, query)[0]


def all_rows(session: Session, query: str) -> list[tuple[Any, ...]]:
    """DuckDB's `sql` plans a query twice, and planning is most of what a small one costs."""
    return (session.execute(query) if is_local(session) else session.sql(query)).fetchall()


def _unique(name: str) -> str:
    return f"{name}_{next(_numbers)}"


def text(value: str) -> str:
    """A string literal. Names come from users, and none may reach a query any other way."""
    return "'" + value.replace("'", "''") + "'"


def texts(values: Iterable[str]) -> str:
    return ", ".join(map(text, values))


def parquet(paths: Iterable[Path], *, union_by_name: bool = False, foreign: bool = False) -> str:
    """DuckDB reads `a=b` folders as columns, which only `foreign` files mean."""
    folders = "hive_types_autocast = false" if foreign else "hive_partitioning = false"
    return f"read_parquet([{texts(map(pattern, paths))}], {folders}, union_by_name = {union_by_name or foreign})"


def pattern(path: Path) -> str:
    """DuckDB reads a path as a pattern. This one matches only the path itself."""
    return "".join(f"[{c}]" if c in "[*?" else c for c in str(path))


def user_key(column: str) -> str:
    """Joins and groups on 63-bit integers take half the time that they take on text."""
    return f"CAST(md5_number_lower({column}) >> 1 AS BIGINT)"


def key_of(*columns: str) -> str:
    """A 63-bit hash of several values. It is quicker than `user_key`, and as that one it differs between engines."""
    return f"CAST(hash({', '.join(columns)}) >> 1 AS BIGINT)"


def digest_of(*columns: str, where: str = "true") -> str:
    """An aggregate that changes with any row's values, and not with their order."""
    return f"coalesce(sum(CASE WHEN {where} THEN {key_of(*columns)} END), 0)"


def shared_by_all(column: str) -> str:
    """An aggregate for the one value that every row has, and otherwise null."""
    return f"CASE WHEN min({column}) = max({column}) AND count({column}) = count(*) THEN min({column}) END"


def day_of(column: str) -> str:
    """Days since 1970. SQL's own division would round a time before that upwards."""
    return f"(({column} + {10**6 * DAY}) // {DAY} - {10**6})"
