"""Partial results, kept as files under a digest of all that they rest on. Each can be worked out again."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from pusula.data.sources import cache
from pusula.digests import hashed

# A result that is made from fewer rows costs less to make again than to keep.
FEWEST_ROWS = 50_000
UNUSED_SECONDS = 2 * 24 * 3600


@dataclass(frozen=True)
class Keeper:
    """It serves one snapshot, and may be used after that has ended."""

    folder: Path
    # Holds the cache's lock, and gives whether nobody was erased since the snapshot. It may raise TimeoutError.
    guard: Callable[[], AbstractContextManager[bool]]

    def is_worth_it(self, rows: int) -> bool:
        return rows >= FEWEST_ROWS

    def table(self, subject: object, version: object, make: Callable[[], pa.Table]) -> pa.Table:
        """The rows that were kept for this version of a subject, or else new ones, which replace any other version.

        The two must have the same `repr` in every process.
        """
        name = hashed(subject)
        stem = f"{name}.{hashed((cache.FORMAT, version))}"
        for path in self._files(stem):
            with suppress(cache.CacheChangedError, OSError):
                os.utime(path)
                return cache.read(path)
        rows = make()
        # With the lock taken or the disk full, the next analysis does the work again.
        with suppress(OSError), self.guard() as is_current:
            if is_current:
                cache.discard(*self._files(name))
                cache.write(self.folder, stem, rows)
        return rows

    def discard_unused(self) -> None:
        """The caller holds the cache's lock."""
        oldest = time.time() - UNUSED_SECONDS
        for path in self._files(""):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < oldest:
                    cache.discard(path)

    def _files(self, prefix: str) -> list[Path]:
        return list(self.folder.glob(f"{prefix}*"))
