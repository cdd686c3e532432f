"""A folder stands for the data files in it."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePath
from urllib.parse import unquote

import pyarrow as pa

from pusula.data.readers.layouts import EVENTS
from pusula.data.readers.raw import RawRows
from pusula.data.readers.reading import Reading
from pusula.errors import InputError

# Hidden files, the marks that Spark, Hadoop and S3 tools leave, and the lock of an open workbook.
_NOT_DATA = re.compile(
    r"[._](?![^=]+=)|~\$|.*_\$folder\$$|(?i:(readme|licen[cs]e)(?![^=]*=)|thumbs\.db|desktop\.ini|.*\.(crc|md|md5|sha256)$)"
)
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_data(relative: Iterable[str]) -> bool:
    """From the names of a file and of the folders above it. A write may be under way in one that starts with `_`."""
    return not any(_NOT_DATA.match(name) for name in relative)


def data_files(paths: Iterable[Path]) -> list[Path]:
    """Each folder's files, at any depth and in order of their names."""
    files = []
    for path in paths:
        is_folder = str(path) != "-" and path.is_dir()
        if not (inside := files_in(path) if is_folder else [path]):
            raise InputError(f"The folder {path} has no data files.")
        files += inside
    return files


def table_kind(folder: Path) -> str | None:
    marks = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
    return next((kind for mark, kind in marks.items() if any(folder.glob(mark))), None)


def enclosing(folder: PurePath) -> PurePath:
    """Where the table would be, if this folder were one of its partitions."""
    while "=" in folder.name:
        folder = folder.parent
    return folder.parent if folder.name == "data" else folder


def not_plain(location: object, kind: str) -> InputError:
    return InputError(
        f"{location} is {kind} table, whose folder also holds replaced and deleted rows. Set PUSULA_LAKE to the "
        "very folder of a Delta or an Iceberg table, or export it as plain Parquet."
    )


def files_in(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """A link that leads back to a folder `above` is not followed. A table, or a part of one, is refused."""
    if (real := folder.resolve()) in above:
        return []
    for place in (real,) if above else (real, Path(enclosing(real))):
        if kind := table_kind(place):
            raise not_plain(place, kind)
    try:
        entries = sorted(entry for entry in folder.iterdir() if is_data([entry.name]))
        # A job that had nothing to write for one of its parts leaves an empty file.
        entries = [entry for entry in entries if entry.is_dir() or entry.stat().st_size]
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from None
    return [file for entry in entries for file in (files_in(entry, above | {real}) if entry.is_dir() else [entry])]


def partitions_of(path: PurePath) -> dict[str, str | None]:
    """The `name=value` folders above a file. Where a name comes twice, the nearer wins."""
    pairs = (folder.partition("=") for folder in path.parent.parts)
    return {
        unquote(name): None if value == _NO_PARTITION else unquote(value)
        for name, sign, value in pairs
        if name and sign
    }


def with_partitions(raw: RawRows, reading: Reading) -> RawRows:
    """Under `type=click/`, a column that the file lacks has that value. Only events take one that is not ours."""
    for name, value in reading.partitions.items():
        header = [*raw.header, name]
        try:
            is_ours = reading.matches(header) > reading.matches(raw.header)
        except InputError:
            continue
        if is_ours or (reading.layout is EVENTS and name not in raw.header):
            cells = pa.repeat(pa.scalar(value, pa.string()), len(raw.lines))
            raw = replace(raw, header=header, columns=[*raw.columns, cells], trimmed=False)
    return raw
