"""Users click items that are newer than the ground truth."""

from dataclasses import dataclass

import numpy as np

from pusula import phrasing
from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.methods.causes.case import FEWEST_QUERIES, ArmPair, Case
from pusula.methods.causes.click_shares import share_of_clicks
from pusula.methods.causes.findings import CauseFinding, Needs
from pusula.methods.causes.rescoring import require_lists
from pusula.methods.ranking.catalogue import unseen_share
from pusula.methods.ranking.lists import NO_TIME, places
from pusula.times import to_micros


@dataclass(frozen=True)
class _NewClicks:
    # Clicks on new items, over all clicks.
    shares: ArmPair
    # The share of clicks that old items with no record would draw. None where every item has a release date.
    by_chance: float | None


def _gather(inquiry: Inquiry) -> _NewClicks | None:
    """A release date decides. Without one, an item is new if nothing on record has it by the ground truth's end."""
    lists = inquiry.case.lists
    past = inquiry.opened.past
    if not (lists and lists.truth.period and past) or (clicked := inquiry.clicked_items) is None:
        return None
    end = lists.truth.period[1]
    items = clicked["item_id"].combine_chunks()
    records = [side for side in (lists.truth, lists.training) if side]
    is_new = ~clicked["is_known"].to_numpy()
    for side in records:
        is_new &= places(items, side.items) < 0
    if not past.has_items:
        for run, variant in zip(lists.runs, inquiry.variants, strict=True):
            trained_until = inquiry.opened.inputs.offline.results[variant].details.trained_until
            if trained_until and to_micros(trained_until) <= end:
                is_new &= places(items, run.run.items) < 0
    released = np.append(inquiry.items.released, NO_TIME)[places(items, inquiry.items.ids)]
    is_dated = released != NO_TIME
    estimates = (past.unseen_share, *(unseen_share(np.bincount(side.item)) for side in records))
    unseen = min((share for share in estimates if share is not None), default=1.0)
    by_chance = None if is_dated.all() else float(unseen * (~is_dated).mean())
    shares = inquiry.share_of_clicks_on(np.where(is_dated, released > end, is_new))
    return _NewClicks(shares=shares, by_chance=by_chance) if shares else None


def _judge(case: Case, clicks: _NewClicks | None) -> CauseFinding:
    require_lists(case)
    if clicks is None or min(arm.users for arm in clicks.shares) < FEWEST_QUERIES:
        raise Needs(f"timestamps in the ground truth, and {FEWEST_QUERIES} users in each variant who clicked an item")
    what = "items released after the ground truth ends"
    by_chance = clicks.by_chance
    if by_chance is not None:
        what = (
            "items of which there is no record until after the ground truth ends, where a long tail "
            f"alone would give about {phrasing.percent(by_chance)}"
        )
    return share_of_clicks(case, clicks.shares, what, by_chance or 0)


CHECK = Check(
    code="stale_truth",
    name="Stale ground truth",
    place=70,
    question="Do clicks go to items newer than the ground truth?",
    next_step="Make a newer ground truth, and score both models on it.",
    caption="The share of clicks on new items.",
    needs_groups=True,
    flatters_the_leader=True,
    gather=_gather,
    judge=_judge,
)
