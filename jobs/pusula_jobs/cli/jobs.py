"""`pusula worker`."""

from typing import Annotated

import typer

from pusula_jobs.cli import terminal
from pusula_jobs.cli.options import open_workspace

app = typer.Typer()


@app.command()
def worker(
    once: Annotated[bool, typer.Option("--once", help="Do what is due, then stop.")] = False,
    parent: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Analyse experiments and update leaderboards whenever they have new data."""
    from pusula_jobs.worker import Worker, run_until_stopped

    with open_workspace() as workspace:
        if once:
            terminal.say(f"Jobs run: {Worker(workspace).tick()}.")
        else:
            run_until_stopped(workspace, parent)
