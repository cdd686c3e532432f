"""Who is calling, and whether they may.

Every route that is not public declares its need: `dependencies=[MAY_READ]`, or a parameter such as
`caller: Writer` when it records who acted. A route whose key comes in its path or body calls `authorise`.
"""

import base64
import hmac
import ipaddress
from typing import Annotated
from urllib.parse import urlsplit

import sqlalchemy as sa
from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from pusula.actions.access import keys, sessions
from pusula.actions.access.roles import Caller, Permission, Role, Scope
from pusula.server.dependencies import is_for_programs, workspace_of
from pusula.times import utc_now

COOKIE = "pusula_session"
_LOCAL = Caller("this machine", Role.ADMIN)
_SAFE = ("GET", "HEAD")
_NEEDED = {
    Permission.ASSIGN: "a key, or a viewer",
    Permission.OWN_ACCOUNT: "an account",
    Permission.JUDGE: "a rater, a reviewer or an editor",
    Permission.INGEST: "an ingest or write key, or an editor",
    Permission.READ: "a read or write key, or a viewer",
    Permission.WRITE: "a write key, or an editor",
    Permission.ADMIN: "an admin",
}
_BEARER = HTTPBearer(auto_error=False, scheme_name="key", description="An API key, from `pusula key create`.")


def authorise(request: Request, permission: Permission, key: str | None = None) -> Caller:
    """`key` stands in for the Authorization header, for SDKs that send theirs elsewhere. It reads the database."""
    caller = _identify(request, _header_key(request) or key)
    request.state.caller = caller
    if not caller.may(permission):
        what = f"key has the scope {caller.standing}" if isinstance(caller.standing, Scope) else None
        raise HTTPException(403, f"This needs {_NEEDED[permission]}, and your {what or f'role is {caller.standing}'}.")
    return caller


def is_open(request: Request, connection: sa.Connection) -> bool:
    """Whether this machine has full access with no sign-in."""
    return request.app.state.loopback_only and not sessions.is_required(connection, workspace_of(request).settings)


def check_csrf(caller: Caller, sent: str | None) -> None:
    if caller.csrf_token and not hmac.compare_digest((sent or "").encode(errors="replace"), caller.csrf_token.encode()):
        raise HTTPException(403, "The form was not made for this session. Load its page again.")


def refuse_other_sites(request: Request) -> None:
    origin, own = request.headers.get("origin"), workspace_of(request).settings.public_url
    if origin is None or origin == (own or "").rstrip("/") or origin.partition("://")[2] == request.headers.get("host"):
        return
    raise HTTPException(
        403,
        "A page on another site needs an API key. Behind a proxy, pass the Host header on or set PUSULA_PUBLIC_URL.",
    )


class _Needs:
    def __init__(self, permission: Permission) -> None:
        self._permission = permission

    # The parameter tells OpenAPI that the route takes a key.
    async def __call__(
        self, request: Request, _: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
    ) -> Caller:
        caller = await run_in_threadpool(authorise, request, self._permission)
        if caller.csrf_token and request.method not in _SAFE:
            sent = request.headers.get("x-csrf-token")
            if sent is None and not is_for_programs(request.scope):
                sent = str((await request.form()).get("csrf_token"))
            check_csrf(caller, sent)
        return caller


TAKES_KEY = Depends(_BEARER)
MAY_INGEST = Depends(_Needs(Permission.INGEST))
MAY_READ = Depends(_Needs(Permission.READ))
MAY_WRITE = Depends(_Needs(Permission.WRITE))
MAY_ADMINISTER = Depends(_Needs(Permission.ADMIN))
Reader = Annotated[Caller, MAY_READ]
Member = Annotated[Caller, Depends(_Needs(Permission.OWN_ACCOUNT))]
Judge = Annotated[Caller, Depends(_Needs(Permission.JUDGE))]
Writer = Annotated[Caller, MAY_WRITE]
Admin = Annotated[Caller, MAY_ADMINISTER]


def _identify(request: Request, secret: str | None) -> Caller:
    workspace = workspace_of(request)
    cookie = request.cookies.get(COOKIE)
    now = utc_now()
    with workspace.database.read() as connection:
        key = keys.find(connection, secret) if secret else None
        is_unguarded = key is None and is_open(request, connection)
        caller = sessions.find_caller(connection, workspace.settings, cookie, now) if cookie else None
    if key and key.revoked_at:
        raise _unknown("This API key is revoked.")
    if key:
        keys.record_use(workspace.database, key, now)
        # A key is not sent unasked as a cookie is, so any site's page may use one and read the reply.
        request.state.any_origin = True
        return Caller(key.label, key.scope)
    if is_unguarded:
        # SDKs insist on sending some key, so an unknown one is no fault here.
        _refuse_other_machines(request)
        refuse_other_sites(request)
        return _LOCAL
    if secret:
        raise _unknown("This API key is not known.")
    if caller is None:
        raise _unknown("Send an API key as `Authorization: Bearer KEY`, or sign in.")
    refuse_other_sites(request)
    return caller


def _header_key(request: Request) -> str | None:
    """Segment sends its key as the user name of Basic authentication. On a page, that header is a proxy's own."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    try:
        if scheme.lower() == "basic":
            value = base64.b64decode(value).decode().partition(":")[0]
    except ValueError:
        return None
    value = value.strip()
    return (
        value
        if value.startswith("pusula_") or (value and COOKIE not in request.cookies and is_for_programs(request.scope))
        else None
    )


def _unknown(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _refuse_other_machines(request: Request) -> None:
    """With no accounts, what keeps another site's page out is the name that it must use."""
    try:
        name = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
        is_local = name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        is_local = False
    if not is_local or "x-forwarded-for" in request.headers or "forwarded" in request.headers:
        raise HTTPException(
            403,
            "With no accounts, this server answers only to localhost, and not through a proxy. "
            "Make one with: pusula account add NAME",
        )
