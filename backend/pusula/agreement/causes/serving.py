"""Checks that hold the runs and the ground truth against what was really shown and clicked."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from pusula import phrasing
from pusula.agreement.causes.case import Arms, Case, Lists, Served
from pusula.agreement.causes.findings import FEWEST_QUERIES, Finding, Needs, share_above, strongest
from pusula.agreement.causes.rescoring import judged_only, require_lists
from pusula.ranking.judged import Judged
from pusula.ranking.leakage import trained_past_start
from pusula.ranking.lists import Floats, Ints, Mask, places
from pusula.stats.difference import Difference
from pusula.stats.moments import Moments
from pusula.stats.two_sample import compare_arms

# A share of slots or clicks is material from here, and is tested against half of it:
# exploration slots, sold-out items and some turnover of the catalogue are normal.
_MATERIAL = 0.2


def leakage(case: Case) -> Finding:
    lists = require_lists(case)
    if lists.truth.period is None or lists.trained_until is None:
        raise Needs("timestamps in the ground truth, and --trained-until on the leader's run")
    check = trained_past_start(lists.truth, case.leader, lists.trained_until)
    leaked = check.status == "found"
    return Finding(
        evidence=f"{case.leader} was {check.message[0].lower()}{check.message[1:]}",
        material=leaked,
        p=0.0 if leaked else None,
    )


def serving_mismatch(case: Case) -> Finding:
    traffic, findings = case.traffic, []
    for arm, name in enumerate(case.names):
        strays = None
        if case.lists and traffic.served and traffic.depth:
            strays = _outside_the_run(traffic.served[arm], case.lists.runs[arm], traffic.depth)
        if strays and strays.users >= FEWEST_QUERIES:
            share, p = share_above(strays, _MATERIAL / 2)
            evidence = (
                f"{phrasing.percent(1 - share)} of the items shown as {name} were in the top {traffic.depth} "
                "of the list that was evaluated for that user or query"
            )
            evidence += f"; others came from {traffic.other_models[arm]}." if traffic.other_models[arm] else "."
            findings.append(Finding(evidence=evidence, material=share >= _MATERIAL, p=p))
        if traffic.fallback and traffic.fallback[arm].ratio() is not None:
            share, p = share_above(traffic.fallback[arm], _MATERIAL / 2)
            other = traffic.other_models[arm]
            evidence = f"Every impression in {name}'s variant that names a model names that one."
            if other:
                evidence = f"{phrasing.percent(share)} of {name}'s impressions came from other models, mostly {other}."
            # The right lists under a wholly different name are the same model.
            renamed = share == 1 and strays is not None and (strays.ratio() or 0) < _MATERIAL and strays.users > 0
            findings.append(Finding(evidence=evidence, material=share >= _MATERIAL and not renamed, p=p))
    if not findings:
        raise Needs("impressions that name their model, or that have an item and a position for users in the runs")
    return strongest(findings)


def stale_truth(case: Case) -> Finding:
    require_lists(case)
    if case.traffic.clicks_on_new is None:
        raise Needs("timestamps in the ground truth, and clicks that name an item")
    return _clicks_elsewhere(case, case.traffic.clicks_on_new, "items that appeared after the ground truth ends")


def unjudged_items(case: Case) -> Finding:
    lists, traffic, findings = require_lists(case), case.traffic, []
    if lists.truth.has_rejections:
        with suppress(Needs):
            findings.append(judged_only(case))
    if traffic.served:
        findings += _clicks_on_unjudged(case, traffic.served, lists)
    if traffic.clicks_on_absent:
        shares = [arm.ratio() or 0 for arm in traffic.clicks_on_absent]
        absent = _clicks_elsewhere(case, traffic.clicks_on_absent, "items that the ground truth has for nobody")
        findings.append(
            Finding(evidence=absent.evidence, material=absent.material and shares[1] > 2 * shares[0], p=absent.p)
        )
    if not findings:
        raise Needs("a ground truth that lists items that are not relevant, or clicks that name an item")
    return strongest(findings)


def _clicks_elsewhere(case: Case, arms: Arms, what: str) -> Finding:
    (leader, _), (rival, _) = shares = [share_above(arm, _MATERIAL / 2) for arm in arms]
    share, p = max(shares, key=lambda each: each[0])
    evidence = (
        f"{phrasing.percent(rival)} of the clicks with {case.rival}, and {phrasing.percent(leader)} with "
        f"{case.leader}, went to {what}."
    )
    return Finding(
        evidence=evidence, material=case.lead_in_doubt and share >= _MATERIAL, p=None if p is None else min(2 * p, 1)
    )


def _clicks_on_unjudged(case: Case, served: tuple[Served, Served], lists: Lists) -> list[Finding]:
    """Offline, every unjudged item is a miss. If the rival's draw more clicks, they were not equal misses."""
    truth = lists.truth

    def rivals_advantage(rows: Sequence[Mask]) -> Difference | None:
        arms = []
        for arm, kept in zip(served, rows, strict=True):
            asked = places(arm.queries, truth.queries) >= 0
            arms.append(
                Moments.of(arm.per_query(arm.clicks * kept)[asked], arm.per_query(arm.impressions * kept)[asked])
            )
        has_enough = min(arm.nonzero for arm in arms) >= FEWEST_QUERIES
        return compare_arms(arms[0], arms[1], case.procedure, cuped=False) if has_enough else None

    graded = [np.isin(arm.keys_in(truth), truth.keys()) for arm in served]
    gap = rivals_advantage([~rows for rows in graded])
    if gap is None or gap.lift is None or gap.lift <= -1:
        return []
    # An advantage that also shows on judged items, and on items that both models list, has some other
    # source, such as speed or layout.
    others = [run.run.keeping(run.run.rank <= (case.traffic.depth or 10)) for run in reversed(lists.runs)]
    shared = [np.isin(arm.keys_in(other), other.keys()) for arm, other in zip(served, others, strict=True)]
    elsewhere = [each.lift or 0 for each in map(rivals_advantage, (graded, shared)) if each]
    is_general = bool(elsewhere) and min(elsewhere) > math.sqrt(1 + gap.lift) - 1
    evidence = (
        f"Items with no grade for that user or query were clicked {phrasing.percent(gap.value)} of the time with "
        f"{case.rival}, and {phrasing.percent(gap.control_value)} with {case.leader}; "
        "offline all of them count as misses."
    )
    return [
        Finding(
            evidence=evidence, material=case.lead_in_doubt and gap.lift >= _MATERIAL / 2 and not is_general, p=gap.p
        )
    ]


def _outside_the_run(served: Served, lists: Judged, depth: int) -> Moments:
    """Impressions that are not in the top of the run, over all impressions, for each query that has a list.

    A product often drops what a user has just clicked, so each click lets the list reach one item deeper.
    """
    run = lists.run
    rank = _ranks(served.keys_in(run), run.keys(), run.rank.astype(np.float64))
    reach = (
        np.maximum(depth, np.nan_to_num(served.position)) + served.per_query(served.clicks.clip(max=1))[served.query]
    )
    lengths = np.append(np.bincount(run.query, minlength=len(run.queries)), 0)[places(served.queries, run.queries)]
    # Nothing can be said of a slot deeper than the run goes.
    shown = served.impressions * ~(served.position > lengths[served.query])
    total = served.per_query(shown)
    listed = (lengths > 0) & (total > 0)
    return Moments.of(served.per_query(shown * (rank > reach))[listed], total[listed])


def _ranks(wanted: Ints, keys: Ints, ranks: Floats) -> Floats:
    order = np.argsort(keys)
    row = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
    return np.where(keys[row] == wanted, ranks[row], np.inf)
