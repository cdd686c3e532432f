"""Which of a pool's labels are a random sample, and of which pairs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from pusula.methods.judging.pool import PairValues, Pool, positions
from pusula.methods.ranking.lists import Floats, Ints, Mask

# If more of a draw was passed over, someone chose what to label.
_FEWEST_ANSWERED = 0.5


@dataclass(frozen=True, kw_only=True)
class Draw:
    """Pairs that were drawn at random from the unjudged ones in some runs' lists."""

    runs: Collection[str]
    depth: float
    # In the order in which raters get them, which is random too. So the first few are a sample by themselves.
    keys: Ints
    chances: Floats
    # The grades at the time of the draw, and which of today's queries the ground truth had then.
    graded: PairValues
    has_query: Mask


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Each array has one entry for each of the pool's pairs."""

    # A drawn pair's chance in its draw, over the mean chance of the pairs drawn with it. NaN for the others.
    chance: Floats
    is_labelled: Mask
    # Drawn, and passed over: it has no grade, though a later pair of its draw has.
    is_skipped: Mask
    # It could have been drawn.
    is_covered: Mask
    # It got its grade in some other way after a draw, which therefore stands for it too.
    is_picked: Mask
    # The share of the sample that was drawn before those were picked.
    share_before_picks: float

    @property
    def size(self) -> int:
        return int(self.is_labelled.sum())


def sample_of(pool: Pool, draws: Sequence[Draw]) -> Sample:
    chance = np.full(len(pool), np.nan)
    is_covered = np.zeros(len(pool), np.bool_)
    is_taken = np.zeros(len(pool), np.bool_)
    is_missing = pool.is_missing
    used: list[tuple[Mask, int]] = []
    answered = [~np.isnan(pool.collection.grades.at(draw.keys)) for draw in draws]
    claimed = np.zeros(0, np.int64)
    # Draws can share pairs. A label belongs to the draw that is most complete, so an unused draw counts for nothing.
    for number in sorted(range(len(draws)), key=lambda number: -answered[number].sum() / max(len(answered[number]), 1)):
        draw = draws[number]
        own = np.flatnonzero(answered[number] & ~np.isin(draw.keys, claimed))
        reached = slice(int(own.max(initial=-1)) + 1)
        if not len(own) or answered[number][reached].mean() < _FEWEST_ANSWERED:
            continue
        claimed = np.append(claimed, draw.keys[own])
        frame = _frame(pool, draw)
        rows = positions(draw.keys[reached], pool.keys)
        is_new = np.append(frame & ~is_taken, False)[rows]
        if not is_new.any():
            continue
        chances = draw.chances[reached][is_new]
        chance[rows[is_new]] = chances / chances.mean()
        is_taken[rows[is_new]] = True
        is_covered |= frame
        used.append((frame, int((~is_missing[rows[is_new]]).sum())))
    is_picked = is_covered & ~is_taken & ~is_missing
    before = sum(size * frame[is_picked].mean() for frame, size in used) if is_picked.any() else 0
    return Sample(
        chance=chance,
        is_labelled=is_taken & ~is_missing,
        is_skipped=is_taken & is_missing,
        is_covered=is_covered,
        is_picked=is_picked,
        share_before_picks=float(before / max(sum(size for _, size in used), 1)),
    )


def _frame(pool: Pool, draw: Draw) -> Mask:
    """The pairs that the draw stands for. Those that it reached through a third run's lists are not typical."""
    is_listed = np.zeros(len(pool), np.bool_)
    for name, rank in zip(pool.names, pool.rank, strict=True):
        if name in draw.runs:
            is_listed |= (rank > 0) & (rank <= draw.depth)
    return is_listed & draw.has_query[pool.query] & np.isnan(draw.graded.at(pool.keys))
