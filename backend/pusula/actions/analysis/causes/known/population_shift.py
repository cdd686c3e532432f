"""The ground truth's users or queries are not like the traffic."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pusula import phrasing
from pusula.actions.analysis.breakdowns.segments import Attribute
from pusula.actions.analysis.causes.check import Check
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.methods.causes.case import FEWEST_QUERIES, UNKNOWN, Case
from pusula.methods.causes.findings import CauseFinding, Figure, Needs, corrected, strongest
from pusula.methods.ranking.lists import Floats

# A segment with fewer offline queries cannot stand for its share of the traffic.
_FEWEST_IN_SEGMENT = 5
_LIKE_TRAFFIC = "Weighted like the traffic"
_MOST_ATTRIBUTES = 8


@dataclass(frozen=True)
class _Audience:
    attributes: Mapping[str, Attribute]
    # For each offline query that is not a user, the lists shown for it.
    lists_shown: Floats | None


def _gather(inquiry: Inquiry) -> _Audience:
    queries = inquiry.queries
    if inquiry.events is None or inquiry.offline is None:
        return _Audience(attributes={}, lists_shown=None)
    lists_shown = queries.traffic(inquiry.offline.queries) if queries and queries.column == "query_id" else None
    return _Audience(attributes=_attributes(inquiry, inquiry.offline.queries), lists_shown=lists_shown)


def _attributes(inquiry: Inquiry, queries: pa.Array) -> dict[str, Attribute]:
    known = inquiry.attributes
    log = inquiry.opened.log
    if known is None or log is None or not len(queries) or not known.cover_queries:
        return {}
    segments = inquiry.opened.inputs.experiment.spec.segments
    # Of other properties, a user who is not in the experiment has no value.
    names = sorted(log.attribute_names, key=lambda name: name not in segments)[:_MOST_ATTRIBUTES]
    return {name: known.of_queries(name, queries) for name in names if known.has(name)}


def _judge(case: Case, audience: _Audience) -> CauseFinding:
    if not case.has_lead or case.values is None:
        raise Needs("an offline lead with values for each query")
    findings = []
    if (lists := audience.lists_shown) is not None and np.count_nonzero(lists) >= FEWEST_QUERIES:
        findings.append(_by_query_traffic(case, case.values, lists))
    for name, attribute in audience.attributes.items():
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
                CauseFinding(evidence=evidence, material=case.lead_in_doubt, p=0.0, figures=figures, unit="share")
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
        raise Needs("attributes for the ground truth's users, or impressions with its query_id")
    return strongest(findings)


def _by_query_traffic(case: Case, values: tuple[Floats, Floats], lists: Floats) -> CauseFinding:
    if np.array_equal(case.weights, lists):
        return CauseFinding(
            evidence="The offline queries are already weighted by their traffic.", material=False, p=None
        )
    busiest = int(np.searchsorted(np.sort(lists)[::-1].cumsum(), 0.8 * lists.sum())) + 1
    how = f"with queries weighted by their traffic, 80% of which is for {busiest:,} of the {len(lists):,}"
    return corrected(case, *values, how, lists / np.maximum(case.weights, 1), label=_LIKE_TRAFFIC)


CHECK = Check(
    code="population_shift",
    name="Population shift",
    place=30,
    question="Does the lead survive weighting the ground truth's users or queries like the traffic?",
    next_step="Weight the offline queries by their traffic, or serve the model only where it leads.",
    caption="The ground truth, beside the traffic.",
    gather=_gather,
    judge=_judge,
)
