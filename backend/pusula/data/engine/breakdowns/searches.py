"""The lists that answer a query, such as a search or an item, and the actions that are tied to them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from pusula.data.engine.breakdowns.query_cells import QueryCells
from pusula.data.engine.sums.facts import Fact
from pusula.data.engine.sums.population import MetricColumns, RatioColumns
from pusula.data.engine.sums.tallies import EventMetricTable, FactRatio
from pusula.data.engine.sums.teams import Teams
from pusula.data.engine.user_sums import Amounts
from pusula.data.engine.users.census import Census
from pusula.data.engine.users.scope import Scope
from pusula.data.sources.sql import sent, table, text
from pusula.methods.by_query.matching import NO_QUERY
from pusula.methods.definition.tallies import Tally
from pusula.methods.ranking.lists import Codes

_SUMS = dict.fromkeys(("y", "d", "clicks"), "DOUBLE") | dict.fromkeys(("lists", "empty_lists", "is_shown"), "TINYINT")


@dataclass(frozen=True)
class SearchLog:
    tallied: EventMetricTable
    census: Census
    scope: Scope
    # With interleaving.
    teams: Teams | None = None

    @property
    def has_queries(self) -> bool:
        return any(each.names_query and self.scope.has(each.surface) for each in self.census.shown)

    @cached_property
    def spellings(self) -> pa.Array:
        """Every query_id as it was logged, the commonest first."""
        cohort = self.tallied.cohort
        rows = " UNION ALL ".join(
            f"SELECT query_id FROM {cohort.of_users(each)} WHERE query_id IS NOT NULL AND {self.scope.condition}"
            for each in (cohort.log.showings, cohort.log.others)
        )
        query = f"SELECT query_id FROM ({rows}) GROUP BY 1 ORDER BY count(*) DESC, 1"
        return cohort.session.sql(query).to_arrow_table()[0].combine_chunks()

    def cells(self, codes: Codes, ratio: FactRatio, columns: MetricColumns | None) -> QueryCells:
        """A metric for each user and query. `codes` follow the spellings, and `columns` has its caps and who counts."""
        tops = [replace(fact, scope=self.scope) for fact in ratio.facts]
        clicks = Fact(Tally("click", closes=ratio.top.tally.closes), self.scope)
        facts = dict(zip(("y", "d"), tops, strict=False)) | {"clicks": clicks}
        shown, *empty = self._lists(ratio.top.tally.closes)
        log = self.tallied.cohort.log
        has_blanks = log.empty_lists is not None and log.empty_lists.showings != log.showings
        if facts.get("d") == Fact(Tally("impression"), self.scope) and not has_blanks:
            # The usual denominator needs no pass of its own.
            shown = Amounts(shown.rows, {**shown.adds, "d": "events"})
            del facts["d"]
        rows = self._summed([*self.tallied.gatherer.parts(facts), shown, *empty], codes)
        if columns and (columns.eligible != "true" or any(columns.during.caps)):
            users = (
                f"SELECT number, {columns.during.scale} AS kept FROM {self.tallied.per_user} WHERE {columns.eligible}"
            )
            rows = f"SELECT * EXCLUDE (y, d), y * kept AS y, d * kept AS d FROM ({rows}) JOIN ({users}) USING (number)"
        own = RatioColumns("y", "d" if ratio.bottom else None, is_indicator=ratio.top.tally.measure == "any")
        session = self.tallied.cohort.session
        return QueryCells(session, table(session, "query_cells", rows), own, self.tallied.population.units)

    def credit_cells(self, codes: Codes, credits: str) -> QueryCells:
        """The same for interleaving: the treatment's lead in the table `credits`, over all credits."""
        parts = [Amounts(credits, {"y": "side", "d": "1", "clicks": "side"}), *self._lists(None)]
        session = self.tallied.cohort.session
        return QueryCells(session, table(session, "query_cells", self._summed(parts, codes)), RatioColumns("y", "d"))

    def items_shown(self, codes: Codes, wanted: Sequence[int], most: int) -> pa.Table:
        """For each `wanted` code, the `most` shown items of each `arm`: their impressions, clicks and mean position.

        With interleaving, `side` is the item's team. Otherwise it is 0.
        """
        cohort = self.tallied.cohort
        chosen = np.isin(codes, wanted)
        known = pa.table({"query_id": self.spellings.filter(chosen), "code": codes[chosen]})
        listed = sent(cohort.session, "listed", known)
        clicks = self.tallied.gatherer.actions(Fact(Tally("click"), self.scope))
        singles = cohort.log.events("impressions", cohort.window.start - cohort.window.allowance)
        shown = f"(SELECT *, 0 AS side FROM {cohort.of_users(singles)} WHERE {self.scope.condition})"
        clicked = f"(SELECT *, 0 AS side FROM {clicks})"
        if self.teams:
            shown = f"(SELECT * FROM {self.teams.impressions} WHERE side IS NOT NULL)"
            clicked = self.teams.credits(Fact(Tally("click")))

        rows = f"""
            SELECT query_id, arm, side, item_id, 1 AS shown, 0 AS clicked, position FROM {shown} UNION ALL
            SELECT query_id, arm, side, item_id, 0, 1, NULL FROM {clicked}
        """
        query = f"""
            SELECT code, arm, side, item_id, CAST(sum(shown) AS BIGINT) AS impressions,
                   CAST(sum(clicked) AS BIGINT) AS clicks, avg(position) AS place
            FROM ({rows}) JOIN {listed} USING (query_id) WHERE item_id IS NOT NULL GROUP BY 1, 2, 3, 4
        """
        turn = "row_number() OVER (PARTITION BY code, arm, side ORDER BY impressions DESC, place, item_id)"
        return cohort.session.sql(f"""
            SELECT * FROM (SELECT *, {turn} AS turn FROM ({query}) WHERE impressions > 0) WHERE turn <= {most}
            ORDER BY code, place, turn
        """).to_arrow_table()

    def _lists(self, closes: int | None) -> list[Amounts]:
        """A list is counted by its top position, since the variant decides how far users scroll.

        One with no query counts only on a surface where most have one. So a feed does not pass for unknown searches.
        """
        cohort = self.tallied.cohort
        shown = [each for each in self.census.shown if self.scope.has(each.surface)]
        lead: Counter[str | None] = Counter()
        for each in shown:
            lead[each.surface] += each.impressions if each.names_query else -each.impressions
        on_surface = ["surface IS NULL" if name is None else f"surface = {text(name)}" for name in +lead]
        conditions = [self.scope.condition, f"({' OR '.join(['query_id IS NOT NULL', *on_surface])})"]
        conditions += [f"timestamp < t0 + {closes}"] if closes else []

        def counted(rows: str, also: str = "true") -> str:
            return f"(SELECT * FROM {cohort.of_users(rows)} WHERE {' AND '.join(conditions)} AND {also})"

        top = min((each.positions[0] for each in shown if each.slots and each.names_query), default=1)
        opens = {"lists": f"CAST(coalesce(first_position, {top}) = {top} AS INT)", "is_shown": "1"}
        if self.teams:
            return [Amounts(counted(cohort.log.showings, cohort.window.is_named), opens)]
        if (empty := cohort.log.empty_lists) is None:
            return [Amounts(counted(cohort.log.showings), opens)]
        is_empty = {"lists": "1", "empty_lists": "1", "is_shown": "1"}
        return [Amounts(counted(empty.showings), opens), Amounts(counted(empty.table), is_empty)]

    def _summed(self, parts: Sequence[Amounts], codes: Codes) -> str:
        """An action counts only for a user who was shown a list for its query."""
        coded = sent(self.tallied.cohort.session, "codes", pa.table({"query_id": self.spellings, "code": codes}))
        rows = " UNION ALL ".join(
            f"SELECT number, arm, phase, query_id, {_amounts(part.adds)} FROM {part.rows} "
            f"WHERE {' OR '.join(f'{sql} <> 0' for sql in part.adds.values())}"
            for part in parts
        )
        return f"""
            SELECT number, arm, phase, coalesce(code, {NO_QUERY}) AS code, sum(y) AS y, sum(d) AS d,
                   CAST(greatest(count(nullif(lists, 0)), 1) AS INT) AS lists,
                   CAST(count(nullif(empty_lists, 0)) AS INT) AS empty_lists, CAST(sum(clicks) AS INT) AS clicks
            FROM ({rows}) LEFT JOIN {coded} USING (query_id) GROUP BY 1, 2, 3, 4 HAVING count(nullif(is_shown, 0)) > 0
        """


def _amounts(adds: Mapping[str, str]) -> str:
    return ", ".join(f"CAST({adds.get(name, 0)} AS {kind}) AS {name}" for name, kind in _SUMS.items())
