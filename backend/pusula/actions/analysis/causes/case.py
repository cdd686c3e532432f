"""Gather what the causes need to know about the pair of variants that decides the verdict."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from pusula.actions.analysis.causes.offline_case import OfflineCase
from pusula.actions.analysis.inputs.stored_lists import Items
from pusula.actions.analysis.sides.online_data import EARLY_DAYS, FromEvents
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.data.engine.breakdowns.positions import reweighted
from pusula.data.engine.breakdowns.served import HeavyUsers, clicks_here_and_elsewhere, late_and_early
from pusula.data.engine.sums import population
from pusula.data.engine.sums.population import Columns
from pusula.data.engine.sums.tallies import Ratio
from pusula.data.engine.users.past import Past
from pusula.methods.causes.case import Arms, Case, Lists, PositionMix, Served, Traffic
from pusula.methods.causes.drift import MOST_LISTS, slots_differ
from pusula.methods.ranking.catalogue import unseen_share
from pusula.methods.ranking.lists import NO_TIME, Mask, Run, build_pairs, places
from pusula.methods.stats.moments import pool_phases, total
from pusula.times import to_micros

# Positions say little unless this share of the actions have one.
_LEAST_PLACED = 0.8


@dataclass(frozen=True)
class GroupsCase(OfflineCase):
    """In an A/B test, where each variant has users of its own."""

    online: OnlineSide
    items: Items

    def case(self) -> Case:
        case, events, queries = super().case(), self.events, self.queries
        case = replace(case, objectives=self._compared(self.online.objectives(case.procedure)), has_groups=True)
        if events is None:
            return case
        heavy, lists = HeavyUsers(events.tallied), case.lists
        few, rest = map(self._added, heavy.and_the_rest(self.online.primary_columns))
        case = replace(case, heavy_and_light=(few, rest), traffic=self._traffic(case, events, heavy))
        if not (lists and queries and queries.column and slots_differ(case)):
            return case
        depth = lists.metric.k or case.traffic.depth or 0
        shown, others = map(
            _as_run, events.lists.first_lists(self._arms, queries.asked, queries.column, depth, MOST_LISTS)
        )
        return replace(case, traffic=replace(case.traffic, lists_shown=(shown, others)))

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

    def _traffic(self, case: Case, events: FromEvents, heavy: HeavyUsers) -> Traffic:
        (name, fading), tallied = events.fading, events.tallied
        periods = late_and_early(heavy, fading, EARLY_DAYS)
        traffic = replace(
            case.traffic,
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
        return self._against_lists(traffic, events, case.lists) if case.lists else traffic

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
