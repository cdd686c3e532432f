"""The users or queries on which the two sides differ most."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pusula import phrasing
from pusula.methods.causes.case import Case, Lists, ServedItems
from pusula.methods.ranking.lists import Pairs, places

_EACH_WAY = 3
_DEPTH = 10
_MOST_ROWS = 20


@dataclass(frozen=True, kw_only=True)
class ExampleItem:
    """One item, with what the ground truth says of it and what this user or query did with it."""

    item: str
    title: str | None
    grade: float | None
    impressions: int
    clicks: int
    saves: int


@dataclass(frozen=True, kw_only=True)
class Example:
    query: str
    # The variant that it was in.
    variant: str
    summary: str
    # By variant: the offline metric, and the list that it was computed on.
    offline: dict[str, float]
    lists: dict[str, list[ExampleItem]]
    truth: list[ExampleItem]
    shown: list[ExampleItem]


def find_examples(
    case: Case, both: tuple[ServedItems, ServedItems] | None, variants: tuple[str, str], titles: Mapping[str, str]
) -> list[Example]:
    """Where the leader was well ahead offline, yet its list was ignored or the rival's was clicked."""
    if case.lists is None or case.values is None or both is None:
        return []
    lead = case.values[0] - case.values[1]
    examples = []
    for arm, served in enumerate(both):
        clicks = served.per_query(served.clicks)
        shown = served.per_query(served.impressions)
        asked = places(served.queries, case.lists.truth.queries)
        if not clicks.sum() or not shown.sum():
            continue
        expected = shown * clicks.sum() / shown.sum()
        surprise = (clicks - expected) / np.sqrt(np.maximum(expected, 1)) * (1 if arm else -1)
        strength = np.where((asked >= 0) & (surprise > 0) & (shown > 0), surprise * lead[asked], 0)
        for query in np.argsort(-strength, kind="stable")[:_EACH_WAY]:
            if strength[query] > 0:
                values = [float(side[asked[query]]) for side in case.values]
                summary = (
                    f"Offline, {case.leader} scored {values[0]:.2f} and {case.rival} {values[1]:.2f}. Online, "
                    f"{case.names[arm]} got {phrasing.count(int(clicks[query]), 'click')} on "
                    f"{phrasing.count(int(shown[query]), 'impression')}, where "
                    f"{expected[query]:.1f} is usual for it."
                )
                name = served.queries[query].as_py()
                described = _QueryItems(name, case.lists, served, titles)
                examples.append(
                    Example(
                        query=name,
                        variant=variants[arm],
                        summary=summary,
                        offline=dict(zip(variants, values, strict=True)),
                        lists={
                            v: described.of(run.run)[:_DEPTH] for v, run in zip(variants, case.lists.runs, strict=True)
                        },
                        truth=sorted(described.of(case.lists.truth), key=lambda each: -(each.grade or 0))[:_MOST_ROWS],
                        shown=described.shown()[:_MOST_ROWS],
                    )
                )
    return examples


class _QueryItems:
    """One query's items, each with everything known about it."""

    def __init__(self, query: str, lists: Lists, served: ServedItems, titles: Mapping[str, str]) -> None:
        self._query = query
        self._served = served
        self._titles = titles
        self._grades = {item: float(lists.truth.grade[row]) for item, row in self._rows(lists.truth).items()}
        self._shown = self._rows(served)

    def of(self, side: Pairs) -> list[ExampleItem]:
        return [self._item(item) for item in self._rows(side)]

    def shown(self) -> list[ExampleItem]:
        position = np.nan_to_num(self._served.position, nan=np.inf)
        return [self._item(item) for item in sorted(self._shown, key=lambda item: position[self._shown[item]])]

    def _rows(self, side: Pairs) -> dict[str, int]:
        rows = np.flatnonzero(side.query == side.queries.index(self._query).as_py())
        return dict(zip(side.items.take(side.item[rows]).to_pylist(), rows.tolist(), strict=True))

    def _item(self, item: str) -> ExampleItem:
        row = self._shown.get(item)
        served = self._served
        counts = (
            0 if row is None else int(column[row]) for column in (served.impressions, served.clicks, served.saves)
        )
        return ExampleItem(
            item=item,
            title=self._titles.get(item),
            grade=self._grades.get(item),
            **dict(zip(("impressions", "clicks", "saves"), counts, strict=True)),
        )
