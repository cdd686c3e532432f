"""Write a week's report, archive it, and address it to its subscribers."""

from datetime import datetime

from pusula.actions.reports import formats
from pusula.actions.reports.gathering import Gathered, gather, has_expired
from pusula.actions.reports.subscribing import DELIVERY_JOB
from pusula.actions.reports.weekly import Weekly
from pusula.actions.reports.weeks import Week
from pusula.data.store import deliveries, job_runs, reports, subscriptions
from pusula.data.store.database import hold
from pusula.data.store.reports import Edition
from pusula.data.workspace import Workspace


def write_report(workspace: Workspace, week: Week, owner: str | None, now: datetime) -> Edition:
    """From today's data. It is archived if the week is over and its report has not been issued.

    Once its events have expired, it is the archived one.
    """
    with workspace.database.read() as connection:
        if has_expired(connection, week) and (archived := reports.edition(connection, str(week), owner)):
            return archived
    edition = _edition(workspace, gather(workspace, week, now), owner)
    with workspace.database.write(reports.LOCK) as connection:
        if week.end <= now and str(week) not in reports.issued_weeks(connection):
            reports.save(connection, str(week), owner, edition, now)
    return edition


def issue_report(workspace: Workspace, week: Week, now: datetime) -> None:
    """What was sent once stays as it is, and goes to each recipient who lacks it, also after a failed try."""
    name = str(week)
    with workspace.database.read() as connection:
        readers = [each for each in subscriptions.every(connection) if each.reports]
        owners = {None, *(each.owner for each in readers)}
        unsent = [
            owner for owner in owners if not ((found := reports.find(connection, name, owner)) and found.is_final)
        ]
    gathered = gather(workspace, week, now) if unsent else None
    editions = {owner: _edition(workspace, gathered, owner) for owner in unsent if gathered}
    with workspace.database.write(reports.LOCK) as connection:
        for owner in owners:
            if owner in editions:
                reports.save(connection, name, owner, editions[owner], now)
            report_id = reports.mark_issued(connection, name, owner, now)
            for reader in (each for each in readers if each.owner == owner):
                deliveries.owe(connection, reader.id, "report", report_id, now)
        hold(connection, job_runs.LOCK)
        failed = job_runs.failures(connection, DELIVERY_JOB)
        for number in map(str, deliveries.owed(connection, week=name)):
            if number in failed:
                job_runs.enqueue(connection, DELIVERY_JOB, number, now)


def _edition(workspace: Workspace, gathered: Gathered, owner: str | None) -> Edition:
    document = Weekly(gathered, owner, workspace.settings.public_url).document()
    return Edition(
        **vars(formats.as_message(document)),
        markdown=formats.as_markdown(document),
        pdf=formats.as_pdf(document),
        standings={each.experiment.spec.key: each.kind for each in gathered.standings if each.analysis},
    )
