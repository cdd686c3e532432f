"""Imports, and the rows that they set aside."""

from itertools import islice

from fastapi import APIRouter, Response

from pusula import phrasing
from pusula.api.access import Writer
from pusula.api.shapes import Home
from pusula.api.uploads import KINDS
from pusula.imports.removal import undo_import
from pusula.store import imports
from pusula.web.rendering import PAGE_SIZE, View, see
from pusula.web.tables import Column, Table

router = APIRouter(prefix="/data")

_IMPORTS = [
    Column("id"),
    Column("names", "Import", link="page"),
    Column("kind", "Kind", note="state"),
    Column("created_at", "When", "time"),
    Column("added", "Added", "count"),
    Column("duplicates", "Already stored", "count"),
    Column("set_aside", "Set aside", "count"),
]
_SET_ASIDE = [
    Column("file", "File"),
    Column("line", "Line", "count"),
    Column("cause", "Why", note="column"),
    Column("content", "Row", "code"),
]


@router.get("")
def data(view: View, home: Home) -> Response:
    with home.database.read() as connection:
        found, more = view.paged(imports.recent(connection, view.limit, view.offset))
    rows = [
        vars(each)
        | {
            "names": phrasing.some(each.files, 3),
            "page": f"/data/imports/{each.id}",
            "state": each.undone_at and "undone",
        }
        for each in found
    ]
    return view.show("data.html", Table("imports", "Imports", _IMPORTS, rows), found=found, more=more, kinds=KINDS)


@router.get("/imports/{import_id}")
def one_import(view: View, home: Home, import_id: int) -> Response:
    with home.database.read() as connection:
        found = imports.get(connection, import_id)
        rows = map(vars, imports.set_aside(connection, import_id, view.limit, view.offset))
        table = Table("set-aside", "Rows set aside", _SET_ASIDE, rows if view.export else list(islice(rows, PAGE_SIZE)))
        return view.show("import.html", table, found=found, more=view.page * PAGE_SIZE < found.set_aside)


@router.post("/imports/{import_id}/undo")
def undo(home: Home, import_id: int, caller: Writer) -> Response:
    undo_import(home, import_id, caller.name)
    return see(f"/data/imports/{import_id}")
