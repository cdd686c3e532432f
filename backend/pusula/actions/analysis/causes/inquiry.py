"""Where the causes get their facts about the pair of variants that decides the verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from pusula.actions.analysis.breakdowns.segments import Attributes
from pusula.actions.analysis.by_query.breakdown import QueryBreakdown
from pusula.actions.analysis.inputs.inputs import fingerprint_of
from pusula.actions.analysis.inputs.opening import ExperimentData
from pusula.actions.analysis.inputs.stored_lists import Items, stored_items
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.actions.analysis.sides.online_data import EventData
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.actions.analysis.sides.query_kind import Queries
from pusula.data.engine.breakdowns.served import HeavyUsers
from pusula.data.engine.sums import population
from pusula.methods.causes.case import ArmPair, Case, Lists, ServedItems, TurnFinding
from pusula.methods.ranking.lists import Floats, Mask, build_pairs
from pusula.methods.stats.moments import pool_phases, total
from pusula.methods.verdicts.pairs import Pair, State
from pusula.methods.verdicts.sides import Evidence, Outcome, Side, decide


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    """The data behind one pair. What several causes read is worked out once, when the first asks for it.

    Wherever there are two of a thing, the offline leader's comes first.
    """

    opened: ExperimentData
    pair: Pair
    offline: OfflineSide | None
    queries: Queries | None
    attributes: Attributes | None
    # The experiment's events or, before a test, the latest traffic.
    events: EventData | None
    # These three are None before a test.
    online: OnlineSide | None = None
    turn: TurnFinding | None = None
    by_query: QueryBreakdown | None = None

    @property
    def has_groups(self) -> bool:
        """Whether each of the two has users of its own."""
        return self.online is not None and self.online.data.has_groups

    @property
    def groups(self) -> EventData | None:
        """The events, if each of the two has users of its own."""
        return self.online.groups if self.online else None

    @property
    def variants(self) -> tuple[str, str]:
        """The offline leader, then its rival."""
        pair = self.pair
        direction = self.offline.evidence.rules.direction if self.offline else 1
        trails = pair.offline is not None and direction * (pair.offline.diff or 0) < 0
        return (pair.against, pair.variant) if trails else (pair.variant, pair.against)

    @property
    def arms(self) -> list[int]:
        """The two variants' numbers in the engine. Before a test, everyone is in one arm."""
        names = self.events.tallied.cohort.window.variants if self.events else []
        return [names.index(variant) for variant in self.variants] if names[1:] else [0]

    @cached_property
    def case(self) -> Case:
        inputs = self.opened.inputs
        spec = inputs.experiment.spec
        offline = self.offline
        leader, rival = self.variants
        is_decided = self.pair.offline is not None and self.pair.offline.outcome in (Outcome.BETTER, Outcome.WORSE)
        values = None
        weights = np.ones(0)
        if offline and {leader, rival} <= set(per_query := offline.evidence.per_query):
            values = np.nan_to_num(per_query[leader]), np.nan_to_num(per_query[rival])
            weights = offline.evidence.pair_weights(leader, rival)
        return Case(
            names=(spec.labels[leader], spec.labels[rival]),
            incumbent=int(spec.names.index(rival) < spec.names.index(leader)),
            lead_in_doubt=is_decided and self.pair.state is not State.AGREE,
            margin=spec.online.margin,
            procedure=self.opened.test.for_causes,
            offline_metric=offline.evidence.rules.metric if offline else None,
            lead=offline.evidence.compare(leader, rival) if offline else Side(),
            values=values,
            weights=weights,
            lists=self._lists(),
            online_metric=spec.online.metric,
            depth=self.events.lists.depth(self.arms) if self.events else None,
        )

    def compared(self, family: Mapping[str, Evidence]) -> dict[str, Side]:
        """The leader against the rival on each metric."""
        return {name: decide(evidence.compare(*self.variants), evidence.rules) for name, evidence in family.items()}

    def added(self, arms: population.Arms) -> ArmPair:
        """The two variants' moments, with the phases added up. Use it for shares that describe each variant."""
        leader, rival = self.variants
        return total(arms[leader]), total(arms[rival])

    def pooled(self, arms: population.Arms) -> ArmPair:
        """The two variants' moments, with the phases weighted alike. Use it to compare the two."""
        leader, rival = self.variants
        return pool_phases(arms[leader], arms[rival])

    @cached_property
    def items(self) -> Items:
        return stored_items(self.opened.workspace, self.opened.inputs.items)

    @cached_property
    def heavy_users(self) -> HeavyUsers | None:
        return HeavyUsers(self.groups.tallied) if self.groups else None

    @cached_property
    def served(self) -> tuple[ServedItems, ServedItems] | None:
        """What each variant showed for the runs' queries."""
        queries = self.queries
        if not (self.groups and self.case.lists and queries and queries.column):
            return None
        leader, rival = map(_served, self.groups.lists.pairs(self.arms, queries.asked, queries.column))
        return leader, rival

    @cached_property
    def clicked_items(self) -> pa.Table | None:
        """Each `item_id` that was clicked, and whether it `is_known` from before the ground truth's end."""
        if not (self.groups and self.case.lists):
            return None
        past = self.opened.past
        clicked = self.groups.lists.clicked_items(self.arms, past.items if past else None)
        return clicked if clicked.num_rows else None

    def share_of_clicks_on(self, marks: Mask) -> ArmPair | None:
        """The clicks on the marked ones of the `clicked_items`, over all clicks."""
        if self.groups is None or self.clicked_items is None:
            return None
        items = self.clicked_items["item_id"].combine_chunks()
        return self.added(self.groups.lists.clicks_on(self.groups.tallied, items, {"marked": marks})["marked"])

    def _lists(self) -> Lists | None:
        offline = self.offline
        leader, rival = self.variants
        if offline is None or offline.metric is None or not {leader, rival} <= set(offline.lists):
            return None
        runs = offline.lists[leader], offline.lists[rival]
        # Reported scores of other variants can add queries that the ground truth lacks.
        if len(offline.queries) != len(runs[0].truth.queries):
            return None
        trained_until = self.opened.inputs.offline.results[leader].details.trained_until
        return Lists(
            metric=offline.metric,
            runs=runs,
            training=offline.training,
            trained_until=trained_until,
            recall=partial(_recall, self.opened, self.variants, offline.evidence.rules.metric),
        )


def _recall(
    opened: ExperimentData, variants: Sequence[str], metric: str, name: object, work_out: Callable[[], Sequence[Floats]]
) -> Sequence[Floats]:
    """The runs stay the same while events come, so what rests on them alone is worked out once."""
    inputs = opened.inputs
    keeper = opened.log.keeper if opened.log else None
    used = [each for each in (inputs.offline.truth, *map(inputs.offline.results.get, variants)) if each]
    if keeper is None or not keeper.is_worth_it(sum(each.rows for each in used)):
        return work_out()
    datasets = [(each.id, each.digest, each.rows, each.details.min_grade) for each in used]
    subject = fingerprint_of(datasets, metric, name)
    rows = keeper.table(subject, None, lambda: pa.table({str(n): each for n, each in enumerate(work_out())}))
    return [column.to_numpy() for column in rows.columns]


def _served(table: pa.Table) -> ServedItems:
    counts = {name: table[name].to_numpy() for name in ("impressions", "clicks", "saves", "position")}
    return ServedItems(**vars(build_pairs(table)), **counts)
