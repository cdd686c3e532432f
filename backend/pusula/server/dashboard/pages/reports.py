"""The archive of weekly reports."""

from fastapi import APIRouter, Response

from pusula.actions.reports.delivery import decided_since
from pusula.actions.reports.weeks import choose_week, due_at, next_due
from pusula.data.store import reports
from pusula.errors import NotFoundError
from pusula.server.dashboard.rendering import View, address
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.server.headers import REPORT_POLICY
from pusula.times import utc_now

router = APIRouter(prefix="/reports")

_REPORTS = [
    Column("week", "Week", "code", note="owner"),
    Column("subject", "Finding", link="page"),
    Column("created_at", "Written", "time"),
    Column("state", "Delivery", "status", note="delivery"),
]


@router.get("")
def archive(view: View, home: Home) -> Response:
    now = utc_now()
    with home.database.read() as connection:
        found, more = view.paged(reports.recent(connection, view.limit, view.offset))
    rows = [
        vars(each) | {"page": address(f"/reports/{each.week}", owner=each.owner), "delivery": each.delivery}
        for each in found
    ]
    return view.show(
        "reports.html",
        Table("reports", "Reports", _REPORTS, rows),
        more=more,
        due=due_at(next_due(home.settings, now), home.settings),
        last_week=choose_week(None, home.settings, now),
    )


@router.get("/{week}")
def one_report(view: View, home: Home, week: str, owner: str = "") -> Response:
    with home.database.read() as connection:
        report, keys = reports.find(connection, week, owner), reports.experiments_in(connection, week, owner)
        news = report and decided_since(connection, report.created_at, keys, report.owner)
    if report is None:
        raise NotFoundError(f'The archive has no report for "{week}".')
    return view.show("report.html", report=report, news=news)


@router.get("/{week}/framed")
def framed(home: Home, week: str, owner: str = "") -> Response:
    """The archived report, with links that leave its frame."""
    with home.database.read() as connection:
        page = reports.content(connection, week, "html", owner).replace(b"<head>", b'<head><base target="_top">', 1)
    return Response(page, media_type="text/html", headers={"Content-Security-Policy": REPORT_POLICY})
