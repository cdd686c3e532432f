"""A session of either engine, and values written into its SQL. Queries are written in DuckDB's dialect."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import duckdb
import pyarrow as pa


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
            yield session


def text(value: str) -> str:
    """A string literal. Names come from users, and none may reach a query any other way."""
    return "'" + value.replace("'", "''") + "'"


def texts(values: Iterable[str]) -> str:
    return ", ".join(map(text, values))


def parquet(paths: Iterable[Path], *, union_by_name: bool = False, foreign: bool = False) -> str:
    """DuckDB reads a path as a pattern, and `a=b` folders as columns, which only `foreign` files mean."""
    patterns = ("".join(f"[{c}]" if c in "[*?" else c for c in str(path)) for path in paths)
    folders = "hive_types_autocast = false" if foreign else "hive_partitioning = false"
    return f"read_parquet([{texts(patterns)}], {folders}, union_by_name = {union_by_name or foreign})"


def user_key(column: str) -> str:
    """Joins and groups on 63-bit integers take half the time that they take on text."""
    return f"CAST(md5_number_lower({column}) >> 1 AS BIGINT)"
