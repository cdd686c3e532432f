"""Facts about the installation as a whole."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.data.store.tables import properties
from pusula.methods.judging.scale import Guide


@dataclass(frozen=True)
class DemoStage:
    # The day that the simulated history leads up to.
    today: datetime
    built: bool


_STAGE = TypeAdapter(DemoStage)
_GUIDE = TypeAdapter(Guide)


def get(connection: sa.Connection, name: str) -> str | None:
    stored: str | None = connection.scalar(sa.select(properties.c.value).where(properties.c.name == name))
    return stored


def remove(connection: sa.Connection, name: str) -> None:
    connection.execute(properties.delete().where(properties.c.name == name))


def put(connection: sa.Connection, name: str, value: str) -> None:
    remove(connection, name)
    connection.execute(properties.insert().values(name=name, value=value))


def is_simulated(connection: sa.Connection) -> bool:
    return demo_stage(connection) is not None


def demo_stage(connection: sa.Connection) -> DemoStage | None:
    stored = get(connection, "demo")
    return None if stored is None else _STAGE.validate_json(stored)


def set_demo_stage(connection: sa.Connection, stage: DemoStage) -> None:
    put(connection, "demo", _STAGE.dump_json(stage).decode())


def queries_are_users(connection: sa.Connection, truth: str) -> bool:
    """Whether that is known of a ground truth. A search may equal an erased id by chance."""
    return get(connection, f"queries are users in {truth}") == "True"


def set_queries_are_users(connection: sa.Connection, truth: str, are_users: bool) -> None:
    put(connection, f"queries are users in {truth}", str(are_users))


def guide(connection: sa.Connection, truth: str) -> Guide:
    """What the team has set for a ground truth's raters. Either part may be empty."""
    stored = get(connection, f"guide {truth}")
    return _GUIDE.validate_json(stored) if stored else Guide("", [])


def set_guide(connection: sa.Connection, truth: str, saved: Guide) -> None:
    put(connection, f"guide {truth}", _GUIDE.dump_json(saved).decode())


def lake_signature(connection: sa.Connection) -> str:
    """What the lake last looked like; empty where there is none."""
    return get(connection, "lake") or ""


def set_lake_signature(connection: sa.Connection, signature: str) -> None:
    put(connection, "lake", signature)
