"""What routes and pages share: the workspace, paging, limits, and the shape of an error."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, HTTPException, Query, Request
from fastapi.dependencies.utils import get_flat_params
from pydantic import BaseModel
from starlette.types import Scope

from pusula.data.workspace import Workspace
from pusula.errors import InputError, suggestion

T = TypeVar("T")

# Each request that reads events takes as much memory as an analysis.
READING_AT_ONCE = 2


class Page(BaseModel, Generic[T]):
    items: list[T]
    # The offset of the next page; null on the last.
    next_offset: int | None
    simulated: bool


class ErrorDetail(BaseModel):
    code: str
    message: str


class ErrorReply(BaseModel):
    error: ErrorDetail


ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorReply, "description": "The request was refused."},
    "429": {"model": ErrorReply, "description": "Overloaded. Try again after Retry-After seconds."},
    "503": {"model": ErrorReply, "description": "Nothing was stored. Try again after Retry-After seconds."},
}


@dataclass(frozen=True)
class Paging:
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, le=10**12)] = 0

    def page(self, found: list[T], simulated: bool) -> Page[T]:
        """`found` starts at the offset, and holds more than `limit` items if there is another page."""
        more = len(found) > self.limit
        return Page(
            items=found[: self.limit],
            next_offset=self.offset + self.limit if more else None,
            simulated=simulated,
        )


def is_for_programs(scope: Scope) -> bool:
    """Whether a request is for the API, and not for a page."""
    return bool(
        scope["path"].startswith(("/api/", "/v1/", "/sub/", "/openapi.json", "/metrics", "/healthz", "/readyz"))
    )


def workspace_of(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


def _place_to_read(request: Request) -> Iterator[None]:
    places = request.app.state.readings
    if not places.acquire(blocking=False):
        message = f"{READING_AT_ONCE} requests are reading the events. Try again shortly."
        raise HTTPException(429, message, {"Retry-After": "5"})
    try:
        yield
    finally:
        places.release()


async def _refuse_unknown_parameters(request: Request) -> None:
    """Otherwise `?dry_run=true` would be passed over by a route that has no such parameter, and it would act."""
    if not request.query_params:
        return
    fields = get_flat_params(request.scope["route"].dependant)
    known = [field.alias for field in fields if field.name not in request.path_params]
    for name in request.query_params:
        if name not in known:
            raise InputError(f'This route has no parameter "{name}" in its address.{suggestion(name, known)}')


READS_EVENTS = Depends(_place_to_read)
KNOWN_PARAMETERS = Depends(_refuse_unknown_parameters)
Home = Annotated[Workspace, Depends(workspace_of)]
Paged = Annotated[Paging, Depends()]
