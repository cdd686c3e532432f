"""Every offline metric against every online metric, for one pair of variants."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pusula.methods.stats.multiplicity import adjusted, holm
from pusula.methods.verdicts.pairs import Pair, State, pair_state
from pusula.methods.verdicts.sides import Evidence, Side, decide


@dataclass(frozen=True, kw_only=True)
class Grid:
    """None of these metrics was chosen beforehand, so a cell suggests a question and settles none."""

    variant: str
    against: str
    exploratory: bool = True
    offline: dict[str, Side]
    online: dict[str, Side]
    # By offline metric, then online metric.
    cells: dict[str, dict[str, State]]


def agreement_grid(
    pair: Pair,
    offline: Mapping[str, Evidence],
    online: Mapping[str, Evidence],
    *,
    pairs: int,
    invalid: bool,
) -> Grid:
    """Holm runs over each side's metrics, and allows for the `pairs` from which this one was picked.

    The registered metrics were chosen beforehand, so they are read as in the verdict. Each side has its own first.
    """
    variant = pair.variant
    against = pair.against

    def sides(family: Mapping[str, Evidence]) -> dict[str, Side]:
        compared = adjusted({name: evidence.compare(variant, against) for name, evidence in family.items()}, holm)
        return {
            name: decide(
                replace(side, p_adjusted=side.p_adjusted and min(side.p_adjusted * pairs, 1.0)),
                family[name].rules,
                len(family) * pairs,
            )
            for name, side in compared.items()
        }

    rows = sides(offline)
    columns = sides(online) | {next(iter(online)): pair.online}
    rows |= {next(iter(offline)): pair.offline} if pair.offline else {}
    cells = {
        row: {
            name: State.INVALID if invalid else pair_state(side, column, online[name].rules)
            for name, column in columns.items()
        }
        for row, side in rows.items()
    }
    return Grid(variant=variant, against=against, offline=rows, online=columns, cells=cells)
