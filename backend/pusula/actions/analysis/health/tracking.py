"""The `tracking_gap` check: days on which a variant's or a team's events went missing or were doubled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from statistics import median

from pusula import phrasing
from pusula.actions.analysis.health.checks import HealthFinding, unless_accepted, until_accepted
from pusula.actions.analysis.health.gap_effects import without_days
from pusula.actions.analysis.result import DailyRate
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.online_data import EventData
from pusula.actions.analysis.sides.team_data import TeamData
from pusula.data.engine.breakdowns.daily import daily_rates
from pusula.methods.definition.credit import credited
from pusula.methods.definition.filters import Exclusion, exclusion_line
from pusula.methods.stats import gaps
from pusula.methods.stats.gaps import Cell, Gap
from pusula.times import DAY, date_of

_ACTIVE = "share of users who were active"
_LIMIT = "A loss in all variants alike shows only if it is over two thirds of a day's events."
_MOST_TOLD = 3
_SILENT_SHARE = 0.05
_FEWEST_FOR_SILENCE = 50


@dataclass(frozen=True)
class Tracking:
    seen: HealthFinding | str
    rates: Sequence[DailyRate] = ()
    gap_days: Sequence[date] = ()
    # Those that say nothing of a treatment: usual days lie on both sides, or the control logged nothing.
    passing_days: Sequence[date] = ()


@dataclass(frozen=True)
class _Rate:
    """One rate that is watched, by day and by each variant's place among the `variants`."""

    cells: Mapping[tuple[int, int], Cell]
    variants: Sequence[str]
    # For a rate per active user; see gaps.search.
    user_days: Mapping[int, float] | None = None
    # It may differ between variants for good reasons, so only a collapse is a gap.
    is_uneven: bool = False
    is_tested: bool = True


def check_tracking(effects: Effects) -> Tracking:
    online = effects.online
    if online.events is None or online.events.tallied.reach is None:
        return Tracking("Needs events.")
    watched = _of_teams(online.team_data, effects) if online.team_data else _of_groups(online.events)
    searches = {
        name: gaps.search(rate.cells, len(rate.variants), falls_only=rate.is_uneven, user_days=rate.user_days)
        for name, rate in watched.items()
        if rate.is_tested
    }
    found = {name: gaps.at_fault(each, watched[name].cells) for name, each in gaps.beyond_chance(searches).items()}
    if _ACTIVE in watched:
        found[_ACTIVE] = [*found.get(_ACTIVE, ()), *_silent_days(watched[_ACTIVE].cells)]
    rates = [
        DailyRate(
            rate=name,
            day=date_of(day),
            variant=rate.variants[arm],
            count=round(cell.y),
            per=round(cell.d),
            value=cell.rate,
            is_gap=any(gap.day == day and gap.arm in (None, arm) for gap in found.get(name, ())),
        )
        for name, rate in watched.items()
        for (day, arm), cell in sorted(rate.cells.items())
    ]
    if days := sorted({gap.day for each in found.values() for gap in each}):
        to_the_end, from_the_start = _open_ended(watched, found)
        lost = {gap.day for each in found.values() for gap in each if gap.arm == 0 and not gap.rate}
        passing = [date_of(day) for day in days if day in lost or day not in {*to_the_end, *from_the_start}]
        seen = _judged(effects, watched, found, to_the_end, from_the_start)
        return Tracking(seen, rates, list(map(date_of, days)), passing)
    checked = [name for name, each in searches.items() if each.tested and name != _ACTIVE]
    if not checked:
        return Tracking(f"Needs {gaps.FEWEST_DAYS} days with enough events in each variant.", rates)
    too_few = [name for name in watched if name not in (*checked, _ACTIVE)]
    rest = f" There are too few events to check {phrasing.listing(too_few)}." if too_few else ""
    return Tracking(HealthFinding(f"No day stands out in {phrasing.listing(checked)}. {_LIMIT}{rest}"), rates)


def _counted_days(events: EventData) -> list[int]:
    last = events.tallied.reach.newest // DAY if events.tallied.reach else 0
    first = min(events.enrolment.by_day(), default=last)
    return [day for day in range(first, last + 1) if day not in events.tallied.cohort.window.excluded_days]


def _user_days(events: EventData) -> dict[int, float]:
    """Those who enter on a day are there for about half of it, or of what is left of it at the start."""
    entered = events.enrolment.by_day()
    start = events.tallied.cohort.window.start / DAY
    return {
        day: sum(users for at, users in entered.items() if at < day) + entered.get(day, 0) * min(day + 1 - start, 1) / 2
        for day in _counted_days(events)
    }


