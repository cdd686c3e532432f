"""`pusula report`."""

from pathlib import Path
from typing import Annotated

import typer

from pusula import phrasing
from pusula.actions.jobs.job_queue import REPORT_JOB
from pusula.actions.reports.gathering import has_expired
from pusula.actions.reports.issuing import write_report
from pusula.actions.reports.subscribing import DELIVERY_JOB
from pusula.actions.reports.weeks import choose_week
from pusula.data.store import deliveries, reports, subscriptions
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.times import utc_now
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.worker import run_in_place

app = new_app()


@app.command()
def report(
    week: Annotated[str | None, typer.Option(metavar="2026-W51", help="By default the last full week.")] = None,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the HTML, Markdown and PDF go.")] = Path(),
    send: Annotated[bool, typer.Option("--send", help="Also send it to subscribers who do not have it.")] = False,
    owner: Annotated[str | None, typer.Option(metavar="NAME", help="Only the experiments of this owner.")] = None,
) -> None:
    """Write a week's report, on the events up to that week's end."""
    if send and owner:
        raise InputError("--send gives each subscriber the report that they asked for, so it takes no --owner.")
    with open_workspace() as workspace:
        chosen = choose_week(week, workspace.settings, now := utc_now(), finished=send)
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--out {out} cannot be used as a folder: {error.strerror}.") from None
        edition = write_report(workspace, chosen, owner, now)
        terminal.say(edition.subject)
        for suffix, content in (
            ("html", edition.html.encode()),
            ("md", edition.markdown.encode()),
            ("pdf", edition.pdf),
        ):
            (path := out / f"pusula-{chosen}.{suffix}").write_bytes(content)
            terminal.say(f"Wrote {path}")
        with workspace.database.read() as connection:
            archived = reports.find(connection, str(chosen), owner)
            has_readers = any(each.reports for each in subscriptions.every(connection))
            is_old = has_expired(connection, chosen)
        if is_old:
            terminal.say("Events of that time have expired, so these files are from the archive.")
        elif archived and archived.is_final:
            terminal.say(
                "These files are from today's data. The report that was issued stays in the archive as it was."
            )
        if send and not has_readers:
            raise InputError("Nobody subscribes to the report, so it was not sent. Run: pusula subscription add URL")
        if send:
            _send(workspace, str(chosen))


def _send(workspace: Workspace, week: str) -> None:
    runs = list(run_in_place(workspace, REPORT_JOB, week))
    with workspace.database.read() as connection:
        owed = deliveries.owed(connection, week=week)
    for number in owed:
        list(run_in_place(workspace, DELIVERY_JOB, str(number)))
    with workspace.database.read() as connection:
        latest = {each.delivery: each for each in reversed(deliveries.attempts(connection, None, week=week))}
    tried = [latest[number] for number in owed if number in latest]
    errors = [run.error for run in runs if run.error]
    errors += [f"Not delivered to {each.to}: {each.error.rstrip('.')}." for each in tried if each.error]
    if arrived := sum(not each.error for each in tried):
        terminal.say(f"Sent to {phrasing.count(arrived, 'recipient')}.")
    else:
        terminal.say("It reached no one." if errors or owed else "Every subscriber already has it.")
    for error in errors:
        terminal.warn(f"{error} A worker will try again.")
    if errors:
        raise typer.Exit(1)
