"""Imports, leaderboards and the track record."""

from typing import Annotated

from fastapi import APIRouter, Query

from pusula.actions.expiry import retention
from pusula.actions.imports import removal, undoing
from pusula.actions.leaderboards.leaderboard import Leaderboard, leaderboard_names
from pusula.actions.leaderboards.reranked import LeaderboardRequest, leaderboard
from pusula.actions.track_record.track_record import TrackRecord, find_track_record
from pusula.data.store import imports
from pusula.data.store.properties import is_simulated
from pusula.errors import NotFoundError
from pusula.server.access import MAY_READ, Admin, Writer
from pusula.server.dependencies import Home, Page, Paged
from pusula.times import utc_now

router = APIRouter(tags=["data"], dependencies=[MAY_READ])


@router.get("/imports")
def list_imports(home: Home, paging: Paged) -> Page[imports.Import]:
    with home.database.read() as connection:
        return paging.page(imports.recent(connection, paging.limit + 1, paging.offset), is_simulated(connection))


@router.get("/imports/{import_id}/set-aside")
def list_set_aside_rows(import_id: int, home: Home, paging: Paged) -> Page[imports.SetAsideRow]:
    with home.database.read() as connection:
        rows = list(imports.set_aside(connection, import_id, paging.limit + 1, paging.offset))
        return paging.page(rows, is_simulated(connection))


@router.post("/imports/{import_id}/undo")
def undo_import(import_id: int, home: Home, caller: Writer) -> undoing.Undone:
    """Remove the events, user attributes or history that an import added, or withdraw the versions that it made."""
    return undoing.undo_import(home, import_id, caller.name)


@router.post("/imports/{import_id}/restore")
def restore_import(import_id: int, home: Home, caller: Writer) -> undoing.Restored:
    """Bring back a ground truth, a run, scores, outcomes or items that were withdrawn."""
    return undoing.restore_import(home, import_id, caller.name)


@router.post("/erasures")
def erase_user(request: removal.ErasureRequest, home: Home, caller: Writer) -> removal.Erasure:
    """Erase a user for good. The id goes in the body, so that it stays out of a proxy's log."""
    return removal.erase_user(home, request, actor=caller.name)


@router.post("/expire")
def expire_events(request: retention.ExpiryRequest, home: Home, caller: Admin) -> retention.Expiry:
    """Remove old events for good. Results, reports and the track record stay."""
    return retention.expire(home, request, utc_now(), actor=caller.name)


@router.get("/leaderboards")
def list_leaderboards(home: Home, paging: Paged) -> Page[str]:
    """The names of the ground truths that have a leaderboard."""
    with home.database.read() as connection:
        return paging.page(leaderboard_names(connection)[paging.offset :], is_simulated(connection))


@router.get("/leaderboards/{truth:path}")
def get_leaderboard(truth: str, home: Home, request: Annotated[LeaderboardRequest, Query()]) -> Leaderboard:
    return leaderboard(home, truth, request)


@router.get("/track-record")
def get_track_record(home: Home) -> TrackRecord:
    """How often each offline metric has pointed the way that each online metric went."""
    with home.database.read() as connection:
        record = find_track_record(connection)
    if record is None:
        raise NotFoundError("There is no track record yet. It needs an ended experiment, or an imported history.")
    return record
