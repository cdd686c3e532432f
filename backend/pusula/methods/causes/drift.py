"""`serving_mismatch`. Another model served is a fault. Other lists from the same model are normal, unless they lose."""

import math
from dataclasses import replace

import numpy as np

from pusula import phrasing
from pusula.methods.causes.case import FEWEST_QUERIES, Case
from pusula.methods.causes.findings import HALF, Figure, Finding, Lead, Needs, share_above, strongest, two_sided_p
from pusula.methods.ranking.judged import Judged, judge_run
from pusula.methods.ranking.lists import Floats, Ints, Mask, Run, is_among, pair_keys, places
from pusula.methods.ranking.metrics import Metric, accuracy
from pusula.methods.stats.procedure import Procedure

# A share of slots is material from here, and is tested against half of it: exploration and sold-out items are normal.
_MATERIAL = 0.2
# For each query, at most this many of the lists shown are scored, and they count as one.
MOST_LISTS = 5


def slots_differ(case: Case) -> bool:
    """Whether `serving_mismatch` needs the lists themselves."""
    return any(each and (each.ratio() or 0) >= _MATERIAL for each in case.outside_runs)


def serving_mismatch(case: Case) -> Finding:
    findings = [finding for arm in (0, 1) if (finding := _other_model(case, arm))]
    if any(case.outside_runs):
        findings.insert(0, _other_lists(case))
    if not findings:
        raise Needs("impressions that name their model, or that have an item and a position for users in the runs")
    # An overlap is the more telling fact where nothing is wrong.
    return strongest(findings) if any(each.material for each in findings) else replace(findings[0], p=None)


def _other_model(case: Case, arm: int) -> Finding | None:
    traffic, name, strays = case.traffic, case.names[arm], case.outside_runs[arm]
    if not traffic.fallback or traffic.fallback[arm].users < FEWEST_QUERIES or traffic.fallback[arm].ratio() is None:
        return None
    (share, p), other = share_above(traffic.fallback[arm], _MATERIAL / 2), traffic.other_models[arm]
    evidence = f"Every impression in {name}'s variant that names a model names that one."
    if other:
        evidence = f"{phrasing.percent(share)} of {name}'s impressions came from other models, mostly {other}."
    # The right lists under a wholly different name are the same model.
    renamed = share == 1 and strays is not None and (strays.ratio() or 0) < _MATERIAL
    figures = [Figure(f"From {name}", 1 - share), Figure("From other models", share)]
    return Finding(evidence=evidence, material=share >= _MATERIAL and not renamed, p=p, figures=figures, unit="share")


def _other_lists(case: Case) -> Finding:
    known = [(name, 1 - (each.ratio() or 0)) for name, each in zip(case.names, case.outside_runs, strict=True) if each]
    shares = phrasing.listing([f"{phrasing.percent(share)} of the items shown as {name}" for name, share in known])
    overlap = f"{shares} were in the top {case.traffic.depth} of the list that was evaluated for that user or query."
    lists, shown = case.lists, case.traffic.lists_shown
    if lists is None or shown is None or case.values is None or not case.has_lead:
        return Finding(evidence=overlap, material=False, p=None)
    losses = [
        _served_less_run(lists.metric, run, own, case.weights) for run, own in zip(lists.runs, shown, strict=True)
    ]
    if not (losses[0] and losses[1]):
        return Finding(evidence=overlap, material=False, p=None)
    (leader, leader_variance), (rival, rival_variance) = losses[0], losses[1]
    steps, weights = case.values[0] - case.values[1], case.weights / case.weights.sum()
    lead = float(weights @ steps)
    lead_variance, variance = float(((weights * (steps - lead)) ** 2).sum()), leader_variance + rival_variance
    left, q = lead + leader - rival, Procedure(case.procedure.alpha).multiplier(len(steps), len(steps) - 1)
    before, after = (
        Lead(v, (v - q * math.sqrt(s), v + q * math.sqrt(s)))
        for v, s in ((lead, lead_variance), (left, lead_variance + variance))
    )
    share = 1 - left / lead
    scored = (
        f"{case.leader} leads by {phrasing.number(abs(lead), 2)} {case.offline_metric} as evaluated, and "
        f"{'trails by' if left * lead < 0 else 'by'} {phrasing.number(abs(left), 2)} on the lists that were served."
    )
    return Finding(
        evidence=f"{overlap} {scored}",
        material=case.lead_in_doubt and share >= HALF,
        p=two_sided_p(leader - rival, math.sqrt(variance)),
        share_explained=share,
        before=before,
        after=after,
        figures=[Figure("As evaluated", *vars(before).values()), Figure("As served", *vars(after).values())],
    )


def _served_less_run(metric: Metric, judged: Judged, shown: Run, weights: Floats) -> tuple[float, float] | None:
    """The mean over queries of a served list's score less the run's at the same ranks, and its variance.

    `shown` has each query's lists one after another. Otherwise a shorter list, or busier queries, would pass for drift.
    """
    truth, run = judged.truth, judged.run
    starts_query = np.append(True, shown.query[1:] != shown.query[:-1])[: len(shown)]
    number = np.cumsum(starts_query | np.append(True, shown.rank[1:] <= shown.rank[:-1])[: len(shown)])
    turn = number - np.maximum.accumulate(np.where(starts_query, number, 0))
    query, deepest = (
        places(shown.queries, run.queries)[shown.query],
        int(max(run.rank.max(), shown.rank.max(initial=0))) + 1,
    )
    slot, run_slots = pair_keys(query, shown.rank, deepest), pair_keys(run.query, run.rank, deepest)
    totals, lists = np.zeros((2, len(truth.queries)))
    for each in range(MOST_LISTS):
        rows = np.flatnonzero((turn == each) & (query >= 0) & is_among(slot, run_slots))
        # An item that is shown twice in one list earns once.
        once = np.sort(rows[np.unique(shown.keys()[rows], return_index=True)[1]])
        served, evaluated = _rows(shown, once), _rows(run, is_among(run_slots, slot[rows]))
        totals += accuracy(metric, judge_run(truth, served)) - accuracy(metric, judge_run(truth, evaluated))
        asked = np.unique(places(shown.queries, truth.queries)[served.query])
        lists[asked[asked >= 0]] += 1
    counted = (lists > 0) & (weights > 0)
    if counted.sum() < FEWEST_QUERIES:
        return None
    steps, shares = totals[counted] / lists[counted], weights[counted] / weights[counted].sum()
    mean = float(shares @ steps)
    return mean, float(((shares * (steps - mean)) ** 2).sum())


def _rows(run: Run, rows: Ints | Mask) -> Run:
    """Some rows, at the ranks that they had."""
    return replace(run, query=run.query[rows], item=run.item[rows], rank=run.rank[rows], tied=run.tied[rows])
