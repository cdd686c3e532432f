"""A server that speaks OpenAI's protocol for chat completions."""

import json
import random
import threading
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, build_opener

from pusula.errors import InputError
from pusula.remote import NoRedirects, is_address

ATTEMPTS = 6
FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 120
_TIMEOUT_SECONDS = 180
_MOST_BYTES = 1 << 20
_PASSING = (408, 409, 425, 429)
_ABOUT_THE_PAIR = (400, 413, 422)


class PairRefusedError(Exception):
    """The server will not read this request, for example because its text is too long."""


class NoAnswerError(Exception):
    """Every attempt failed, in a way that may pass."""


class ChatServer:
    def __init__(self, url: str, model: str, key: str, stopping: threading.Event) -> None:
        try:
            parts = urlsplit(url)
            is_valid = is_address(url) and parts.hostname and parts.port != 0 and url.isascii() and " " not in url
        except ValueError:
            is_valid = False
        if not is_valid or "@" in parts.netloc:
            raise InputError("A model's address looks like http://localhost:8080/v1. Give a key in PUSULA_MODEL_KEY.")
        if not (key.isascii() and key.isprintable()):
            raise InputError("PUSULA_MODEL_KEY holds characters that no key has.")
        path = parts.path.rstrip("/").removesuffix("/chat/completions") if parts.path.strip("/") else "/v1"
        self._url = parts._replace(path=f"{path}/chat/completions").geturl()
        self.host = parts.netloc
        self._model = model
        self._key = key
        self._stopping = stopping
        # Models that reason refuse these, and are then asked without them.
        self._settings: dict[str, object] = {"temperature": 0, "max_tokens": 512}

    def reply(self, messages: list[dict[str, str]]) -> str:
        """Retries with back-off. Raises InputError for a fault that every request would meet, such as a wrong key."""
        for attempt in range(ATTEMPTS):
            wait = FIRST_WAIT_SECONDS * 2**attempt * random.uniform(1, 1.25)
            settings = self._settings
            try:
                return self._post({"model": self._model, "messages": messages, **settings})
            except HTTPError as error:
                fault = f"{self.host} answered {error.code}: {self._message(error)}"
                if error.code == 400 and (refused := [name for name in settings if name in fault]):
                    self._settings = {name: value for name, value in settings.items() if name not in refused}
                    continue
                if error.code in _ABOUT_THE_PAIR:
                    raise PairRefusedError(fault) from None
                if error.code < 500 and error.code not in _PASSING:
                    hint = "Check PUSULA_MODEL_KEY." if error.code in (401, 403) else "Check the address and the model."
                    raise InputError(f"{fault} {hint}") from None
                asked = error.headers.get("Retry-After", "")
                wait = max(wait, float(asked)) if asked.replace(".", "", 1).isdecimal() else wait
            except (OSError, HTTPException) as error:
                fault = f"{self.host} gave no answer ({getattr(error, 'reason', error)})."
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                fault = f"{self.host} sent something that is no chat completion."
            if attempt + 1 == ATTEMPTS or self._stopping.wait(min(wait, _LONGEST_WAIT_SECONDS)):
                break
        raise NoAnswerError(fault)

    def _post(self, body: dict[str, Any]) -> str:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        request = Request(self._url, json.dumps(body).encode(), headers)
        with build_opener(NoRedirects).open(request, timeout=_TIMEOUT_SECONDS) as reply:
            content = json.loads(reply.read(_MOST_BYTES))["choices"][0]["message"].get("content")
        if isinstance(content, list):
            content = " ".join(part.get("text", "") for part in content)
        return self._without_key("" if content is None else str(content))

    def _message(self, error: HTTPError) -> str:
        try:
            told = json.loads(error.read(_MOST_BYTES))["error"]
            text = str(told["message"] if isinstance(told, dict) else told)
        except (OSError, HTTPException, ValueError, LookupError, TypeError):
            text = str(error.reason)
        return f"{self._without_key(text)[:300].rstrip('.')}."

    def _without_key(self, text: str) -> str:
        """Some servers repeat a key that they refuse. A local server's key may be a single letter."""
        return text.replace(self._key, "(the key)") if len(self._key) > 3 else text
