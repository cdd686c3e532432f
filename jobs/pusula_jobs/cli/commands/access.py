"""`pusula account ...`, `key ...` and `audit-log`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import sqlalchemy as sa
import typer

from pusula import phrasing
from pusula.actions.access import accounts, keys
from pusula.actions.access.roles import LOCK, Role, Scope
from pusula.data.store import audit
from pusula.data.workspace import open_workspace
from pusula.errors import InputError
from pusula.times import utc_now
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import add_group, new_app
from pusula_jobs.cli.terminal import AsJson, Limit

app = new_app()
account_app = add_group(app, "account", "Accounts. Once there is one, everyone must sign in or send a key.")
key_app = add_group(app, "key", "API keys, for programs.")

FromStdin = Annotated[bool, typer.Option("--password-stdin", help="Read the password from standard input.")]


@account_app.command("add")
def add_account(
    name: str,
    role: Annotated[
        Role | None,
        typer.Option(metavar="rater|viewer|editor|admin", help="By default the first is an admin, and others viewers."),
    ] = None,
    password_stdin: FromStdin = False,
) -> None:
    """Make an account. It asks for the password."""
    password = _password(password_stdin)
    with _changing() as connection:
        role = role or (Role.VIEWER if accounts.any_exists(connection) else Role.ADMIN)
        account = accounts.add(connection, name, role, password, "", utc_now())
    terminal.say(f"Added {account.name} as {account.role}.")


@account_app.command()
def ensure(name: str) -> None:
    """If there is no account yet, make an admin with the password in PUSULA_ADMIN_PASSWORD. For a container's start."""
    with _changing() as connection:
        if accounts.any_exists(connection):
            terminal.say("There is already an account, so nothing was changed.")
            return
        if not (password := os.environ.get("PUSULA_ADMIN_PASSWORD")):
            raise InputError("There is no account yet. Set PUSULA_ADMIN_PASSWORD to the first admin's password.")
        account = accounts.add(connection, name, Role.ADMIN, password, "", utc_now())
    terminal.say(f"Added {account.name} as {account.role}.")


@account_app.command("list")
def list_accounts(as_json: AsJson = False) -> None:
    """Every account and its role."""
    with open_workspace() as workspace, workspace.database.read() as connection:
        found = accounts.every(connection)
    if as_json:
        terminal.print_typed(found)
    else:
        terminal.table(
            ["name", "role", "added"], ([a.name, a.role, phrasing.moment(a.created_at)] for a in found), left=3
        )


@account_app.command("password")
def set_password(name: str, password_stdin: FromStdin = False) -> None:
    """Give an account a new password, and sign it out everywhere."""
    password = _password(password_stdin)
    with _changing() as connection:
        accounts.set_password(connection, name, password, "", utc_now())
    terminal.say(f"{name} has a new password.")


@account_app.command("role")
def set_role(name: str, role: Annotated[Role, typer.Argument(metavar="rater|viewer|editor|admin")]) -> None:
    """Change an account's role."""
    with _changing() as connection:
        accounts.set_role(connection, name, role, "", utc_now())
    terminal.say(f"{name} has the role {role}.")


@account_app.command("remove")
def remove_account(name: str) -> None:
    """Remove an account. The last admin stays."""
    with _changing() as connection:
        accounts.remove(connection, name, "", utc_now())
    terminal.say(f"{name} is removed.")


@key_app.command("create")
def create_key(
    name: str, scope: Annotated[Scope, typer.Option(metavar="ingest|read|write", help="What the key may do.")]
) -> None:
    """Make a key, and print it alone on standard output. It is not shown again."""
    with _changing() as connection:
        key, secret = keys.create(connection, name, scope, "", utc_now())
    print(secret)
    print(f"Keep it: it is not shown again. To revoke it: pusula key revoke {key.id}", file=sys.stderr)


@key_app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """Every key, by its first characters."""
    with open_workspace() as workspace, workspace.database.read() as connection:
        found = keys.every(connection)
    if as_json:
        terminal.print_typed(found)
        return
    rows = (
        [str(k.id), k.name, f"{k.prefix}…", phrasing.moment(k.created_at), "revoked" if k.revoked_at else ""]
        for k in found
    )
    terminal.table(["id", "name", "key", "made", ""], rows, left=5)


@key_app.command()
def revoke(key_id: Annotated[int, typer.Argument(metavar="ID")]) -> None:
    """Revoke a key. It stops working at once."""
    with _changing() as connection:
        key = keys.revoke(connection, key_id, "", utc_now())
    terminal.say(f"{key.label} is revoked.")


@app.command("audit-log")
def audit_log(limit: Limit = 50, as_json: AsJson = False) -> None:
    """Who changed experiments, metrics, accounts and keys, the latest first."""
    with open_workspace() as workspace, workspace.database.read() as connection:
        entries = audit.recent(connection, limit)
    if as_json:
        terminal.print_typed(entries)
        return
    rows = ([phrasing.moment(e.at), e.actor, f"{e.kind} {e.subject}", e.change] for e in entries)
    terminal.table(["when", "who", "what", "change"], rows, left=4)


@contextmanager
def _changing() -> Iterator[sa.Connection]:
    with open_workspace() as workspace, workspace.database.write(LOCK) as connection:
        yield connection


def _password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    if not sys.stdin.isatty():
        raise InputError("There is no terminal to ask for the password. Pipe it in, with --password-stdin.")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
