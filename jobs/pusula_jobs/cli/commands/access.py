"""`pusula account ...`, `key ...` and `audit-log`."""

import os
import sys
from typing import Annotated

import typer

from pusula import phrasing
from pusula.actions.access import accounts, keys
from pusula.actions.access.accounts import AccountRequest, NewAccount, RemovalRequest, RoleRequest
from pusula.actions.access.audit_log import AuditRequest, read_audit_log
from pusula.actions.access.keys import NewKey, RevocationRequest
from pusula.actions.access.roles import Role, Scope
from pusula.errors import InputError
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import add_group, new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.requests import Spelling, argument, takes
from pusula_jobs.cli.terminal import AsJson, Limit

app = new_app()
account_app = add_group(app, "account", "Accounts. Once there is one, everyone must sign in or send a key.")
key_app = add_group(app, "key", "API keys, for programs.")

FromStdin = Annotated[bool, typer.Option("--password-stdin", help="Read the password from standard input.")]
_NAME = argument("NAME")
_ROLES = "|".join(Role)


@account_app.command("add")
@takes(NewAccount, name=_NAME, role=Spelling(_ROLES))
def add_account(request: NewAccount, password_stdin: FromStdin = False) -> None:
    """Make an account. It asks for the password."""
    password = _password(password_stdin)
    with open_workspace() as workspace:
        account = accounts.add_account(workspace, request, password)
    terminal.say(f"Added {account.name} as {account.role}.")


@account_app.command()
@takes(AccountRequest, name=_NAME)
def ensure(request: AccountRequest) -> None:
    """If no account has a password, make an admin with the one in PUSULA_ADMIN_PASSWORD. For a container's start."""
    with open_workspace() as workspace:
        if any(not account.issuer for account in accounts.list_accounts(workspace)):
            terminal.say("There is already an account, so nothing was changed.")
            return
        if not (password := os.environ.get("PUSULA_ADMIN_PASSWORD")):
            raise InputError("There is no account yet. Set PUSULA_ADMIN_PASSWORD to the first admin's password.")
        account = accounts.add_account(workspace, NewAccount(name=request.name, role=Role.ADMIN), password)
    terminal.say(f"Added {account.name} as {account.role}.")


@account_app.command("list")
def list_accounts(as_json: AsJson = False) -> None:
    """Every account and its role."""
    with open_workspace() as workspace:
        found = accounts.list_accounts(workspace)
    if as_json:
        terminal.print_typed(found)
        return
    rows = ([each.name, each.role, each.issuer or "a password", phrasing.moment(each.created_at)] for each in found)
    terminal.table(["name", "role", "signs in with", "added"], rows, left=4)


@account_app.command("password")
@takes(AccountRequest, name=_NAME)
def set_password(request: AccountRequest, password_stdin: FromStdin = False) -> None:
    """Give an account a new password. That signs it out everywhere, and lifts its lock after failed sign-ins."""
    password = _password(password_stdin)
    with open_workspace() as workspace:
        accounts.set_password(workspace, request, password)
    terminal.say(f"{request.name} has a new password.")


@account_app.command("role")
@takes(RoleRequest, name=_NAME, role=argument(_ROLES))
def set_role(request: RoleRequest) -> None:
    """Change an account's role."""
    with open_workspace() as workspace:
        accounts.set_role(workspace, request)
    terminal.say(f"{request.name} has the role {request.role}.")


@account_app.command("remove")
@takes(RemovalRequest, name=_NAME)
def remove_account(request: RemovalRequest) -> None:
    """Remove an account. The last admin with a password stays."""
    with open_workspace() as workspace:
        revoked = accounts.remove_account(workspace, request)
    terminal.say(f"{request.name} is removed.")
    terminal.bullets(f"{key.label} is revoked." for key in revoked)


@key_app.command("create")
@takes(NewKey, name=_NAME, scope=Spelling("|".join(Scope)))
def create_key(request: NewKey) -> None:
    """Make a key, and print it alone on standard output. It is not shown again."""
    with open_workspace() as workspace:
        key, secret = keys.create_key(workspace, request)
    print(secret)
    print(f"Keep it: it is not shown again. To revoke it: pusula key revoke {key.id}", file=sys.stderr)


@key_app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """Every key, with who made it and its last use."""
    with open_workspace() as workspace:
        found = keys.list_keys(workspace)
    if as_json:
        terminal.print_typed(found)
        return
    rows = (
        [
            str(key.id),
            key.name,
            f"{key.prefix}…",
            phrasing.moment(key.created_at),
            key.created_by or "",
            phrasing.moment(key.last_used_at),
            "revoked" if key.revoked_at else "",
        ]
        for key in found
    )
    terminal.table(["id", "name", "key", "made", "by", "last used", ""], rows, left=7)


@key_app.command()
@takes(RevocationRequest, key_id=argument("ID"))
def revoke(request: RevocationRequest) -> None:
    """Revoke a key. It stops working at once."""
    with open_workspace() as workspace:
        key = keys.revoke_key(workspace, request)
    terminal.say(f"{key.label} is revoked.")


@app.command("audit-log")
@takes(AuditRequest, who=Spelling("NAME"), search=Spelling("TEXT"))
def audit_log(request: AuditRequest, limit: Limit = 50, as_json: AsJson = False) -> None:
    """Who changed experiments, metrics, accounts and keys, the latest first."""
    with open_workspace() as workspace:
        entries = read_audit_log(workspace, request, limit)
    if as_json:
        terminal.print_typed(entries)
        return
    rows = ([phrasing.moment(e.at), e.actor, f"{e.kind} {e.subject}", e.change] for e in entries)
    terminal.table(["when", "who", "what", "change"], rows, left=4)


def _password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    if not sys.stdin.isatty():
        raise InputError("There is no terminal to ask for the password. Pipe it in, with --password-stdin.")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
