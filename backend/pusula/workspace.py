"""One installation: its folder, its database and its columnar copy."""

import shutil
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from pusula.engine.copy import ColumnarCopy
from pusula.engine.sql import Session, open_session
from pusula.errors import InputError
from pusula.settings import Settings
from pusula.store import schema
from pusula.store.database import Database, database_url

_ABANDONED_SECONDS = 2 * 24 * 3600


class Workspace:
    def __init__(self, settings: Settings, *, upgrade: bool = False) -> None:
        self.settings = settings
        self.home = settings.home.expanduser().resolve()
        self.scratch = self.home / "scratch"
        url = database_url(self.home, settings.database_url.get_secret_value() if settings.database_url else None)
        try:
            self.scratch.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"PUSULA_HOME ({self.home}) cannot be used: {error.strerror}.") from None
        _clear_abandoned(self.scratch)
        self.database = Database(url)
        try:
            (schema.upgrade if upgrade else schema.ensure_current)(self.database)
        except BaseException:
            self.database.close()
            raise
        self.copy = ColumnarCopy(self.home / "columnar", self.database, self.scratch)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def session(self) -> AbstractContextManager[Session]:
        return open_session(self.scratch, self.settings.memory_mb)


def _clear_abandoned(scratch: Path) -> None:
    """A killed import cannot remove its own temporary files."""
    for folder in scratch.iterdir():
        try:
            if time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
        except FileNotFoundError:
            continue
