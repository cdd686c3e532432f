"""Checks that hold the runs and the ground truth against what was really shown and clicked."""

from contextlib import suppress

import numpy as np

from pusula import phrasing
from pusula.agreement.causes.case import Arms, Case, Lists, Served
from pusula.agreement.causes.findings import FEWEST_QUERIES, HALF, Finding, Needs, share_above, strongest, two_lifts
from pusula.agreement.causes.rescoring import judged_only, require_lists
from pusula.ranking.judged import Judged
from pusula.ranking.leakage import trained_past_start
from pusula.ranking.lists import Floats, Ints, is_among, places
from pusula.stats.moments import EARLIER_NUMERATOR, Moments

# A share of slots or clicks is material from here, and is tested against half of it:
# exploration slots, sold-out items and some turnover of the catalogue are normal.
_MATERIAL = 0.2
_FEWEST_CLICKS = 15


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
    what, by_chance = "items released after the ground truth ends", case.traffic.new_by_chance
    if by_chance is not None:
        what = (
            "items of which there is no record until after the ground truth ends, where a long tail "
            f"alone would give about {phrasing.percent(by_chance)}"
        )
    return _clicks_elsewhere(case, case.traffic.clicks_on_new, what, by_chance or 0)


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


def _clicks_elsewhere(case: Case, arms: Arms, what: str, by_chance: float = 0) -> Finding:
    (leader, _), (rival, _) = shares = [share_above(arm, by_chance + _MATERIAL / 2) for arm in arms]
    share, p = max(shares, key=lambda each: each[0])
    evidence = (
        f"{phrasing.percent(rival)} of the clicks with {case.rival}, and {phrasing.percent(leader)} with "
        f"{case.leader}, went to {what}."
    )
    return Finding(
        evidence=evidence,
        material=case.lead_in_doubt and share >= by_chance + _MATERIAL,
        p=None if p is None else min(2 * p, 1),
    )


def _clicks_on_unjudged(case: Case, served: tuple[Served, Served], lists: Lists) -> list[Finding]:
    """Offline, every unjudged item is a miss. If the rival's draw more clicks, they were not equal misses.

    A variant that is slow or badly laid out loses clicks on everything. So the rival's advantage has to be
    larger on its own unjudged items than on items that cannot tell the two models apart.
    """
    truth = lists.truth
    tops = [run.run.keeping(run.run.rank <= (case.traffic.depth or 10)) for run in lists.runs]
    groups: dict[str, list[Moments]] = {"judged items": [], "items that both models list, or neither": []}
    for arm in served:
        graded = is_among(arm.keys_in(truth), truth.keys())
        in_one, in_other = (is_among(arm.keys_in(top), top.keys()) for top in tops)
        asked, own = places(arm.queries, truth.queries) >= 0, in_one != in_other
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
        material = case.lead_in_doubt and gap >= _MATERIAL / 2 and elsewhere <= HALF * gap
        p = None if lifts.p is None else max(lifts.p, lifts.main.p or 0)
        findings.append(Finding(evidence=evidence, material=material, p=p))
    return findings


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
