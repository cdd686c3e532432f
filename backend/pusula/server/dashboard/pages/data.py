"""Imports, the rows that they set aside, and undoing one."""

from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Form, Response

from pusula import phrasing
from pusula.actions.expiry import retention
from pusula.actions.imports import undoing
from pusula.actions.imports.kinds import KINDS
from pusula.data.sources.source import EARLIEST, LATEST
from pusula.data.store import datasets, events, expiry, imports
from pusula.data.store.datasets import Dataset
from pusula.server.access import Writer
from pusula.server.dashboard.rendering import PAGE_SIZE, View, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.times import utc_now

router = APIRouter(prefix="/data")

_IMPORTS = [
    Column("id"),
    Column("names", "Import", link="page", note="holds"),
    Column("kind", "Kind", note="state"),
    Column("created_at", "When", "time"),
    Column("added", "Added", "count"),
    Column("duplicates", "Already stored", "count"),
    Column("set_aside", "Set aside", "count"),
]
_SET_ASIDE = [
    Column("file", "File"),
    Column("line", "Line", "count"),
    Column("cause", "Why", "message", note="column"),
    Column("content", "Row", "code"),
]


@router.get("")
def data(view: View, home: Home, kind: str = "") -> Response:
    with home.database.read() as connection:
        found, more = view.paged(imports.recent(connection, view.limit, view.offset))
        held = {each.id: datasets.of_import(connection, each.id) for each in found if each.is_versioned}
        latest, days = imports.last_arrival(connection), home.settings.retention_days
        expiring = expiry.period_notes(expiry.lost_days(connection), EARLIEST, LATEST)
        if days and not home.settings.lake:
            spared = (each.describe() for each in retention.spared_now(connection, days, utc_now()))
            expiring = [f"Events are kept for {days} days.", *expiring, *spared]
    rows = [
        vars(each)
        | {
            "names": phrasing.some(each.files, 3),
            "holds": _described(held.get(each.id, [])),
            "page": f"/data/imports/{each.id}",
            "state": _state(each),
        }
        for each in found
    ]
    table = Table("imports", "Imports", _IMPORTS, rows)
    return view.show(
        "data.html", table, found=found, more=more, latest=latest, expiring=expiring, kinds=KINDS, kind=kind
    )


@router.get("/imports/{import_id}")
def one_import(view: View, home: Home, import_id: int) -> Response:
    with home.database.read() as connection:
        found, now = imports.get(connection, import_id), utc_now()
        versions, rows = (
            datasets.of_import(connection, found.id),
            map(vars, imports.set_aside(connection, found.id, view.limit, view.offset)),
        )
        return view.show(
            "import.html",
            Table("set-aside", "Rows set aside", _SET_ASIDE, rows if view.export else list(islice(rows, PAGE_SIZE))),
            found=found,
            versions=versions,
            shared=min(events.held_by_others(connection, found.id), found.added),
            used_by=list(undoing.users_of(connection, versions)),
            is_growing=imports.is_growing(connection, found.id, now),
            more=view.page * PAGE_SIZE < found.set_aside,
        )


@router.post("/imports/{import_id}/undo")
def undo(
    home: Home,
    import_id: int,
    caller: Writer,
    rows: Annotated[int | None, Form()] = None,
    later: Annotated[bool, Form()] = False,
) -> Response:
    """`rows` is how many the page showed. With `later`, those that have come since may go too."""
    undone = undoing.undo_import(home, import_id, caller.name, expected=None if later else rows)
    return see(f"/data/imports/{import_id}", undone.summary)


@router.post("/imports/{import_id}/restore")
def restore(home: Home, import_id: int, caller: Writer) -> Response:
    return see(f"/data/imports/{import_id}", undoing.restore_import(home, import_id, caller.name).summary)


def _state(found: imports.Import) -> str | None:
    if found.undone_at:
        return "undone"
    if found.expired:
        return f"{phrasing.count(found.expired, 'event')} expired"
    return phrasing.count(len(found.notes), "note") if found.notes else None


def _described(versions: list[Dataset]) -> str | None:
    return phrasing.some((each.describe() for each in versions), 2) or None
