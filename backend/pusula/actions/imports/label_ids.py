"""Give a label back the ids that a spreadsheet changed, such as 7 for 007, or 2-Jan for 1-2."""

import re
from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa

# What a spreadsheet may take for a number, a date, a truth value or a formula, or save in another encoding.
_FRAGILE = re.compile(
    r"(?i)^[=+\-@']|[^ -~]|^(?:true|false)$"
    r"|^(?:[\W\d_]|e|[ap]m|t|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)*$"
)
_LOST_DIGITS = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")
_EXACT_DIGITS = 15
_WHOLE = re.compile(rf"[0-9]{{1,{_EXACT_DIGITS}}}")

Ids = tuple[str, str]


class IdsError(Exception):
    """A row whose pair cannot be told."""


class KnownIds:
    def __init__(self, drawn: pa.Table, listed: pa.Table, *, takes_any_query: bool) -> None:
        """`listed` has every pair of the ground truth and its runs that could be meant."""
        self._drawn = dict(zip(drawn["pair"].to_pylist(), _pairs(drawn), strict=True))
        self._takes_any_query = takes_any_query
        self._listed = set(_pairs(listed))
        self._queries = {query for query, _ in self._listed}
        self._by_query: dict[str, list[Ids]] = defaultdict(list)
        plain_queries = {query: _plain(query) for query in self._queries}
        for each in self._listed:
            self._by_query[plain_queries[each[0]]].append(each)
        self._alike: dict[str, dict[str, set[Ids]]] = {}

    def resolved(self, pair: str | None, typed: Ids) -> Ids:
        """The column `pair` of a drawn sheet decides. Without it, an unknown id is matched by its spelling."""
        if pair in self._drawn:
            stored = self._drawn[pair]
            if all(map(_could_become, stored, typed)):
                return stored
            raise IdsError(
                f'its pair is item "{stored[1]}" of query "{stored[0]}", and its ids are others. '
                "Sort all columns together. For a row of your own, leave pair empty"
            )
        if typed in self._listed:
            return typed
        query = _plain(typed[0])
        if query not in self._alike:
            self._alike[query] = defaultdict(set)
            for each in self._by_query[query]:
                self._alike[query][_plain(each[1])].add(each)
        alike = self._alike[query].get(_plain(typed[1]), set())
        if len(alike) == 1:
            return next(iter(alike))
        if alike or any(map(_LOST_DIGITS.fullmatch, typed)):
            raise IdsError(
                "an id has lost digits or zeros. Keep the column pair of the drawn file, or save ids as text"
            )
        if typed[0] not in self._queries and not self._takes_any_query:
            raise IdsError(f'neither the ground truth nor a run has the query "{typed[0]}"')
        return typed

    def is_listed(self, pair: str | None, ids: Ids) -> bool:
        return pair in self._drawn or ids in self._listed


def _could_become(own: str, cell: str) -> bool:
    """Whether a spreadsheet could have made this cell of the id. It never turns one whole number into another."""
    if _WHOLE.fullmatch(own) and _WHOLE.fullmatch(cell):
        return int(own) == int(cell)
    return own == cell or bool(_FRAGILE.search(own))


def _pairs(rows: pa.Table) -> Iterable[Ids]:
    return zip(rows["query_id"].to_pylist(), rows["item_id"].to_pylist(), strict=True)


def _plain(text: str) -> str:
    """Without a mark for text, leading zeros, a decimal part of 0, or the digits that a spreadsheet cannot hold."""
    text = text.removeprefix("'")
    if not (number := re.fullmatch(r"0*(\d+)(?:\.0+)?", text)):
        return text
    return number[1][:_EXACT_DIGITS].ljust(len(number[1]), "0")
