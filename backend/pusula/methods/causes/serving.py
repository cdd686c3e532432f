"""Checks that hold the runs and the ground truth against what was really shown and clicked."""

from contextlib import suppress
from dataclasses import replace

from pusula import phrasing
from pusula.methods.causes.case import FEWEST_QUERIES, Arms, Case, Lists, Served
from pusula.methods.causes.findings import HALF, Figure, Finding, Needs, share_above, strongest, two_lifts
from pusula.methods.causes.rescoring import judged_only, require_lists
from pusula.methods.ranking.leakage import trained_past_start
from pusula.methods.ranking.lists import is_among, places
from pusula.methods.stats.moments import EARLIER_NUMERATOR, Moments
from pusula.times import DAY, to_micros

# A share of clicks is material from here, and is tested against half of it: some turnover of the catalogue is normal.
_MATERIAL = 0.2
_FEWEST_CLICKS = 15


def leakage(case: Case) -> Finding:
    lists = require_lists(case)
    if lists.truth.period is None or lists.trained_until is None:
        raise Needs("timestamps in the ground truth, and --trained-until on the leader's run")
    check = trained_past_start(lists.truth, case.leader, lists.trained_until)
    leaked = check.status == "found"
    start, end, trained = (time / DAY for time in (*lists.truth.period, to_micros(lists.trained_until)))
    overlap = (
        f" Its training reaches {trained - start:.3g} days into a ground truth of {end - start:.3g} days."
        if leaked and trained < end
        else ""
    )
    return Finding(
        evidence=f"{case.leader} was {check.message[0].lower()}{check.message[1:]}{overlap}",
        figures=[Figure("Training ends", trained - start), Figure("Ground truth ends", end - start)],
        unit="days",
        material=leaked,
        p=0.0 if leaked else None,
    )


def stale_truth(case: Case) -> Finding:
    require_lists(case)
    if case.traffic.clicks_on_new is None or min(arm.users for arm in case.traffic.clicks_on_new) < FEWEST_QUERIES:
        raise Needs(f"timestamps in the ground truth, and {FEWEST_QUERIES} users in each variant who clicked an item")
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
    if traffic.clicks_on_absent and min(arm.users for arm in traffic.clicks_on_absent) >= FEWEST_QUERIES:
        shares = [arm.ratio() or 0 for arm in traffic.clicks_on_absent]
        absent = _clicks_elsewhere(case, traffic.clicks_on_absent, "items that the ground truth has for nobody")
        findings.append(replace(absent, material=absent.material and shares[1] > 2 * shares[0]))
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
        figures=[
            Figure(f"With {case.rival}", rival),
            Figure(f"With {case.leader}", leader),
            *([Figure("A long tail alone", by_chance)] if by_chance else []),
        ],
        unit="share",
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
        rates = (lifts.main.value, lifts.main.control_value, lifts.other.value, lifts.other.control_value)
        labels = (f"{kind}, {model}" for kind in ("No grade", "Others") for model in (case.rival, case.leader))
        figures = [Figure(label, rate or 0) for label, rate in zip(labels, rates, strict=True)]
        findings.append(Finding(evidence=evidence, material=material, p=p, figures=figures, unit="share"))
    return findings
