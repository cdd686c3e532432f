"""Hash a password, and check one against its hash."""

import threading
import unicodedata

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from pusula.errors import InputError

SHORTEST = 10
_LONGEST = 1000
_HASHER = PasswordHasher()
# Each hash takes 64 MiB.
_HASHING = threading.Semaphore(4)


def hashed(password: str) -> str:
    if not SHORTEST <= len(password) <= _LONGEST:
        raise InputError(f"A password needs {SHORTEST} to {_LONGEST:,} characters.")
    with _HASHING:
        return _HASHER.hash(_bytes(password))


def matches(stored: str | None, password: str) -> bool:
    """Check a password. With no hash it takes as long, so the time does not tell which names exist."""
    with _HASHING:
        if stored is None:
            _HASHER.hash(_bytes(password))
            return False
        try:
            return _HASHER.verify(stored, _bytes(password))
        except VerificationError:
            return False


def _bytes(password: str) -> bytes:
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
