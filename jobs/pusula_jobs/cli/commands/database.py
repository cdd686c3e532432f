"""`pusula db ...`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from pusula.actions.imports import removal
from pusula.actions.imports.backup import back_up
from pusula.actions.imports.waiting import store_waiting
from pusula.data.store import missing_keys, schema, transfer
from pusula.data.store.database import Database, database_url
from pusula.data.store.schema import HEAD
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.settings import load_settings
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import add_group, new_app
from pusula_jobs.cli.home import open_workspace

app = new_app()
database_app = add_group(app, "db", "Look after the database.")


@database_app.command()
def upgrade() -> None:
    """Create the tables, or bring them up to this version of Pusula."""
    with Workspace(load_settings(), upgrade=True) as workspace:
        terminal.say(f"The database is at revision {HEAD}.")
        if workspace.database.keyring.available():
            terminal.say(
                f"Its secret key is in {workspace.database.keyring.place}. Keep a copy apart from the backups."
            )
        warn_of_missing_key(workspace)


@database_app.command()
def backup(file: Path) -> None:
    """Write everything to one new file, while Pusula keeps running."""
    with open_workspace() as workspace:
        keyring = workspace.database.keyring
        # The key is made now at the latest, so that one copy of it serves every later backup.
        if not (warn_of_missing_key(workspace) or keyring.available()):
            keyring.current()
        back_up(workspace, file)
    terminal.say(
        f"Wrote {file}. It holds your users' events, so keep it private. The secret key is not in it, and a restore "
        f"needs that too: keep a copy of {keyring.place} in another place."
    )


@database_app.command()
def restore(file: Path) -> None:
    """Fill an empty database, SQLite or PostgreSQL, from a backup of this or an earlier version."""
    # Batches that wait in this home are stored afterwards, or the database would not be empty.
    with Workspace(load_settings()) as workspace:
        terminal.say(f"Restored {transfer.restore(file, workspace.database, workspace.scratch):,} rows.")
        warn_of_missing_key(workspace)


@database_app.command()
def move(url: Annotated[str, typer.Argument(help="postgresql://USER:PASSWORD@HOST/NAME")]) -> None:
    """Copy everything into an empty PostgreSQL database. Stop the server and the worker first."""
    if not url.startswith(("postgresql://", "postgres://")):
        raise InputError("The address must look like postgresql://USER:PASSWORD@HOST:PORT/NAME.")
    with (
        open_workspace() as workspace,
        closing(Database(database_url(workspace.home, url), workspace.database.keyring)) as target,
    ):
        schema.ensure_current(target)
        store_waiting(workspace)
        rows = transfer.copy(workspace.database, target)
    terminal.say(
        f"Copied {rows:,} rows, and left the old database as it was. Now set PUSULA_DATABASE_URL to the new one."
    )


@database_app.command("forget-lost-key")
def forget_lost_key() -> None:
    """Take in data again without a lost secret key. Users who were erased with it are no longer kept out."""
    with open_workspace() as workspace:
        was_lost = removal.forget_lost_key(workspace)
    terminal.say(
        "Imports work again. Erase those users again now, or an old export will bring them back."
        if was_lost
        else "No erasure needs a missing key. Nothing was changed."
    )


@database_app.command("forget-lake")
def forget_lake() -> None:
    """Stop reading the lake that this home remembers, and use the database's events."""
    with open_workspace() as workspace:
        if workspace.given_settings.lake:
            raise InputError("PUSULA_LAKE is set, so the lake would be read again. Unset it first.")
        had_one = workspace.forget_lake()
    terminal.say("Events now come from the database." if had_one else "This home reads no lake. Nothing was changed.")


def warn_of_missing_key(workspace: Workspace) -> bool:
    """Returns whether one is missing."""
    with workspace.database.read() as connection:
        missing = missing_keys.find(connection, workspace.database.keyring)
    if missing:
        terminal.warn(missing.describe())
    return missing is not None
