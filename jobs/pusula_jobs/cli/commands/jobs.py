"""`pusula worker` and `pusula job ...`."""

import os
import socket
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from pusula import phrasing
from pusula.actions.imports.waiting import storing_in_background
from pusula.actions.jobs.failures import ExplainedRun
from pusula.actions.jobs.job_queue import RunRequest, request_run
from pusula.actions.jobs.overview import RunsRequest, one_run, overview, recent_runs
from pusula.actions.reports.weeks import next_due
from pusula.data.store import workers
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.times import utc_now
from pusula_jobs import logs
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import add_group, new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.requests import argument, takes
from pusula_jobs.cli.terminal import AsJson, Limit
from pusula_jobs.supervisor import is_released
from pusula_jobs.worker import run_in_place, run_once, run_until_stopped

app = new_app()
job_app = add_group(app, "job", "The scheduled jobs and their runs.")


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
        with logs.written(workspace.settings):
            if once:
                terminal.say(f"Jobs run: {run_once(workspace)}.")
            elif while_locked:
                run_until_stopped(workspace, lambda: is_released(while_locked), while_locked.stem)
            else:
                with storing_in_background(workspace):
                    run_until_stopped(workspace, lambda: parent not in (None, os.getppid()))


def _check(workspace: Workspace) -> None:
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
def list_jobs(as_json: AsJson = False) -> None:
    """The jobs, whether a worker is alive, and what is failing."""
    with open_workspace() as workspace:
        found = overview(workspace, for_admin=True)
        week = next_due(workspace.settings, utc_now())
    if as_json:
        terminal.print_typed(found)
        return
    done = {job: phrasing.moment(at) for job, at in found.last_successes.items()}
    rows = ([job.name, job.subject or "", done.get(job.name, ""), job.description] for job in found.jobs)
    terminal.table(["job", "subject", "last done", "what it does"], rows, left=4)
    terminal.say(_presence_text(found.workers.alive, found.workers.last_seen))
    due = found.next_report_at.astimezone(week.zone)
    terminal.say(f"The report for {week} is due on {due:%A %Y-%m-%d at %H:%M} ({week.zone}).")
    terminal.bullets(map(describe_run, found.failing))


@job_app.command()
@takes(RunsRequest)
def runs(
    request: RunsRequest,
    limit: Limit = 20,
    failed: Annotated[bool, typer.Option("--failed", help="Short for --status failed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Recent runs, the newest first."""
    request = request.model_copy(update={"status": "failed"}) if failed else request
    with open_workspace() as workspace:
        found = recent_runs(workspace, request, limit, for_admin=True)
    if as_json:
        terminal.print_typed(found)
    elif found:
        terminal.bullets(f"{phrasing.moment(run.started_at)}  {describe_run(run)}" for run in found)
    else:
        terminal.say("No run has failed." if failed else "There is no such run.")


@job_app.command()
@takes(RunRequest, subject=argument("[SUBJECT]"))
def run(
    job: str,
    request: RunRequest,
    queue: Annotated[bool, typer.Option("--queue", help="Leave it to a worker.")] = False,
) -> None:
    """Run a job now, for one subject or for all, whether or not it is due. Exits with 1 if a run fails."""
    with open_workspace() as workspace:
        if queue:
            queued = request_run(workspace, job, request)
            terminal.say(queued.describe())
            terminal.warn(*queued.warnings)
            return
        statuses = []
        for each in run_in_place(workspace, job, request.subject):
            terminal.say(describe_run(one_run(workspace, each.id, for_admin=True)))
            statuses.append(each.status)
    if not statuses:
        terminal.say(f"The job {job} has nothing to work on.")
    if "failed" in statuses:
        raise typer.Exit(1)


def describe_run(run: ExplainedRun) -> str:
    text = f"{run.job} {run.about}".strip() + f": {run.status}."
    if run.status != "failed":
        return text
    again = f" A worker will try again at {phrasing.moment(run.available_at)}." if run.available_at else ""
    return f"{text} {run.error}{again}"
