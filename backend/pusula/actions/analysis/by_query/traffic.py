"""An experiment's traffic by query. Where queries are users, a user is one. Otherwise each list answers one."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from pusula.actions.analysis.inputs.opening import ExperimentData
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.actions.analysis.sides.online_data import EventData
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.actions.analysis.sides.query_kind import Queries
from pusula.data.descriptions import query_table
from pusula.data.engine.breakdowns.query_cells import GroupSums, QueryCells, UserQueries
from pusula.data.engine.breakdowns.searches import SearchLog
from pusula.data.engine.sums.population import Arms
from pusula.data.engine.sums.tallies import FactRatio
from pusula.methods.by_query.grouping import LEFT_OUT
from pusula.methods.by_query.lifts import QueryEvidence
from pusula.methods.by_query.matching import QueryCodes, code_queries
from pusula.methods.by_query.result import QueryKind
from pusula.methods.definition.metrics import BUILT_IN
from pusula.methods.ranking.lists import Codes, Floats, places
from pusula.methods.stats.moments import Moments
from pusula.methods.verdicts.sides import OnlineEvidence

_STAND_IN = "ctr"
_KINDS: dict[str | None, QueryKind] = {"search": "searches", "item": "items"}


@dataclass(frozen=True)
class Part:
    """The traffic of one group of queries."""

    evidence: OnlineEvidence
    # Empty where the queries are users.
    sums: Sequence[GroupSums] = ()


@dataclass(frozen=True, kw_only=True)
class Traffic(ABC):
    kind: QueryKind
    online: OnlineSide
    # The metric that is counted, with its rules and its hold.
    whole: OnlineEvidence
    cells: QueryCells
    # For each query's code, its place among the offline side's queries, or −1.
    offline_place: Codes

    @abstractmethod
    def parts(self, labels: Codes) -> dict[int, Part]:
        """The groups that have traffic. `labels` has the group of each code."""

    @property
    def variants(self) -> list[str]:
        return list(self.whole.arms)

    def arms_of(self, variant: str, against: str) -> list[int]:
        return [self.variants.index(against), self.variants.index(variant)]

    def enrolled(self, variant: str, against: str) -> int:
        return sum(map(self.online.enrolment.users, (variant, against)))

    def by_code(self, values: Floats, arms: Sequence[int]) -> Floats:
        """A column of the totals, added up for each query over some arms."""
        totals = self.cells.totals
        counted = np.where(np.isin(totals.arm, arms), values, 0.0)
        return np.bincount(totals.code, counted, len(self.offline_place)).astype(np.float64)

    def of_offline(self, values: Floats) -> Floats:
        """Values of the offline side's queries, by code. NaN for a query that it lacks."""
        return np.append(values, np.nan)[self.offline_place]


@dataclass(frozen=True, kw_only=True)
class UserTraffic(Traffic):
    users: UserQueries

    def parts(self, labels: Codes) -> dict[int, Part]:
        return {label: Part(self.online.within(arms)) for label, arms in self.users.arms_by(labels).items()}


