"""Which surfaces an experiment changed, and so which a metric counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pusula.data.engine.users.cohort import Cohort
from pusula.data.readers.values import stored_ids
from pusula.data.sources.sql import texts
from pusula.methods.definition.fields import named_surfaces
from pusula.methods.definition.metrics import OnlineMetric

# So that a stray tag redefines nothing.
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Scope:
    """None stands for all surfaces."""

    surfaces: tuple[str, ...] | None = None
    # Whether an event with no surface counts. It is not known to belong elsewhere.
    unplaced: bool = True
    # Several surfaces count, and nothing says which of them the experiment changes.
    is_unknown: bool = field(default=False, compare=False)

    @classmethod
    def named(cls, surfaces: str | list[str], *, unplaced: bool = True) -> "Scope":
        names = named_surfaces(surfaces)
        return cls(tuple(sorted({name or "" for name in stored_ids(names)})), unplaced) if names else cls()

    @property
    def condition(self) -> str:
        if self.surfaces is None:
            return "true"
        return f"coalesce(surface IN ({texts(self.surfaces)}), {str(self.unplaced).lower()})"

    def has(self, surface: str | None) -> bool:
        return self.surfaces is None or (self.unplaced if surface is None else surface in self.surfaces)

    def of(self, metric: OnlineMetric) -> "Scope":
        """What a metric counts in an experiment with this scope.

        A metric per user that names a surface counts only what is known to be there. Otherwise every order and
        visit that names none would pass for the widget's.
        """
        if metric.surface:
            return Scope.named(metric.surface, unplaced=metric.is_per_impression)
        return self if metric.follows_the_experiment else Scope()


def surfaces_naming(cohort: Cohort) -> list[str | None]:
    """The surfaces on which at least 1% of every variant's users have impressions that name the experiment."""
    window = cohort.window
    rows = cohort.session.sql(f"""
        SELECT surface, arm, count(*) FROM (
            SELECT DISTINCT number, arm, surface FROM {cohort.beside_users(cohort.log.showings)}
            WHERE arm IS NOT NULL AND {window.is_named}
        ) GROUP BY 1, 2
    """).fetchall()
    seen = {(surface, arm): users for surface, arm, users in rows}
    sizes = list(enumerate(map(cohort.enrolment.users, window.variants)))
    return [
        surface
        for surface in dict.fromkeys(surface for surface, _ in seen)
        if all(seen.get((surface, arm), 0) >= _LEAST_SHARE * users for arm, users in sizes)
    ]


def experiment_scope(declared: str | list[str] | None, naming: Sequence[str | None], busy: Sequence[str] = ()) -> Scope:
    """`naming` is what `surfaces_naming` found, and `busy` what `busy_surfaces` did."""
    if declared:
        return Scope.named(declared)
    named = tuple(sorted(filter(None, naming)))
    return Scope(named) if named else Scope(is_unknown=len(busy) > 1)


def busy_surfaces(impressions: Mapping[str | None, int], users: int) -> list[str]:
    """Those with more than stray impressions, the largest first."""
    busy = [surface for surface, count in impressions.items() if surface and count >= _LEAST_SHARE * users]
    return sorted(busy, key=lambda surface: (-impressions[surface], surface))
