"""`pusula split`."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import pyarrow as pa
import typer

from pusula.actions.evaluation import split_files
from pusula.actions.imports.offline import import_split
from pusula.actions.imports.transaction import ImportOptions
from pusula.data.engine.whole_log.traffic import interactions
from pusula.data.readers.offline import inputs
from pusula.data.readers.typed_pairs import mapping, pairs
from pusula.data.sources.sql import Session
from pusula.data.store.properties import is_simulated
from pusula.errors import InputError
from pusula.methods.ranking import splits
from pusula_jobs.cli import file_options, terminal
from pusula_jobs.cli.contents import new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.text.imports import show_report

app = new_app()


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
    min_grade: file_options.MinGrade = None,
    query: Annotated[Query, typer.Option(help="The column that is the query, where there are both.")] = Query.USER,
    keep_repeats: Annotated[
        bool, typer.Option("--keep-repeats", help="Keep test pairs that training has too.")
    ] = False,
    drop_cold_users: Annotated[
        bool, typer.Option("--drop-cold-users", help="Test only users with training rows.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="For a random split.")] = 0,
    renames: file_options.Renames = None,
    ignored: file_options.Ignored = None,
    timezone: file_options.Timezone = "UTC",
    encoding: file_options.Encoding = None,
    decimal: file_options.Decimal = None,
    date_order: file_options.DateOrder = None,
    sheet: file_options.Sheet = None,
    columns: file_options.Columns = None,
    delimiter: file_options.Delimiter = None,
) -> None:
    """Make a ground truth and its training side from interactions."""
    if out is None and name is None:
        raise InputError("Say where the split goes: --out FOLDER, --name NAME, or both.")
    if test_from and method is not Method.TIME:
        raise InputError("--test-from belongs to --method time.")
    protocol = splits.SplitProtocol(
        method=method.value,
        test_from=file_options.time_or_none(test_from, "--test-from", timezone),
        test_share=file_options.fraction(test_share, "--test-share"),
        seed=seed,
        grades=_grades(grades) or splits.DEFAULT_GRADES,
        min_grade=min_grade,
        keep_repeats=keep_repeats,
        drop_cold_users=drop_cold_users,
        since=file_options.time_or_none(since, "--since", timezone),
        until=file_options.time_or_none(until, "--until", timezone),
    )
    if file:
        table, column, notes = inputs.load_interactions(
            file,
            min_grade,
            query.value,
            file_options.reading(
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
        with open_workspace() as workspace:
            show_report(import_split(workspace, name, result, file.name if file else "stored events", ImportOptions()))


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


def _stored_interactions(types: list[str], query: Query) -> pa.Table:
    def read(session: Session) -> tuple[pa.Table, bool]:
        with workspace.snapshot(session) as snapshot:
            return interactions(snapshot, types, query.value), is_simulated(snapshot.connection)

    with open_workspace() as workspace:
        table, simulated = workspace.reading(read, local=True)
    terminal.say_if_simulated(simulated)
    if not table.num_rows:
        raise InputError(f"No stored event of type {' or '.join(types)} has an item_id and a {query.value}.")
    return table
