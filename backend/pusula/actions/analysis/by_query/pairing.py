"""Two variants on an experiment's queries: what the offline side said of each query, and what users did."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pusula.actions.analysis.by_query.traffic import ListTraffic, Part, Traffic
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.methods.by_query.grouping import Division, by_offline_result, differences, same_lists
from pusula.methods.by_query.matching import NO_QUERY
from pusula.methods.by_query.result import QueryLift
from pusula.methods.ranking.lists import Floats, Ints, Mask, places
from pusula.methods.stats.moments import DENOMINATOR, Moments, total
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.sides import Side


@dataclass(frozen=True)
class Pairing:
    traffic: Traffic
    offline: OfflineSide | None
    variant: str
    against: str

    @property
    def arms(self) -> list[int]:
        return self.traffic.arms_of(self.variant, self.against)

    @property
    def has_offline(self) -> bool:
        """Whether both have a value for each offline query."""
        return self.offline is not None and {self.variant, self.against} <= self.offline.evidence.per_query.keys()

    @cached_property
    def difference(self) -> Floats:
        """By code, on the primary offline metric. NaN for a query that the offline side lacks."""
        if self.offline is None or not self.has_offline:
            return np.full(len(self.traffic.offline_place), np.nan)
        values = self.offline.evidence.per_query
        return self.traffic.of_offline(differences(values[self.variant], values[self.against]))

    @cached_property
    def gain(self) -> Floats:
        """The difference, with the sign that makes better positive."""
        return self.difference * (self.offline.evidence.rules.direction if self.offline else 1)

    @cached_property
    def groups(self) -> Division:
        return by_offline_result(self.gain, self._is_same())

    @cached_property
    def lists(self) -> Floats:
        """Each query's traffic in the two variants."""
        return self.traffic.by_code(self.traffic.cells.totals.lists, self.arms)

    @cached_property
    def _all_lists(self) -> float:
        return float(self.lists.sum())

    def users(self, part: Part) -> int:
        return self._both(part).people

    def compare(self, part: Part, procedure: Procedure | None = None) -> Side:
        """By the experiment's own test, unless another is given."""
        share = self._both(part).users / max(self.traffic.enrolled(self.variant, self.against), 1)
        test = (procedure or self.traffic.whole.rules.procedure).for_a_group(share)
        side = part.evidence.tested_by(test).compare(self.variant, self.against)
        return side if self.traffic.kind == "users" else _within_reach(side)

    def count_queries(self, codes: Ints) -> int:
        """Those with traffic. The users whom the offline side lacks share one code, and each is a query."""
        if self.traffic.kind == "users":
            return round(float(self.lists[codes].sum()))
        return int(np.count_nonzero(self.lists[codes[codes != NO_QUERY]]))

    def gained(self, part: Part, side: Side) -> float:
        """How much of the metric's numerator the treatment gained on a part."""
        treated = total(part.evidence.arms[self.variant])
        return (side.diff or 0.0) * treated.users * float(treated.mean[DENOMINATOR])

    def lift(self, part: Part, codes: Ints, side: Side) -> QueryLift:
        """The row for a part, which has the queries with these `codes`."""
        lists = self.lists[codes]
        difference = self.difference[codes]
        known = np.where(np.isnan(difference), 0.0, lists)
        control, treatment = (self._empty_rate(part, arm) for arm in self.arms)
        return QueryLift(
            variant=self.variant,
            users=self.users(part),
            lists=round(lists.sum()) if part.sums else None,
            share_of_traffic=float(lists.sum()) / max(self._all_lists, 1),
            offline_diff=float(np.nan_to_num(difference) @ (known / known.sum())) if known.any() else None,
            control=side.control_value,
            value=side.value,
            lift=side.lift,
            lift_ci=side.lift_ci,
            preference=side.diff if side.is_preference else None,
            preference_ci=side.diff_ci if side.is_preference else None,
            p=side.p,
            p_adjusted=side.p_adjusted,
            outcome=side.outcome,
            clicks_gained=self.clicks_gained(part),
            control_empty_rate=control,
            empty_rate=treatment,
            note=side.doubt,
        )

    def clicks_gained(self, part: Part) -> float | None:
        control, treatment = ({each.phase: each for each in part.sums if each.arm == arm} for arm in self.arms)
        if not self.traffic.online.data.has_groups:
            return sum(each.clicks for each in treatment.values()) if treatment else None
        gains = [
            own.clicks - own.lists * control[phase].clicks / control[phase].lists
            for phase, own in treatment.items()
            if phase in control
        ]
        return sum(gains) if gains else None

    def _both(self, part: Part) -> Moments:
        return total([*part.evidence.arms[self.variant], *part.evidence.arms[self.against]])

    def _empty_rate(self, part: Part, arm: int) -> float | None:
        own = [each for each in part.sums if each.arm == arm]
        if not (own and isinstance(self.traffic, ListTraffic) and self.traffic.shows_empty_lists):
            return None
        return sum(each.empty_lists for each in own) / sum(each.lists for each in own)

    def _is_same(self) -> Mask:
        offline = self.offline
        if offline is None or offline.metric is None or not {self.variant, self.against} <= offline.lists.keys():
            return np.zeros(len(self.gain), np.bool_)
        events = self.traffic.online.events
        depth = events.lists.depth(self.arms) if events else None
        lists = offline.lists[self.variant]
        same = same_lists(lists, offline.lists[self.against], offline.metric.k, depth)
        of_queries = np.append(same, False)[places(offline.queries, lists.truth.queries)]
        return np.asarray(np.append(of_queries, False)[self.traffic.offline_place])


def _within_reach(side: Side) -> Side:
    """A rate of actions cannot fall by more than all of it, though a small query's interval may."""
    if side.lift is None or side.lift_ci is None or side.lift < -1:
        return side
    low, high = side.lift_ci
    return replace(side, lift_ci=(max(low, -1.0), high))
