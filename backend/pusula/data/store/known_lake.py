"""The lake that a home reads. A command without its variables must not fall back on the database's events."""

import json
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from pusula.data.store import properties
from pusula.settings import Settings

LOCK = "lake"
WAY_BACK = "To use the database's events instead, unset PUSULA_LAKE and run: pusula db forget-lake"
_PROPERTY = "lake settings"
_MAPPING = {"lake_columns", "event_names", "first_position"}


def remembered(connection: sa.Connection) -> dict[str, Any] | None:
    """None if the home has read no lake. Empty if it has, but an earlier release did not record which."""
    stored = properties.get(connection, _PROPERTY)
    return None if stored is None else dict(json.loads(stored))


def completed(connection: sa.Connection, given: Settings) -> Settings:
    """Unless another lake is given, each setting that is not given has its remembered value."""
    known = remembered(connection)
    if not known or (given.lake and _address(given.lake) != known["lake"]):
        return given
    mapping = {name: known[name] for name in _MAPPING - given.model_fields_set}
    return given.model_copy(update={"lake": known["lake"], **mapping})


def to_remember(settings: Settings) -> dict[str, Any]:
    return {"lake": _address(settings.lake or ""), **settings.model_dump(include=_MAPPING)}


def remember(connection: sa.Connection, settings: Settings) -> None:
    properties.put(connection, _PROPERTY, json.dumps(to_remember(settings)))


def forget(connection: sa.Connection) -> None:
    properties.remove(connection, _PROPERTY)
    properties.set_lake_signature(connection, "")


def _address(lake: str) -> str:
    """The next command may run in another folder. A link is kept, since it may be pointed elsewhere."""
    return lake if "://" in lake else str(Path(lake).expanduser().absolute())
