"""The lead comes from popular items."""

import numpy as np

from pusula import phrasing
from pusula.actions.analysis.causes.check import Check, no_facts
from pusula.methods.causes.case import Case
from pusula.methods.causes.findings import CauseFinding, Needs, corrected, strongest
from pusula.methods.causes.rescoring import require_lead, without_rows
from pusula.methods.ranking.catalogue import build_catalogue
from pusula.methods.ranking.lists import places
from pusula.methods.ranking.metrics import accuracy


def _judge(case: Case, facts: None) -> CauseFinding:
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
            findings.append(without_rows(case, lists, kept, how, "Without popular items", plausible=leans))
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


CHECK = Check(
    code="popularity_bias",
    name="Popularity bias",
    place=40,
    question="Does the lead survive on less popular items?",
    next_step="Score on the long tail as well, or on a ground truth from randomised exposure.",
    flatters_the_leader=True,
    gather=no_facts,
    judge=_judge,
)
