"""Signing in and out, and changing one's own password."""

import base64
import re
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response

from pusula.actions.access import accounts, passwords, provider, sessions, single_sign_on
from pusula.errors import BusyError, InputError
from pusula.server.access import COOKIE, Member, is_open, refuse_other_sites
from pusula.server.dashboard.rendering import View, render, see
from pusula.server.dependencies import Home, workspace_of
from pusula.times import utc_now

router = APIRouter()

_Field = Annotated[str, Form(max_length=2000)]
_WRONG = "The name or the password is wrong."
_NOT_BEGUN_HERE = "This sign-in was not started in this browser, or it took too long. Try again."
_NO_ROLE = "You are in no group that may use Pusula. Ask an admin to add you to one."
_CALLBACK = "/sign-in/callback"
# A cookie's name ends in the sign-in's state, so several tabs can each have one.
_PENDING_COOKIE = "pusula_sign_in_"
_PENDING_SECONDS = 600
# It must fit in that cookie.
_LONGEST_NEXT = 2500


class _PendingSignIn(provider.Challenge):
    next: str


@router.get("/sign-in")
def sign_in_page(request: Request, home: Home, next: str = "/") -> Response:
    with home.database.read() as connection:
        if is_open(request, connection):
            return see("/")
    return _show(request, next)


@router.post("/sign-in", dependencies=[Depends(refuse_other_sites)])
def sign_in(
    request: Request, home: Home, name: _Field = "", password: _Field = "", next: Annotated[str, Form()] = "/"
) -> Response:
    try:
        session = sessions.sign_in(home, name, password, _address(request), utc_now())
    except sessions.ThrottledError as error:
        response = _show(request, next, 429, str(error), name)
        response.headers["Retry-After"] = str(error.seconds)
        return response
    return _enter(request, session, next) if session else _show(request, next, 401, _WRONG, name)


@router.get("/sign-in/provider")
def go_to_provider(request: Request, home: Home, next: str = "/") -> Response:
    if not home.settings.oidc_issuer:
        return see("/sign-in")
    try:
        address, challenge = provider.begin(home.settings, _callback(request))
    except (BusyError, InputError) as error:
        return _show(request, next, 502, str(error))
    pending = _PendingSignIn(**vars(challenge), next=_own_path(next) if len(next) <= _LONGEST_NEXT else "/")
    reply = see(address)
    reply.set_cookie(
        _PENDING_COOKIE + challenge.state,
        base64.urlsafe_b64encode(pending.model_dump_json().encode()).decode().rstrip("="),
        max_age=_PENDING_SECONDS,
        path=_CALLBACK,
        secure=_is_secure(request),
        httponly=True,
        samesite="lax",
    )
    return reply


@router.get(_CALLBACK)
def return_from_provider(request: Request, home: Home, state: str = "", code: str = "", error: str = "") -> Response:
    if not home.settings.oidc_issuer:
        return see("/sign-in")
    try:
        cookie = request.cookies.get(_PENDING_COOKIE + state, "")
        pending = _PendingSignIn.model_validate_json(base64.urlsafe_b64decode(cookie + "=="))
    except ValueError:
        return _show(request, "/", 400, _NOT_BEGUN_HERE)
    try:
        if not code:
            raise InputError(f"The provider did not sign you in ({error[:50] or 'no code'}).")
        identity = provider.identify(home.settings, _callback(request), code, pending)
        session = single_sign_on.sign_in(home, identity, utc_now())
        reply = _enter(request, session, pending.next) if session else _show(request, pending.next, 403, _NO_ROLE)
    except (BusyError, InputError) as refusal:
        reply = _show(request, pending.next, 502 if isinstance(refusal, BusyError) else 401, str(refusal))
    reply.delete_cookie(_PENDING_COOKIE + state, path=_CALLBACK)
    return reply


@router.post("/sign-out")
def sign_out(request: Request, home: Home, _: Member) -> Response:
    sessions.sign_out(home, request.cookies.get(COOKIE, ""))
    reply = see("/sign-in")
    reply.delete_cookie(COOKIE)
    return reply


@router.get("/account")
def account(view: View, home: Home, caller: Member) -> Response:
    return _show_account(view, home, caller.name) if caller.csrf_token else see("/")


@router.post("/account")
def change_password(view: View, home: Home, caller: Member, old: _Field = "", new: _Field = "") -> Response:
    try:
        # The old password goes through the sign-in's throttle, so an open session cannot be used to guess it.
        if not caller.csrf_token or not sessions.sign_in(home, caller.name, old, _address(view.request), utc_now()):
            raise InputError("The present password is wrong.")
        accounts.set_password(home, accounts.AccountRequest(name=caller.name), new, actor=caller.name)
    except InputError as error:
        return _show_account(view, home, caller.name, 422, str(error))
    return see("/sign-in", "Your password is changed. Sign in with the new one.")


def _show(request: Request, next: str, status: int = 200, refusal: str | None = None, name: str = "") -> Response:
    settings = workspace_of(request).settings
    return render(
        request,
        "sign_in.html",
        status,
        next=next,
        name=name,
        refusal=refusal,
        has_provider=bool(settings.oidc_issuer),
        only_admins=settings.passwords == "admins",
    )


def _show_account(view: View, home: Home, name: str, status: int = 200, refusal: str | None = None) -> Response:
    is_local = any(each.name == name and not each.issuer for each in accounts.list_accounts(home))
    return view.show("account.html", status=status, refusal=refusal, shortest=passwords.SHORTEST, is_local=is_local)


def _enter(request: Request, session: sessions.Session, next: str) -> Response:
    reply = see(_own_path(next))
    seconds = int(session.lifetime.total_seconds())
    reply.set_cookie(COOKIE, session.secret, seconds, secure=_is_secure(request), httponly=True, samesite="lax")
    return reply


def _own_path(address: str) -> str:
    """Only a path of this site: `//host` and `/\\host` would lead away from it."""
    return address if re.fullmatch(r"/(?![/\\])[!-~]*", address) else "/"


def _callback(request: Request) -> str:
    return (workspace_of(request).settings.public_url or str(request.base_url)).rstrip("/") + _CALLBACK


def _is_secure(request: Request) -> bool:
    """Whether the browser uses TLS. A form names its origin, and the provider's answer comes to the callback."""
    own = request.headers.get("origin", "") if request.method == "POST" else _callback(request)
    return request.url.scheme == "https" or own.startswith("https:")


def _address(request: Request) -> str:
    return request.client.host if request.client else ""
