"""Ways to use a second core. NumPy, Arrow, DuckDB and SQLite let other threads run while they work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def both(first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
    """Run two steps at once. If both fail, the first one's error is raised."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(first)
        try:
            result = second()
        except Exception:
            coming.result()
            raise
        return coming.result(), result


def each_of(step: Callable[[T], U], parts: Sequence[T]) -> list[U]:
    """The step's result for each part. Another thread takes half of them."""
    if not (half := len(parts) // 2):
        return list(map(step, parts))
    earlier, later = both(lambda: list(map(step, parts[:half])), lambda: list(map(step, parts[half:])))
    return earlier + later


def ahead(items: Iterable[T]) -> Iterator[T]:
    """The same items. Another thread makes the next one while the caller uses this one."""
    boxed = ((item,) for item in items)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, boxed, None)
        while box := coming.result():
            coming = thread.submit(next, boxed, None)
            yield box[0]


class Backlog:
    """Runs steps in order in another thread, with at most one unfinished. A step's error is raised by the next call."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._last: Future[None] | None = None

    def add(self, step: Callable[[], None]) -> None:
        self.finish()
        self._last = self._thread.submit(step)

    def finish(self) -> None:
        if self._last:
            self._last.result()

    def close(self) -> None:
        """Wait for the last step, whether or not it fails."""
        self._thread.shutdown()
