"""`pusula split` and `truth-from-clicks`: two ways to make a ground truth."""

import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pusula.data.readers.typed_pairs import mapping, pairs
from pusula.errors import InputError
from pusula_jobs.cli import options, terminal
from pusula_jobs.cli.options import Encoding, MinGrade, Renames, Timezone, open_workspace

if TYPE_CHECKING:
    import pyarrow as pa

    from pusula.data.sources.sql import Session

app = typer.Typer()


class Method(StrEnum):
    TIME = "time"
    LEAVE_LAST_OUT = "leave-last-out"
    RANDOM = "random"


class Query(StrEnum):
    USER = "user_id"
    QUERY = "query_id"


@app.command()
def split(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Interactions; by default the stored events.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write train.csv, truth.csv and protocol.json here.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Store the ground truth, with its training side, under this name.")
    ] = None,
    method: Method = Method.TIME,
    test_from: Annotated[str | None, typer.Option(metavar="TIME", help="Where a time split cuts.")] = None,
    test_share: Annotated[str, typer.Option(help="The share to hold out, without --test-from.")] = "0.2",
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Leave out earlier interactions.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Leave out interactions from this time on.")] = None,
    grades: Annotated[
        list[str] | None,
        typer.Option("--grade", metavar="TYPE=GRADE", help="Replaces the default, click=1 and save=2."),
    ] = None,
    min_grade: MinGrade = None,
    query: Annotated[Query, typer.Option(help="The column that is the query, where there are both.")] = Query.USER,
    keep_repeats: Annotated[
        bool, typer.Option("--keep-repeats", help="Keep test pairs that training has too.")
    ] = False,
    drop_cold_users: Annotated[
        bool, typer.Option("--drop-cold-users", help="Test only users with training rows.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="For a random split.")] = 0,
    renames: Renames = None,
    ignored: options.Ignored = None,
    timezone: Timezone = "UTC",
    encoding: Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    sheet: options.Sheet = None,
    columns: options.Columns = None,
    delimiter: options.Delimiter = None,
) -> None:
    """Make a ground truth and its training side from interactions."""
    from pusula.actions.evaluation import split_files
    from pusula.data.readers.offline import inputs
    from pusula.methods.ranking import splits

    if out is None and name is None:
        raise InputError("Say where the split goes: --out FOLDER, --name NAME, or both.")
    if test_from and method is not Method.TIME:
        raise InputError("--test-from belongs to --method time.")
    protocol = splits.SplitProtocol(
        method=method.value,
        test_from=options.time_or_none(test_from, "--test-from", timezone),
        test_share=options.fraction(test_share, "--test-share"),
        seed=seed,
        grades=_grades(grades) or splits.DEFAULT_GRADES,
        min_grade=min_grade,
        keep_repeats=keep_repeats,
        drop_cold_users=drop_cold_users,
        since=options.time_or_none(since, "--since", timezone),
        until=options.time_or_none(until, "--until", timezone),
    )
    if file:
        table, column, notes = inputs.load_interactions(
            file,
            min_grade,
            query.value,
            options.reading(
                renames,
                encoding,
                decimal,
                timezone,
                date_order=date_order,
                sheet=sheet,
                columns=columns,
                delimiter=delimiter,
                ignored=ignored,
            ),
        )
        for note in notes:
            terminal.warn(note)
        if grades and "type" not in table.column_names:
            raise InputError(f"--grade needs a type column, and {file.name} has none.")
        table = table.select([name for name in table.column_names if not (grades and name == "grade")])
    else:
        table = _stored_interactions(list(protocol.grades), query)
        column = query.value
    result = splits.split(table, protocol)

    terminal.say(result.protocol.describe())
    terminal.say(
        f"Training: {len(result.training):,} rows. "
        f"Ground truth: {len(result.truth):,} pairs for {len(result.truth.queries):,} queries, read from {column}."
    )
    if out:
        split_files.write_split(result, out)
        terminal.say(f"Wrote train.csv, truth.csv and protocol.json in {out}.")
    if name is not None:
        from pusula.actions.imports.offline import import_split
        from pusula.actions.imports.transaction import ImportOptions
        from pusula_jobs.cli.imports import show_report

        with open_workspace() as workspace:
            show_report(import_split(workspace, name, result, file.name if file else "stored events", ImportOptions()))


@app.command("truth-from-clicks")
def truth_from_clicks(
    name: str,
    rescore: Annotated[
        str | None, typer.Option(metavar="TRUTH", help="Score this ground truth's runs on the new one.")
    ] = None,
    experiment: Annotated[str | None, typer.Option(metavar="KEY", help="Use only this experiment's lists.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Leave out earlier lists.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Leave out lists from this time on.")] = None,
    propensities: Annotated[
        Path | None, typer.Option(metavar="FILE", help="position, propensity. By default they are estimated.")
    ] = None,
    query: Annotated[Query, typer.Option(help="The column of the stored events that is the query.")] = Query.USER,
    dry_run: options.DryRun = False,
    surface: options.Surfaces = None,
) -> None:
    """Build a ground truth from logged clicks and saves, corrected for position bias."""
    from pusula.actions.imports.click_truth import ClickRequest, import_click_truth
    from pusula.actions.imports.transaction import ImportOptions
    from pusula.actions.leaderboards.leaderboard import update_leaderboard
    from pusula.times import utc_now
    from pusula_jobs.cli.imports import show_report
    from pusula_jobs.cli.offline_text import show_leaderboard

    period = options.time_or_none(since, "--since"), options.time_or_none(until, "--until")
    request = ClickRequest(name, experiment, *period, query.value, propensities, rescore, surface or ())
    with open_workspace() as workspace:
        show_report(import_click_truth(workspace, request, ImportOptions(dry_run=dry_run)))
        if rescore and not dry_run:
            terminal.say()
            show_leaderboard(update_leaderboard(workspace, name, utc_now()))


def _grades(given: list[str] | None) -> dict[str, float]:
    grades = {}
    for kind, text in mapping("--grade", pairs("--grade", given, "TYPE=GRADE")).items():
        try:
            grades[kind] = float(text)
        except ValueError:
            grades[kind] = math.nan
        if not math.isfinite(grades[kind]):
            raise InputError(f'--grade {kind}: "{text}" is not a number.')
    return grades


def _stored_interactions(types: list[str], query: Query) -> "pa.Table":
    from pusula.data.engine.whole_log.traffic import interactions
    from pusula.data.store.properties import is_simulated

    def read(session: "Session") -> tuple["pa.Table", bool]:
        with workspace.snapshot(session) as snapshot:
            return interactions(snapshot, types, query.value), is_simulated(snapshot.connection)

    with open_workspace() as workspace:
        table, simulated = workspace.reading(read, local=True)
    if simulated:
        terminal.say(terminal.SIMULATED)
    if not table.num_rows:
        raise InputError(f"No stored event of type {' or '.join(types)} has an item_id and a {query.value}.")
    return table
