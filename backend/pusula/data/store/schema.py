"""Create and upgrade the database, through Alembic."""

from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from pusula.data.store import properties
from pusula.data.store.database import Database
from pusula.data.store.keyring import Keyring
from pusula.errors import InputError

if TYPE_CHECKING:
    from alembic.config import Config

# The newest migration. Knowing it here spares each start the loading of Alembic.
HEAD = "0016"
# A migration sets this property when it has replaced secrets, of which free space may still hold copies.
_NEEDS_VACUUM = "needs vacuum"


def ensure_current(database: Database) -> None:
    """Create the tables in an empty database; refuse one that belongs to another version."""
    with database.read() as connection:
        found = revision(connection)
    if found is None:
        upgrade(database)
    elif found != HEAD:
        _refuse_newer(found)
        raise InputError(f"The database is at revision {found}, and this Pusula needs {HEAD}. Run: pusula db upgrade")


def upgrade(database: Database) -> None:
    from alembic import command

    with database.write(lock="schema") as connection:
        _refuse_newer(revision(connection))
        command.upgrade(alembic_config(connection, database.keyring), "head")
        needs_vacuum = properties.get(connection, _NEEDS_VACUUM)
    if needs_vacuum:
        database.vacuum(["sql_sources", "subscriptions"])
        with database.write(lock="schema") as connection:
            properties.remove(connection, _NEEDS_VACUUM)


def revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return found


def alembic_config(connection: sa.Connection, keyring: Keyring | None = None) -> "Config":
    """A database with no source and no subscription needs no keyring."""
    from alembic.config import Config

    package = Path(__file__).parents[2]
    # A wheel carries the migrations inside the package; a checkout keeps them at its root.
    folder = package / "migrations" if (package / "migrations").is_dir() else package.parents[1] / "migrations"
    config = Config(attributes={"connection": connection, "keyring": keyring})
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


def _refuse_newer(found: str | None) -> None:
    if found is not None and found > HEAD:
        raise InputError(f"The database is at revision {found}, newer than this Pusula's {HEAD}. Upgrade Pusula.")
