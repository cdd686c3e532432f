"""Checks that score the two runs again with one thing corrected."""

from dataclasses import replace

import numpy as np

from pusula import phrasing
from pusula.methods.causes.case import FEWEST_QUERIES, UNKNOWN, Case, Lists
from pusula.methods.causes.findings import Figure, Finding, Needs, corrected, strongest
from pusula.methods.ranking.catalogue import build_catalogue
from pusula.methods.ranking.judged import Judged, judge_run
from pusula.methods.ranking.lists import Floats, Mask, Pairs, is_among, places
from pusula.methods.ranking.metrics import Metric, accuracy
from pusula.methods.stats.difference import Reason
from pusula.methods.verdicts.sides import Outcome

# A segment with fewer offline queries cannot stand for its share of the traffic.
_FEWEST_IN_SEGMENT = 5
_DRAWS = 3
_LIKE_TRAFFIC = "Weighted like the traffic"


def require_lists(case: Case) -> Lists:
    if case.lists is None:
        raise Needs("a ground truth and a run for both variants (pusula import truth, pusula import run)")
    return case.lists


def require_lead(case: Case) -> Lists:
    lists = require_lists(case)
    if not case.has_lead:
        raise Needs("an offline lead to explain")
    return lists


def population_shift(case: Case) -> Finding:
    if not case.has_lead or case.values is None:
        raise Needs("an offline lead with values for each query")
    findings = []
    if (lists := case.traffic.of_queries) is not None and np.count_nonzero(lists) >= FEWEST_QUERIES:
        findings.append(_by_query_traffic(case, case.values, lists))
    for name, attribute in case.attributes.items():
        values, group, sizes = np.unique(attribute.of_queries, return_inverse=True, return_counts=True)
        users = sum(attribute.traffic.values())
        if values.tolist() == [UNKNOWN] or not users:
            continue
        traffic = np.array([attribute.traffic.get(value, 0) / users for value in values])
        traffic[sizes < _FEWEST_IN_SEGMENT] = 0
        if (uncovered := 1 - traffic.sum()) >= 0.5:
            evidence = (
                f"{phrasing.percent(uncovered)} of the experiment's users have a {name} that the ground truth "
                "hardly has, so the offline lead says little about them."
            )
            figures = [Figure("Like the ground truth's", 1 - uncovered), Figure("Hardly in it", uncovered)]
            findings.append(
                Finding(evidence=evidence, material=case.lead_in_doubt, p=0.0, figures=figures, unit="share")
            )
            continue
        truth = np.maximum(np.bincount(group, case.weights) / case.weights.sum(), 1e-12)
        most = int(np.argmax(traffic - truth))
        how = (
            f"with its users weighted like the traffic, where {name} = {values[most]} is "
            f"{phrasing.percent(traffic[most])} of users and not {phrasing.percent(truth[most])}"
        )
        findings.append(corrected(case, *case.values, how, (traffic / truth)[group], label=_LIKE_TRAFFIC))
    if not findings:
        raise Needs("attributes for the ground truth's users (pusula import users), or impressions with its query_id")
    return strongest(findings)


def _by_query_traffic(case: Case, values: tuple[Floats, Floats], lists: Floats) -> Finding:
    if np.array_equal(case.weights, lists):
        return Finding(evidence="The offline queries are already weighted by their traffic.", material=False, p=None)
    busiest = int(np.searchsorted(np.sort(lists)[::-1].cumsum(), 0.8 * lists.sum())) + 1
    how = f"with queries weighted by their traffic, 80% of which is for {busiest:,} of the {len(lists):,}"
    return corrected(case, *values, how, lists / np.maximum(case.weights, 1), label=_LIKE_TRAFFIC)


