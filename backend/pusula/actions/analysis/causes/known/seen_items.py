"""The lead comes from items that the user already knew."""

import numpy as np

from pusula import phrasing
from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.methods.causes.case import Case
from pusula.methods.causes.findings import CauseFinding, Needs
from pusula.methods.causes.rescoring import require_lead, without_rows
from pusula.methods.ranking.lists import Mask, Pairs, build_pairs


def _gather(inquiry: Inquiry) -> Pairs | None:
    """The pairs that were clicked or saved before the ground truth's start."""
    if not (inquiry.events and inquiry.queries and inquiry.queries.are_users):
        return None
    past = inquiry.opened.past
    return build_pairs(past.seen) if past and len(past.seen) else None


def _judge(case: Case, seen: Pairs | None) -> CauseFinding:
    lists = require_lead(case)
    known = [pairs for pairs in (seen, lists.training) if pairs is not None]
    if not known:
        raise Needs("timestamps in the ground truth with clicks or saves from before it, or its training side")

    def is_new(side: Pairs) -> Mask:
        rows = np.concatenate([pairs.rows_in(side) for pairs in known])
        return np.logical_not(np.bincount(rows[rows >= 0], minlength=len(side)))

    kept = [is_new(side) for side in (lists.truth, *(run.run for run in lists.runs))]
    repeats = [
        1 - new[run.run.rank <= (lists.metric.k or 10)].mean() for new, run in zip(kept[1:], lists.runs, strict=True)
    ]
    how = (
        f"without the items that each user had already clicked or saved, which fill {phrasing.percent(repeats[0])} "
        f"of its slots and {phrasing.percent(repeats[1])} of {case.rival}'s"
    )
    return without_rows(case, lists, kept, how, "Without seen items", plausible=bool(repeats[0] > repeats[1]))


CHECK = Check(
    code="seen_items",
    name="Seen items",
    place=60,
    question="Does the lead survive without items that the user had already clicked or saved?",
    next_step="Leave a user's earlier items out of both the lists and the ground truth.",
    flatters_the_leader=True,
    gather=_gather,
    judge=_judge,
)
