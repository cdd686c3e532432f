"""What every route that takes events shares: a queue that sheds overload, and the receipt."""

import asyncio
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from pusula.actions.imports.sent_batches import SentBatch
from pusula.actions.imports.waiting import accept
from pusula.data.readers.limits import parse_body
from pusula.data.store.keyring import MissingKeyError
from pusula.data.workspace import Workspace
from pusula.errors import BusyError, TooLargeError

MOST_EVENTS = 50_000
# Fewer than the server's threads, so that pages still answer under a flood of batches.
BATCHES_AT_ONCE = 8
QUEUE_SECONDS = 5.0

log = logging.getLogger("pusula.web")


@dataclass(frozen=True)
class Rejected:
    index: int
    reason: str


@dataclass(frozen=True)
class Receipt:
    accepted: int
    duplicates: int
    rejected: list[Rejected]
    # Only for a batch that is kept in the inbox until the database is free.
    waiting: bool | None = None


def receive(home: Workspace, batch: SentBatch) -> Receipt:
    if len(batch.records) > MOST_EVENTS:
        raise TooLargeError(f"A batch holds at most {MOST_EVENTS:,} events. Send fewer at a time.")
    try:
        arrival = accept(home, batch)
    except MissingKeyError as error:
        # A client drops a batch that is refused, and retries one that comes at a bad time. Its key may be public.
        log.error("A batch of events was turned away. %s", error)
        raise BusyError("The server lacks its secret key; its log says more. Nothing was stored.") from None
    rejected = (Rejected(p.line, f"{p.column}: {p.cause}" if p.column else p.cause) for p in arrival.problems)
    return Receipt(
        accepted=arrival.report.added,
        duplicates=arrival.report.duplicates,
        rejected=list(dict.fromkeys(rejected)),
        waiting=arrival.is_waiting or None,
    )


async def _turn(request: Request) -> AsyncIterator[None]:
    turns: asyncio.Semaphore = request.app.state.intake
    try:
        async with asyncio.timeout(QUEUE_SECONDS):
            await turns.acquire()
    except TimeoutError:
        message = "Too many batches are waiting. Nothing was stored. Try again shortly."
        raise HTTPException(429, message, {"Retry-After": "5"}) from None
    try:
        yield
    finally:
        turns.release()


async def _any_json(request: Request) -> Any:
    """Browsers' SDKs send JSON as text/plain, which spares them a preflight request."""
    return parse_body(await request.body())


IN_TURN = Depends(_turn, scope="function")
AnyJson = Annotated[Any, Depends(_any_json)]


def described(schema: dict[str, Any]) -> dict[str, Any]:
    """For OpenAPI, the body of a route that takes AnyJson."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
