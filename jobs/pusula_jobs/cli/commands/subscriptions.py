"""`pusula subscription ...`."""

import sys
from typing import Annotated

import typer

from pusula import phrasing
from pusula.actions.reports import subscribing
from pusula.data.store import deliveries, subscriptions
from pusula.methods.definition.files import checked
from pusula_jobs.cli import terminal
from pusula_jobs.cli.commands.database import warn_of_missing_key
from pusula_jobs.cli.contents import add_group, new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.terminal import AsJson, Limit

app = new_app()
subscription_app = add_group(app, "subscription", "Who is sent the weekly report and alerts.")

Owner = Annotated[str | None, typer.Option(metavar="NAME", help="Only the experiments of this owner.")]
_Name = Annotated[str | None, typer.Option(help="Tells it from others to the same service.")]
_Reports = Annotated[bool, typer.Option(help="Send the weekly report.")]
_Alerts = Annotated[bool, typer.Option(help="Send alerts.")]
_Replace = Annotated[
    int | None, typer.Option(metavar="ID", help="Change this subscription, and retry its unsent messages.")
]


@subscription_app.command("add")
def add_subscription(
    url: Annotated[str, typer.Argument(help="A web address or an Apprise URL, or - to read it from standard input.")],
    name: _Name = None,
    owner: Owner = None,
    reports: _Reports = True,
    alerts: _Alerts = True,
    replace: _Replace = None,
) -> None:
    """Send reports and alerts to Slack, Teams, a webhook or any other service of Apprise."""
    _save(
        replace, url=sys.stdin.readline() if url == "-" else url, name=name, owner=owner, reports=reports, alerts=alerts
    )


@subscription_app.command("add-mail")
def add_mail(
    to: Annotated[list[str], typer.Argument(metavar="ADDRESS...")],
    sender: Annotated[str, typer.Option("--from", metavar="ADDRESS", help="The sender's address.")],
    host: Annotated[str, typer.Option(help="The mail server.")],
    port: Annotated[int | None, typer.Option(help="By default 587, 465 for ssl, or 25 for none.")] = None,
    security: Annotated[
        str | None, typer.Option(metavar="starttls|ssl|none", help="By default starttls, or ssl on port 465.")
    ] = None,
    login: Annotated[str | None, typer.Option(help="Its password is then read from standard input.")] = None,
    name: _Name = None,
    owner: Owner = None,
    reports: _Reports = True,
    alerts: _Alerts = True,
    replace: _Replace = None,
) -> None:
    """Send reports and alerts by mail."""
    mail = {"to": to, "sender": sender, "host": host, "port": port, "security": security, "login": login}
    if login:
        mail["password"] = (
            typer.prompt("Password", hide_input=True) if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
        )
    _save(replace, mail=mail, name=name, owner=owner, reports=reports, alerts=alerts)


def _save(replace: int | None, **fields: object) -> None:
    new = checked(subscribing.NewSubscription, fields)
    with open_workspace() as workspace:
        saved = subscribing.save_subscription(workspace, new, replace)
    terminal.say(f"Subscription {saved.subscription.id}: {subscribing.describe(saved.subscription)}.")
    terminal.bullets(saved.notes)
    terminal.warn(*saved.warnings)


@subscription_app.command("test")
def test_subscription(subscription_id: Annotated[int, typer.Argument(metavar="ID")]) -> None:
    """Send a test now. If it arrives, what the subscription was owed is queued."""
    with open_workspace() as workspace:
        trial = subscribing.try_out(workspace, subscription_id)
    terminal.say(trial.describe())
    if trial.failed:
        raise typer.Exit(1)


@subscription_app.command("list")
def list_subscriptions(as_json: AsJson = False) -> None:
    """The subscriptions, without their secrets."""
    with open_workspace() as workspace, workspace.database.read() as connection:
        found = subscriptions.every(connection)
        warn_of_missing_key(workspace)
    if as_json:
        terminal.print_typed(found)
    else:
        terminal.table(["id", "subscription"], ([str(each.id), subscribing.describe(each)] for each in found), left=2)


@subscription_app.command("remove")
def remove_subscription(subscription_id: Annotated[int, typer.Argument(metavar="ID")]) -> None:
    """End a subscription. What it has not yet been sent is dropped."""
    with open_workspace() as workspace:
        terminal.say(f"Removed: {subscribing.describe(subscribing.unsubscribe(workspace, subscription_id))}.")


@subscription_app.command("attempts")
def list_attempts(limit: Limit = 50, as_json: AsJson = False) -> None:
    """The latest attempts to deliver a report or an alert."""
    with open_workspace() as workspace, workspace.database.read() as connection:
        found = deliveries.attempts(connection, limit)
    if as_json:
        terminal.print_typed(found)
    else:
        rows = ([phrasing.moment(a.at), a.week or "alert", a.to, a.error or "delivered"] for a in found)
        terminal.table(["when", "what", "to", "result"], rows, left=4)
