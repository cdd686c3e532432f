"""The rival's items count as misses only because nobody judged them."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pusula import phrasing
from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.methods.causes.case import FEWEST_QUERIES, ArmPair, Case, Lists, ServedItems
from pusula.methods.causes.click_shares import MATERIAL_SHARE, share_of_clicks
from pusula.methods.causes.findings import HALF, CauseFinding, Figure, Needs, corrected, strongest, two_lifts
from pusula.methods.causes.rescoring import dropped_at_random, require_lead, require_lists
from pusula.methods.offline.wording import WAY_ON
from pusula.methods.ranking.judged import JudgedRun
from pusula.methods.ranking.lists import Mask, places
from pusula.methods.ranking.metrics import accuracy
from pusula.methods.stats.moments import EARLIER_NUMERATOR, Moments

_FEWEST_CLICKS = 15


@dataclass(frozen=True)
class _Clicks:
    served: tuple[ServedItems, ServedItems] | None
    # Clicks on items that no row of the ground truth has, over all clicks.
    on_absent: ArmPair | None


def _gather(inquiry: Inquiry) -> _Clicks:
    on_absent = None
    if (lists := inquiry.case.lists) and (clicked := inquiry.clicked_items) is not None:
        on_absent = inquiry.share_of_clicks_on(places(clicked["item_id"].combine_chunks(), lists.truth.items) < 0)
    return _Clicks(served=inquiry.served, on_absent=on_absent)


def _judge(case: Case, clicks: _Clicks) -> CauseFinding:
    lists = require_lists(case)
    findings = []
    if lists.truth.has_rejections:
        with suppress(Needs):
            findings.append(_judged_only(case))
    if clicks.served:
        findings += _clicks_on_unjudged(case, clicks.served, lists)
    if clicks.on_absent and min(arm.users for arm in clicks.on_absent) >= FEWEST_QUERIES:
        shares = [arm.ratio() or 0 for arm in clicks.on_absent]
        absent = share_of_clicks(case, clicks.on_absent, "items that the ground truth has for nobody")
        findings.append(replace(absent, material=absent.material and shares[1] > 2 * shares[0]))
    if not findings:
        raise Needs("a ground truth that lists items that are not relevant, or clicks that name an item")
    return strongest(findings)


def _judged_only(case: Case) -> CauseFinding:
    lists = require_lead(case)
    depth = lists.metric.depth
    unjudged = [
        1 - _slots(run, run.grade >= 0, depth) / max(np.minimum(run.lengths, depth).sum(), 1) for run in lists.runs
    ]
    how = (
        f"on judged items only; {phrasing.percent(unjudged[0])} of its items are unjudged, and "
        f"{phrasing.percent(unjudged[1])} of {case.rival}'s"
    )
    # A better model has more judged items just by having more hits. Its misses show who was judged more.
    misses = [_slots(run, (run.grade >= 0) & ~run.hit, depth) for run in lists.runs]
    leader, rival = (accuracy(lists.metric, run.condensed) for run in lists.runs)
    return corrected(
        case,
        leader,
        rival,
        how,
        label="Judged items only",
        at_random=dropped_at_random(
            lists, [np.ones(len(lists.truth), np.bool_), *(_is_judged(run) for run in lists.runs)]
        ),
        plausible=misses[0] > 1.25 * misses[1] or leader.mean() < rival.mean(),
    )


def _is_judged(run: JudgedRun) -> Mask:
    kept = np.zeros(len(run.run), np.bool_)
    kept[run.row[run.grade >= 0]] = True
    return kept


def _slots(run: JudgedRun, rows: Mask, depth: float) -> int:
    return int((rows & (run.rank <= depth)).sum())


def _clicks_on_unjudged(case: Case, served: tuple[ServedItems, ServedItems], lists: Lists) -> list[CauseFinding]:
    """Offline, every unjudged item is a miss. If the rival's draw more clicks, they were not equal misses.

    A variant that is slow or badly laid out loses clicks on everything. So the rival's advantage has to be
    larger on its own unjudged items than on items that cannot tell the two models apart.
    """
    truth = lists.truth
    tops = [np.append(run.run.rank <= (case.depth or 10), False) for run in lists.runs]
    groups: dict[str, list[Moments]] = {"judged items": [], "items that both models list, or neither": []}
    for arm in served:
        graded = arm.rows_in(truth) >= 0
        in_one, in_other = (top[arm.rows_in(run.run)] for top, run in zip(tops, lists.runs, strict=True))
        asked = places(arm.queries, truth.queries) >= 0
        own = in_one != in_other
        for moments, (rows, others) in zip(groups.values(), ((~graded, graded), (~graded & own, ~own)), strict=True):
            totals = (
                arm.per_query(column * kept)[asked]
                for kept in (rows, others)
                for column in (arm.clicks, arm.impressions)
            )
            moments.append(Moments.of(*totals))

    findings = []
    for name, (leader, rival) in groups.items():
        lifts = two_lifts(leader, rival, case.procedure)
        if lifts is None or min(arm.users * arm.mean[EARLIER_NUMERATOR] for arm in (leader, rival)) < _FEWEST_CLICKS:
            continue
        gap, elsewhere = lifts.logs
        evidence = (
            f"Items with no grade, which count as misses offline, were clicked {phrasing.percent(lifts.main.value)} "
            f"of the time with {case.rival} and {phrasing.percent(lifts.main.control_value)} with {case.leader}; "
            f"on {name}, it was {phrasing.percent(lifts.other.value)} "
            f"and {phrasing.percent(lifts.other.control_value)}."
        )
        material = case.lead_in_doubt and gap >= MATERIAL_SHARE / 2 and elsewhere <= HALF * gap
        p = None if lifts.p is None else max(lifts.p, lifts.main.p or 0)
        rates = (lifts.main.value, lifts.main.control_value, lifts.other.value, lifts.other.control_value)
        labels = (f"{kind}, {model}" for kind in ("No grade", "Others") for model in (case.rival, case.leader))
        figures = [Figure(label, rate or 0) for label, rate in zip(labels, rates, strict=True)]
        findings.append(CauseFinding(evidence=evidence, material=material, p=p, figures=figures, unit="share"))
    return findings


CHECK = Check(
    code="unjudged_items",
    name="Unjudged items",
    place=150,
    question="Does the lead survive on judged items only? Are users clicking what the ground truth lacks?",
    next_step=f"{WAY_ON} Or build a ground truth from clicks.",
    caption="Judged items, beside unjudged ones.",
    follows_from_flattery=True,
    gather=_gather,
    judge=_judge,
)
