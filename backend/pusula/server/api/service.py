"""What a supervisor or a monitor asks."""

import logging
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from sqlalchemy.exc import SQLAlchemyError

from pusula.data.store import workers
from pusula.server import monitoring
from pusula.server.access import MAY_READ
from pusula.server.dependencies import ERRORS, Home
from pusula.times import utc_now

router = APIRouter(tags=["service"])
log = logging.getLogger("pusula.web")


@dataclass(frozen=True)
class Readiness:
    ready: bool
    database: Literal["ok", "unavailable"]
    worker: Literal["ok", "absent", "unknown"]


@router.get("/healthz")
def healthz() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz", responses={**ERRORS, "503": {"model": Readiness, "description": "Not ready."}})
def readyz(
    home: Home,
    response: Response,
    worker: Annotated[bool, Query(description="With false, a missing worker is reported but is no fault.")] = True,
) -> Readiness:
    """200 if the database answers and a worker is alive, and otherwise 503."""
    try:
        with home.database.read() as connection:
            is_alive = workers.presence(connection, utc_now()).alive > 0
        readiness = Readiness(is_alive or not worker, "ok", "ok" if is_alive else "absent")
    except SQLAlchemyError as error:
        log.error("The database does not answer: %s", getattr(error, "orig", error))
        readiness = Readiness(False, "unavailable", "unknown")
    response.status_code = 200 if readiness.ready else 503
    return readiness


@router.get(
    "/metrics",
    dependencies=[MAY_READ],
    response_class=Response,
    responses={**ERRORS, 200: {"content": {"text/plain": {}}}},
)
def prometheus_metrics(home: Home) -> Response:
    """The state of the jobs and this server's requests, in Prometheus's text format."""
    return Response(monitoring.exposition(home, utc_now()), media_type=CONTENT_TYPE_PLAIN_0_0_4)
