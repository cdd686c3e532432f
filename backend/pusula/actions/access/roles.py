"""What each role of an account, and each scope of a key, allows."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum

# Held while accounts, sessions or keys change.
LOCK = "access"


class Permission(StrEnum):
    # To fetch the rules that split users, which an SDK in a browser cannot do without.
    ASSIGN = "assign"
    INGEST = "ingest"
    READ = "read"
    WRITE = "write"
    ADMIN = "admin"


class Role(StrEnum):
    VIEWER = "viewer"
    EDITOR = "editor"
    ADMIN = "admin"


class Scope(StrEnum):
    INGEST = "ingest"
    READ = "read"
    WRITE = "write"


_EDITING = frozenset({Permission.INGEST, Permission.READ, Permission.WRITE})
_ALLOWED: dict[Role | Scope, frozenset[Permission]] = {
    Role.VIEWER: frozenset({Permission.READ}),
    Role.EDITOR: _EDITING,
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
        return permission == Permission.ASSIGN or permission in _ALLOWED[self.standing]


def digest(secret: str) -> str:
    """Keys and sessions are long and random, so a quick hash is enough for them."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
