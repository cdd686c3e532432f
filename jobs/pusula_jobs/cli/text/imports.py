"""What an import did."""

from pusula import phrasing
from pusula.actions.imports.transaction import Report
from pusula_jobs.cli import terminal


def show_report(report: Report) -> None:
    terminal.say(report.describe())
    terminal.bullets(report.notes)
    if report.set_aside:
        where = "" if report.dry_run else f" Read them with: pusula imports set-aside {report.import_id}"
        terminal.say(
            f"{'Would set' if report.dry_run else 'Set'} aside {phrasing.count(report.set_aside, 'bad row')}.{where}"
        )
        terminal.bullets(
            f"{p.file}, line {p.line}" + (f', column "{p.column}"' if p.column else "") + f": {p.cause}"
            for p in report.first_problems
        )
