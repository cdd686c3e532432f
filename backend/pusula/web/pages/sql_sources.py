"""SQL sources, under Settings."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from pusula.api.access import MAY_ADMINISTER, Admin
from pusula.api.shapes import Home
from pusula.errors import InputError
from pusula.experiments.files import checked
from pusula.imports.sql_sources import add_source, listing, remove_source
from pusula.store import sql_sources
from pusula.times import utc_now
from pusula.web.refusals import status_of
from pusula.web.rendering import View, see
from pusula.web.tables import Column, Table

router = APIRouter(prefix="/settings/sources", dependencies=[MAY_ADMINISTER])

_Typed = Annotated[str, Form()]
_COLUMNS = [
    Column("name", "Source", note="url"),
    Column("query", "Query", "code"),
    Column("position", "Read up to", note="cursor"),
    Column("synced_at", "Last pull", "time"),
    Column("status", "Result", "status", note="error"),
]


@router.get("")
def page(view: View, home: Home) -> Response:
    return _show(view, home, {})


@router.post("")
def add(
    view: View,
    home: Home,
    caller: Admin,
    name: _Typed = "",
    url: _Typed = "",
    query: _Typed = "",
    cursor: _Typed = "",
    every: _Typed = "15m",
    overlap: _Typed = "",
    timezone: _Typed = "UTC",
    replace: Annotated[bool, Form()] = False,
) -> Response:
    typed = {"name": name, "query": query, "cursor": cursor, "every": every, "timezone": timezone}
    typed |= {"overlap": overlap} if overlap else {}
    try:
        definition = checked(sql_sources.SourceDefinition, typed)
        warnings = add_source(home, url, definition, utc_now(), actor=caller.name, replacing=replace)[1]
    except InputError as error:
        return _show(view, home, typed, status_of(error), str(error))
    return _show(view, home, typed, refusal=f"{name} is set. {warnings[0]}") if warnings else see("/settings/sources")


@router.post("/remove")
def remove(home: Home, caller: Admin, name: _Typed) -> Response:
    remove_source(home, name, utc_now(), caller.name)
    return see("/settings/sources")


def _show(view: View, home: Home, typed: dict[str, str], status: int = 200, refusal: str | None = None) -> Response:
    with home.database.read() as connection:
        found = list(map(listing, sql_sources.every(connection).values()))
    rows = [
        vars(each)
        | each.definition.model_dump()
        | {"status": "failed" if each.error else "done" if each.synced_at else "waiting"}
        for each in found
    ]
    table = Table("sources", "SQL sources", _COLUMNS, rows)
    return view.show("settings/sources.html", table, status=status, typed=typed, refusal=refusal)
