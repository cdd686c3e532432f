"""SQL sources. One makes the server connect to a database of the caller's choice, so only an admin may set it."""

from dataclasses import dataclass

from fastapi import APIRouter
from pydantic import Field, SecretStr

from pusula.actions.imports.sql.sources import SOURCE_JOB, SourceListing, add_source, listing, remove_source
from pusula.actions.jobs import job_queue
from pusula.data.store import sql_sources
from pusula.data.store.properties import is_simulated
from pusula.server.access import MAY_ADMINISTER, Admin
from pusula.server.api.jobs import Queued
from pusula.server.shapes import Home, Page, Paged
from pusula.times import utc_now

router = APIRouter(prefix="/sources", tags=["sources"], dependencies=[MAY_ADMINISTER])


class NewSource(sql_sources.SourceDefinition):
    url: SecretStr = Field(max_length=10_000, description="A SQLAlchemy address. It is never shown again.")

    @property
    def definition(self) -> sql_sources.SourceDefinition:
        return sql_sources.SourceDefinition.model_validate(self.model_dump(exclude={"url"}))


@dataclass(frozen=True)
class SourceSet:
    source: SourceListing
    warnings: list[str]


@router.get("")
def list_sources(home: Home, paging: Paged) -> Page[SourceListing]:
    with home.database.read() as connection:
        found = list(map(listing, sql_sources.every(connection).values()))
        return paging.page(found[paging.offset :], is_simulated(connection))


@router.post("", status_code=201)
def set_source(body: NewSource, home: Home, caller: Admin, replace: bool = False) -> SourceSet:
    """Its query is tried, and the worker then pulls its rows."""
    url = body.url.get_secret_value()
    return SourceSet(*add_source(home, url, body.definition, utc_now(), actor=caller.name, replacing=replace))


@router.post("/{name}/sync", status_code=202)
def sync_now(name: str, home: Home, caller: Admin) -> Queued:
    """Ask a worker to pull now."""
    return Queued(job_queue.request_run(home, SOURCE_JOB, name, caller.name, utc_now()))


@router.delete("/{name}")
def delete_source(name: str, home: Home, caller: Admin) -> SourceListing:
    """The events that it brought stay."""
    return remove_source(home, name, utc_now(), caller.name)
