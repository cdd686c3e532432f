"""Names under which imports are filed."""

from pusula.data.readers.problems import quoted
from pusula.data.store.datasets import split_reference
from pusula.errors import InputError

_LONGEST = 200


def check_name(what: str, name: str) -> None:
    if not name or name != name.strip() or len(name) > _LONGEST or not name.isprintable():
        raise InputError(
            f"The {what} {quoted(ascii(name)[1:-1] if not name.isprintable() else name)} must be 1 to {_LONGEST} "
            "printable characters, with no space at either end."
        )


def check_versioned_name(what: str, name: str) -> None:
    check_name(what, name)
    if split_reference(name)[1] is not None:
        raise InputError(f'The {what} "{name}" ends like a version. Versions are numbered for you: leave out the @.')
