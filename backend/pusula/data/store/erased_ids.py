"""Erased ids, kept as keyed hashes: enough to know one when it comes again, and not enough to read it."""

import hmac
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import pyarrow as pa
import sqlalchemy as sa

from pusula.data.store import bulk
from pusula.data.store.database import hold
from pusula.data.store.keyring import Keyring, MissingKeyError, SecretKey
from pusula.data.store.tables import erased_ids

# A person's ids, or the ids of their events. The names are part of the stored format.
IdKind = Literal["user", "event"]
_IDS_AT_ONCE = 20_000
_NEXT_KEY = sa.select(sa.func.min(erased_ids.c.key_name)).where(erased_ids.c.key_name > sa.bindparam("after"))
IF_LOST = "If the key is lost for good, run: pusula db forget-lost-key"


@dataclass(frozen=True)
class ErasedIds:
    connection: sa.Connection
    # Every key that a stored hash was made with.
    keys: list[SecretKey]

    def find(self, ids: Iterable[str], kind: IdKind = "user") -> dict[str, int]:
        """Those that were erased, each with the time up to which its rows must stay out."""
        c = erased_ids.c
        found: dict[str, int] = {}
        waiting = iter(ids)
        while some := list(islice(waiting, _IDS_AT_ONCE)):
            for key in self.keys:
                named = {_digest(key, kind, each): each for each in some}
                query = sa.select(c.digest, c.until).where(bulk.among(self.connection, c.digest, named))
                for digest, until in self.connection.execute(query):
                    found[named[digest]] = max(until, found.get(named[digest], until))
        return found


def opened(connection: sa.Connection, keyring: Keyring) -> ErasedIds | None:
    """None if no one has been erased. Without a key, an erased user could not be told from another, so this fails."""
    if not (names := _key_names(connection)):
        return None
    keys = {key.name: key for key in keyring.available()}
    if not keys.keys() >= names:
        raise MissingKeyError(
            f"Users have been erased, and the secret key that keeps them out is missing. {keyring.advice} {IF_LOST}"
        )
    return ErasedIds(connection, [keys[name] for name in names])


def remember(connection: sa.Connection, keyring: Keyring, until: Mapping[str, int], kind: IdKind = "user") -> None:
    """A later time for an id replaces an earlier one."""
    if not until:
        return
    key, c = keyring.current(), erased_ids.c
    hold(connection, "erased ids")
    times = {_digest(key, kind, each): time for each, time in until.items()}
    replaced = erased_ids.delete().where(bulk.among(connection, c.digest, times)).returning(c.digest, c.until)
    for digest, earlier in connection.execute(replaced):
        times[digest] = max(times[digest], earlier)
    rows = pa.table({"digest": list(times), "key_name": [key.name] * len(times), "until": list(times.values())})
    bulk.insert(connection, erased_ids, rows.sort_by("digest"))


def missing_keys(connection: sa.Connection, keyring: Keyring) -> set[str]:
    return _key_names(connection) - {key.name for key in keyring.available()}


def forget(connection: sa.Connection, key_names: Iterable[str]) -> None:
    connection.execute(erased_ids.delete().where(erased_ids.c.key_name.in_(list(key_names))))


def _key_names(connection: sa.Connection) -> set[str]:
    """Every batch of events asks, so this steps through the index and does not read it all."""
    names: set[str] = set()
    while name := connection.scalar(_NEXT_KEY, {"after": max(names, default="")}):
        names.add(name)
    return names


def _digest(key: SecretKey, kind: IdKind, text: str) -> str:
    return hmac.digest(key.for_hashes, f"{kind} {text}".encode(errors="replace"), "sha256")[:16].hex()
