"""Which offline metric predicts the online lift, across the queries of one experiment."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pusula.actions.analysis.by_query.pairing import Pairing
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.methods.by_query.grouping import differences
from pusula.methods.by_query.result import Prediction, Predictor
from pusula.methods.by_query.slopes import FEWEST_DIFFERING, SlopeFit, SlopeRows, fit_slope, judge_slope, query_weights
from pusula.methods.ranking.lists import Floats, Ints, places
from pusula.methods.ranking.metrics import accuracy
from pusula.methods.ranking.names import parse_metric
from pusula.methods.stats.multiplicity import holm
from pusula.methods.verdicts.sides import FEWEST_NONZERO, Hold

_TOO_FEW = f"under {FEWEST_DIFFERING} queries with traffic differ on this metric"
_NO_SLOPE = "the values do not vary, so no slope can be fitted"


def predictor_rows(offline: OfflineSide, pairings: Sequence[Pairing]) -> list[Predictor]:
    """Holm's correction covers all metrics and treatments."""
    whole = pairings[0].traffic.whole
    found = [row for pairing in pairings if pairing.has_offline for row in _slopes(offline, pairing)]
    rows = []
    for row, p in zip(found, holm([row.p for row in found]), strict=True):
        outcome: Prediction = "unclear"
        if row.slope and p is not None and p < whole.rules.procedure.alpha and not whole.hold:
            direction = offline.evidence.rules.direction if row.metric == offline.evidence.rules.metric else 1
            outcome = "predicts" if row.slope * direction * whole.rules.direction > 0 else "opposes"
        rows.append(replace(row, p_adjusted=p, outcome=outcome, note=whole.hold.text if whole.hold else row.note))
    return rows


def _slopes(offline: OfflineSide, pairing: Pairing) -> Iterator[Predictor]:
    traffic = pairing.traffic
    totals = traffic.cells.totals
    chosen = np.flatnonzero(np.isin(totals.arm, pairing.arms) & (traffic.offline_place[totals.code] >= 0))
    rows = _rows(pairing, chosen)
    acting = np.bincount((rows.side > 0).astype(np.intp), totals.nonzero[chosen], 1 + traffic.online.data.has_groups)
    fits: dict[str, SlopeFit] = {}
    untested = {}
    for metric, difference in _differences(offline, pairing):
        known = difference[(pairing.lists > 0) & ~np.isnan(difference)]
        note = None
        if np.count_nonzero(known) < FEWEST_DIFFERING:
            note = _TOO_FEW
        elif acting.min() < FEWEST_NONZERO:
            note = Hold.TOO_LITTLE_DATA.text
        elif np.ptp(known) > 1e-9 and (fit := fit_slope(rows, difference[rows.code])):
            fits[metric] = fit
        else:
            note = _NO_SLOPE
        untested[metric] = Predictor(
            variant=pairing.variant,
            metric=metric,
            queries=len(known),
            slope=None,
            ci=None,
            p=None,
            p_adjusted=None,
            outcome="unclear",
            note=note,
        )
    # Where a query is a user, the clusters by query are already those by user.
    variances = dict.fromkeys(fits, (0.0, 0.0))
    if fits and traffic.kind != "users":
        influences = [(fit.on_numerator, fit.on_denominator) for fit in fits.values()]
        variances = dict(zip(fits, traffic.cells.variances(chosen, influences), strict=True))
    users = traffic.enrolled(pairing.variant, pairing.against)
    for metric, row in untested.items():
        if metric in fits:
            ci, p = judge_slope(fits[metric], *variances[metric], users, traffic.whole.rules.procedure)
            yield replace(row, slope=fits[metric].slope, ci=ci, p=p)
        else:
            yield row


def _rows(pairing: Pairing, chosen: Ints) -> SlopeRows:
    """Each phase weighs the same in both variants, as it does in the verdict."""
    traffic = pairing.traffic
    totals = traffic.cells.totals
    code = totals.code[chosen]
    weight = query_weights(code, totals.users[chosen], totals.nonzero[chosen])
    side = np.zeros(len(chosen))
    if traffic.online.data.has_groups:
        is_treated = totals.arm[chosen] == pairing.arms[1]
        phases = range(traffic.online.tallied.population.phases)
        control, treatment = (
            np.array([traffic.online.enrolment.users(name, phase) for phase in phases])[totals.phase[chosen]]
            for name in (pairing.against, pairing.variant)
        )
        weight = weight * np.where(is_treated, control, treatment) / (control + treatment)
        side = np.where(is_treated, 1.0, -1.0)
    return SlopeRows(
        code=code,
        side=side,
        weight=weight,
        numerator=totals.numerator[chosen],
        denominator=totals.denominator[chosen],
    )


def _differences(offline: OfflineSide, pairing: Pairing) -> Iterator[tuple[str, Floats]]:
    """By code: on the primary offline metric, on the others at its cut-off or as reported, and on DCG."""
    names = (pairing.variant, pairing.against)

    def by_code(values: Sequence[Floats], queries: object) -> Floats:
        difference = differences(*values)
        if queries is not offline.queries:
            difference = np.append(difference, np.nan)[places(offline.queries, queries)]
        return pairing.traffic.of_offline(difference)

    yield offline.evidence.rules.metric, pairing.difference
    for metric, evidence in offline.peers.items():
        if evidence.per_query.keys() >= set(names):
            yield metric, by_code([evidence.per_query[name] for name in names], offline.queries_of[metric])
    if offline.metric and offline.lists.keys() >= set(names):
        dcg = parse_metric(f"DCG@{offline.metric.k or 10}")
        if dcg.name != offline.evidence.rules.metric:
            runs = [offline.lists[name] for name in names]
            yield dcg.name, by_code([accuracy(dcg, run) for run in runs], runs[0].truth.queries)
