"""Every experiment, those that need attention first."""

import unicodedata
from collections import Counter
from typing import Any

from fastapi import APIRouter, Response

from pusula.actions.analysis import stored
from pusula.actions.analysis.stored import Attention, Listing
from pusula.methods.definition.lifecycle import Status
from pusula.methods.verdicts.wording import VerdictKind
from pusula.server.dashboard.rendering import View
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.times import utc_now

router = APIRouter()

_NEEDS_DECISION = "needs_decision"
_GROUPS = {
    Attention.DISAGREES: "Offline and online disagree",
    Attention.UNCONFIRMED: "Offline wins not confirmed online",
    Attention.NEEDS_DECISION: "Ready for a decision",
    Attention.DISAGREED: "Disagreed, and since decided",
    Attention.OPEN: "Running or planned",
    Attention.FOLLOWED: "Ended, and followed by an A/B test",
    Attention.DECIDED: "Decided",
}
_COLUMNS = [
    *map(Column, ("key", "title", "owner", "status", "start", "end", "state", "verdict", "out_of_date", "summary")),
    *map(Column, ("advice", "needs_decision", "decision", "shipped", "decided_model", "reason", "decided_at", "error")),
    *map(Column, ("variant", "against")),
    *(
        column
        for side in ("offline", "online")
        for column in (
            Column(f"{side}_metric"),
            Column(f"{side}_lift"),
            Column(f"{side}_lift_ci", format="lifts"),
            Column(f"{side}_outcome"),
        )
    ),
    Column("preference"),
    Column("preference_ci", format="lifts"),
]


@router.get("/")
def overview(view: View, home: Home, q: str = "", verdict: str = "", status: str = "", owner: str = "") -> Response:
    with home.database.read() as connection:
        everything = stored.listings(connection, utc_now())
    words = _plain(q).split()

    def matches(each: Listing) -> bool:
        if owner not in ("", each.owner):
            return False
        if status not in ("", each.status) and not (status == _NEEDS_DECISION and each.needs_decision):
            return False
        text = _plain(" ".join([each.key, each.title or "", each.owner or "", *each.labels.values()])) if words else ""
        return all(word in text for word in words)

    # The counts offer each verdict among the experiments that pass the other filters.
    counted = list(filter(matches, everything))
    found = [each for each in counted if verdict in ("", each.kind)]
    shown, more = view.paged(found[view.offset :])
    counts = Counter(each.kind for each in counted)
    return view.show(
        "overview.html",
        Table("experiments", "Experiments", _COLUMNS, map(_row, found)),
        listings=shown,
        more=more,
        found=len(found),
        total=len(everything),
        counted=len(counted),
        counts=counts,
        disagreements=sum(counts[kind] for kind in VerdictKind if kind.is_disagreement),
        to_decide=sum(each.needs_decision for each in counted),
        groups=_GROUPS,
        asked={"q": q, "verdict": verdict, "status": status, "owner": owner},
        statuses={_NEEDS_DECISION: "Needs a decision"} | {each.value: each.capitalize() for each in Status},
        owners=sorted({each.owner for each in everything if each.owner}),
    )


def _plain(text: str) -> str:
    """Searching for `isik` finds `Işık`."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _row(listing: Listing) -> dict[str, Any]:
    row = vars(listing) | {"needs_decision": listing.needs_decision, "verdict": listing.kind.label}
    if decision := listing.decision:
        row |= {"decision": decision.action, "shipped": decision.variant, "decided_model": decision.model}
        row |= {"reason": decision.reason, "decided_at": decision.at}
    if listing.verdict:
        pair = listing.verdict.pairs[0]
        row |= {"state": listing.verdict.state, "summary": listing.verdict.summary, "advice": listing.verdict.advice}
        row |= {"variant": pair.variant, "against": pair.against}
        for name, side in (("offline", pair.offline), ("online", pair.online)):
            row |= {f"{name}_{field}": value for field, value in (vars(side) if side else {}).items()}
        row |= (
            {"preference": pair.online.diff, "preference_ci": pair.online.diff_ci} if pair.online.is_preference else {}
        )
    return row
