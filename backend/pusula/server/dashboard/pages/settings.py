"""What only an admin sets: accounts and API keys; and the audit log."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Form, Response

from pusula import phrasing
from pusula.actions.access import accounts, keys, passwords
from pusula.actions.access.audit_log import AuditRequest, filter_choices, read_audit_log
from pusula.actions.access.roles import Role, Scope
from pusula.errors import InputError
from pusula.server.access import MAY_ADMINISTER, Admin
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.rendering import View, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.server.refusals import status_of

router = APIRouter(prefix="/settings", dependencies=[MAY_ADMINISTER])

_PAGE = "/settings"
_Field = Annotated[str, Form(max_length=2000)]
_ACCOUNTS = [
    Column("name", "Name"),
    Column("role", "Role"),
    Column("signs_in_with", "Signs in with"),
    Column("created_at", "Added", "time"),
]
_KEYS = [
    Column("id"),
    Column("name", "Name"),
    Column("scope", "Scope"),
    Column("prefix", "Starts with", "code"),
    Column("created_at", "Made", "time", note="created_by"),
    Column("last_used_at", "Last used", "time", note="use"),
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
    asked = {name: view.request.query_params.get(name, "") for name in AuditRequest.model_fields}
    request = typed.request(AuditRequest, asked, labels={"since": "From", "until": "Before"})
    entries, more = view.paged(read_audit_log(home, request, view.limit, view.offset))
    table = Table("audit-log", "Audit log", _AUDIT, [*map(vars, entries)])
    return view.show("settings/audit_log.html", table, more=more, asked=asked, options=filter_choices(home))


@router.post("/accounts")
def add_account(
    view: View, home: Home, admin: Admin, role: _Field = "", name: _Field = "", password: _Field = ""
) -> Response:
    def step() -> Response:
        request = typed.request(accounts.NewAccount, {"name": name, "role": role})
        added = accounts.add_account(home, request, password, actor=admin.name)
        return see(_PAGE, f"The account {added.name} is added.")

    return _take(step, view, home)


@router.post("/accounts/role")
def set_role(view: View, home: Home, admin: Admin, name: _Field = "", role: _Field = "") -> Response:
    def step() -> Response:
        request = typed.request(accounts.RoleRequest, {"name": name, "role": role})
        accounts.set_role(home, request, actor=admin.name)
        # An admin who has given up that role has no more Settings to go back to.
        return see("/" if name == admin.name else _PAGE, f"{name} now has the role {role}.")

    return _take(step, view, home)


@router.post("/accounts/password")
def reset_password(view: View, home: Home, admin: Admin, account: _Field = "", password: _Field = "") -> Response:
    def step() -> Response:
        request = typed.request(accounts.AccountRequest, {"name": account}, labels={"name": "Whose"})
        accounts.set_password(home, request, password, actor=admin.name)
        return see(_PAGE, f"{account} has a new password, and is signed out everywhere.")

    return _take(step, view, home)


@router.post("/accounts/remove")
def remove_account(view: View, home: Home, admin: Admin, name: _Field = "", its_keys: _Field = "") -> Response:
    def step() -> Response:
        request = typed.request(accounts.RemovalRequest, {"name": name, "keys": its_keys})
        revoked = accounts.remove_account(home, request, actor=admin.name)
        also = f" {phrasing.count(len(revoked), 'key is', 'keys are')} revoked." if revoked else ""
        return see(_PAGE, f"The account {name} is removed.{also}")

    return _take(step, view, home)


@router.post("/keys")
def create_key(view: View, home: Home, admin: Admin, scope: _Field = "", name: _Field = "") -> Response:
    def step() -> Response:
        request = typed.request(keys.NewKey, {"name": name, "scope": scope})
        key, secret = keys.create_key(home, request, actor=admin.name)
        return see(_PAGE, f"The key for {key.name} is made. Copy it now: it is not shown again.", secret=secret)

    return _take(step, view, home)


@router.post("/keys/revoke")
def revoke_key(view: View, home: Home, admin: Admin, key_id: _Field = "") -> Response:
    def step() -> Response:
        keys.revoke_key(home, typed.request(keys.RevocationRequest, {"key_id": key_id}), actor=admin.name)
        return see(_PAGE, "The key is revoked.")

    return _take(step, view, home)


def _take(step: Callable[[], Response], view: View, home: Home) -> Response:
    try:
        return step()
    except accounts.KeysRemainError as question:
        return _show(view, home, status_of(question), leaving=question)
    except InputError as error:
        return _show(view, home, status_of(error), str(error))


def _show(
    view: View,
    home: Home,
    status: int = 200,
    refusal: str | None = None,
    leaving: accounts.KeysRemainError | None = None,
) -> Response:
    people = [vars(each) | {"signs_in_with": _way_in(home, each)} for each in accounts.list_accounts(home)]
    programs = [vars(each) | {"use": None if each.last_used_at else "No use is known"} for each in keys.list_keys(home)]
    return view.show(
        "settings/access.html",
        Table("accounts", "Accounts", _ACCOUNTS, people),
        Table("keys", "API keys", _KEYS, programs),
        status=status,
        refusal=refusal,
        leaving=leaving,
        roles=list(Role),
        scopes=list(Scope),
        shortest=passwords.SHORTEST,
        issuer=home.settings.oidc_issuer,
        groups=home.settings.oidc_roles,
    )


def _way_in(home: Home, account: accounts.Account) -> str:
    if account.issuer:
        return "Single sign-on" if account.issuer == home.settings.oidc_issuer else "A provider that is switched off"
    is_allowed = home.settings.passwords == "everyone" or account.role is Role.ADMIN
    return "A password" if is_allowed else "A password, which is switched off"
