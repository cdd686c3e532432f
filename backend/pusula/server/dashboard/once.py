"""A form does its work once, however often a double click, a reload or Back sends it.

Each page gives its forms a random `form_id`. The same id with the same fields is the same sending. The server
remembers where each one led, and sends a repeat there.
"""

import asyncio
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Form, Request, Response
from starlette.datastructures import FormData, Headers, UploadFile
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pusula.actions.access.roles import Role, digest
from pusula.server.access import Reader
from pusula.server.dashboard.rendering import see

_MOST_REMEMBERED = 10_000
# Within this time a repeat is a double click, whose sender never saw the first reply.
_DOUBLE_CLICK_SECONDS = 20


@dataclass
class Sending:
    is_over: bool = False
    # Set if the form did its work.
    location: str | None = None
    cookie: str | None = None
    ended: float = 0

    def repeated(self) -> Response:
        if time.monotonic() - self.ended > _DOUBLE_CLICK_SECONDS:
            return see(self.location or "/", "This form had already been sent, so nothing was done again.", "warning")
        reply = see(self.location or "/")
        if self.cookie:
            reply.headers["set-cookie"] = self.cookie
        return reply


class RepeatedError(Exception):
    """Its handler is `answer_repeat`."""


async def _take_form(request: Request, caller: Reader) -> None:
    """Also keeps what was typed, for a page that refuses it."""
    if request.method != "POST" or not isinstance(caller.standing, Role):
        return
    request.state.typed = form = await request.form()
    if "form_id" not in form:
        return
    fields = [(n, (v.filename, v.size) if isinstance(v, UploadFile) else v) for n, v in form.multi_items()]
    key, own = digest(repr((caller.name, request.url.path, fields))), Sending()
    sendings: OrderedDict[str, Sending] = request.app.state.sendings
    while (first := sendings.setdefault(key, own)) is not own:
        if not first.is_over:
            await asyncio.sleep(0.05)
        elif first.location:
            request.state.first_sending = first
            raise RepeatedError
        else:
            sendings[key] = own
    request.state.sending = own
    while len(sendings) > _MOST_REMEMBERED:
        sendings.popitem(last=False)


async def _form(request: Request) -> FormData:
    return await request.form()


ONCE = Depends(_take_form)
Typed = Annotated[str, Form()]
Sent = Annotated[FormData, Depends(_form)]


def answer_repeat(request: Request, _: Exception) -> Response:
    first: Sending = request.state.first_sending
    return first.repeated()


class SentForms:
    """Records how each sending ended. A refused one may be sent again."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope.setdefault("state", {})

        async def recording(message: Message) -> None:
            sending = state.get("sending")
            if sending and message.get("status") == 303 and not state.get("is_refused"):
                headers = Headers(raw=message["headers"])
                sending.location, sending.cookie = headers["location"], headers.get("set-cookie")
            await send(message)

        try:
            await self._app(scope, receive, recording)
        finally:
            if sending := state.get("sending"):
                sending.is_over, sending.ended = True, time.monotonic()
