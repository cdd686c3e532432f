"""`pusula db ...`."""

import typer

from pusula_jobs.cli import terminal

app = typer.Typer()
database_app = typer.Typer(help="Look after the database.", no_args_is_help=True)
app.add_typer(database_app, name="db")


@database_app.command()
def upgrade() -> None:
    """Create the tables, or bring them up to this version of Pusula."""
    from pusula.settings import load_settings
    from pusula.store.schema import HEAD
    from pusula.workspace import Workspace

    with Workspace(load_settings(), upgrade=True):
        terminal.say(f"The database is at revision {HEAD}.")
