"""Calls to a Pusula server, for work that would otherwise use the local database."""

import json
import os
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pusula.errors import ConflictError, InputError, NotFoundError

_REFUSALS: dict[int, type[InputError]] = {404: NotFoundError, 409: ConflictError}


class NoRedirects(HTTPRedirectHandler):
    """A redirect would carry the key to another address, and turn the POST into a GET."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Server:
    def __init__(self, address: str, key: str | None = None, *, seconds: float = 60) -> None:
        """By default the key comes from PUSULA_API_KEY, which keeps it out of the list of processes."""
        if not is_address(address) or "@" in address:
            raise InputError(
                "A server's address looks like https://pusula.example.com. Give the key in PUSULA_API_KEY."
            )
        self._address, self._seconds = address.rstrip("/"), seconds
        self._key = (os.environ.get("PUSULA_API_KEY", "") if key is None else key).strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("The API key holds characters that no key has.")

    def call(self, path: str, body: str | None = None, query: Mapping[str, object] | None = None) -> Any:
        """A GET, or with a `body` a POST."""
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        given = urlencode({name: value for name, value in (query or {}).items() if value}, doseq=True)
        request = Request(f"{self._address}{path}?{given}", None if body is None else body.encode(), headers)
        return _reply(self._address, request, self._seconds)


def is_address(text: str) -> bool:
    return text.startswith(("http://", "https://"))


def _reply(server: str, request: Request, seconds: float) -> Any:
    try:
        with build_opener(NoRedirects).open(request, timeout=seconds) as reply:
            return json.load(reply)
    except HTTPError as error:
        hint = " Give a key that may, in PUSULA_API_KEY." if error.code in (401, 403) else ""
        refusal = f"{server} answered {error.code}: {_message(error)}{hint}"
        raise (
            _REFUSALS.get(error.code, InputError)(refusal)
            if error.code < 500
            else OSError(0, refusal.rstrip("."), "The server")
        ) from None
    except (OSError, HTTPException) as error:
        raise OSError(0, f"no answer ({getattr(error, 'reason', error)})", urlsplit(server).netloc) from None
    except ValueError:
        raise InputError(f"{server} is not the address of a Pusula server.") from None


def _message(error: HTTPError) -> str:
    try:
        return str(json.load(error)["error"]["message"])
    except (ValueError, KeyError, TypeError):
        moved = error.headers.get("location")
        return f"it has moved to {moved}." if moved else "this is not a reply of Pusula's."
