"""`pusula source ...`."""

import sys
from typing import Annotated

import typer

from pusula import phrasing
from pusula.data.readers.typed_pairs import renames_of, types_of
from pusula.times import utc_now
from pusula_jobs.cli import imports, options, terminal
from pusula_jobs.cli.database import warn_of_missing_key
from pusula_jobs.cli.options import AsJson, open_workspace

app = typer.Typer(help="Queries in other databases, from which the worker pulls events.", no_args_is_help=True)

OfExperiment = Annotated[str | None, typer.Option(metavar="KEY", help="The experiment of rows that name none.")]
Types = Annotated[
    list[str] | None, typer.Option("--type", metavar="OURS=THEIRS", help="Read the event type THEIRS as OURS.")
]
FirstPosition = Annotated[int, typer.Option(min=0, max=1, help="The position of a list's top item.")]


@app.command()
def add(
    name: str,
    url: Annotated[str, typer.Argument(help="A SQLAlchemy address, or - to read it from standard input.")],
    query: Annotated[str, typer.Option(metavar="SQL", help="A SELECT that gives the columns of an events file.")],
    cursor: Annotated[str, typer.Option(metavar="COLUMN", help="A time or a number that grows as rows are added.")],
    every: Annotated[str, typer.Option(metavar="TIME", help="How often to pull, such as 15m, 2h or 1d.")] = "15m",
    overlap: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="How far back each pull starts. By default 24h, or 10000 for a counter."),
    ] = None,
    renames: options.Renames = None,
    types: Types = None,
    timezone: options.Timezone = "UTC",
    experiment: OfExperiment = None,
    first_position: FirstPosition = 1,
    timeout: Annotated[
        str, typer.Option(metavar="TIME", help="How long a pull waits for an answer, such as 90s or 30m.")
    ] = "10m",
    replace: Annotated[bool, typer.Option("--replace", help="Change the source of this name.")] = False,
) -> None:
    """Set a source. Its query is tried, and the worker then pulls its rows."""
    from pusula.actions.imports.sql.sources import add_source
    from pusula.data.store.sql_sources import SourceDefinition
    from pusula.methods.definition.files import checked

    fields = {"name": name, "query": query, "cursor": cursor, "every": every, "overlap": overlap, "timezone": timezone}
    naming = {"map": renames_of(renames), "types": types_of(types)}
    definition = checked(
        SourceDefinition,
        {**fields, **naming, "experiment": experiment, "first_position": first_position, "timeout": timeout},
    )
    with open_workspace() as workspace:
        address = sys.stdin.readline() if url == "-" else url
        source, warnings = add_source(workspace, address, definition, utc_now(), replacing=replace)
    terminal.say(f"{source.name} reads {source.url} every {every}. To pull now: pusula source sync {source.name}")
    for warning in warnings:
        terminal.warn(warning)


@app.command("list")
def list_sources(as_json: AsJson = False) -> None:
    """Each source, how far it has been read, and whether it is failing."""
    from pusula.actions.imports.sql.sources import listing
    from pusula.data.store import sql_sources

    with open_workspace() as workspace, workspace.database.read() as connection:
        found = list(map(listing, sql_sources.every(connection).values()))
        warn_of_missing_key(workspace)
    if as_json:
        terminal.print_typed(found)
        return
    rows = ([e.name, e.url, e.position or "", phrasing.moment(e.synced_at), e.status] for e in found)
    terminal.table(["name", "database", "read up to", "last pull", "result"], rows, left=5)
    terminal.bullets(f"{each.name}: {text}" for each in found for text in (each.error, each.warning) if text)


@app.command()
def sync(
    name: str,
    from_start: Annotated[bool, typer.Option("--from-start", help="Read every row again. None counts twice.")] = False,
) -> None:
    """Pull a source's new rows now."""
    from pusula.actions.imports.sql.sources import sync_source

    with open_workspace() as workspace:
        imports.show_report(sync_source(workspace, name, utc_now(), from_start=from_start))


@app.command()
def remove(name: str) -> None:
    """Stop pulling, and forget the address. The events stay."""
    from pusula.actions.imports.sql.sources import remove_source

    with open_workspace() as workspace:
        remove_source(workspace, name, utc_now())
    terminal.say(f"{name} is removed. Its events stay: pusula imports list shows them.")
