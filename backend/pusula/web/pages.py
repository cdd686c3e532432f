"""The pages. They show stored analyses, and compute nothing."""

from collections import Counter
from urllib.parse import quote

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from pusula import phrasing
from pusula.agreement.pairs import State
from pusula.agreement.verdict import Verdict
from pusula.analysis import stored
from pusula.api.access import MAY_READ
from pusula.api.shapes import Home
from pusula.store import experiments
from pusula.store.properties import is_simulated
from pusula.times import utc_now
from pusula.web import charts

router = APIRouter(dependencies=[MAY_READ])

_UNCONFIRMED, _WAITING = "unconfirmed", "waiting"
# Each kind of verdict with its symbol, so that colour is never the only signal.
_KINDS = {
    State.REVERSAL: ("⇄", "Reversal"),
    State.OFFLINE_ONLY: ("≠", "Offline only"),
    State.ONLINE_ONLY: ("≠", "Online only"),
    State.INVALID: ("✕", "Invalid"),
    _UNCONFIRMED: ("?", "Offline win not confirmed"),
    State.INCONCLUSIVE: ("?", "Inconclusive"),
    State.AGREE: ("✓", "Agree"),
    _WAITING: ("…", "Not analysed"),
}


def _kind(verdict: Verdict | None) -> str:
    return _WAITING if verdict is None else _UNCONFIRMED if verdict.offline_win_unconfirmed else verdict.state


_templates = Environment(
    loader=PackageLoader("pusula.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"charts": charts, "kinds": _KINDS, "simulated": False}
_templates.filters |= {
    "kind": _kind,
    "path_part": lambda text: quote(text, safe=""),
    "thousands": "{:,}".format,
    **{f.__name__: f for f in (phrasing.number, phrasing.percent, phrasing.lift, phrasing.lift_interval)},
    **{f.__name__: f for f in (phrasing.p_value, phrasing.moment, phrasing.count)},
}


def render(template: str, status: int = 200, **context: object) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(context), status)


@router.get("/")
def overview(home: Home) -> HTMLResponse:
    with home.database.read() as connection:
        listings, simulated = stored.listings(connection, utc_now()), is_simulated(connection)
    counts = Counter(_kind(listing.verdict) for listing in listings)
    disagreements = sum(counts[state] for state in (State.REVERSAL, State.OFFLINE_ONLY, State.ONLINE_ONLY))
    return render("overview.html", listings=listings, counts=counts, disagreements=disagreements, simulated=simulated)


@router.get("/experiments/{key}")
def experiment_page(key: str, home: Home) -> HTMLResponse:
    with home.database.read() as connection:
        experiment = experiments.get(connection, key)
        return render(
            "experiment.html",
            experiment=experiment,
            state_of_life=experiment.status(utc_now()),
            analysis=stored.find_analysis(connection, key),
            error=stored.analysis_errors(connection).get(key),
            simulated=is_simulated(connection),
        )


@router.get("/track-record")
def track_record_page(home: Home) -> HTMLResponse:
    with home.database.read() as connection:
        record, simulated = stored.find_track_record(connection), is_simulated(connection)
    return render("track_record.html", records=record.records if record else [], simulated=simulated)
