"""Several people's grades of the same pairs: the grade that counts, and how well they agree."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from pusula import phrasing
from pusula.methods.ranking.lists import Floats, Ints, build_pairs, encode

MOST_DISPUTED = 20
# Krippendorff's floor for tentative conclusions.
_RELIABLE = 0.667
_NO_NAME = "(no name)"


@dataclass(frozen=True)
class Rater:
    name: str
    labels: int
    # The pairs that someone else graded too, and how far above the others' mean this rater's grades are on those.
    shared: int
    leniency: float | None


@dataclass(frozen=True)
class Dispute:
    query_id: str
    item_id: str
    grades: dict[str, float]
    median: float

    @property
    def told(self) -> str:
        return ", ".join(f"{name} {grade:g}" for name, grade in self.grades.items())


@dataclass(frozen=True)
class ModelRater:
    """A model's labels, beside people's grades of the same pairs."""

    name: str
    labels: int
    shared: int
    alpha: float | None
    leniency: float | None

    def describe(self) -> str:
        told = (
            f"Model-labelled by {self.name}: {phrasing.count(self.labels, 'pair')}. These predict, and are no grades."
        )
        if self.leniency is None:
            return f"{told} No person has graded any of them yet."
        return (
            f"{told} On {phrasing.count(self.shared, 'pair')} that people graded, its agreement with them is "
            f"{_alpha_text(self.alpha)}, and its grades differ by {self.leniency:+.2f} on average."
        )


@dataclass(frozen=True, kw_only=True)
class Raters:
    # Krippendorff's ordinal alpha among people. None if no pair has two raters, or all their grades are the same.
    alpha: float | None = None
    # The pairs with several raters, and those on which they differ.
    shared: int = 0
    disagreements: int = 0
    people: list[Rater] = field(default_factory=list)
    # The widest disagreements first.
    disputed: list[Dispute] = field(default_factory=list)
    models: list[ModelRater] = field(default_factory=list)

    def agreement(self) -> str | None:
        if not self.shared:
            return None
        told = (
            f"The raters' agreement is {_alpha_text(self.alpha)} (Krippendorff's alpha: 1 is perfect, 0 is chance). "
            f"They differ on {self.disagreements:,} of {phrasing.count(self.shared, 'shared pair')}."
        )
        is_low = self.alpha is not None and self.alpha < _RELIABLE
        return told + " That is low, so go through the disputed pairs and make the guideline clearer." * is_low

    def sentences(self) -> list[str]:
        """For where there is no room for tables."""
        if not (agreement := self.agreement()):
            return []
        leniencies = [f"{each.name} {each.leniency:+.2f}" for each in self.people if each.leniency is not None]
        disputes = [f'item "{each.item_id}" of query "{each.query_id}" ({each.told})' for each in self.disputed[:5]]
        told = [agreement, f"Each rater's grades against the others', on average: {phrasing.some(leniencies, 10)}."]
        return told + [f"Most disputed: {'; '.join(disputes)}."] * bool(disputes)


class Opinions:
    """From rows with query_id, item_id, rater and grade: one for each rater and pair."""

    def __init__(self, rows: pa.Table) -> None:
        self._rows = rows
        self._grade: Floats = rows["grade"].to_numpy()
        _, self._first, self._pair = np.unique(build_pairs(rows).keys(), return_index=True, return_inverse=True)
        self._sizes = np.bincount(self._pair)
        self._order = np.lexsort((self._grade, self._pair))
        self._starts = np.cumsum(self._sizes) - self._sizes

    @cached_property
    def _medians(self) -> Floats:
        return medians(self._pair, self._grade)

    def grades(self) -> pa.Table:
        """One row for each pair, with its raters' median."""
        return self._rows.select(["query_id", "item_id"]).take(self._first).append_column("grade", [self._medians])

    def raters(self) -> Raters:
        names, rater = encode(self._rows["rater"], ordered=True)
        others = self._sizes[self._pair] - 1
        above = self._grade - (np.bincount(self._pair, self._grade)[self._pair] - self._grade) / others.clip(1)
        shared = np.bincount(rater, others > 0)
        totals = np.bincount(rater, np.where(others > 0, above, 0))
        ordered = self._grade[self._order]
        spans = ordered[self._starts + self._sizes - 1] - ordered[self._starts]
        widest = np.argsort(-spans, kind="stable")[:MOST_DISPUTED]
        return Raters(
            alpha=ordinal_alpha(self._pair, self._grade),
            shared=int((self._sizes > 1).sum()),
            disagreements=int((spans > 0).sum()),
            people=[
                Rater(name or _NO_NAME, int(labels), int(count), float(total / count) if count else None)
                for name, labels, count, total in zip(
                    names.to_pylist(), np.bincount(rater), shared, totals, strict=True
                )
            ],
            disputed=[self._dispute(pair) for pair in widest if spans[pair]],
        )

    def _dispute(self, pair: int) -> Dispute:
        rows = self._rows.take(self._order[self._starts[pair] :][: self._sizes[pair]]).to_pylist()
        grades = {row["rater"] or _NO_NAME: row["grade"] for row in rows}
        return Dispute(rows[0]["query_id"], rows[0]["item_id"], grades, float(self._medians[pair]))


def medians(pair: Ints, grade: Floats) -> Floats:
    """For each pair. They are numbered from 0, and each has a grade."""
    ordered = grade[np.lexsort((grade, pair))]
    sizes = np.bincount(pair)
    starts = np.cumsum(sizes) - sizes
    return np.asarray((ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2, np.float64)


def ordinal_alpha(pair: Ints, grade: Floats) -> float | None:
    """Krippendorff's alpha. The ordinal distance of two grades is the gap between their mean ranks."""
    is_shared = np.bincount(pair)[pair] > 1
    pair = np.unique(pair[is_shared], return_inverse=True)[1]
    _, level, counts = np.unique(grade[is_shared], return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return None
    rank = (np.cumsum(counts) - counts / 2)[level]
    sizes = np.bincount(pair)
    within = np.bincount(pair, (rank - (np.bincount(pair, rank) / sizes)[pair]) ** 2)
    return float(1 - (within * sizes / (sizes - 1)).sum() / len(rank) / rank.var(ddof=1))


def model_rater(name: str, labels: Floats, grades: Floats) -> ModelRater:
    """`grades` are people's, for the same pairs. They are NaN where there is none."""
    is_shared = ~np.isnan(grades)
    shared = int(is_shared.sum())
    return ModelRater(
        name=name,
        labels=len(labels),
        shared=shared,
        alpha=ordinal_alpha(np.tile(np.arange(shared), 2), np.append(labels[is_shared], grades[is_shared])),
        leniency=float((labels - grades)[is_shared].mean()) if shared else None,
    )


def _alpha_text(alpha: float | None) -> str:
    return "not measurable" if alpha is None else f"{alpha:.2f}"
