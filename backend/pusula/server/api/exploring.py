"""Explorations, and the product's figures by day."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import APIRouter, HTTPException, Request

from pusula.actions.exploration.product import Product, stored_product
from pusula.actions.exploration.question import Question
from pusula.actions.exploration.result import Exploration
from pusula.actions.exploration.run import explore
from pusula.errors import NotFoundError
from pusula.server.access import MAY_READ
from pusula.server.shapes import Home

router = APIRouter(tags=["exploring"], dependencies=[MAY_READ])

# Each takes as much memory as an analysis.
AT_ONCE = 2


@contextmanager
def reading_events(request: Request) -> Iterator[None]:
    places = request.app.state.explorations
    if not places.acquire(blocking=False):
        raise HTTPException(429, f"{AT_ONCE} requests are reading the events. Try again shortly.", {"Retry-After": "5"})
    try:
        yield
    finally:
        places.release()


@router.post("/explore")
def explore_now(question: Question, home: Home, request: Request) -> Exploration:
    """Any metrics for some of the users or events. It reads the events while you wait, and stores nothing."""
    with reading_events(request):
        return explore(home, question)


@router.get("/product")
def get_product(home: Home) -> Product:
    """Impressions, click-through, saves and returns by day, for each surface and model."""
    with home.database.read() as connection:
        if (product := stored_product(connection)) is None:
            raise NotFoundError("There are no figures yet. The worker makes them once events are stored.")
    return product
