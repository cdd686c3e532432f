"""Send a command's work to a server instead of the local database."""

import json
import os
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pusula.errors import InputError


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would carry the key to another address, and turn the POST into a GET."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def post(server: str, path: str, body: str, query: Mapping[str, object]) -> Any:
    """The key comes from PUSULA_API_KEY, which keeps it out of the list of processes."""
    if not server.startswith(("http://", "https://")) or "@" in server:
        raise InputError("--server must look like https://pusula.example.com. Give the key in PUSULA_API_KEY.")
    key = os.environ.get("PUSULA_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("PUSULA_API_KEY holds characters that no key has.")
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    address = f"{server.rstrip('/')}{path}?{urlencode({name: value for name, value in query.items() if value})}"
    try:
        with build_opener(_NoRedirects).open(Request(address, body.encode(), headers), timeout=60) as reply:
            return json.load(reply)
    except HTTPError as error:
        hint = " Set PUSULA_API_KEY to a write key." if error.code in (401, 403) else ""
        refusal = f"{server} answered {error.code}: {_message(error)}{hint}"
        raise (InputError(refusal) if error.code < 500 else OSError(0, refusal.rstrip("."), "The server")) from None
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
