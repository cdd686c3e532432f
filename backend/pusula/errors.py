"""Errors that a user can act on. Anything else that is raised is a bug."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Input that Pusula cannot use. The message says what was wrong, where, and what to do."""


class NotFoundError(InputError):
    """A name that nothing is stored under."""


class ConflictError(InputError):
    """A change that contradicts what is already stored."""


class TooLargeError(InputError):
    """Input beyond a stated limit."""


class BusyError(Exception):
    """Nothing was stored, and the same request will succeed later."""


@contextmanager
def explained(notes: Sequence[str]) -> Iterator[None]:
    """An InputError from the block gets these sentences too, since they may be its real cause."""
    try:
        yield
    except InputError as error:
        raise type(error)(" ".join([str(error), *notes])) from None


def nearest(word: str, known: Iterable[str]) -> str | None:
    by_lower = {name.lower(): name for name in known}
    return next((by_lower[near] for near in get_close_matches(word.lower(), by_lower, n=1)), None)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return ' Did you mean X?' for the nearest known name, or '' when none is near."""
    near = nearest(word, known)
    return f" Did you mean {near}?" if near else ""
