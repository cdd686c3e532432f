"""Explorations, and the product's figures by day."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import APIRouter, HTTPException, Request

from pusula.api.access import MAY_READ
from pusula.api.shapes import Home
from pusula.errors import NotFoundError
from pusula.exploration.product import Product, stored_product
from pusula.exploration.question import Question
from pusula.exploration.result import Exploration
from pusula.exploration.run import explore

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
