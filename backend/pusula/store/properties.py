"""Facts about the installation as a whole."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.store.tables import properties

_DEMO = properties.c.name == "demo"
_LAKE = properties.c.name == "lake"


@dataclass(frozen=True)
class DemoStage:
    # The day that the simulated history leads up to.
    today: datetime
    built: bool


_STAGE = TypeAdapter(DemoStage)


def is_simulated(connection: sa.Connection) -> bool:
    return demo_stage(connection) is not None


def demo_stage(connection: sa.Connection) -> DemoStage | None:
    stored = connection.scalar(sa.select(properties.c.value).where(_DEMO))
    return None if stored is None else _STAGE.validate_json(stored)


def set_demo_stage(connection: sa.Connection, stage: DemoStage) -> None:
    connection.execute(properties.delete().where(_DEMO))
    connection.execute(properties.insert().values(name="demo", value=_STAGE.dump_json(stage).decode()))


def lake_signature(connection: sa.Connection) -> str:
    """What the lake last looked like; empty where there is none."""
    return connection.scalar(sa.select(properties.c.value).where(_LAKE)) or ""


def set_lake_signature(connection: sa.Connection, signature: str) -> None:
    connection.execute(properties.delete().where(_LAKE))
    connection.execute(properties.insert().values(name="lake", value=signature))
