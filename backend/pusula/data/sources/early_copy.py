"""Events on their way into the database, written as pieces of the columnar copy so that they need no reading back."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow as pa

from pusula.data.sources.pieces import Piece, Pieces
from pusula.data.sources.sql import QUICK_MD5, Session
from pusula.data.store.batches import Span

# With the thread that stores the events, these keep two cores busy.
_THREADS = 2


class EarlyCopy:
    """Other threads write the pieces. A failure only costs time."""

    def __init__(self, folder: Path, copied: Callable[[Session, pa.Table, int], pa.Table]) -> None:
        """`copied` turns stored rows of an import into the copy's."""
        self.folder = folder
        self.span: Span | None = None
        self._copied = copied
        self._engine = duckdb.connect(config={"threads": 1})
        self._threads = ThreadPoolExecutor(_THREADS)
        self._writes: list[Future[list[Piece]]] = []

    def add(self, rows: pa.Table, span: Span) -> None:
        self.span = span
        if len(self._writes) >= _THREADS:
            self._writes[-_THREADS].exception()
        self._writes.append(self._threads.submit(self._write, rows, span.import_id))

    def close(self) -> bool:
        """Whether the pieces hold all that was added."""
        self._threads.shutdown()
        self._engine.close()
        return not any(write.exception() for write in self._writes)

    def pieces(self) -> list[Piece]:
        return [piece for write in self._writes for piece in write.result()]

    def _write(self, rows: pa.Table, import_id: int) -> list[Piece]:
        with self._engine.cursor() as session:
            session.execute(QUICK_MD5)
            pieces = Pieces(self.folder, session)
            pieces.add(self._copied(session, rows, import_id))
        return pieces.manifest.pieces
