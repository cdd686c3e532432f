"""Another model served, which is a fault. Or the same model served other lists, which is normal unless they lose."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from pusula import phrasing
from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.actions.analysis.sides.online_data import EventData, FactPlan
from pusula.data.engine.sums.facts import Fact
from pusula.data.engine.sums.tallies import FactRatio
from pusula.methods.causes.case import FEWEST_QUERIES, ArmPair, Case, ServedItems
from pusula.methods.causes.findings import (
    HALF,
    CauseFinding,
    Figure,
    Lead,
    Needs,
    share_above,
    strongest,
    two_sided_p,
)
from pusula.methods.ranking.judged import JudgedRun, judge_run
from pusula.methods.ranking.lists import (
    Floats,
    Mask,
    Run,
    build_pairs,
    is_among,
    pair_keys,
    places,
)
from pusula.methods.ranking.metrics import Metric, accuracy
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.procedure import Procedure

# A share of slots is material from here, and is tested against half of it: exploration and sold-out items are normal.
_MATERIAL = 0.2
# For each query, at most this many of the lists shown are scored, and they count as one.
MOST_LISTS = 5


@dataclass(frozen=True, kw_only=True)
class _Serving:
    # For each variant, the impressions that its run does not have. None where too few queries were served.
    outside_runs: list[Moments | None]
    # Impressions that name another model, over those that name any.
    fallback: ArmPair | None
    # For each variant, the commonest other model.
    other_models: list[str | None]
    # Where many slots differ from the runs': some of the lists shown for each query, with positions as ranks.
    lists_shown: list[Run] | None


def _from_other_models(plan: FactPlan) -> FactRatio:
    return plan.lists.from_other_models([variant.model for variant in plan.spec.variants])


def _declare(plan: FactPlan) -> list[Fact]:
    return _from_other_models(plan).facts


def _gather(inquiry: Inquiry) -> _Serving | None:
    if (events := inquiry.groups) is None:
        return None
    models = {arm: events.plan.spec.variants[arm].model or "" for arm in inquiry.arms}
    others = [events.lists.other_models(arm, model) for arm, model in models.items()]
    outside_runs = _outside_runs(inquiry)
    slots_differ = any(each and (each.ratio() or 0) >= _MATERIAL for each in outside_runs)
    fallback = None
    if all(models.values()):
        fallback = inquiry.added(events.tallied.arms_of(_from_other_models(events.plan)))
    return _Serving(
        outside_runs=outside_runs,
        fallback=fallback,
        other_models=[max(counts, key=lambda model: (counts[model], model), default=None) for counts in others],
        lists_shown=_lists_shown(inquiry, events) if slots_differ else None,
    )


def _outside_runs(inquiry: Inquiry) -> list[Moments | None]:
    case = inquiry.case
    if not (case.lists and inquiry.served and case.depth):
        return [None, None]
    both = zip(inquiry.served, case.lists.runs, strict=True)
    found = (_outside_the_run(served, run, case.depth) for served, run in both)
    return [each if each.users >= FEWEST_QUERIES else None for each in found]


def _outside_the_run(served: ServedItems, lists: JudgedRun, depth: int) -> Moments:
    """Impressions that are not in the top of the run, over all impressions, for each query that has a list.

    A product often drops what a user has just clicked, so each click lets the list reach one item deeper.
    """
    run = lists.run
    rank = np.append(run.rank, np.inf)[served.rows_in(run)]
    reach = (
        np.maximum(depth, np.nan_to_num(served.position)) + served.per_query(served.clicks.clip(max=1))[served.query]
    )
    lengths = np.append(np.bincount(run.query, minlength=len(run.queries)), 0)[places(served.queries, run.queries)]
    # Nothing can be said of a slot deeper than the run goes.
    shown = served.impressions * ~(served.position > lengths[served.query])
    total = served.per_query(shown)
    listed = (lengths > 0) & (total > 0)
    return Moments.of(served.per_query(shown * (rank > reach))[listed], total[listed])


def _lists_shown(inquiry: Inquiry, events: EventData) -> list[Run] | None:
    case = inquiry.case
    queries = inquiry.queries
    if not (case.lists and queries and queries.column):
        return None
    depth = case.lists.metric.k or case.depth or 0
    tables = events.lists.first_lists(inquiry.arms, queries.asked, queries.column, depth, MOST_LISTS)
    return [_as_run(table) for table in tables]


def _as_run(table: pa.Table) -> Run:
    return Run(**vars(build_pairs(table)), rank=table["position"].to_numpy(), tied=np.zeros(len(table), np.bool_))


def _judge(case: Case, serving: _Serving | None) -> CauseFinding:
    findings = []
    if serving:
        findings = [finding for arm in (0, 1) if (finding := _other_model(case, serving, arm))]
        if any(serving.outside_runs):
            findings.insert(0, _other_lists(case, serving))
    if not findings:
        raise Needs("impressions that name their model, or that have an item and a position for users in the runs")
    # An overlap is the more telling fact where nothing is wrong.
    return strongest(findings) if any(each.material for each in findings) else replace(findings[0], p=None)


def _other_model(case: Case, serving: _Serving, arm: int) -> CauseFinding | None:
    name = case.names[arm]
    strays = serving.outside_runs[arm]
    if not serving.fallback or serving.fallback[arm].users < FEWEST_QUERIES or serving.fallback[arm].ratio() is None:
        return None
    share, p = share_above(serving.fallback[arm], _MATERIAL / 2)
    other = serving.other_models[arm]
    evidence = f"Every impression in {name}'s variant that names a model names that one."
    if other:
        evidence = f"{phrasing.percent(share)} of {name}'s impressions came from other models, mostly {other}."
    # The right lists under a wholly different name are the same model.
    renamed = share == 1 and strays is not None and (strays.ratio() or 0) < _MATERIAL
    figures = [Figure(f"From {name}", 1 - share), Figure("From other models", share)]
    return CauseFinding(
        evidence=evidence, material=share >= _MATERIAL and not renamed, p=p, figures=figures, unit="share"
    )


def _other_lists(case: Case, serving: _Serving) -> CauseFinding:
    strays = zip(case.names, serving.outside_runs, strict=True)
    known = [(name, 1 - (each.ratio() or 0)) for name, each in strays if each]
    shares = phrasing.listing([f"{phrasing.percent(share)} of the items shown as {name}" for name, share in known])
    overlap = f"{shares} were in the top {case.depth} of the list that was evaluated for that user or query."
    lists = case.lists
    shown = serving.lists_shown
    if lists is None or shown is None or case.values is None or not case.has_lead:
        return CauseFinding(evidence=overlap, material=False, p=None)
    losses = [
        _served_less_run(lists.metric, run, own, case.weights) for run, own in zip(lists.runs, shown, strict=True)
    ]
    if not (losses[0] and losses[1]):
        return CauseFinding(evidence=overlap, material=False, p=None)
    leader, leader_variance = losses[0]
    rival, rival_variance = losses[1]
    steps = case.values[0] - case.values[1]
    weights = case.weights / case.weights.sum()
    lead = float(weights @ steps)
    lead_variance = float(((weights * (steps - lead)) ** 2).sum())
    variance = leader_variance + rival_variance
    left = lead + leader - rival
    q = Procedure(case.procedure.alpha).multiplier(len(steps), len(steps) - 1)
    before, after = (
        Lead(v, (v - q * math.sqrt(s), v + q * math.sqrt(s)))
        for v, s in ((lead, lead_variance), (left, lead_variance + variance))
    )
    share = 1 - left / lead
    scored = (
        f"{case.leader} leads by {phrasing.number(abs(lead), 2)} {case.offline_metric} as evaluated, and "
        f"{'trails by' if left * lead < 0 else 'by'} {phrasing.number(abs(left), 2)} on the lists that were served."
    )
    return CauseFinding(
        evidence=f"{overlap} {scored}",
        material=case.lead_in_doubt and share >= HALF,
        p=two_sided_p(leader - rival, math.sqrt(variance)),
        share_explained=share,
        before=before,
        after=after,
        figures=[Figure("As evaluated", *vars(before).values()), Figure("As served", *vars(after).values())],
    )


def _served_less_run(metric: Metric, judged: JudgedRun, shown: Run, weights: Floats) -> tuple[float, float] | None:
    """The mean over queries of a served list's score less the run's at the same ranks, and its variance.

    `shown` has each query's lists one after another. Otherwise a shorter list, or busier queries, would pass for drift.
    """
    truth = judged.truth
    of_shown = _rows(judged, (places(judged.run.queries, shown.queries) >= 0)[judged.run.query])
    run = of_shown.run
    every_list = judge_run(truth, shown)
    starts_query = np.append(True, shown.query[1:] != shown.query[:-1])[: len(shown)]
    number = np.cumsum(starts_query | np.append(True, shown.rank[1:] <= shown.rank[:-1])[: len(shown)])
    turn = number - np.maximum.accumulate(np.where(starts_query, number, 0))
    query = places(shown.queries, run.queries)[shown.query]
    deepest = int(max(run.rank.max(initial=0), shown.rank.max(initial=0))) + 1
    slot = pair_keys(query, shown.rank, deepest)
    run_slots = pair_keys(run.query, run.rank, deepest)
    totals, lists = np.zeros((2, len(truth.queries)))
    is_in_run = (query >= 0) & is_among(slot, run_slots)
    for each in np.unique(turn[is_in_run & (turn < MOST_LISTS)]):
        rows = np.flatnonzero((turn == each) & is_in_run)
        # An item that is shown twice in one list earns once.
        once = np.zeros(len(shown), np.bool_)
        once[rows[np.unique(shown.keys()[rows], return_index=True)[1]]] = True
        served = _rows(every_list, once)
        evaluated = _rows(of_shown, is_among(run_slots, slot[rows]))
        totals += accuracy(metric, served) - accuracy(metric, evaluated)
        asked = np.unique(served.truth_query[served.run.query])
        lists[asked[asked >= 0]] += 1
    counted = (lists > 0) & (weights > 0)
    if counted.sum() < FEWEST_QUERIES:
        return None
    steps = totals[counted] / lists[counted]
    shares = weights[counted] / weights[counted].sum()
    mean = float(shares @ steps)
    return mean, float(((shares * (steps - mean)) ** 2).sum())


def _rows(judged: JudgedRun, rows: Mask) -> JudgedRun:
    """Some rows, at the ranks and with the grades that they had."""
    run = judged.run
    run = replace(run, query=run.query[rows], item=run.item[rows], rank=run.rank[rows], tied=run.tied[rows])
    stays = rows[judged.row]
    return replace(judged, run=run, row=(np.cumsum(rows) - 1)[judged.row[stays]], grade=judged.grade[stays])


CHECK = Check(
    code="serving_mismatch",
    name="Serving mismatch",
    place=20,
    question="Did the evaluated model serve, and do its served lists keep the lead?",
    next_step="Find what changes the lists (fallbacks, filters, caches). Fix it, or evaluate what is served.",
    caption="What was served, beside what was evaluated.",
    needs_groups=True,
    voids=True,
    flatters_the_leader=True,
    declare=_declare,
    gather=_gather,
    judge=_judge,
)
