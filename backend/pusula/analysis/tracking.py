"""The `tracking_gap` check: days on which a variant's events went missing or were doubled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from statistics import median

from pusula import phrasing
from pusula.agreement.sides import Evidence
from pusula.analysis.checks import Seen
from pusula.analysis.gap_effects import without_days
from pusula.analysis.inputs import Inputs
from pusula.analysis.online_data import FromEvents
from pusula.analysis.online_side import OnlineSide
from pusula.analysis.result import DailyRate
from pusula.engine.daily import DailyRates, daily_rates
from pusula.experiments.filters import exclusion_line
from pusula.stats import gaps
from pusula.stats.gaps import Cell, Gap
from pusula.times import DAY, date_of

_ACTIVE = "share of users who were active"
_MOST_TOLD = 3
_SILENT_SHARE, _FEWEST_FOR_SILENCE = 0.05, 50


@dataclass(frozen=True)
class Tracking:
    seen: Seen | str
    rates: Sequence[DailyRate] = ()
    gap_days: Sequence[date] = ()


def check_tracking(inputs: Inputs, online: OnlineSide, offline: Evidence | None) -> Tracking:
    events, names = online.events, inputs.experiment.spec.names
    if events is None or events.tallied.reach is None or online.interleaving:
        return Tracking("Needs events.")
    cells = _cells(events, daily_rates(events.tallied, events.daily, events.daily_ratios))
    per_user = [name for name, ratio in events.daily_ratios.items() if ratio.bottom is None]
    # New weights change how many of a variant's users are new, and so how many are active, and how active they are.
    is_phased = inputs.window.phases > 1
    uneven = [_ACTIVE, *(per_user if is_phased else ())]
    searches = {
        name: gaps.search(each, len(names), falls_only=name in uneven, per_user=name in per_user)
        for name, each in cells.items()
        if not (is_phased and name == _ACTIVE)
    }
    found = {name: gaps.at_fault(each, cells[name]) for name, each in gaps.beyond_chance(searches).items()}
    found[_ACTIVE] = [*found.get(_ACTIVE, ()), *_silent_days(cells[_ACTIVE])]
    marked = {
        (name, gap.day, arm)
        for name, each in found.items()
        for gap in each
        for arm in range(len(names))
        if gap.arm in (None, arm)
    }
    rates = [
        DailyRate(name, date_of(day), names[arm], round(cell.y), round(cell.d), cell.rate, (name, day, arm) in marked)
        for name, each in cells.items()
        for (day, arm), cell in sorted(each.items())
    ]
    if not marked:
        checked = [name for name, each in searches.items() if each.tested and name != _ACTIVE]
        if not checked:
            return Tracking(f"Needs {gaps.FEWEST_DAYS} days with enough events in each variant.", rates)
        too_few = [name for name in events.daily_ratios if name not in checked]
        rest = f" There are too few events to check {phrasing.listing(too_few)}." if too_few else ""
        return Tracking(Seen(f"No day stands out in {phrasing.listing(checked)}.{rest}"), rates)
    days = sorted({day for _, day, _ in marked})
    return Tracking(_judged(inputs, online, events, offline, found, days), rates, list(map(date_of, days)))


def _cells(events: FromEvents, daily: DailyRates) -> dict[str, dict[tuple[int, int], Cell]]:
    """Every rate, and the share of each variant's users who were active, on the days that count."""
    tallied, window = events.tallied, events.tallied.cohort.window
    last = tallied.reach.newest // DAY if tallied.reach else 0
    first = min((day for _, day, _ in events.enrolment.entries), default=last)
    days = [day for day in range(first, last + 1) if day not in window.excluded_days]
    places = [(day, arm) for day in days for arm in range(len(window.variants))]
    sizes = [events.enrolment.users(name) for name in window.variants]
    active = {
        (day, arm): Cell(n := daily.active.get((day, arm), 0), sizes[arm], n, n, sizes[arm]) for day, arm in places
    }
    return {name: {at: each.get(at, Cell()) for at in places} for name, each in daily.rates.items()} | {_ACTIVE: active}


def _silent_days(active: Mapping[tuple[int, int], Cell]) -> list[Gap]:
    """Days, between the first and the last, on which next to nobody had an event."""
    totals: dict[int, Cell] = {}
    for (day, _), cell in sorted(active.items()):
        totals[day] = totals.get(day, Cell()) + cell
    busy = [cell.y for cell in totals.values() if cell.y]
    usual = median(busy) if len(busy) >= gaps.FEWEST_DAYS else 0
    silent = (each for each in list(totals.items())[1:-1] if each[1].y < _SILENT_SHARE * usual)
    return [Gap(day, None, cell.rate, usual / cell.d, 0) for day, cell in silent if usual >= _FEWEST_FOR_SILENCE]


def _judged(
    inputs: Inputs,
    online: OnlineSide,
    events: FromEvents,
    offline: Evidence | None,
    found: Mapping[str, list[Gap]],
    days: list[int],
) -> Seen:
    experiment, spec = inputs.experiment, inputs.experiment.spec
    listed = sorted(((gap.day, name, gap) for name, each in found.items() for gap in each), key=lambda each: each[:2])
    told = [_told(name, gap, spec.names) for _, name, gap in listed[:_MOST_TOLD]]
    told += [f"There are {len(listed) - _MOST_TOLD:,} more such gaps."] if len(listed) > _MOST_TOLD else []
    effect, decides = without_days(inputs, online, events, offline, days)
    dates = [*map(date_of, days), *(spec.exclude.dates if spec.exclude else ())]
    paste = exclusion_line([], dates)
    # Reports carry this advice, and so it names no user.
    keeping = ", keeping its exclude.users" if spec.exclude and spec.exclude.filters else ""
    advice = f"If tracking was broken, amend the experiment to leave those days out{keeping}: {paste}"
    in_one = {date_of(gap.day) for _, _, gap in listed if gap.arm is not None}
    if not (decides and in_one):
        return Seen(" ".join([*told, effect]), advice, exclude=paste)
    if experiment.accepted_gap and in_one <= set(experiment.accepted_gap.days):
        accepted = f"It was accepted as real ({experiment.accepted_gap.reason})."
        return Seen(" ".join([*told, effect, accepted]), advice, exclude=paste)
    accept = (
        "If this really happened, as when a variant was down, "
        "accept the gap on the health page or with: pusula experiment accept"
    )
    return Seen(" ".join([*told, effect]), f"{accept}. {advice}", "alarm", paste)


def _told(name: str, gap: Gap, variants: Sequence[str]) -> str:
    who, basis = ("every variant", "other days") if gap.arm is None else (f'"{variants[gap.arm]}"', "other variants")
    if name == _ACTIVE:
        return (
            f"On {date_of(gap.day)}, {phrasing.percent(gap.rate)} of the users in {who} had an event, "
            f"where the {basis} point to {phrasing.percent(gap.expected)}."
        )
    return (
        f"On {date_of(gap.day)}, {who} had {phrasing.number(gap.rate, 3)} {name}, "
        f"where the {basis} point to {phrasing.number(gap.expected, 3)}."
    )
