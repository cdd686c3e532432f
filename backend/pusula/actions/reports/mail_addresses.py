"""Mail addresses that Apprise misreads: it ends a display name at an apostrophe, and drops what is not ASCII."""

import re
from urllib.parse import quote, unquote

import idna

from pusula.errors import InputError

ADDRESS = r"[\w.+=#$%&*/!?^`{|}~-][\w.+'=#$%&*/!?^`{|}~-]*@[\w-]+(?:\.[\w-]+)+"
_FIELD = re.compile(r"(?i)([?&](?:to|cc|bcc|from)=)([^&]*)")
# Recipients can also be the parts of the URL's path.
_PATH_PART = re.compile(r"(?<![:/])(/)([^/]+)")
_READ_RIGHTLY = r"[A-Za-z0-9][A-Za-z0-9._+-]*@[A-Za-z0-9.-]+\.[A-Za-z]{2,}"


def with_stand_ins(url: str) -> tuple[str, dict[str, str]]:
    """A mail URL with a plain address in place of each unusual one, and the address that each stands for."""
    real: dict[str, str] = {}

    def stand_in(address: re.Match[str]) -> str:
        if re.fullmatch(_READ_RIGHTLY, address[0]):
            return address[0]
        name = f"address{len(real)}@example.invalid"
        real[name] = address[0]
        return name

    def in_field(field: re.Match[str]) -> str:
        written = unquote(field[2])
        plain = re.sub(ADDRESS, stand_in, written)
        return field[0] if plain == written else field[1] + quote(plain, safe="")

    if not url.lower().startswith("mailto"):
        return url, real
    place, mark, query = url.partition("?")
    return _PATH_PART.sub(in_field, place) + _FIELD.sub(in_field, mark + query), real


def refuse_unreachable(url: str, recipients: list[str]) -> None:
    """Refuse a mail URL unless each address that it is to go `to` is among its `recipients`, and SMTP can take them."""
    for start, value in _FIELD.findall(url):
        for written in re.split("[,;]", unquote(value)) if "from" not in start.lower() else ():
            if written.strip() and not any(each.lower() in written.lower() for each in recipients):
                raise InputError(f'"{written.strip()}" is not a mail address such as ada@example.com.')
    try:
        for recipient in recipients:
            for_smtp(recipient)
    except ValueError as error:
        raise InputError(f"{error}.") from None


def for_smtp(address: str) -> str:
    """With its domain in ASCII. Raises ValueError if it has no such form."""
    if address.isascii():
        return address
    name, _, domain = address.rpartition("@")
    if not name.isascii():
        raise ValueError(f'"{address}" cannot be used: the part before the @ must be in ASCII')
    return f"{name}@{idna.encode(domain, uts46=True).decode()}"
