"""What a folder of the columnar copy holds, and how its files are written and retired."""

import os
import secrets
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import duckdb
from pydantic import TypeAdapter, ValidationError

from pusula.store.batches import Span

# The user key comes from a DuckDB function, so files from another version are not mixed with this one's.
_FORMAT = f"2 {duckdb.__version__}"
_NAME = "manifest.json"
# A file that has been replaced may still be in use by an analysis in another process.
_GRACE_SECONDS = 3600


@dataclass(frozen=True)
class Segment:
    """A Parquet file with exactly the rows of its spans."""

    file: str
    size: int
    spans: list[Span]

    def is_whole(self, folder: Path) -> bool:
        path = folder / self.file
        return path.exists() and path.stat().st_size == self.size


@dataclass(frozen=True)
class _Manifest:
    format: str
    segments: list[Segment]


_MANIFEST = TypeAdapter(_Manifest)


def read(folder: Path) -> list[Segment]:
    try:
        manifest = _MANIFEST.validate_json((folder / _NAME).read_bytes())
    except (OSError, ValidationError):
        return []
    return manifest.segments if manifest.format == _FORMAT else []


def replace(folder: Path, before: list[Segment], after: list[Segment], *, at_once: bool = False) -> None:
    """List `after`, and remove other files once their grace is over, or `at_once`."""
    if after != before:
        content = _MANIFEST.dump_json(_Manifest(_FORMAT, after))
        write_whole(folder / _NAME, lambda partial: partial.write_bytes(content))
    in_use = {_NAME, *(segment.file for segment in after)}
    just_retired = {segment.file for segment in before} - in_use
    for path in folder.glob("*"):
        if path.name in just_retired and not at_once:
            path.touch()
        elif path.name not in in_use and (at_once or time.time() - path.stat().st_mtime > _GRACE_SECONDS):
            path.unlink()


def new_segment(folder: Path, spans: Iterable[Span], write: Callable[[Path], object]) -> Segment:
    path = folder / f"{secrets.token_hex(8)}.parquet"
    write_whole(path, write)
    joined: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        continues = bool(joined) and joined[-1].stop == span.start
        joined.append(Span(joined.pop().start, span.stop, span.token) if continues else span)
    return Segment(path.name, path.stat().st_size, joined)


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """A reader sees the whole file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{secrets.token_hex(4)}.partial")
    try:
        write(partial)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
