"""The application: routes, guards and errors."""

import ipaddress
import logging
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from pusula.analysis.inputs import pusula_version
from pusula.api import data, events, experiments, jobs, sdks, service
from pusula.api.shapes import ERRORS
from pusula.errors import ConflictError, InputError, NotFoundError
from pusula.experiments.files import describe_errors
from pusula.web import pages
from pusula.workspace import Workspace

log = logging.getLogger("pusula.web")

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
}
_CODES = {404: "not_found", 409: "conflict", 422: "invalid", 403: "forbidden", 503: "unavailable"}


def create_app(workspace: Workspace, *, loopback_only: bool = True) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another site.
    app = FastAPI(title="Pusula", version=pusula_version(), docs_url=None, redoc_url=None)
    app.state.workspace = workspace
    for router in (experiments.router, data.router, events.router, jobs.router):
        app.include_router(router, prefix="/api/v1", responses=ERRORS)
    app.include_router(sdks.router, responses=ERRORS)
    app.include_router(service.router)
    app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    for kind in (InputError, RequestValidationError, HTTPException, OperationalError):
        app.add_exception_handler(kind, _handle)

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        refusal = _foreign(request, loopback_only)
        response = _error(request, 403, refusal) if refusal else await proceed(request)
        response.headers.update(_HEADERS)
        return response

    return app


def _foreign(request: Request, loopback_only: bool) -> str | None:
    """With no accounts, what keeps another site's page out is the name that it must use and its origin."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if loopback_only and not _is_loopback(host):
        return "This server answers only to localhost and loopback addresses."
    if request.method not in ("GET", "HEAD") and origin is not None and origin.partition("://")[2] != host:
        return "A page on another site may not change anything here."
    return None


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        if error.errors()[0]["type"] == "json_invalid":
            return _error(request, 422, "The body is not valid JSON.")
        faults = [{**fault, "loc": fault["loc"][1:] or fault["loc"]} for fault in error.errors()]
        return _error(request, 422, describe_errors(faults))
    if isinstance(error, HTTPException):
        response = _error(request, error.status_code, f"{error.detail}.")
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, OperationalError):
        log.error("The database failed: %s", error.orig)
        return _error(request, 503, "The database is not available. Try again shortly.")
    status = 404 if isinstance(error, NotFoundError) else 409 if isinstance(error, ConflictError) else 422
    return _error(request, status, str(error))


def _error(request: Request, status: int, message: str) -> Response:
    message = message.encode(errors="replace").decode()
    if request.scope["path"].startswith("/api/"):
        return JSONResponse({"error": {"code": _CODES.get(status, "refused"), "message": message}}, status)
    return pages.render("error.html", status, title=HTTPStatus(status).phrase, message=message)
