"""Parquet files that can always be made again. Each has its checksum in its name, so damage is noticed."""

import secrets
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

# Keys and digests come from DuckDB's functions, so files from another version of it are not mixed with this one's.
FORMAT = f"5 {duckdb.__version__}"
_BLOCK_BYTES = 1 << 20
_ROW_GROUP = 125_000


class CacheChangedError(Exception):
    """A file was damaged, or another process removed it. The work must start again."""


def write(folder: Path, stem: str, rows: pa.Table) -> Path:
    packed = pa.BufferOutputStream()
    # Hashes seldom repeat, so a dictionary of them would only cost time.
    repeating = [field.name for field in rows.schema if pa.types.is_string(field.type) or field.name in ("import_id",)]
    pq.write_table(rows, packed, row_group_size=_ROW_GROUP, use_dictionary=[*repeating, "position"])
    content = memoryview(packed.getvalue())
    path = folder / f"{stem}.{zlib.crc32(content):08x}.parquet"
    write_whole(path, content)
    return path


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """A reader sees the whole file or none of it. What a power cut leaves fails its checksum."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{secrets.token_hex(8)}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_intact(path: Path) -> bool:
    checksum = 0
    try:
        with path.open("rb", buffering=0) as file:
            while block := file.read(_BLOCK_BYTES):
                checksum = zlib.crc32(block, checksum)
    except FileNotFoundError:
        return False
    return path.name.endswith(f".{checksum:08x}.parquet")


def read(path: Path) -> pa.Table:
    if not is_intact(path):
        path.unlink(missing_ok=True)
        raise CacheChangedError(path.name)
    return pq.ParquetFile(path).read()


def kept(folder: Path, subject: str, version: str, make: Callable[[], pa.Table]) -> Path:
    """The file with this version of a subject, which replaces any other. The caller holds the cache's lock."""
    others = list(folder.glob(f"{subject}.*"))
    if found := next((path for path in others if path.name.split(".")[1] == version and is_intact(path)), None):
        return found
    discard(*others)
    return write(folder, f"{subject}.{version}", make())


def discard(*paths: Path) -> None:
    """Windows does not remove a file that another process has open. A later call will."""
    for path in paths:
        with suppress(PermissionError):
            path.unlink(missing_ok=True)