@dataclass(frozen=True, kw_only=True)
class ListTraffic(Traffic):
    log: SearchLog
    codes: QueryCodes
    # What `import queries` stored, and the texts among that.
    described: pa.Table
    texts: dict[str, str]

    def parts(self, labels: Codes) -> dict[int, Part]:
        by_label = defaultdict(list)
        for sums in self.cells.by_group(labels) if (labels != LEFT_OUT).any() else ():
            by_label[sums.label].append(sums)
        return {label: Part(replace(self.whole, arms=self._arms(sums)), sums) for label, sums in by_label.items()}

    def lists_per_user(self, part: Part) -> OnlineEvidence:
        """How often the experiment's users made the part's queries. Those who made none count too."""
        arms = self._no_arms
        for variant, phases in arms.items():
            for phase in range(len(phases)):
                users = self.online.enrolment.users(variant, phase)
                own = [each for each in part.sums if (self.variants[each.arm], each.phase) == (variant, phase)]
                lists = sum(each.lists for each in own)
                squares = sum(each.squared_lists for each in own)
                makers = sum(each.moments.users for each in own)
                phases[phase] = Moments.of_ratio(users, makers, [lists, users, squares, lists, users])
        return replace(self.whole, arms=arms)

    @cached_property
    def shows_empty_lists(self) -> bool:
        return self.log.teams is None and self.log.tallied.cohort.log.empty_lists is not None

    def _arms(self, sums: Sequence[GroupSums]) -> Arms:
        arms = self._no_arms
        for each in sums:
            arms[self.variants[each.arm]][each.phase] = each.moments
        return arms

    @property
    def _no_arms(self) -> Arms:
        return self.online.tallied.population.no_arms()


def read_traffic(
    opened: ExperimentData, online: OnlineSide, offline: OfflineSide | None, queries: Queries | None
) -> Traffic | None:
    """None if the traffic cannot be tied to queries. Where that is plain from the start, no event is read."""
    if not online.enrolment.entries:
        return None
    spec = opened.inputs.experiment.spec
    declared = spec.offline.query if spec.offline else None
    if (
        offline
        and queries
        and queries.are_users
        and (queries.column or not (online.events and online.events.census.shown))
    ):
        traffic = _of_users(online, offline, queries)
        return traffic if (traffic.offline_place[traffic.cells.totals.code] >= 0).any() else None
    if online.events is None or (offline and declared == "user"):
        return None
    return _of_lists(opened, online, online.events, offline, _KINDS.get(declared, "queries"))


def _of_users(online: OnlineSide, offline: OfflineSide, queries: Queries) -> UserTraffic:
    users = UserQueries(online.tallied.population, online.primary_columns, queries.asked)
    return UserTraffic(
        kind="users",
        online=online,
        whole=online.primary,
        cells=users.cells,
        offline_place=np.append(-1, places(queries.asked.ids, offline.queries)).astype(np.int32),
        users=users,
    )


def _of_lists(
    opened: ExperimentData, online: OnlineSide, events: EventData, offline: OfflineSide | None, kind: QueryKind
) -> ListTraffic | None:
    metric = events.plan.metric
    scope = events.plan.scope.of(metric) if metric.surface else events.plan.scope
    teams = online.team_data
    log = SearchLog(events.tallied, events.census, scope, teams.teams if teams else None)
    if not log.has_queries:
        return None
    described = query_table(opened.workspace, opened.inputs.queries)
    texts = dict(zip(*described.select(["query_id", "text"]).drop_null().to_pydict().values(), strict=True))
    offline_ids = offline.queries.to_pylist() if offline else []
    codes = code_queries(log.spellings.to_pylist(), offline_ids, texts, folds=kind != "items")

    primary = online.primary
    whole: OnlineEvidence = QueryEvidence(rules=primary.rules, arms=primary.arms, hold=primary.hold)
    cells = None
    if teams:
        whole = primary
        cells = log.credit_cells(codes.of_spellings, teams.credits[primary.rules.metric])
    elif metric.kind.adds_up and (metric.is_of_lists or metric.action):
        cells = log.cells(codes.of_spellings, events.primary, online.primary_columns)
    if cells is None or not (teams or metric.is_of_lists or cells.totals.nonzero.any()):
        whole = replace(
            whole, rules=replace(primary.rules, metric=_STAND_IN, lower_is_better=False, expected_lift=None)
        )
        cells = log.cells(codes.of_spellings, FactRatio.of(BUILT_IN[_STAND_IN], scope), None)
    return ListTraffic(
        kind=kind,
        online=online,
        whole=whole,
        cells=cells,
        offline_place=codes.offline_place,
        log=log,
        codes=codes,
        described=described,
        texts=texts,
    )
