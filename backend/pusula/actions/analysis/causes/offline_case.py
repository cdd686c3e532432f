"""What the causes know of a pair without comparing two groups of users: its runs, and the traffic as a whole."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pusula.actions.analysis.breakdowns.segments import Attributes
from pusula.actions.analysis.inputs.opening import Opened
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.actions.analysis.sides.online_data import FromEvents
from pusula.actions.analysis.sides.query_kind import Queries
from pusula.methods.causes.case import Attribute, Case, Lists, Traffic
from pusula.methods.ranking.lists import build_pairs
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.pairs import Pair, State
from pusula.methods.verdicts.sides import Evidence, Outcome, Side, decide

_MOST_ATTRIBUTES = 8


@dataclass(frozen=True)
class OfflineCase:
    opened: Opened
    attributes: Attributes | None
    events: FromEvents | None
    offline: OfflineSide | None
    pair: Pair
    queries: Queries | None

    @property
    def variants(self) -> tuple[str, str]:
        """The offline leader, then its rival."""
        pair = self.pair
        direction = self.offline.evidence.rules.direction if self.offline else 1
        trails = pair.offline is not None and direction * (pair.offline.diff or 0) < 0
        return (pair.against, pair.variant) if trails else (pair.variant, pair.against)

    def case(self) -> Case:
        inputs, offline, pair = self.opened.inputs, self.offline, self.pair
        spec, (leader, rival) = inputs.experiment.spec, self.variants
        is_decided = pair.offline is not None and pair.offline.outcome in (Outcome.BETTER, Outcome.WORSE)
        values, weights = None, np.ones(0)
        if offline and {leader, rival} <= set(per_query := offline.evidence.per_query):
            values = np.nan_to_num(per_query[leader]), np.nan_to_num(per_query[rival])
            weights = offline.evidence.pair_weights(leader, rival)
        return Case(
            names=(spec.labels[leader], spec.labels[rival]),
            incumbent=int(spec.names.index(rival) < spec.names.index(leader)),
            lead_in_doubt=is_decided and pair.state is not State.AGREE,
            margin=spec.online.margin,
            # Once it has ended an experiment is looked at once, and the checks can use the tighter test.
            procedure=Procedure(spec.alpha, spec.sequential_users if inputs.is_running else None),
            offline_metric=offline.evidence.rules.metric if offline else None,
            lead=offline.evidence.compare(leader, rival) if offline else Side(),
            values=values,
            weights=weights,
            lists=self._lists(),
            other_offline=self._compared(offline.peers if offline else {}),
            objectives={},
            online_metric=spec.online.metric,
            heavy_and_light=None,
            attributes=self._attributes(self.attributes) if self.events and self.attributes else {},
            traffic=self._whole_traffic(self.events) if self.events else Traffic(),
            has_groups=False,
        )

    @property
    def _arms(self) -> list[int]:
        """Before a test, everyone is in one arm."""
        names = self.events.tallied.cohort.window.variants if self.events else []
        return [names.index(variant) for variant in self.variants] if names[1:] else [0]

    def _compared(self, family: Mapping[str, Evidence]) -> dict[str, Side]:
        return {name: decide(evidence.compare(*self.variants), evidence.rules) for name, evidence in family.items()}

    def _lists(self) -> Lists | None:
        offline, (leader, rival) = self.offline, self.variants
        if offline is None or offline.metric is None or not {leader, rival} <= set(offline.lists):
            return None
        trained_until = self.opened.inputs.offline.results[leader].details.trained_until
        runs = offline.lists[leader], offline.lists[rival]
        # Reported scores of other variants can add queries that the ground truth lacks.
        return (
            Lists(offline.metric, runs, offline.training, trained_until)
            if len(offline.queries) == len(runs[0].truth.queries)
            else None
        )

    def _attributes(self, known: Attributes) -> dict[str, Attribute]:
        log, named = self.opened.log, self.opened.inputs.experiment.spec.segments
        if self.offline is None or not len(self.offline.queries) or not known.cover_queries or log is None:
            return {}
        # Of other properties, a user who is not in the experiment has no value.
        names = sorted(log.attribute_names, key=lambda each: each not in named)[:_MOST_ATTRIBUTES]
        names = [name for name in names if known.has(name)]
        return {name: known.of_queries(name, self.offline.queries) for name in names}

    def _whole_traffic(self, events: FromEvents) -> Traffic:
        traffic, queries, past = Traffic(depth=events.lists.depth(self._arms)), self.queries, self.opened.past
        if self.offline and queries and queries.column == "query_id":
            traffic = replace(traffic, of_queries=queries.traffic(self.offline.queries))
        if past and queries and queries.are_users and len(past.seen):
            traffic = replace(traffic, seen=build_pairs(past.seen))
        return traffic
