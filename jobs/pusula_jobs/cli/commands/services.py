"""`pusula demo` and `serve`."""

from contextlib import nullcontext
from typing import Annotated

import typer

from pusula.actions.analysis.stored import listings
from pusula.actions.reports.issuing import write_report
from pusula.actions.reports.weeks import choose_week
from pusula.demo.build import demo_workspace
from pusula.methods.verdicts.wording import kind_of
from pusula.settings import load_settings
from pusula.times import utc_now
from pusula_jobs import server
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.worker import Worker

app = new_app()

LOOPBACK = "127.0.0.1"
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")]


@app.command()
def demo(
    port: Port = 8000,
    no_serve: Annotated[bool, typer.Option("--no-serve", help="Build the data, then stop.")] = False,
) -> None:
    """Build a simulated shop in PUSULA_HOME/demo, analyse its experiments and serve the dashboard."""
    with (
        nullcontext() if no_serve else server.listen(LOOPBACK, port) as listener,
        demo_workspace(load_settings(), terminal.say) as workspace,
    ):
        Worker(workspace).tick()
        write_report(workspace, choose_week(None, workspace.settings, utc_now()), None, utc_now())
        with workspace.database.read() as connection:
            verdicts = [(listing.key, listing.verdict) for listing in listings(connection, utc_now())]
        terminal.say(f"Simulated data. To use other commands on it, set PUSULA_HOME={workspace.home}")
        terminal.bullets(
            f"{key}: {kind_of(verdict).label.lower()}. {verdict.summary}" for key, verdict in verdicts if verdict
        )
        if listener:
            server.serve(workspace, listener, with_worker=True, say=terminal.say)


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = LOOPBACK,
    port: Port = 8000,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Do not start a worker alongside.")] = False,
) -> None:
    """Serve the dashboard and the API."""
    with server.listen(host, port) as listener, open_workspace() as workspace:
        server.serve(workspace, listener, with_worker=not no_worker, say=terminal.say)
