"""`pusula worker` and `pusula job ...`."""

import os
import socket
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pusula import phrasing
from pusula.errors import InputError
from pusula.times import utc_now
from pusula_jobs.cli import terminal
from pusula_jobs.cli.options import AsJson, open_workspace

if TYPE_CHECKING:
    from pusula.data.store.job_runs import JobRun
    from pusula.data.workspace import Workspace

app = typer.Typer()
job_app = typer.Typer(help="The scheduled jobs and their runs.", no_args_is_help=True)
app.add_typer(job_app, name="job")


@app.command()
def worker(
    once: Annotated[bool, typer.Option("--once", help="Do what is due, then stop.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 unless a worker on this host is alive.")] = False,
    parent: Annotated[int | None, typer.Option(hidden=True)] = None,
    while_locked: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run the scheduled jobs: analyses, leaderboards, the track record, alerts and the weekly report."""
    if once and check:
        raise InputError("Give --once or --check, not both.")
    with open_workspace() as workspace:
        if check:
            _check(workspace)
            return
        from pusula_jobs import logs
        from pusula_jobs.supervisor import is_released
        from pusula_jobs.worker import run_once, run_until_stopped

        with logs.written(workspace.settings):
            if once:
                terminal.say(f"Jobs run: {run_once(workspace)}.")
            elif while_locked:
                run_until_stopped(workspace, lambda: is_released(while_locked), while_locked.stem)
            else:
                run_until_stopped(workspace, lambda: parent not in (None, os.getppid()))


def _check(workspace: "Workspace") -> None:
    from pusula.data.store import workers

    with workspace.database.read() as connection:
        presence = workers.presence(connection, utc_now(), socket.gethostname())
    terminal.say(_presence_text(presence.alive, presence.last_seen, " on this host"))
    if not presence.alive:
        raise typer.Exit(1)


def _presence_text(alive: int, last_seen: datetime | None, where: str = "") -> str:
    if alive:
        return f"{phrasing.count(alive, 'worker is', 'workers are')} alive{where}."
    seen = f" One was last seen at {phrasing.moment(last_seen)}." if last_seen else ""
    return f"No worker is alive{where}.{seen} Start one with: pusula worker"


@job_app.command("list")
def list_jobs() -> None:
    """The jobs, whether a worker is alive, and what is failing."""
    from pusula.actions.jobs.job_queue import JOBS
    from pusula.actions.reports.weeks import due_at, next_due
    from pusula.data.store import job_runs, workers

    with open_workspace() as workspace, workspace.database.read() as connection:
        now, week = utc_now(), next_due(workspace.settings, utc_now())
        presence, failing = workers.presence(connection, now), job_runs.failing(connection)
        done = job_runs.last_successes(connection)
    rows = (
        [job.name, job.subject or "", phrasing.moment(done[job.name]) if job.name in done else "", job.description]
        for job in JOBS
    )
    terminal.table(["job", "subject", "last done", "what it does"], rows, left=4)
    terminal.say(_presence_text(presence.alive, presence.last_seen))
    due = due_at(week, workspace.settings).astimezone(week.zone)
    terminal.say(f"The report for {week} is due on {due:%A %Y-%m-%d at %H:%M} ({week.zone}).")
    terminal.bullets(map(describe_run, failing))


@job_app.command()
def runs(
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many to show.")] = 20,
    failed: Annotated[bool, typer.Option("--failed", help="Only failures.")] = False,
    as_json: AsJson = False,
) -> None:
    """Recent runs, the newest first."""
    from pusula.data.store import job_runs

    with open_workspace() as workspace, workspace.database.read() as connection:
        found = job_runs.recent(connection, limit, status="failed" if failed else None)
    if as_json:
        terminal.print_typed(found)
    elif found:
        terminal.bullets(f"{phrasing.moment(run.started_at)}  {describe_run(run)}" for run in found)
    else:
        terminal.say("No run has failed." if failed else "No job has run yet.")


@job_app.command()
def run(
    job: str,
    subject: Annotated[str | None, typer.Argument(metavar="[SUBJECT]")] = None,
    queue: Annotated[bool, typer.Option("--queue", help="Leave it to a worker.")] = False,
) -> None:
    """Run a job now, for one subject or for all, whether or not it is due. Exits with 1 if a run fails."""
    from pusula.actions.jobs import job_queue
    from pusula_jobs.worker import run_in_place

    with open_workspace() as workspace:
        statuses = []
        for each in (
            job_queue.request_run(workspace, job, subject, "", utc_now())
            if queue
            else run_in_place(workspace, job, subject)
        ):
            terminal.say(describe_run(each))
            statuses.append(each.status)
    if not statuses:
        terminal.say(f"The job {job} has nothing to work on.")
    if "failed" in statuses:
        raise typer.Exit(1)


def describe_run(run: "JobRun") -> str:
    text = f"{run.job} {run.subject}".strip() + f": {run.status}."
    if run.status != "failed":
        return text
    again = f" A worker will try again at {phrasing.moment(run.available_at)}." if run.available_at else ""
    return f"{text} {run.error}{again}"
