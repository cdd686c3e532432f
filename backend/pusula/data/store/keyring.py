"""The secret key, which is in neither the database nor a backup.

It encrypts the addresses of sources and subscriptions, and it keys the hashes of erased ids. How the keys for these
two uses are derived from it is part of the stored format.
"""

import base64
import hmac
import os
import secrets
from functools import cached_property
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken
from filelock import FileLock

from pusula.errors import ConflictError, InputError

KEY_FILE = "secret.key"
_SHORTEST = 32


class MissingKeyError(ConflictError):
    """What is stored was made with a key that this process does not have."""


class SecretKey:
    def __init__(self, text: str) -> None:
        self._text = text

    def __len__(self) -> int:
        return len(self._text)

    @cached_property
    def name(self) -> str:
        """Tells it from other keys, and gives nothing of it away."""
        return self._derived("name").hex()[:16]

    @cached_property
    def cipher(self) -> Fernet:
        return Fernet(base64.urlsafe_b64encode(self._derived("addresses")))

    @cached_property
    def for_hashes(self) -> bytes:
        return self._derived("erased ids")

    def _derived(self, use: str) -> bytes:
        return hmac.digest(self._text.encode(errors="replace"), use.encode(), "sha256")


class Keyring:
    """The keys in PUSULA_SECRET_KEY, and then those in the home's file. The first is used for whatever is new.

    The file is read at each use, so a key that is put back works with no restart.
    """

    def __init__(self, home: Path, configured: str = "") -> None:
        self.path = home / KEY_FILE
        self._configured = configured

    @property
    def advice(self) -> str:
        if not self.path.exists():
            return f"Copy {KEY_FILE} from the old home to {self.path}, or set PUSULA_SECRET_KEY to its content."
        if not os.access(self.path, os.R_OK):
            return f"Let this user read {self.path}, or set PUSULA_SECRET_KEY to its content."
        return f"Add the old home's {KEY_FILE} to {self.path} as a new line, or set PUSULA_SECRET_KEY to its content."

    @property
    def place(self) -> str:
        """Where the current key is."""
        return "PUSULA_SECRET_KEY" if self._configured.strip() else str(self.path)

    def available(self) -> list[SecretKey]:
        try:
            filed = self.path.read_text(encoding="utf-8-sig", errors="replace")
        except (FileNotFoundError, PermissionError):
            filed = ""
        return [SecretKey(text) for text in f"{self._configured} {filed}".split()]

    def current(self) -> SecretKey:
        """If there is no key yet, this makes one."""
        if not self.available():
            self._create()
        key = self.available()[0]
        if len(key) < _SHORTEST:
            raise InputError(
                f"The secret key in {self.place} needs at least {_SHORTEST} characters and no space. "
                "Make one with: openssl rand -hex 32"
            )
        return key

    def encrypt(self, secret: str) -> str:
        return self.current().cipher.encrypt(secret.encode()).decode()

    def decrypt(self, token: str) -> str:
        if (secret := self.find(token)) is None:
            raise MissingKeyError(
                f"Its address is encrypted with a secret key that is missing. {self.advice} "
                "If the key is lost, enter the address again."
            )
        return secret

    def find(self, token: str) -> str | None:
        """As `decrypt`, but None if none of the keys fits."""
        for key in self.available():
            try:
                return key.cipher.decrypt(token.encode()).decode()
            except InvalidToken:
                continue
        return None

    def _create(self) -> None:
        """The server and a worker may both try. The key is on the disk before anything is made with it."""
        partial = self.path.with_suffix(".partial")
        with FileLock(self.path.with_suffix(".lock")):
            if self.available():
                return
            if self.path.exists() and not os.access(self.path, os.R_OK):
                raise MissingKeyError(f"The secret key cannot be read. {self.advice}")
            with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
                file.write(f"{secrets.token_hex(32)}\n")
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path)
