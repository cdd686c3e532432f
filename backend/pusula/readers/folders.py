"""A folder stands for the data files in it."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from pusula.errors import InputError
from pusula.readers.raw import RawRows
from pusula.readers.reading import Reading

# Hidden files, the marks that Spark and Hadoop leave, and the lock of an open workbook.
_NOT_DATA = re.compile(r"[._]|~\$|(?i:readme|licen[cs]e|thumbs\.db|desktop\.ini|.*\.(crc|md|md5|sha256)$)")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def data_files(paths: Iterable[Path]) -> list[Path]:
    """Each folder's files, at any depth and in order of their names."""
    files = []
    for path in paths:
        if str(path) == "-" or not path.is_dir():
            files.append(path)
            continue
        inside = _inside(path, frozenset())
        if not inside:
            raise InputError(f"The folder {path} has no data files.")
        files += inside
    return files


def _inside(folder: Path, above: frozenset[Path]) -> list[Path]:
    if (real := folder.resolve()) in above:
        return []
    try:
        entries = sorted(entry for entry in folder.iterdir() if not _NOT_DATA.match(entry.name))
        # A job that had nothing to write for one of its parts leaves an empty file.
        entries = [entry for entry in entries if entry.is_dir() or entry.stat().st_size]
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from None
    return [file for entry in entries for file in (_inside(entry, above | {real}) if entry.is_dir() else [entry])]


def with_partitions(raw: RawRows, path: Path, reading: Reading) -> RawRows:
    """Under `type=click/`, a column of ours that the file lacks has that value."""
    for folder in path.absolute().parents:
        name, is_partition, value = folder.name.partition("=")
        if not is_partition:
            break
        header, renames = [*raw.header, name], reading.options.renames
        try:
            is_new = len(reading.layout.match(header, renames)) > len(reading.layout.match(raw.header, renames))
        except InputError:
            continue
        if is_new:
            cell = pa.scalar(None if value == _NO_PARTITION else unquote(value), pa.string())
            raw = replace(raw, header=header, columns=[*raw.columns, pa.repeat(cell, len(raw.lines))], trimmed=False)
    return raw
