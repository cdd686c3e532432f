"""What each role of an account, and each scope of a key, allows."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

# Held while accounts, sessions or keys change.
LOCK = "access"


class Permission(StrEnum):
    # To fetch the rules that split users, which an SDK in a browser cannot do without.
    ASSIGN = "assign"
    # To sign out, and to change one's own password.
    OWN_ACCOUNT = "own account"
    INGEST = "ingest"
    JUDGE = "judge"
    READ = "read"
    WRITE = "write"
    ADMIN = "admin"


class Role(StrEnum):
    RATER = "rater"
    VIEWER = "viewer"
    REVIEWER = "reviewer"
    EDITOR = "editor"
    ADMIN = "admin"


class Scope(StrEnum):
    INGEST = "ingest"
    READ = "read"
    WRITE = "write"


_EDITING = frozenset({Permission.INGEST, Permission.READ, Permission.WRITE})
_ALLOWED: dict[Role | Scope, frozenset[Permission]] = {
    Role.RATER: frozenset({Permission.JUDGE}),
    Role.VIEWER: frozenset({Permission.READ}),
    Role.REVIEWER: frozenset({Permission.READ, Permission.JUDGE}),
    Role.EDITOR: _EDITING | {Permission.JUDGE},
    Role.ADMIN: frozenset(Permission),
    Scope.INGEST: frozenset({Permission.INGEST}),
    Scope.READ: frozenset({Permission.READ}),
    Scope.WRITE: _EDITING,
}


@dataclass(frozen=True)
class Caller:
    # As the audit log names them.
    name: str
    standing: Role | Scope
    # What a signed-in person's forms must send back. None for a key, and where there are no accounts.
    csrf_token: str | None = None

    def may(self, permission: str) -> bool:
        is_common = permission == Permission.ASSIGN and self.standing is not Role.RATER
        is_own = permission == Permission.OWN_ACCOUNT and isinstance(self.standing, Role)
        return is_common or is_own or permission in _ALLOWED[self.standing]


def covering(roles: Collection[Role]) -> Role:
    """The least role that allows all that these do."""
    needed = {permission for role in roles for permission in _ALLOWED[role]}
    return min((role for role in Role if needed <= _ALLOWED[role]), key=lambda role: len(_ALLOWED[role]))


def digest(secret: str) -> str:
    """Keys and sessions are long and random, so a quick hash is enough for them."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
