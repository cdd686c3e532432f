"""Errors, in one JSON shape for programs and as a page for people."""

import logging
import re
from http import HTTPStatus
from urllib.parse import urlencode, urlsplit

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from pusula.actions.access.roles import Permission
from pusula.errors import BusyError, ConflictError, InputError, NotFoundError, TooLargeError
from pusula.methods.definition.files import describe_errors
from pusula.server.dashboard.rendering import render, see
from pusula.server.dependencies import is_for_programs

log = logging.getLogger("pusula.web")

_UNAVAILABLE = (BusyError, exc.OperationalError, exc.InterfaceError, exc.TimeoutError, OSError)
# Exception comes last: its handler answers, and the server then logs the traceback.
HANDLED = (InputError, RequestValidationError, HTTPException, ClientDisconnect, *_UNAVAILABLE, Exception)
CODES = {
    400: "unreadable",
    401: "unauthorised",
    403: "forbidden",
    404: "not_found",
    409: "conflict",
    413: "too_large",
    422: "invalid",
    429: "overloaded",
    500: "internal",
    503: "unavailable",
}
_STATUSES = {NotFoundError: 404, ConflictError: 409, TooLargeError: 413}
_TITLES = {403: "Not allowed", 404: "Not found", 409: "Not possible now", 422: "Something in the request is wrong"}
_RETRY = {"Retry-After": "5"}
_MOST_FAULTS = 10


def refuse(request: Request, error: Exception) -> Response:
    status, message, headers = _describe(error)
    message = message.encode(errors="replace").decode()
    if is_for_programs(request.scope):
        message = _with_parameters(message)
        return JSONResponse({"error": {"code": CODES.get(status, "refused"), "message": message}}, status, headers)
    if status == 401:
        back = request.scope["raw_path"].decode("latin-1") + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse(f"/sign-in?{urlencode({'next': back if request.method == 'GET' else '/'})}", 303)
    caller = getattr(request.state, "caller", None)
    if status == 403 and request.url.path == "/" and caller and caller.may(Permission.JUDGE):
        return see("/judge")
    if status == 405 and request.method == "GET" and request.url.path != "/":
        # A refused form's page has the address that it was sent to. The page that it came from is above that.
        above = request.scope["raw_path"].decode("latin-1").rpartition("/")[0].lstrip("/")
        return see(f"/{above}?{request.url.query}".removesuffix("?"))
    came_from = urlsplit(request.headers.get("referer", ""))
    if request.method == "POST" and isinstance(error, InputError) and re.fullmatch(r"/(?![/\\]).*", came_from.path):
        request.state.is_refused = True
        return see(came_from._replace(scheme="", netloc="").geturl(), message, "alarm")
    title = _TITLES.get(status, HTTPStatus(status).phrase)
    response = render(request, "error.html", status, title=title, message=message, may_resend=status == 503)
    response.headers.update(headers)
    return response


def _with_parameters(message: str) -> str:
    """Messages name an option as the command line does."""
    if flag := re.search(r"(?<=\s)--([a-z]+(?:-[a-z]+)*)", message):
        return f"{message} In the API, an option such as {flag[0]} is the parameter {flag[1].replace('-', '_')}."
    return message


def status_of(error: InputError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)


def _describe(error: Exception) -> tuple[int, str, dict[str, str]]:
    if isinstance(error, InputError):
        return status_of(error), str(error), {}
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            return 422, "The body is not valid JSON.", {}
        if isinstance(first.get("input"), bytes):
            return 422, "Send the body with Content-Type: application/json.", {}
        faults = [{**fault, "loc": fault["loc"][1:] or fault["loc"]} for fault in error.errors()[:_MOST_FAULTS]]
        return 422, describe_errors(faults), {}
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, RecursionError):
            return 400, "The body is nested too deeply.", {}
        if isinstance(error.__cause__, UnicodeError):
            return 400, "The body is not UTF-8 text. If it is gzip, send Content-Encoding: gzip.", {}
        text = error.detail if error.detail.endswith(".") or ": " in error.detail else f"{error.detail}."
        return error.status_code, text, dict(error.headers or {})
    if isinstance(error, ClientDisconnect):
        return 400, "The body was cut short.", {}
    if isinstance(error, BusyError):
        return 503, str(error), _RETRY
    if isinstance(error, _UNAVAILABLE):
        log.error("Storage failed: %s", getattr(error, "orig", error))
        return 503, "The database or the disk is not available. Try again shortly.", _RETRY
    return 500, "This is a fault in Pusula. The server's log has the details.", {}
