"""Signing in and out, and changing one's own password."""

import re
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response

from pusula.actions.access import accounts, sessions
from pusula.actions.access.roles import LOCK
from pusula.errors import InputError
from pusula.server.access import COOKIE, Member, refuse_other_sites
from pusula.server.dashboard.rendering import View, render, see
from pusula.server.dependencies import Home
from pusula.times import utc_now

router = APIRouter()

_Field = Annotated[str, Form(max_length=2000)]
_WRONG = "The name or the password is wrong."


@router.get("/sign-in")
def sign_in_page(request: Request, home: Home, next: str = "/") -> Response:
    with home.database.read() as connection:
        if request.app.state.loopback_only and not accounts.any_exists(connection):
            return see("/")
    return render(request, "sign_in.html", next=next, name="")


@router.post("/sign-in", dependencies=[Depends(refuse_other_sites)])
def sign_in(request: Request, home: Home, name: _Field = "", password: _Field = "", next: _Field = "/") -> Response:
    try:
        secret = sessions.sign_in(home.database, name, password, _address(request), utc_now())
    except sessions.ThrottledError as error:
        response = render(request, "sign_in.html", 429, next=next, name=name, refusal=str(error))
        response.headers["Retry-After"] = str(error.seconds)
        return response
    if secret is None:
        return render(request, "sign_in.html", 401, next=next, name=name, refusal=_WRONG)
    # Only a path of this site: `//host` and `/\host` would lead away from it.
    reply = see(next if re.fullmatch(r"/(?![/\\])[!-~]*", next) else "/")
    is_secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    lifetime = int(sessions.LIFETIME.total_seconds())
    reply.set_cookie(COOKIE, secret, lifetime, secure=is_secure, httponly=True, samesite="lax")
    return reply


@router.post("/sign-out")
def sign_out(request: Request, home: Home, _: Member) -> Response:
    with home.database.write(LOCK) as connection:
        sessions.sign_out(connection, request.cookies.get(COOKIE, ""))
    reply = see("/sign-in")
    reply.delete_cookie(COOKIE)
    return reply


@router.get("/account")
def account(view: View, caller: Member) -> Response:
    return view.show("account.html", shortest=accounts.SHORTEST_PASSWORD) if caller.csrf_token else see("/")


@router.post("/account")
def change_password(view: View, home: Home, caller: Member, old: _Field = "", new: _Field = "") -> Response:
    try:
        # The old password goes through the sign-in's throttle, so an open session cannot be used to guess it.
        if not caller.csrf_token or not sessions.sign_in(
            home.database, caller.name, old, _address(view.request), utc_now()
        ):
            raise InputError("The present password is wrong.")
        with home.database.write(LOCK) as connection:
            accounts.set_password(connection, caller.name, new, caller.name, utc_now())
    except InputError as error:
        return view.show("account.html", status=422, shortest=accounts.SHORTEST_PASSWORD, refusal=str(error))
    return see("/sign-in", "Your password is changed. Sign in with the new one.")


def _address(request: Request) -> str:
    return request.client.host if request.client else ""
