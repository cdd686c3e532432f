"""Explorations, and the product's figures by day."""

from fastapi import APIRouter

from pusula.actions.analysis.result import Analysis
from pusula.actions.exploration.notebook import AsOfRequest, UserTotals, past_analysis, user_totals
from pusula.actions.exploration.product import Product, stored_product
from pusula.actions.exploration.question import Question
from pusula.actions.exploration.result import Exploration
from pusula.actions.exploration.run import explore
from pusula.errors import NotFoundError
from pusula.server.access import MAY_READ
from pusula.server.dependencies import READS_EVENTS, Home

router = APIRouter(tags=["exploring"], dependencies=[MAY_READ])


@router.post("/explore", dependencies=[READS_EVENTS])
def explore_now(question: Question, home: Home) -> Exploration:
    """Any metrics for some of the users or events. It reads the events while you wait, and stores nothing."""
    return explore(home, question)


@router.post("/experiments/{key}/analysis", dependencies=[READS_EVENTS])
def analyse_as_of(key: str, request: AsOfRequest, home: Home) -> Analysis:
    """The analysis of the events before a time. It is computed while you wait, and stores nothing."""
    return past_analysis(home, key, request)


@router.post("/experiments/{key}/users", dependencies=[READS_EVENTS])
def read_user_totals(key: str, request: AsOfRequest, home: Home) -> UserTotals:
    """Each user's totals of the registered metrics. It reads the events while you wait, and stores nothing."""
    return user_totals(home, key, request)


@router.get("/product")
def get_product(home: Home) -> Product:
    """Impressions, click-through, saves and returns by day, for each surface and model."""
    with home.database.read() as connection:
        if (product := stored_product(connection)) is None:
            raise NotFoundError("There are no figures yet. The worker makes them once events are stored.")
    return product
