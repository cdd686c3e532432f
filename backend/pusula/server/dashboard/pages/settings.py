"""What only an admin sets: accounts and API keys; and the audit log."""

from collections.abc import Callable
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Form, Response

from pusula.actions.access import accounts, keys
from pusula.actions.access.roles import LOCK, Role, Scope
from pusula.data.store import audit
from pusula.errors import InputError
from pusula.server.access import MAY_ADMINISTER, Admin
from pusula.server.dashboard.rendering import View, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.server.refusals import status_of
from pusula.times import utc_now

router = APIRouter(prefix="/settings", dependencies=[MAY_ADMINISTER])

_Field = Annotated[str, Form(max_length=2000)]
_ACCOUNTS = [Column("name", "Name"), Column("role", "Role"), Column("created_at", "Added", "time")]
_KEYS = [
    Column("id"),
    Column("name", "Name"),
    Column("scope", "Scope"),
    Column("prefix", "Starts with", "code"),
    Column("created_at", "Made", "time"),
    Column("revoked_at"),
]
_AUDIT = [
    Column("at", "When", "time"),
    Column("actor", "Who"),
    Column("subject", "What", note="kind"),
    Column("change", "Change", "message"),
]


@router.get("")
def settings(view: View, home: Home) -> Response:
    return _show(view, home)


@router.get("/audit-log")
def audit_log(view: View, home: Home) -> Response:
    with home.database.read() as connection:
        entries, more = view.paged(audit.recent(connection, view.limit, view.offset))
    return view.show(
        "settings/audit_log.html", Table("audit-log", "Audit log", _AUDIT, [*map(vars, entries)]), more=more
    )


@router.post("/accounts")
def add_account(
    view: View, home: Home, admin: Admin, role: Annotated[Role, Form()], name: _Field = "", password: _Field = ""
) -> Response:
    said = f"The account {accounts.normal(name)} is added."
    return _change(view, home, lambda db: accounts.add(db, name, role, password, admin.name, utc_now()), said)


@router.post("/accounts/role")
def set_role(view: View, home: Home, admin: Admin, name: _Field, role: Annotated[Role, Form()]) -> Response:
    said = f"{name} now has the role {role}."
    return _change(view, home, lambda db: accounts.set_role(db, name, role, admin.name, utc_now()), said)


@router.post("/accounts/password")
def reset_password(view: View, home: Home, admin: Admin, account: _Field = "", password: _Field = "") -> Response:
    said = f"{account} has a new password, and is signed out everywhere."
    return _change(view, home, lambda db: accounts.set_password(db, account, password, admin.name, utc_now()), said)


@router.post("/accounts/remove")
def remove_account(view: View, home: Home, admin: Admin, name: _Field) -> Response:
    said = f"The account {name} is removed."
    return _change(view, home, lambda db: accounts.remove(db, name, admin.name, utc_now()), said)


@router.post("/keys")
def create_key(view: View, home: Home, admin: Admin, scope: Annotated[Scope, Form()], name: _Field = "") -> Response:
    try:
        with home.database.write(LOCK) as connection:
            key, secret = keys.create(connection, name, scope, admin.name, utc_now())
    except InputError as error:
        return _show(view, home, status_of(error), str(error))
    return see("/settings", f"The key for {key.name} is made. Copy it now: it is not shown again.", secret=secret)


@router.post("/keys/revoke")
def revoke_key(view: View, home: Home, admin: Admin, key_id: Annotated[int, Form()]) -> Response:
    return _change(view, home, lambda db: keys.revoke(db, key_id, admin.name, utc_now()), "The key is revoked.")


def _change(view: View, home: Home, change: Callable[[sa.Connection], object], said: str) -> Response:
    try:
        with home.database.write(LOCK) as connection:
            change(connection)
            # An admin who has given up that role has no more Settings to go back to.
            own = next(
                (each for each in accounts.every(connection) if each.name == view.request.state.caller.name), None
            )
    except InputError as error:
        return _show(view, home, status_of(error), str(error))
    return see("/" if own and own.role is not Role.ADMIN else "/settings", said)


def _show(view: View, home: Home, status: int = 200, refusal: str | None = None) -> Response:
    with home.database.read() as connection:
        people, programs = accounts.every(connection), keys.every(connection)
    return view.show(
        "settings/access.html",
        Table("accounts", "Accounts", _ACCOUNTS, [*map(vars, people)]),
        Table("keys", "API keys", _KEYS, [*map(vars, programs)]),
        status=status,
        refusal=refusal,
        roles=list(Role),
        scopes=list(Scope),
        shortest=accounts.SHORTEST_PASSWORD,
    )
