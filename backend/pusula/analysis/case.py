"""Gather what the causes need to know about the pair of variants that decides the verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from pusula.agreement.causes.case import Arms, Attribute, Case, Lists, Served, Traffic
from pusula.agreement.pairs import Pair, State
from pusula.agreement.sides import Evidence, Outcome, Side, decide
from pusula.analysis.inputs import Inputs
from pusula.analysis.offline_side import OfflineSide
from pusula.analysis.online_side import OnlineSide
from pusula.analysis.segments import attribute_of
from pusula.analysis.stored_lists import Items
from pusula.engine import population, segments
from pusula.engine.served import Serving
from pusula.engine.timeline import Steps
from pusula.experiments.metrics import BUILT_IN
from pusula.ranking.lists import NO_TIME, build_pairs, encode, places
from pusula.stats.moments import pool_phases, total
from pusula.stats.procedure import Procedure
from pusula.store.datasets import split_reference
from pusula.times import to_micros

_EARLY_DAYS = (2, 6)
_MOST_ATTRIBUTES = 8
_FEWEST_ROWS = 100


@dataclass(frozen=True)
class Gathering:
    steps: Steps
    # The attributes that segments have already measured.
    known: Mapping[str, Attribute]
    inputs: Inputs
    online: OnlineSide
    offline: OfflineSide | None
    items: Items
    pair: Pair

    @property
    def variants(self) -> tuple[str, str]:
        """The offline leader, then its rival."""
        pair = self.pair
        direction = self.offline.evidence.rules.direction if self.offline else 1
        trails = pair.offline is not None and direction * (pair.offline.diff or 0) < 0
        return (pair.against, pair.variant) if trails else (pair.variant, pair.against)

    def case(self) -> Case:
        spec, offline, pair = self.inputs.experiment.spec, self.offline, self.pair
        leader, rival = self.variants
        # Once it has ended an experiment is looked at once, and the checks can use the tighter test.
        procedure = Procedure(spec.alpha, spec.sequential_users if self.inputs.is_running else None)
        per_query = offline.evidence.per_query if offline else {}
        lists = self._lists()
        serving = None if self.inputs.outcomes else Serving(self.steps, self.variants)
        heavy_and_light = None
        if serving:
            heavy, light = serving.heavy_and_light(self.online.primary_columns)
            heavy_and_light = self._added(heavy), self._added(light)
        is_decided = pair.offline is not None and pair.offline.outcome in (Outcome.BETTER, Outcome.WORSE)
        return Case(
            names=(spec.labels[leader], spec.labels[rival]),
            incumbent=int(spec.names.index(rival) < spec.names.index(leader)),
            lead_in_doubt=is_decided and pair.state is not State.AGREE,
            margin=spec.online.margin,
            procedure=procedure,
            offline_metric=offline.evidence.rules.metric if offline else None,
            values=(per_query[leader], per_query[rival]) if {leader, rival} <= set(per_query) else None,
            lists=lists,
            other_offline=self._compared(offline.peers if offline else {}),
            objectives=self._compared(self.online.objectives(procedure)),
            online_metric=spec.online.metric,
            heavy_and_light=heavy_and_light,
            attributes=self._attributes() if serving else {},
            traffic=self._traffic(serving, lists) if serving else Traffic(),
        )

    def _compared(self, family: Mapping[str, Evidence]) -> dict[str, Side]:
        return {name: decide(evidence.compare(*self.variants), evidence.rules) for name, evidence in family.items()}

    def _added(self, arms: population.Arms) -> Arms:
        return total(arms[self.variants[0]]), total(arms[self.variants[1]])

    def _lists(self) -> Lists | None:
        offline, (leader, rival) = self.offline, self.variants
        if offline is None or offline.metric is None or not {leader, rival} <= set(offline.lists):
            return None
        trained_until = self.inputs.offline.results[leader].details.trained_until
        runs = offline.lists[leader], offline.lists[rival]
        # Reported scores of other variants can add queries that the ground truth lacks.
        return (
            Lists(offline.metric, runs, offline.training, trained_until)
            if len(offline.queries) == len(runs[0].truth.queries)
            else None
        )

    def _attributes(self) -> dict[str, Attribute]:
        if self.offline is None or not len(self.offline.queries):
            return {}
        named, session = self.inputs.experiment.spec.segments, self.steps.population.session
        found = {}
        for name in sorted(segments.attribute_names(session), key=lambda each: each not in named)[:_MOST_ATTRIBUTES]:
            found[name] = self.known.get(name) or self._attribute(name, self.offline.queries)
        return found

    def _attribute(self, name: str, queries: pa.Array) -> Attribute:
        session = self.steps.population.session
        segments.assign(session, name)
        kept = segments.bound(session)
        return attribute_of(
            segments.of_queries(session, name, queries, self.inputs.window.start, kept), segments.sizes(session)
        )

    def _traffic(self, serving: Serving, lists: Lists | None) -> Traffic:
        spec, newest = self.inputs.experiment.spec, self.online.tallied.newest
        name = spec.online.metric
        # A share of users saturates as the period grows, which would look like fading.
        if self.online.metrics[name].type in ("proportion", "retention"):
            name = "ctr"
        periods = serving.late_and_early(self.online.metrics.get(name, BUILT_IN["ctr"]), _EARLY_DAYS, newest or 0)
        traffic = Traffic(
            depth=serving.depth(),
            late_and_early={days: pool_phases(*(arms[v] for v in self.variants)) for days, arms in periods.items()},
            fading_metric=name,
        )
        models = {variant.name: variant.model for variant in spec.variants}
        if all(models[variant] for variant in self.variants):
            arms, others = serving.other_models([split_reference(models[v] or "")[0] for v in self.variants])
            traffic = replace(
                traffic,
                fallback=self._added(arms),
                other_models=(others.get(self.variants[0]), others.get(self.variants[1])),
            )
        return self._against_lists(traffic, serving, lists) if lists else traffic

    def _against_lists(self, traffic: Traffic, serving: Serving, lists: Lists) -> Traffic:
        truth = lists.truth
        column = serving.query_column(
            encode(pa.chunked_array([truth.queries, *(run.run.queries for run in lists.runs)]))[0]
        )
        if column:
            leader, rival = map(_served, serving.pairs(column))
            traffic = replace(traffic, served=(leader, rival))
        if truth.period and column != "query_id" and (seen := serving.seen_before(truth.period[0])):
            traffic = replace(traffic, seen=build_pairs(seen))

        clicked = serving.clicked_items()
        if not clicked.num_rows:
            return traffic
        items = clicked["item_id"].combine_chunks()
        absent = places(items, truth.items) < 0
        traffic = replace(traffic, clicks_on_absent=self._added(serving.clicks_on(items.filter(absent))))
        if truth.period is None:
            return traffic
        return self._with_new_items(traffic, serving, lists, clicked, truth.period[1])

    def _with_new_items(self, traffic: Traffic, serving: Serving, lists: Lists, clicked: pa.Table, end: int) -> Traffic:
        """A release date decides. Without one, an item is new if nothing on record has it by the ground truth's end."""
        items = clicked["item_id"].combine_chunks()
        records = [side for side in (lists.truth, lists.training) if side]
        is_new = clicked["first_seen"].to_numpy() > end
        for side in records:
            is_new &= places(items, side.items) < 0
        earlier = serving.item_counts_before(end)
        if not len(earlier):
            for run, variant in zip(lists.runs, self.variants, strict=True):
                trained_until = self.inputs.offline.results[variant].details.trained_until
                if trained_until and to_micros(trained_until) <= end:
                    is_new &= places(items, run.run.items) < 0
        released = np.append(self.items.released, NO_TIME)[places(items, self.items.ids)]
        is_dated = released != NO_TIME
        # Good and Turing: the share of a sample that is seen once estimates the share that it has never seen.
        samples = [
            counts
            for counts in (earlier, *(np.bincount(side.item) for side in records))
            if counts.sum() >= _FEWEST_ROWS
        ]
        unseen = min(((counts == 1).sum() / counts.sum() for counts in samples), default=1.0)
        return replace(
            traffic,
            clicks_on_new=self._added(serving.clicks_on(items.filter(np.where(is_dated, released > end, is_new)))),
            new_by_chance=None if is_dated.all() else float(unseen * (~is_dated).mean()),
        )


def _served(table: pa.Table) -> Served:
    counts = {name: table[name].to_numpy() for name in ("impressions", "clicks", "saves", "position")}
    return Served(**vars(build_pairs(table)), **counts)
