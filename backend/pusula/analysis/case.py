"""Gather what the causes need to know about the pair of variants that decides the verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from pusula.agreement.causes.case import Arms, Attribute, Case, Lists, PositionMix, Served, Traffic
from pusula.agreement.causes.drift import MOST_LISTS, slots_differ
from pusula.agreement.pairs import Pair, State
from pusula.agreement.sides import Evidence, Outcome, Side, decide
from pusula.analysis.offline_side import OfflineSide
from pusula.analysis.online_data import EARLY_DAYS, FromEvents
from pusula.analysis.online_side import OnlineSide
from pusula.analysis.opening import Opened
from pusula.analysis.query_kind import Queries
from pusula.analysis.segments import Attributes
from pusula.analysis.stored_lists import Items
from pusula.engine import population
from pusula.engine.past import Past
from pusula.engine.population import Columns
from pusula.engine.positions import reweighted
from pusula.engine.served import HeavyUsers, clicks_here_and_elsewhere, late_and_early
from pusula.engine.tallies import Ratio
from pusula.ranking.catalogue import unseen_share
from pusula.ranking.lists import NO_TIME, Mask, Run, build_pairs, places
from pusula.stats.moments import pool_phases, total
from pusula.stats.procedure import Procedure
from pusula.times import to_micros

_MOST_ATTRIBUTES = 8
# Positions say little unless this share of the actions have one.
_LEAST_PLACED = 0.8


@dataclass(frozen=True)
class CaseBuilder:
    opened: Opened
    attributes: Attributes
    online: OnlineSide
    offline: OfflineSide | None
    items: Items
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
        inputs, offline, pair, events = self.opened.inputs, self.offline, self.pair, self.online.events
        spec, (leader, rival) = inputs.experiment.spec, self.variants
        # Once it has ended an experiment is looked at once, and the checks can use the tighter test.
        procedure = Procedure(spec.alpha, spec.sequential_users if inputs.is_running else None)
        per_query = offline.evidence.per_query if offline else {}
        lists, traffic, heavy_and_light = self._lists(), Traffic(), None
        if events and spec.is_interleaved:
            traffic = self._of_any_design(events)
        elif events:
            heavy = HeavyUsers(events.tallied)
            few, rest = map(self._added, heavy.and_the_rest(self.online.primary_columns))
            traffic, heavy_and_light = self._traffic(events, heavy, lists), (few, rest)
        is_decided = pair.offline is not None and pair.offline.outcome in (Outcome.BETTER, Outcome.WORSE)
        values, weights = None, np.ones(0)
        if offline and {leader, rival} <= set(per_query):
            values = np.nan_to_num(per_query[leader]), np.nan_to_num(per_query[rival])
            weights = offline.evidence.pair_weights(leader, rival)
        case = Case(
            names=(spec.labels[leader], spec.labels[rival]),
            incumbent=int(spec.names.index(rival) < spec.names.index(leader)),
            lead_in_doubt=is_decided and pair.state is not State.AGREE,
            margin=spec.online.margin,
            procedure=procedure,
            offline_metric=offline.evidence.rules.metric if offline else None,
            lead=offline.evidence.compare(leader, rival) if offline else Side(),
            values=values,
            weights=weights,
            lists=lists,
            other_offline=self._compared(offline.peers if offline else {}),
            objectives=self._compared(self.online.objectives(procedure)),
            online_metric=spec.online.metric,
            heavy_and_light=heavy_and_light,
            attributes=self._attributes() if events else {},
            traffic=traffic,
            has_groups=not spec.is_interleaved,
        )
        queries = self.queries
        if not (events and lists and queries and queries.column and slots_differ(case)):
            return case
        depth = lists.metric.k or traffic.depth or 0
        shown, others = map(
            _as_run, events.lists.first_lists(self._arms, queries.asked, queries.column, depth, MOST_LISTS)
        )
        return replace(case, traffic=replace(traffic, lists_shown=(shown, others)))

    @property
    def _arms(self) -> list[int]:
        return [self.opened.inputs.experiment.spec.names.index(variant) for variant in self.variants]

    def _compared(self, family: Mapping[str, Evidence]) -> dict[str, Side]:
        return {name: decide(evidence.compare(*self.variants), evidence.rules) for name, evidence in family.items()}

    def _added(self, arms: population.Arms) -> Arms:
        return total(arms[self.variants[0]]), total(arms[self.variants[1]])

    def _pooled(self, arms: population.Arms) -> Arms:
        return pool_phases(arms[self.variants[0]], arms[self.variants[1]])

    def _position_mix(self, events: FromEvents) -> PositionMix | None:
        primary, tallied, ratio = self.online.primary, events.tallied, events.primary
        metric = self.online.metrics[primary.rules.metric]
        if (
            metric.is_of_lists
            or not metric.is_per_impression
            or metric.closes
            or metric.lower_is_better
            or metric.reads_properties
        ):
            return None
        acted = [
            each
            for each in events.census.acted
            if each.type == metric.numerator.event and ratio.top.scope.has(each.surface)
        ]
        placed = sum(each.events for each in acted if each.has_position)
        if (
            placed < _LEAST_PLACED * sum(each.events for each in acted)
            or not placed
            or not any(each.slots for each in events.census.shown if ratio.top.scope.has(each.surface))
        ):
            return None
        per_user = self._pooled(tallied.population.arms({0: Columns(Ratio(ratio.top).part(tallied.per_user))})[0])
        has_loss = (primary.compare(*self.variants).diff or 0) < 0
        both = self._pooled(reweighted(tallied, events.census, ratio, min(self._arms))) if has_loss else None
        return PositionMix(metric.numerator.event or "", both, per_user)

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

    def _attributes(self) -> dict[str, Attribute]:
        log, named = self.opened.log, self.opened.inputs.experiment.spec.segments
        if self.offline is None or not len(self.offline.queries) or not self.attributes.cover_queries or log is None:
            return {}
        # Of other properties, a user who is not in the experiment has no value.
        names = sorted(log.attribute_names, key=lambda each: each not in named)[:_MOST_ATTRIBUTES]
        names = [name for name in names if self.attributes.has(name)]
        return {name: self.attributes.of_queries(name, self.offline.queries) for name in names}

    def _of_any_design(self, events: FromEvents) -> Traffic:
        traffic, queries, past = Traffic(depth=events.lists.depth(self._arms)), self.queries, self.opened.past
        if self.offline and queries and queries.column == "query_id":
            traffic = replace(traffic, of_queries=queries.traffic(self.offline.queries))
        if past and queries and queries.are_users and len(past.seen):
            traffic = replace(traffic, seen=build_pairs(past.seen))
        return traffic

    def _traffic(self, events: FromEvents, heavy: HeavyUsers, lists: Lists | None) -> Traffic:
        (name, fading), tallied = events.fading, events.tallied
        periods = late_and_early(heavy, fading, EARLY_DAYS)
        traffic = replace(
            self._of_any_design(events),
            late_and_early={days: self._pooled(arms) for days, arms in periods.items()},
            fading_metric=name,
            position_mix=self._position_mix(events),
        )
        if tallied.scope.surfaces:
            here, elsewhere = map(self._pooled, clicks_here_and_elsewhere(tallied))
            traffic = replace(traffic, clicks_here_and_elsewhere=(here, elsewhere))
        models = [self.opened.inputs.experiment.spec.variants[arm].model for arm in self._arms]
        if all(models):
            share = tallied.population.arms({0: Columns(events.from_other_models.part(tallied.per_user))})[0]
            others = (
                events.lists.other_models(arm, model or "") for arm, model in zip(self._arms, models, strict=True)
            )
            leader, rival = (max(counts, key=lambda model: (counts[model], model), default=None) for counts in others)
            traffic = replace(traffic, fallback=self._added(share), other_models=(leader, rival))
        return self._against_lists(traffic, events, lists) if lists else traffic

    def _against_lists(self, traffic: Traffic, events: FromEvents, lists: Lists) -> Traffic:
        queries, past = self.queries, self.opened.past
        if queries and queries.column:
            leader, rival = map(_served, events.lists.pairs(self._arms, queries.asked, queries.column))
            traffic = replace(traffic, served=(leader, rival))

        clicked = events.lists.clicked_items(self._arms, past.items if past else None)
        if not clicked.num_rows:
            return traffic
        items = clicked["item_id"].combine_chunks()
        marks, by_chance = {"absent": places(items, lists.truth.items) < 0}, None
        if past and lists.truth.period:
            marks["new"], by_chance = self._new_items(lists, clicked, past, lists.truth.period[1])
        shares = {
            name: self._added(arms) for name, arms in events.lists.clicks_on(events.tallied, items, marks).items()
        }
        return replace(
            traffic, clicks_on_absent=shares["absent"], clicks_on_new=shares.get("new"), new_by_chance=by_chance
        )

    def _new_items(self, lists: Lists, clicked: pa.Table, past: Past, end: int) -> tuple[Mask, float | None]:
        """A release date decides. Without one, an item is new if nothing on record has it by the ground truth's end.

        Also returns the share of clicks that old items with no record would draw.
        """
        items = clicked["item_id"].combine_chunks()
        records = [side for side in (lists.truth, lists.training) if side]
        is_new = ~clicked["is_known"].to_numpy()
        for side in records:
            is_new &= places(items, side.items) < 0
        if not past.has_items:
            for run, variant in zip(lists.runs, self.variants, strict=True):
                trained_until = self.opened.inputs.offline.results[variant].details.trained_until
                if trained_until and to_micros(trained_until) <= end:
                    is_new &= places(items, run.run.items) < 0
        released = np.append(self.items.released, NO_TIME)[places(items, self.items.ids)]
        is_dated = released != NO_TIME
        shares = (past.unseen_share, *(unseen_share(np.bincount(side.item)) for side in records))
        unseen = min((share for share in shares if share is not None), default=1.0)
        return np.where(is_dated, released > end, is_new), None if is_dated.all() else float(
            unseen * (~is_dated).mean()
        )


def _served(table: pa.Table) -> Served:
    counts = {name: table[name].to_numpy() for name in ("impressions", "clicks", "saves", "position")}
    return Served(**vars(build_pairs(table)), **counts)


def _as_run(table: pa.Table) -> Run:
    return Run(**vars(build_pairs(table)), rank=table["position"].to_numpy(), tied=np.zeros(len(table), np.bool_))