def popularity_bias(case: Case) -> Finding:
    lists = require_lead(case)
    catalogue = build_catalogue(lists.truth, lists.training)
    descending = np.sort(catalogue.audience)[::-1]
    listed = [catalogue.audience_of(run.run.items)[run.top(lists.metric.k or 10)[1]] for run in lists.runs]
    if not all(map(len, listed)):
        raise Needs("lists for the ground truth's queries")
    # Popularity can flatter only the model that leans on it more.
    leans = bool(listed[0].mean() > listed[1].mean())

    findings = []
    half_of_all = int(np.searchsorted(descending.cumsum(), descending.sum() / 2))
    for least in {descending[len(descending) // 10], descending[half_of_all]}:
        if not (head := int((descending > least).sum())):
            continue
        how = (
            f"outside the {phrasing.count(head, 'most popular item')}, which fill "
            f"{phrasing.percent((listed[0] > least).mean())} of its slots and "
            f"{phrasing.percent((listed[1] > least).mean())} of {case.rival}'s"
        )
        sides = (lists.truth, *(run.run for run in lists.runs))
        kept = [catalogue.audience_of(side.items)[side.item] <= least for side in sides]
        try:
            findings.append(_without(case, lists, kept, how, "Without popular items", plausible=leans))
        except Needs:
            continue

    rarity = 1 / np.maximum(catalogue.audience_of(lists.truth.items), 1)
    rarity /= rarity[lists.truth.item[lists.truth.is_relevant(lists.truth.grade)]].mean()
    leader, rival = (accuracy(lists.metric, r, rarity[places(r.run.items, lists.truth.items)]) for r in lists.runs)
    findings.append(
        corrected(
            case,
            leader,
            rival,
            "when a hit counts for less the more popular its item is",
            label="Popularity discounted",
            plausible=leans,
        )
    )
    return strongest(findings)


def judged_only(case: Case) -> Finding:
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
        at_random=_at_random(lists, [np.ones(len(lists.truth), np.bool_), *(_is_judged(run) for run in lists.runs)]),
        plausible=misses[0] > 1.25 * misses[1] or leader.mean() < rival.mean(),
    )


def cutoff_mismatch(case: Case) -> Finding:
    lists, depth = require_lead(case), case.traffic.depth
    if depth is None:
        raise Needs("impressions with a position or a request id")
    if lists.metric.measure.cutoff == "never":
        raise Needs("an offline metric that has a cut-off")
    if depth == lists.metric.k:
        return Finding(
            evidence=f"A typical list showed {depth} items, the depth that was scored.", material=False, p=None
        )
    shown = Metric(lists.metric.measure, depth, lists.metric.settings)
    leader, rival = (accuracy(shown, run) for run in lists.runs)
    return corrected(
        case, leader, rival, f"in the top {depth}, which is what a typical list showed", label="At the depth shown"
    )


def seen_items(case: Case) -> Finding:
    lists = require_lead(case)
    known = [pairs for pairs in (case.traffic.seen, lists.training) if pairs is not None]
    if not known:
        raise Needs("timestamps in the ground truth with clicks or saves from before it, or its training side")

    def is_new(side: Pairs) -> Mask:
        return ~is_among(side.keys(), np.concatenate([pairs.keys_in(side) for pairs in known]))

    kept = [is_new(side) for side in (lists.truth, *(run.run for run in lists.runs))]
    repeats = [
        1 - new[run.run.rank <= (lists.metric.k or 10)].mean() for new, run in zip(kept[1:], lists.runs, strict=True)
    ]
    how = (
        f"without the items that each user had already clicked or saved, which fill {phrasing.percent(repeats[0])} "
        f"of its slots and {phrasing.percent(repeats[1])} of {case.rival}'s"
    )
    return _without(case, lists, kept, how, "Without seen items", plausible=bool(repeats[0] > repeats[1]))


def metric_conflict(case: Case) -> Finding:
    compared = {name: side for name, side in case.other_offline.items() if side.lift is not None}
    if not compared:
        raise Needs("ranked lists, or reported scores on a second metric")
    findings = []
    for name, side in compared.items():
        if (side.diff or 0) < 0:
            is_fact = side.reason is Reason.MEANS_ONLY or side.is_unanimous
            evidence = (
                f"{case.leader} leads on {case.offline_metric} ({phrasing.lift(case.lead.lift)}), but trails "
                f"{case.rival} on {name} "
                f"({phrasing.lift(side.lift)}{', as reported' if side.reason is Reason.MEANS_ONLY else ''})."
            )
            material = case.lead_in_doubt and side.outcome is not Outcome.FLAT and abs(side.lift or 0) >= case.margin
            figures = [
                Figure(n or "", each.lift or 0, each.lift_ci)
                for n, each in ((case.offline_metric, case.lead), (name, side))
            ]
            p = 0.0 if is_fact else side.p
            findings.append(Finding(evidence=evidence, material=material, p=p, figures=figures, unit="lift"))
        else:
            evidence = f"{case.leader} does not trail on {phrasing.some(compared)} either."
            findings.append(Finding(evidence=evidence, material=False, p=None))
    return strongest(findings)


def _without(case: Case, lists: Lists, kept: list[Mask], how: str, label: str, *, plausible: bool) -> Finding:
    """`kept` marks rows of the ground truth and of each run."""
    leader, rival, counted = _scored(lists, kept)
    control = _at_random(lists, kept)
    return corrected(case, leader, rival, how, counted, label=label, plausible=plausible, at_random=control)


def _at_random(lists: Lists, kept: list[Mask]) -> tuple[Floats, Floats, Floats]:
    """As `_scored`, with as many relevant and other items dropped, but at random and from both runs alike."""
    truth, rng = lists.truth, np.random.default_rng(0)
    is_relevant = truth.is_relevant(truth.grade)
    hits = [run.row[run.hit] for run in lists.runs]
    misses = np.concatenate([np.delete(keep, own) for keep, own in zip(kept[1:], hits, strict=True)])
    share_of_hits, share_of_misses = (each.mean() if len(each) else 1.0 for each in (kept[0][is_relevant], misses))
    sums = np.zeros((3, len(truth.queries)))
    for _ in range(_DRAWS):
        in_truth = ~is_relevant | (rng.random(len(truth)) < share_of_hits)
        masks = [in_truth]
        for run, own in zip(lists.runs, hits, strict=True):
            masks.append(rng.random(len(run.run)) < share_of_misses)
            masks[-1][own] = is_among(run.run.keys_in(truth)[own], truth.keys()[in_truth])
        leader, rival, counted = _scored(lists, masks)
        sums += leader * counted, rival * counted, counted
    return sums[0] / np.maximum(sums[2], 1), sums[1] / np.maximum(sums[2], 1), sums[2] / _DRAWS


def _is_judged(run: Judged) -> Mask:
    kept = np.zeros(len(run.run), np.bool_)
    kept[run.row[run.grade >= 0]] = True
    return kept


def _scored(lists: Lists, kept: list[Mask]) -> tuple[Floats, Floats, Floats]:
    """Both runs' values on the rows that are `kept`, and 0 as the weight of a query left with nothing to find."""
    whole, rows = lists.truth, kept[0]
    columns = {name: getattr(whole, name)[rows] for name in ("query", "item", "grade", "timestamp")}
    truth = replace(whole, **columns)
    runs = (judge_run(truth, run.run.keeping(keep)) for run, keep in zip(lists.runs, kept[1:], strict=True))
    leader, rival = (accuracy(lists.metric, run) for run in runs)
    counted: Floats = ((truth.relevant_counts > 0) | (whole.relevant_counts == 0)).astype(np.float64)
    return leader, rival, counted


def _slots(run: Judged, rows: Mask, depth: float) -> int:
    return int((rows & (run.rank <= depth)).sum())
