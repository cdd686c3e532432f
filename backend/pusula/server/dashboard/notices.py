"""What a form did, carried in a cookie to the page that it leads to, and shown there once."""

import base64
from typing import Literal

from fastapi import Request, Response
from pydantic import BaseModel

COOKIE = "pusula_notice"
_SECONDS = 60
# A cookie holds about 4,000 bytes.
_LONGEST_BYTES = 2400

Tone = Literal["ok", "warning", "alarm"]


class Notice(BaseModel):
    text: str
    tone: Tone = "ok"
    # A new API key, which is shown this once.
    secret: str | None = None

    def attach(self, response: Response) -> None:
        encoded = self.text.encode(errors="replace")
        text = encoded[:_LONGEST_BYTES].decode(errors="ignore") + "…" * (len(encoded) > _LONGEST_BYTES)
        value = base64.urlsafe_b64encode(self.model_copy(update={"text": text}).model_dump_json().encode())
        response.set_cookie(COOKIE, value.decode().rstrip("="), _SECONDS, httponly=True, samesite="strict")


def waiting(request: Request) -> Notice | None:
    try:
        return Notice.model_validate_json(base64.urlsafe_b64decode(request.cookies.get(COOKIE, "") + "=="))
    except ValueError:
        return None
