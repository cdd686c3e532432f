"""Do users who share a value also share a variant, as they would if variants were dealt to whole groups?"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

# One value that stands for "none" must not outweigh the real groups.
_HEAVIEST = 10
# Of the mixing that chance would give: the least that can be missed, and the most that stray events explain.
_FEWEST_EXPECTED = 35
_STRAY_SHARE = 0.15


@dataclass(frozen=True)
class SharedValues:
    """The values that two or more users have."""

    groups: int
    users: int
    # How many of the groups have only one variant.
    unmixed: int
    # A group adds the share of its pairs of users that are in different variants, times its weight.
    mixing: float
    expected_mixing: float

    @property
    def can_tell(self) -> bool:
        return self.expected_mixing >= _FEWEST_EXPECTED

    @property
    def follow_the_variant(self) -> bool:
        return self.can_tell and self.mixing <= _STRAY_SHARE * self.expected_mixing


def shared_values(users: Iterable[tuple[str, int]]) -> SharedValues:
    """From each user's value and variant. Chance is judged on those users, since a variant may lack the property."""
    by_value: dict[str, Counter[int]] = defaultdict(Counter)
    for value, arm in users:
        by_value[value][arm] += 1
    groups = [arms for arms in by_value.values() if arms.total() > 1]
    weights = [min(arms.total(), _HEAVIEST) for arms in groups]
    weighted = Counter[int]()
    for weight, arms in zip(weights, groups, strict=True):
        for arm, count in arms.items():
            weighted[arm] += round(100 * weight * count / arms.total())
    return SharedValues(
        groups=len(groups),
        users=sum(arms.total() for arms in groups),
        unmixed=sum(len(arms) == 1 for arms in groups),
        mixing=sum(weight * _share_of_mixed_pairs(arms) for weight, arms in zip(weights, groups, strict=True)),
        expected_mixing=sum(weights) * _share_of_mixed_pairs(weighted) if groups else 0.0,
    )


def _share_of_mixed_pairs(arms: Counter[int]) -> float:
    users = arms.total()
    return 1 - sum(count * (count - 1) for count in arms.values()) / (users * (users - 1))
