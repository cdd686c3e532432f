"""Scoring the two runs again without some of their rows."""

import hashlib
from dataclasses import replace

import numpy as np

from pusula.methods.causes.case import Case, Lists
from pusula.methods.causes.findings import CauseFinding, Needs, corrected
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.lists import Floats, Mask, is_among
from pusula.methods.ranking.metrics import accuracy

_DRAWS = 3
# Raise it whenever the scoring here changes, since its results are kept.
_RULES = 1


def require_lists(case: Case) -> Lists:
    if case.lists is None:
        raise Needs("a ground truth and a run for both variants")
    return case.lists


def require_lead(case: Case) -> Lists:
    lists = require_lists(case)
    if not case.has_lead:
        raise Needs("an offline lead to explain")
    return lists


def without_rows(case: Case, lists: Lists, kept: list[Mask], how: str, label: str, *, plausible: bool) -> CauseFinding:
    """Compare the lead with what is left of it on the rows that are `kept`, of the ground truth and of each run."""
    leader, rival, counted = lists.recall(_name("kept", kept), lambda: _scored(lists, kept))
    control = dropped_at_random(lists, kept)
    return corrected(case, leader, rival, how, counted, label=label, plausible=plausible, at_random=control)


def dropped_at_random(lists: Lists, kept: list[Mask]) -> tuple[Floats, Floats, Floats]:
    """As `_scored`, with as many relevant and other items dropped, but at random and from both runs alike."""
    leader, rival, counted = lists.recall(_name("at random", kept), lambda: _scored_at_random(lists, kept))
    return leader, rival, counted


def _name(scoring: str, kept: list[Mask]) -> object:
    return scoring, _RULES, [hashlib.sha256(np.packbits(mask).tobytes()).hexdigest() for mask in kept]


def _scored_at_random(lists: Lists, kept: list[Mask]) -> tuple[Floats, Floats, Floats]:
    truth = lists.truth
    rng = np.random.default_rng(0)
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


def _scored(lists: Lists, kept: list[Mask]) -> tuple[Floats, Floats, Floats]:
    """Both runs' values on the rows that are `kept`, and 0 as the weight of a query left with nothing to find."""
    whole = lists.truth
    rows = kept[0]
    columns = {name: getattr(whole, name)[rows] for name in ("query", "item", "grade", "timestamp")}
    truth = replace(whole, **columns)
    runs = (judge_run(truth, run.run.keeping(keep)) for run, keep in zip(lists.runs, kept[1:], strict=True))
    leader, rival = (accuracy(lists.metric, run) for run in runs)
    counted: Floats = ((truth.relevant_counts > 0) | (whole.relevant_counts == 0)).astype(np.float64)
    return leader, rival, counted
