"""What the routes share: the workspace, paging, and the shape of an error."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query, Request
from pydantic import BaseModel
from starlette.types import Scope

from pusula.data.workspace import Workspace

T = TypeVar("T")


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


Home = Annotated[Workspace, Depends(workspace_of)]
Paged = Annotated[Paging, Depends()]
