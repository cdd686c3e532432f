"""`pusula source ...`."""

import sys
from typing import Annotated

import typer

from pusula import phrasing
from pusula.actions.imports.sql import sources
from pusula.data.readers.typed_pairs import renames_of, types_of
from pusula.data.store.sql_sources import SourceDefinition
from pusula.times import utc_now
from pusula_jobs.cli import terminal
from pusula_jobs.cli.commands.database import warn_of_missing_key
from pusula_jobs.cli.contents import add_group, new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.requests import Spelling, argument, takes
from pusula_jobs.cli.terminal import AsJson
from pusula_jobs.cli.text.imports import show_report

app = new_app()
source_app = add_group(app, "source", "Queries in other databases, from which the worker pulls events.")


@source_app.command()
@takes(
    SourceDefinition,
    name=argument("NAME"),
    query=Spelling("SQL"),
    cursor=Spelling("COLUMN"),
    experiment=Spelling("KEY"),
    map=Spelling("OURS=THEIRS", parse=renames_of),
    types=Spelling("OURS=THEIRS", flags=("--type",), parse=types_of),
)
def add(
    request: SourceDefinition,
    url: Annotated[str, typer.Argument(help="A SQLAlchemy address, or - to read it from standard input.")],
    replacing: Annotated[bool, typer.Option("--replace", help="Change the source of this name.")] = False,
) -> None:
    """Set a source. Its query is tried, and the worker then pulls its rows."""
    with open_workspace() as workspace:
        address = sys.stdin.readline() if url == "-" else url
        saved = sources.add_source(workspace, address, request, replacing=replacing)
    name = saved.source.name
    terminal.say(f"{name} reads {saved.source.url} every {request.every}. To pull now: pusula source sync {name}")
    terminal.warn(*saved.warnings)


@source_app.command("list")
def list_sources(as_json: AsJson = False) -> None:
    """Each source, how far it has been read, and whether it is failing."""
    with open_workspace() as workspace:
        found = sources.list_sources(workspace)
        warn_of_missing_key(workspace)
    if as_json:
        terminal.print_typed(found)
        return
    rows = ([e.name, e.url, e.position or "", phrasing.moment(e.synced_at), e.status] for e in found)
    terminal.table(["name", "database", "read up to", "last pull", "result"], rows, left=5)
    terminal.bullets(f"{each.name}: {text}" for each in found for text in (each.error, each.warning) if text)


@source_app.command()
def sync(
    name: str,
    from_start: Annotated[bool, typer.Option("--from-start", help="Read every row again. None counts twice.")] = False,
) -> None:
    """Pull a source's new rows now."""
    with open_workspace() as workspace:
        show_report(sources.sync_source(workspace, name, utc_now(), from_start=from_start))


@source_app.command()
def remove(name: str) -> None:
    """Stop pulling, and forget the address. The events stay."""
    with open_workspace() as workspace:
        sources.remove_source(workspace, name)
    terminal.say(f"{name} is removed. Its events stay: pusula imports list shows them.")
