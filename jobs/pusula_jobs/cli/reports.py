"""`pusula report` and `pusula subscription ...`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pusula import phrasing
from pusula.errors import InputError
from pusula.times import utc_now
from pusula_jobs.cli import terminal
from pusula_jobs.cli.options import AsJson, open_workspace

if TYPE_CHECKING:
    from pusula.workspace import Workspace

app = typer.Typer()
subscription_app = typer.Typer(help="Who is sent the weekly report and alerts.", no_args_is_help=True)
app.add_typer(subscription_app, name="subscription")

Owner = Annotated[str | None, typer.Option(metavar="NAME", help="Only the experiments of this owner.")]


@app.command()
def report(
    week: Annotated[str | None, typer.Option(metavar="2026-W51", help="By default the last full week.")] = None,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the HTML, Markdown and PDF go.")] = Path(),
    send: Annotated[bool, typer.Option("--send", help="Also send it to subscribers who do not have it.")] = False,
    owner: Owner = None,
) -> None:
    """Write a week's report, on the events up to that week's end."""
    from pusula.reports.issuing import write_report
    from pusula.reports.weeks import choose_week
    from pusula.store import reports, subscriptions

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
        if archived and archived.sent:
            terminal.say("These files are from today's data. The report that was sent stays in the archive as it was.")
        if send and not has_readers:
            raise InputError("Nobody subscribes to the report, so it was not sent. Run: pusula subscription add URL")
        if send:
            _send(workspace, str(chosen))


def _send(workspace: "Workspace", week: str) -> None:
    from pusula.job_queue import DELIVERY_JOB, REPORT_JOB
    from pusula.store import deliveries
    from pusula_jobs.worker import run_in_place

    runs = list(run_in_place(workspace, REPORT_JOB, week))
    with workspace.database.read() as connection:
        owed = deliveries.owed(connection, week=week)
    sent = [run for number in owed for run in run_in_place(workspace, DELIVERY_JOB, str(number))]
    errors = [run.error for run in (*runs, *sent) if run.error]
    if sent or not errors:
        arrived = phrasing.count(sum(not run.error for run in sent), "recipient")
        terminal.say(f"Sent to {arrived}." if sent else "Every subscriber already has it.")
    for error in errors:
        terminal.warn(f"{error} A worker will try again.")
    if errors:
        raise typer.Exit(1)


@subscription_app.command("add")
def add_subscription(
    url: Annotated[str, typer.Argument(help="An Apprise URL, or - to read it from standard input.")],
    name: Annotated[str | None, typer.Option(help="Tells it from others to the same service.")] = None,
    owner: Owner = None,
    reports: Annotated[bool, typer.Option(help="Send the weekly report.")] = True,
    alerts: Annotated[bool, typer.Option(help="Send alerts.")] = True,
) -> None:
    """Send reports and alerts to mail, Slack, Teams or a webhook."""
    from pydantic import ValidationError

    from pusula.experiments.files import describe_errors
    from pusula.reports import subscribing

    given = {"url": sys.stdin.readline() if url == "-" else url, "name": name, "owner": owner}
    try:
        new = subscribing.NewSubscription.model_validate(given | {"reports": reports, "alerts": alerts})
    except ValidationError as error:
        raise InputError(describe_errors(error.errors(include_input=False))) from None
    with open_workspace() as workspace:
        added = subscribing.subscribe(workspace.database, new, "", utc_now())
    terminal.say(f"Subscription {added.id}: {subscribing.describe(added)}.")


@subscription_app.command("list")
def list_subscriptions(as_json: AsJson = False) -> None:
    """The subscriptions, without their secrets."""
    from pusula.reports.subscribing import describe
    from pusula.store import subscriptions

    with open_workspace() as workspace, workspace.database.read() as connection:
        found = subscriptions.every(connection)
    if as_json:
        terminal.print_typed(found)
    else:
        terminal.table(["id", "subscription"], ([str(each.id), describe(each)] for each in found), left=2)


@subscription_app.command("remove")
def remove_subscription(subscription_id: Annotated[int, typer.Argument(metavar="ID")]) -> None:
    """End a subscription. What it has not yet been sent is dropped."""
    from pusula.reports.subscribing import describe, unsubscribe

    with open_workspace() as workspace:
        terminal.say(f"Removed: {describe(unsubscribe(workspace.database, subscription_id, '', utc_now()))}.")


@subscription_app.command("attempts")
def list_attempts(limit: Annotated[int, typer.Option(min=1, max=10**9)] = 50, as_json: AsJson = False) -> None:
    """The latest attempts to deliver a report or an alert."""
    from pusula.store import deliveries

    with open_workspace() as workspace, workspace.database.read() as connection:
        found = deliveries.attempts(connection, limit)
    if as_json:
        terminal.print_typed(found)
    else:
        rows = ([phrasing.moment(a.at), a.week or "alert", a.to, a.error or "delivered"] for a in found)
        terminal.table(["when", "what", "to", "result"], rows, left=4)
