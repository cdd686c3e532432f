"""The page on which raters grade pairs. It is the only one that the role `rater` can open."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import PlainTextResponse

from pusula.actions.judging import rating
from pusula.data.guides import guide_of
from pusula.data.store import draws
from pusula.errors import InputError
from pusula.methods.definition.fields import Name
from pusula.methods.judging.results import Card
from pusula.server.access import Judge
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.rendering import View, address, render, see
from pusula.server.dependencies import Home
from pusula.server.headers import PAGE_POLICY
from pusula.server.refusals import status_of

router = APIRouter(prefix="/judge")

_Truth = Annotated[Name, Form()]
_Pair = Annotated[str, Form(pattern=r"^\w{0,40}$")]
# An address with no password, whose origin is safe to put in a header.
_PICTURE = re.compile(r"(https?://[a-z0-9.-]+(?::\d{1,5})?)(?:[/?]|$)|(data:)image/", re.IGNORECASE)
_MOST_ORIGINS = 40


@router.get("")
def judging_page(view: View, home: Home, caller: Judge, truth: str = "") -> Response:
    with home.database.read() as connection:
        truths = draws.open_truths(connection)
        with_work = (each for each in truths if draws.counts_for(connection, each, caller.name)[1])
        truth = truth if truth in truths else next(with_work, truths[0] if truths else "")
    if not truth:
        return view.show("rating.html", truth=None)
    page = view.show("rating.html", truths=truths, **_dealt(home, truth, caller.name, []))
    origins = _origins(rating.open_cards(home, truth).values())
    page.headers["Content-Security-Policy"] = f"{PAGE_POLICY}; img-src 'self' {' '.join(origins)}".strip()
    return page


@router.post("/next")
def next_pairs(
    request: Request, home: Home, caller: Judge, truth: _Truth, in_hand: Annotated[str, Form(max_length=9000)] = ""
) -> Response:
    """For the page's script, which keeps a few pairs ready."""
    return render(request, "rating_cards.html", **_dealt(home, truth, caller.name, re.findall(r"\w+", in_hand)))


@router.post("")
def answer(
    request: Request,
    home: Home,
    caller: Judge,
    truth: _Truth,
    pair: _Pair = "",
    grade: Annotated[str, Form()] = "",
    do: Annotated[Literal["grade", "skip", "undo", "unskip"], Form()] = "grade",
) -> Response:
    """The script sends the same forms, and gets no page back."""
    is_scripted = "x-csrf-token" in request.headers
    try:
        if do == "grade":
            rating.give_grade(home, truth, caller.name, pair, typed.number(grade))
        elif do == "skip":
            rating.skip(home, truth, caller.name, pair)
        elif do == "undo":
            rating.undo(home, truth, caller.name, pair)
        else:
            rating.forget_skips(home, truth, caller.name)
    except InputError as error:
        if is_scripted:
            return PlainTextResponse(str(error), status_of(error))
        raise
    return Response(status_code=204) if is_scripted else see(address("/judge", truth=truth))


def _dealt(home: Home, truth: str, rater: str, in_hand: list[str]) -> dict[str, Any]:
    guide = guide_of(home, truth)
    cards, progress = rating.deal(home, truth, rater, in_hand)
    is_whole = all(each.value in range(10) for each in guide.scale)
    return {
        "truth": truth,
        "guide": guide,
        "keys": [f"{each.value:g}" for each in guide.scale] if is_whole else list("0123456789x"),
        "cards": cards,
        "pictures": {each.pair: each.image_url for each in cards if _PICTURE.match(each.image_url or "")},
        "progress": progress,
    }


def _origins(cards: Iterable[Card]) -> list[str]:
    """Where the items' pictures are. No other page loads anything from another site."""
    found = (_PICTURE.match(each.image_url or "") for each in cards)
    origins = sorted({(each[1] or each[2]).lower() for each in found if each})
    return origins if len(origins) <= _MOST_ORIGINS else ["https:", "data:"]
