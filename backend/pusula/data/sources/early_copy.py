"""Events on their way into the database, written as pieces of the columnar copy so that they need no reading back."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow as pa

from pusula.data.sources.pieces import Piece, Pieces
from pusula.data.sources.sql import QUICK_MD5, Session
from pusula.data.store.batches import PER_IMPORT, Span


class EarlyCopy:
    """Another thread copies each part of an import while its repeats are still being found. A failure only costs time.

    Most parts have no repeats. One that has is copied again, without them. A part is known by its first `id`.
    """

    def __init__(self, folder: Path, copied: Callable[[Session, pa.Table, int], pa.Table]) -> None:
        """`copied` turns stored rows of an import into the copy's."""
        self.folder = folder
        self.span: Span | None = None
        self._copied = copied
        self._engine = duckdb.connect(config={"threads": 1})
        self._threads = ThreadPoolExecutor(2)
        self._steps: list[Future[None]] = []
        self._whole: dict[int, list[Piece]] = {}
        self._narrowed: dict[int, list[Piece]] = {}
        self._abandoned = threading.Event()

    def begin(self, parts: Iterable[pa.Table], span: Span) -> None:
        self.span = span
        self._steps.append(self._threads.submit(self._write_whole, parts))

    def narrow(self, part: pa.Table, new: pa.Table) -> None:
        """Of this part, only the `new` rows were stored."""
        key = _key(part)
        self._narrowed[key] = []
        if len(self._steps) > 1:
            self._steps[-1].exception()
        self._steps.append(self._threads.submit(lambda: self._narrowed[key].extend(self._written(new))))

    def abandon(self) -> None:
        self._abandoned.set()

    def close(self) -> bool:
        """Whether the pieces hold all that was stored."""
        self._threads.shutdown()
        self._engine.close()
        return not (self._abandoned.is_set() or any(step.exception() for step in self._steps))

    def pieces(self) -> list[Piece]:
        return [piece for _, pieces in sorted((self._whole | self._narrowed).items()) for piece in pieces]

    def _write_whole(self, parts: Iterable[pa.Table]) -> None:
        for part in parts:
            if self._abandoned.is_set():
                return
            if _key(part) not in self._narrowed:
                self._whole[_key(part)] = self._written(part)

    def _written(self, rows: pa.Table) -> list[Piece]:
        if not len(rows):
            return []
        with self._engine.cursor() as session:
            session.execute(QUICK_MD5)
            pieces = Pieces(self.folder, session)
            pieces.add(self._copied(session, rows, _key(rows) // PER_IMPORT))
        return pieces.manifest.pieces


def _key(part: pa.Table) -> int:
    return int(part["id"][0].as_py())
