"""Let in someone whom the provider vouches for, with the role of their groups."""

import logging
import re
from datetime import datetime, timedelta
from itertools import count

import sqlalchemy as sa

from pusula.actions.access import accounts, sessions
from pusula.actions.access.provider import Identity, check_issuer
from pusula.actions.access.roles import LOCK, Role, covering
from pusula.data.store import audit, tables
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.settings import Settings

log = logging.getLogger("pusula.web")

_ACTOR = "single sign-on"
_LONGEST_NAME = 90


def check_settings(settings: Settings) -> None:
    """Refuse settings that are half given, since the server could then be open or shut to everyone."""
    needed = {"ISSUER": settings.oidc_issuer, "CLIENT_ID": settings.oidc_client_id, "ROLES": settings.oidc_roles}
    if not any(needed.values()) and not settings.oidc_client_secret:
        return
    for name, value in needed.items():
        if not value:
            raise InputError(f"Single sign-on also needs PUSULA_OIDC_{name}.")
    check_issuer(settings.oidc_issuer or "")
    for group, role in settings.oidc_roles.items():
        if role not in list(Role):
            raise InputError(f'PUSULA_OIDC_ROLES gives "{group}" the role "{role}". The roles are: {", ".join(Role)}.')


def sign_in(workspace: Workspace, identity: Identity, now: datetime) -> sessions.Session | None:
    """Start a session. If no group gives a role, there is none, and the person's earlier sessions end too."""
    settings = workspace.settings
    granted = [Role(role) for group, role in settings.oidc_roles.items() if group in identity.groups]
    role = covering(granted) if granted else None
    own = sa.select(tables.accounts).filter_by(issuer=identity.issuer, subject=identity.subject)
    with workspace.database.write(LOCK) as connection:
        known = connection.execute(own).first()
        if role is None:
            log.warning("no group gives a role", extra={"person": identity.name, "groups": identity.groups})
            if known:
                accounts.end_sessions(connection, known.name)
                audit.record(connection, _ACTOR, "account", known.name, "Refused: no group gives a role.", now)
            return None
        if known and known.role != role:
            accounts.store_role(connection, known.name, Role(known.role), role, _ACTOR)
        name = known.name if known else _add(connection, identity, role, now)
        return sessions.start(connection, name, now, timedelta(hours=settings.oidc_session_hours))


def _add(connection: sa.Connection, identity: Identity, role: Role, now: datetime) -> str:
    """Make the person's account. If its name is taken, it gets a number."""
    wanted = re.sub(r"[^\w.@+-]", "_", accounts.normal(identity.name))[:_LONGEST_NAME] or "_"
    taken = {account.name for account in accounts.every(connection)}
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    name = next(each for each in names if each not in taken)
    connection.execute(
        tables.accounts.insert().values(
            name=name, role=role, password_hash="", created_at=now, issuer=identity.issuer, subject=identity.subject
        )
    )
    audit.record(connection, _ACTOR, "account", name, f"Added as {role}.", now)
    return name
