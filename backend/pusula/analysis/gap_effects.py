"""Whether the days of a tracking gap decide the result: the primary metric's outcome, or a guardrail's status."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pusula import phrasing
from pusula.agreement.pairs import deciding_pairs
from pusula.agreement.sides import Evidence, OnlineEvidence, Side
from pusula.analysis.inputs import Inputs
from pusula.analysis.online_data import FromEvents
from pusula.analysis.online_side import OnlineSide
from pusula.analysis.rows import guardrails, metric_rows
from pusula.engine.daily import with_and_without
from pusula.engine.population import Arms
from pusula.engine.tallies import tally_users
from pusula.stats.moments import EARLIER_NUMERATOR, pool_phases

_Pair = tuple[str, str]


@dataclass(frozen=True)
class _Change:
    metric: str
    # A variant, and the one that it is compared with.
    pair: _Pair
    before: str
    after: str


def without_days(
    inputs: Inputs, online: OnlineSide, events: FromEvents, offline: Evidence | None, days: list[int]
) -> tuple[str, bool]:
    """What leaving the days out does, in words; and whether that changes a reading by more than chance would."""
    whole, spec, primary = events.tallied, inputs.experiment.spec, online.primary.rules.metric
    names, window = list(dict.fromkeys([primary, *inputs.experiment.guardrails])), whole.cohort.window
    cohort = replace(whole.cohort, window=replace(window, excluded_days=[*window.excluded_days, *days]))
    metrics, gatherer = {name: online.metrics[name] for name in names}, replace(whole.gatherer, cohort=cohort)
    fewer = tally_users(cohort, events.census.last, whole.scope, metrics, gatherer=gatherer)
    trimmed = {name: replace(online.every[name], arms=arms) for name, arms in fewer.arms().items()}
    changes = [
        *_outcome_changes(spec.names, offline, online.primary, trimmed[primary]),
        *_guardrail_changes(inputs, online.every, trimmed),
    ]
    for change in changes:
        if (
            _percentile_moves(*(each[change.metric].compare(*change.pair) for each in (online.every, trimmed)))
            if metrics[change.metric].percentile
            else _moves(with_and_without(whole, fewer, change.metric), change.pair)
        ):
            against = "" if change.pair[1] == spec.names[0] else f' against "{change.pair[1]}"'
            return (
                f"Without {'that day' if len(days) == 1 else 'those days'}, {change.metric} for "
                f'"{change.pair[0]}"{against} is {change.after} and not {change.before}.'
            ), True
    if inputs.is_running and spec.test == "fixed":
        return "A fixed test has no outcome yet that this could change.", False
    subject = "it" if len(days) == 1 else "them"
    return f"Leaving {subject} out makes no clear change to the outcome in {phrasing.listing(names)}.", False


def _outcome_changes(
    names: Sequence[str], offline: Evidence | None, whole: OnlineEvidence, trimmed: OnlineEvidence
) -> Iterator[_Change]:
    """First in the table's rows, and then in the verdict's pairs, whose correction can differ."""

    def rows(online: OnlineEvidence) -> dict[_Pair, Side]:
        return {(row.variant, names[0]): row for row in metric_rows(online, names)}

    def pairs(online: OnlineEvidence) -> dict[_Pair, Side]:
        return {(pair.variant, pair.against): pair.online for pair in deciding_pairs(names, offline, online)}

    for sides in (rows, pairs):
        after = sides(trimmed)
        for pair, side in sides(whole).items():
            if side.outcome is not after[pair].outcome:
                old, new = (f"{phrasing.lift(each.lift)} ({each.outcome})" for each in (side, after[pair]))
                yield _Change(whole.rules.metric, pair, old, new)


def _guardrail_changes(
    inputs: Inputs, whole: dict[str, OnlineEvidence], trimmed: dict[str, OnlineEvidence]
) -> Iterator[_Change]:
    """One that is not yet known claims nothing, unless the gap hides a harm."""
    control = inputs.experiment.spec.names[0]
    for before, after in zip(*(guardrails(each, inputs, trusted=True) for each in (whole, trimmed)), strict=True):
        is_wrong = before.status != after.status and (before.status != "unknown" or after.status == "harmed")
        # A retention window that touches the days leaves nobody to compare with.
        if is_wrong and after.lift is not None:
            old, new = (f"{phrasing.lift(each.lift)} ({each.label})" for each in (before, after))
            yield _Change(before.metric, (before.variant, control), old, new)


def _moves(both: Arms, pair: _Pair) -> bool:
    """By over two standard errors of the move. `both` has the metric on fewer days as its earlier period."""
    base, arm = pool_phases(both[pair[1]], both[pair[0]])
    if min(base.users, arm.users) < 2:
        return False
    one, other = ((each.ratio() or 0) - (each.ratio(EARLIER_NUMERATOR) or 0) for each in (arm, base))
    variance = sum(
        each.variance(each.influence() - each.influence(EARLIER_NUMERATOR)) / each.users for each in (base, arm)
    )
    return (one - other) ** 2 > 4 * variance


def _percentile_moves(whole: Side, trimmed: Side) -> bool:
    """A percentile has no value for each user. The move's variance is taken as what the missing days cost."""
    if whole.diff is None or trimmed.diff is None:
        return False
    return (whole.diff - trimmed.diff) ** 2 > 4 * abs((trimmed.se or 0) ** 2 - (whole.se or 0) ** 2)
