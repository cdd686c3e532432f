"""What in the database was made with a secret key that this process does not have, as after a restore."""

from dataclasses import dataclass

import sqlalchemy as sa

from pusula import phrasing
from pusula.data.store import erased_ids, sql_sources, subscriptions
from pusula.data.store.erased_ids import IF_LOST
from pusula.data.store.keyring import Keyring


@dataclass(frozen=True)
class MissingKey:
    sources: list[str]
    subscriptions: list[int]
    has_erasures: bool
    advice: str

    def describe(self) -> str:
        told = ["The secret key of this database is missing.", self.advice]
        if self.sources:
            names = phrasing.some(self.sources, 20)
            told.append(f"Without it, these sources cannot pull until you enter their addresses again: {names}.")
        if self.subscriptions:
            numbers = phrasing.some(map(str, self.subscriptions), 20)
            told.append(
                f"Without it, these subscriptions get nothing until you enter their addresses again: {numbers}."
            )
        if self.has_erasures:
            told.append(f"Without it, erased users cannot be kept out, so no data on users is taken in. {IF_LOST}")
        return " ".join(told)


def find(connection: sa.Connection, keyring: Keyring) -> MissingKey | None:
    sources = [name for name, each in sql_sources.every(connection).items() if not keyring.find(each.encrypted_url)]
    numbers = [number for number, url in subscriptions.encrypted_urls(connection).items() if not keyring.find(url)]
    has_erasures = bool(erased_ids.missing_keys(connection, keyring))
    if not (sources or numbers or has_erasures):
        return None
    return MissingKey(sources, numbers, has_erasures, keyring.advice)
