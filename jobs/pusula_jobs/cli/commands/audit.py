"""`pusula audit`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from pusula.actions.evaluation.audit_files import AuditRequest, audit_files
from pusula.errors import InputError
from pusula.times import parse_time, utc_now
from pusula_jobs.cli import file_options, terminal
from pusula_jobs.cli.contents import new_app
from pusula_jobs.cli.terminal import AsJson
from pusula_jobs.cli.text.offline import show_audit

app = new_app()


@app.command()
def audit(
    truth: file_options.TruthFile,
    runs: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", help=file_options.RUNS_HELP)] = None,
    train: file_options.Train = None,
    items: Annotated[Path | None, typer.Option(metavar="FILE", help="Release dates: item_id, released.")] = None,
    trained_until: Annotated[
        list[str] | None,
        typer.Option(metavar="[RUN=]TIME", help="The end of one run's training data, or of all."),
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="TRUTH", help="A second ground truth to order the runs by.")
    ] = None,
    metric: Annotated[str, typer.Option("--metric", "-m", help="The metric that orders the runs.")] = "nDCG@10",
    against_metric: Annotated[
        str | None, typer.Option(help="The metric on the second ground truth, if another.")
    ] = None,
    min_grade: file_options.MinGrade = None,
    grades: file_options.Grades = None,
    ranks: file_options.Ranks = None,
    as_json: AsJson = False,
    renames: file_options.Renames = None,
    ignored: file_options.Ignored = None,
    timezone: file_options.Timezone = "UTC",
    encoding: file_options.Encoding = None,
    decimal: file_options.Decimal = None,
    date_order: file_options.DateOrder = None,
    sheet: file_options.Sheet = None,
) -> None:
    """Check for leakage, and report on a ground truth's quality. It needs no database."""
    paths = file_options.named_runs(runs or [])
    ends: dict[str, datetime] = {}
    for text in sorted(trained_until or [], key=lambda each: "=" in each):
        name, _, time = text.rpartition("=")
        if name and name not in paths:
            raise InputError(f'--trained-until: no run is named "{name}". The runs are: {", ".join(paths)}.')
        ends |= dict.fromkeys([name] if name else paths, parse_time(time, "--trained-until", timezone))
    request = AuditRequest(truth, paths, min_grade, train, items, ends, against, (metric, against_metric or metric))
    read = file_options.reading(
        renames,
        encoding,
        decimal,
        timezone,
        date_order=date_order,
        sheet=sheet,
        shared=True,
        ignored=ignored,
        grades=grades,
        ranks=ranks,
    )
    report = audit_files(request, read, utc_now())
    (terminal.print_typed if as_json else show_audit)(report)
