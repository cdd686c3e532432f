"""SQL sources. One makes the server connect to a database of the caller's choice, so only an admin may set it."""

from fastapi import APIRouter
from pydantic import Field, SecretStr

from pusula.actions.imports.sql import sources
from pusula.actions.jobs.job_queue import QueuedRuns, RunRequest, request_run
from pusula.data.store import sql_sources
from pusula.data.store.properties import is_simulated
from pusula.methods.definition.fields import Name
from pusula.server.access import MAY_ADMINISTER, Admin
from pusula.server.dependencies import Home, Page, Paged

router = APIRouter(prefix="/sources", tags=["sources"], dependencies=[MAY_ADMINISTER])


class NewSource(sql_sources.SourceDefinition):
    url: SecretStr = Field(max_length=10_000, description="A SQLAlchemy address. It is never shown again.")

    @property
    def definition(self) -> sql_sources.SourceDefinition:
        return sql_sources.SourceDefinition.model_validate(self.model_dump(exclude={"url"}))


@router.get("")
def list_sources(home: Home, paging: Paged) -> Page[sources.SourceListing]:
    found = sources.list_sources(home)
    with home.database.read() as connection:
        return paging.page(found[paging.offset :], is_simulated(connection))


@router.post("", status_code=201)
def set_source(request: NewSource, home: Home, caller: Admin, replace: bool = False) -> sources.SavedSource:
    """Its query is tried, and the worker then pulls its rows."""
    url = request.url.get_secret_value()
    return sources.add_source(home, url, request.definition, actor=caller.name, replacing=replace)


@router.post("/{name}/sync", status_code=202)
def sync_now(name: Name, home: Home, caller: Admin) -> QueuedRuns:
    """Ask a worker to pull now."""
    return request_run(home, sources.SOURCE_JOB, RunRequest(subject=name), actor=caller.name)


@router.delete("/{name}")
def delete_source(name: str, home: Home, caller: Admin) -> sources.SourceListing:
    """The events that it brought stay."""
    return sources.remove_source(home, name, actor=caller.name)
