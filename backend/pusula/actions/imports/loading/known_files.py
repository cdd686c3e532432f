"""Files that were imported before, known by the digests of their bytes."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from pusula.data.store import imports
from pusula.errors import ConflictError

_READING = (
    "map",
    "timezone",
    "types",
    "encoding",
    "decimal",
    "date_order",
    "first_position",
    "columns",
    "delimiter",
    "ignore",
)


def were_imported(connection: sa.Connection, import_id: int, digests: Collection[str], *, whole: bool = False) -> bool:
    """Whether other imports had the very same files. They had them `whole` if they set no row aside."""
    for digest in digests:
        earlier = [each for each in imports.mentioning(connection, digest) if each.id != import_id]
        if not earlier or (whole and any(each.set_aside for each in earlier)):
            return False
    return bool(digests)


def refuse_second_reading(connection: sa.Connection, import_id: int, names: Mapping[str, str]) -> None:
    """Read another way, a file's rows look new, and every event in it would count twice. `names` are by digest."""
    for digest, name in names.items():
        ours = imports.get(connection, import_id).options
        for earlier in imports.mentioning(connection, digest):
            # What 0.1.0 read otherwise cannot be corrected. It recorded no rules.
            differs = "rules" not in earlier.options
            differs |= any(earlier.options.get(option) != ours.get(option) for option in _READING)
            if differs and earlier.options["source"] == ours["source"]:
                raise ConflictError(
                    f"{name} was read in another way in import {earlier.id}, and its events would count "
                    f"twice. Nothing was stored. First undo import {earlier.id}."
                )
