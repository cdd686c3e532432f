"""The step of an analysis that says where the two sides disagree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pusula import phrasing
from pusula.actions.analysis.by_query.groups import band_rows, class_rows, group_rows
from pusula.actions.analysis.by_query.listing import query_rows
from pusula.actions.analysis.by_query.pairing import Pairing
from pusula.actions.analysis.by_query.predictors import predictor_rows
from pusula.actions.analysis.by_query.traffic import ListTraffic, Traffic, read_traffic
from pusula.actions.analysis.inputs.opening import ExperimentData
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.actions.analysis.sides.query_kind import Queries
from pusula.actions.analysis.sides.rows import metric_rows
from pusula.methods.by_query import wording
from pusula.methods.by_query.result import FEWEST_USERS, ByQuery, GroupRow, QueryRow
from pusula.methods.verdicts.sides import Outcome

# With fewer single queries to draw, the picture has bands of them.
_FEWEST_DRAWN = 10
_NO_RESULT = "There is no result by query"


@dataclass(frozen=True, kw_only=True)
class QueryBreakdown:
    opened: ExperimentData
    online: OnlineSide
    offline: OfflineSide | None
    queries: Queries | None

    @cached_property
    def traffic(self) -> Traffic | None:
        return read_traffic(self.opened, self.online, self.offline, self.queries)

    def pairing(self, variant: str, against: str) -> Pairing | None:
        """Any two variants, if the traffic can be tied to queries."""
        own = (each for each in self._with_control if (each.variant, each.against) == (variant, against))
        return next(own, Pairing(self.traffic, self.offline, variant, against)) if self.traffic else None

    def result(self) -> ByQuery | None:
        traffic = self.traffic
        if traffic is None:
            return None
        pairings = self._with_control
        has_offline = any(each.has_offline for each in pairings)
        groups = group_rows(pairings, self._decided_variants(traffic))
        classes = class_rows(traffic, pairings) if isinstance(traffic, ListTraffic) else []
        queries = query_rows(self.opened, traffic, pairings) if isinstance(traffic, ListTraffic) else []
        # The users' sums give no percentile.
        has_slopes = has_offline and not (traffic.kind == "users" and self.online.primary_columns.ranked)
        lists = traffic.by_code(traffic.cells.totals.lists, range(len(traffic.variants)))
        matched = float(lists[traffic.offline_place >= 0].sum() / max(lists.sum(), 1)) if has_offline else None
        labels = self.opened.inputs.experiment.spec.labels
        summaries = {
            each.variant: wording.summary(
                labels[each.variant],
                traffic.kind,
                traffic.whole.hold,
                groups=[row for row in groups if row.variant == each.variant],
                classes=[row for row in classes if row.variant == each.variant],
                queries=[row for row in queries if row.variant == each.variant],
            )
            or f"{labels[each.variant]} has no offline value for each user."
            for each in pairings
        }
        return ByQuery(
            kind=traffic.kind,
            metric=traffic.whole.rules.metric,
            offline_metric=self.offline.evidence.rules.metric if self.offline and has_offline else None,
            matched=matched,
            summaries=summaries,
            groups=groups,
            classes=classes,
            queries=queries,
            predictors=predictor_rows(self.offline, pairings) if self.offline and has_slopes else [],
            bands=[row for each in pairings if _needs_bands(each, queries) for row in band_rows(each)],
            notes=list(self._notes(traffic, matched, groups)),
        )

    @property
    def common_searches(self) -> set[str] | None:
        """Those that enough users made for them to be named. None where the queries cannot be searches."""
        traffic = self.traffic
        if not isinstance(traffic, ListTraffic) or traffic.kind == "items":
            return None
        users = traffic.by_code(traffic.cells.totals.users, range(len(traffic.variants)))
        return {traffic.codes.names[code] for code in np.flatnonzero(users >= FEWEST_USERS)}

    @property
    def obstacle(self) -> str | None:
        """Why there is no result, and what would give one."""
        if self.traffic:
            return None
        if not self.online.enrolment.entries:
            return f"{_NO_RESULT}, because no user has entered the experiment."
        if self.queries:
            return (
                f"{_NO_RESULT}, because the offline queries cannot be tied to traffic. For searches or items, log "
                "each impression's query_id. For users, use the same user ids in the ground truth and online."
            )
        return (
            f"{_NO_RESULT}. For searches or items, log each impression's query_id. "
            "For a feed, give the experiment runs or scores for each user."
        )

    @cached_property
    def _with_control(self) -> list[Pairing]:
        control, *treatments = self.opened.inputs.experiment.spec.names
        return [Pairing(self.traffic, self.offline, name, control) for name in treatments] if self.traffic else []

    def _decided_variants(self, traffic: Traffic) -> list[str]:
        """Those whose whole difference is clear, on the metric that is counted here and if that adds up."""
        primary = self.online.primary
        if traffic.whole.rules.metric != primary.rules.metric or self.online.primary_columns.ranked:
            return []
        rows = metric_rows(primary, traffic.variants)
        return [row.variant for row in rows if row.outcome in (Outcome.BETTER, Outcome.WORSE)]

    def _notes(self, traffic: Traffic, matched: float | None, groups: Sequence[GroupRow]) -> Iterator[str]:
        labels = self.opened.inputs.experiment.spec.labels
        primary = self.online.primary.rules.metric
        if traffic.whole.rules.metric != primary:
            yield f"{primary} cannot be tied to single lists here, so {traffic.whole.rules.metric} stands in."
        if matched is not None:
            yield f"The ground truth has {phrasing.percent(matched)} of the {wording.traffic_of(traffic.kind)}."
        if lacking := [labels[each.variant] for each in self._with_control if not each.has_offline]:
            yield (
                f"To set {phrasing.listing(lacking)} beside the offline side, "
                "import runs or scores for each query, also for the control."
            )
        for row in groups:
            if row.rates_differ:
                yield (
                    f'Users of {labels[row.variant]} and of the control made the queries in "'
                    f'{wording.GROUP_LABELS[row.group]}" at different rates. So that lift may compare unlike traffic.'
                )
        if traffic.kind != "users":
            yield f"A query that fewer than {FEWEST_USERS} users made is never listed. It still counts in its groups."


def _needs_bands(pairing: Pairing, queries: Sequence[QueryRow]) -> bool:
    drawn = sum(row.variant == pairing.variant and row.offline_diff is not None for row in queries)
    return drawn < _FEWEST_DRAWN and not np.isnan(pairing.difference).all()
