"""Settle an offline comparison with a sample of labels. The labels themselves come as an upload."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from pusula.actions.judging import asking, drawing, guide, result
from pusula.methods.judging.scale import Guide
from pusula.server.access import MAY_ADMINISTER, MAY_READ, Writer
from pusula.server.dependencies import READS_EVENTS, Home

router = APIRouter(prefix="/judge", tags=["judging"])


@router.post("/draw")
def draw_pairs(request: drawing.DrawRequest, home: Home, caller: Writer, _: None = READS_EVENTS) -> drawing.Round:
    """Draw the unjudged pairs that matter most. Raters then get them on the judging page."""
    return drawing.draw(home, request, caller.name)


@router.get(
    "/rounds/{round_id}/sheet",
    dependencies=[MAY_READ],
    response_class=Response,
    responses={200: {"content": {"text/csv": {}}}},
)
def get_sheet(round_id: int, home: Home) -> Response:
    """A draw's pairs as a CSV file with an empty grade. Filled in, it is an upload of labels."""
    headers = {"Content-Disposition": f'attachment; filename="round-{round_id}.csv"'}
    return Response(drawing.stored_sheet(home, round_id), media_type="text/csv", headers=headers)


@router.get("/result", dependencies=[MAY_READ])
def get_judging_result(home: Home, request: Annotated[result.ResultRequest, Query()]) -> result.JudgingResult:
    """Each run against the first, as if their lists were labelled in full. Repeat `runs` for each."""
    return result.judging_result(home, request)


@router.post("/guide")
def set_guide(request: guide.GuideRequest, home: Home, caller: Writer) -> Guide:
    """Set the guideline or the scale that raters are given."""
    return guide.set_guide(home, request, caller.name)


@router.post("/ask", dependencies=[MAY_ADMINISTER])
def ask_model(request: asking.AskRequest, home: Home) -> asking.AskReport:
    """Get labels from a language model while you wait. It is for admins, since this server calls the address."""
    return asking.ask(home, request)
