"""Mail addresses that Apprise misreads: it ends a display name at an apostrophe, and drops what is not ASCII."""

import re
from urllib.parse import quote, unquote

import idna

ADDRESS = r"[\w.+=#$%&*/!?^`{|}~-][\w.+'=#$%&*/!?^`{|}~-]*@[\w-]+(?:\.[\w-]+)+"
_FIELD = re.compile(r"(?i)([?&](?:to|cc|bcc|from)=)([^&]*)")


def with_stand_ins(url: str) -> tuple[str, dict[str, str]]:
    """A mail URL with a plain address in place of each such one, and the address that each stands for."""
    real: dict[str, str] = {}

    def stand_in(address: re.Match[str]) -> str:
        if address[0].isascii() and "'" not in address[0]:
            return address[0]
        name = f"address{len(real)}@example.invalid"
        real[name] = address[0]
        return name

    def in_field(field: re.Match[str]) -> str:
        written = unquote(field[2])
        plain = re.sub(ADDRESS, stand_in, written)
        return field[0] if plain == written else field[1] + quote(plain, safe="")

    return (_FIELD.sub(in_field, url) if url.lower().startswith("mailto") else url), real


def for_smtp(address: str) -> str:
    """With its domain in ASCII. Raises ValueError if it has no such form."""
    if address.isascii():
        return address
    name, _, domain = address.rpartition("@")
    if not name.isascii():
        raise ValueError(f'"{address}" cannot be used: the part before the @ must be in ASCII')
    return f"{name}@{idna.encode(domain, uts46=True).decode()}"