def _of_groups(events: EventData) -> dict[str, _Rate]:
    """Every rate that the metrics rest on, and the share of each variant's users who were active."""
    window = events.tallied.cohort.window
    daily = daily_rates(events.tallied, events.daily, events.daily_ratios)
    places = [(day, arm) for day in _counted_days(events) for arm in range(len(window.variants))]
    # New weights change how many of a variant's users are new, and so how many are active, and how active they are.
    is_phased = window.phases > 1
    watched = {}
    for name, ratio in events.daily_ratios.items():
        is_per_user = ratio.bottom is None
        cells = {at: daily.rates[name].get(at, Cell()) for at in places}
        user_days = _user_days(events) if is_per_user else None
        watched[name] = _Rate(cells, window.variants, user_days, is_uneven=is_phased and is_per_user)
    sizes = [events.enrolment.users(name) for name in window.variants]
    active = {
        (day, arm): Cell(n := daily.active.get((day, arm), 0), sizes[arm], n, n, sizes[arm]) for day, arm in places
    }
    return watched | {_ACTIVE: _Rate(active, window.variants, is_uneven=True, is_tested=not is_phased)}


def _of_teams(events: TeamData, effects: Effects) -> dict[str, _Rate]:
    """In each lane, the two teams stand for two variants. They share their users, which makes the test cautious."""
    control, *treatments = events.tallied.cohort.window.variants
    days = _counted_days(events)
    watched = {}
    for name, metric in effects.online.metrics.items():
        found = events.teams.daily_rates(events.credits[name])
        for lane, treatment in enumerate(treatments, 1):
            cells = {(day, n): found.get((lane, day, side), Cell()) for day in days for n, side in enumerate((-1, 1))}
            title = f"{credited(metric)} per impression" + (f" for {name}" if metric.where or metric.surface else "")
            watched[title + (f' in the lane of "{treatment}"' if treatments[1:] else "")] = _Rate(
                cells, [control, treatment]
            )
    return watched


def _silent_days(active: Mapping[tuple[int, int], Cell]) -> list[Gap]:
    """Days, between the first and the last, on which next to nobody had an event."""
    totals: dict[int, Cell] = {}
    for (day, _), cell in sorted(active.items()):
        totals[day] = totals.get(day, Cell()) + cell
    busy = [cell.y for cell in totals.values() if cell.y]
    usual = median(busy) if len(busy) >= gaps.FEWEST_DAYS else 0
    silent = (each for each in list(totals.items())[1:-1] if each[1].y < _SILENT_SHARE * usual)
    return [Gap(day, None, cell.rate, usual / cell.d, 0) for day, cell in silent if usual >= _FEWEST_FOR_SILENCE]


def _open_ended(watched: Mapping[str, _Rate], found: Mapping[str, list[Gap]]) -> tuple[set[int], set[int]]:
    """The days of the gaps that last to the end, and of the long ones that were there from the start.

    Either may be a change in the variant itself.
    """
    to_the_end: set[int] = set()
    from_the_start: set[int] = set()
    for name, own in found.items():
        cells = watched[name].cells
        to_the_end |= {gap.day for gap in gaps.lasting(own, cells)}
        early = {gap.day for gap in gaps.lasting(own, cells, backwards=True)}
        if early and max(early) - min(day for day, _ in cells) + 1 >= gaps.FEWEST_DAYS:
            from_the_start |= early
    return to_the_end, from_the_start


def _judged(
    effects: Effects,
    watched: Mapping[str, _Rate],
    found: Mapping[str, list[Gap]],
    to_the_end: set[int],
    from_the_start: set[int],
) -> HealthFinding:
    experiment = effects.inputs.experiment
    present = experiment.spec.exclude or Exclusion()
    listed = sorted(((gap.day, name, gap) for name, each in found.items() for gap in each), key=lambda each: each[:2])
    told = [_told(name, gap, watched[name].variants) for _, name, gap in listed[:_MOST_TOLD]]
    told += [f"There are {len(listed) - _MOST_TOLD:,} more such gaps."] if len(listed) > _MOST_TOLD else []
    days = sorted({day for day, _, _ in listed})
    effect, changed = without_days(effects, days)
    advice = []
    paste = None
    if over := [date_of(day) for day in days if day not in to_the_end]:
        # Reports carry this advice, and so it names no user.
        paste = exclusion_line(Exclusion(dates=[*over, *present.dates], bots=present.bots))
        keeping = ", and keep the users that it excludes" if present.filters else ""
        dates = phrasing.some(map(str, over))
        advice.append(f"If tracking was broken, amend the experiment to leave out {dates}{keeping}.")
    if to_the_end:
        effect = "The gap lasts to the end of the data."
        advice.append(
            "A variant or its tracking may still be failing, so keep the last days in. Find the cause, and fix it."
        )
    seen = HealthFinding(" ".join([*told, effect]), " ".join(advice), exclude=paste)
    in_one = {gap.day for _, _, gap in listed if gap.arm is not None}
    if not (changed and in_one):
        return seen
    accepted = experiment.accepted_gap
    is_covered = accepted is not None and set(map(date_of, in_one)) <= set(accepted.days)
    if changed == "size" or in_one <= to_the_end | from_the_start:
        return until_accepted(seen, accepted, "If the difference is real", is_covered=is_covered)
    return unless_accepted(seen, accepted, is_covered=is_covered)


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
