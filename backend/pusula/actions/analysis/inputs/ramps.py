"""What counts when new weights have moved users from one variant to another.

A user can count in one variant only. So either the earlier users' count ends at the new weights, or everyone enters
anew from then on. Both compare groups that were split at random. The traffic decides which says more, never the result.
"""

from collections.abc import Sequence
from dataclasses import replace

from pusula import phrasing
from pusula.data.engine.days.log import Log
from pusula.data.engine.users.cohort import Cohort, enrol
from pusula.data.engine.window import Window
from pusula.methods.definition.lifecycle import Phase
from pusula.methods.stats.sample_ratio import ALARM, VariantSplit, sample_ratio
from pusula.times import from_micros


def enrol_across_phases(log: Log, window: Window, phases: Sequence[Phase], since: int | None = None) -> Cohort:
    """With `since`, the choice that says most about the time from then on."""
    whole = enrol(log, window)
    moves = sorted({horizon for horizon in whole.enrolment.horizons if horizon < window.end})
    if not moves:
        return whole
    anew = (enrol(log, replace(window, start=start, began=window.start)) for start in moves)
    choices = [whole, *(each for each in anew if _is_split_as_registered(each, phases))]
    best = max(choices, key=lambda each: _information(each.since(since) if since else each))
    uncut = replace(whole, enrolment=replace(whole.enrolment, horizons=[window.end]))
    kept, every = ((each.since(since) if since else each).events_by_phase().total() for each in (best, uncut))
    return replace(best, lost_to_moves=max(1 - kept / every, 0) if every else 0)


def what_moves_left_out(cohort: Cohort) -> str | None:
    window = cohort.window
    if not cohort.lost_to_moves:
        return None
    cuts = [phrasing.moment(from_micros(each)) for each in sorted(set(cohort.enrolment.horizons)) if each < window.end]
    said = []
    if window.start in window.phase_starts:
        said.append(
            f"New weights moved users on {phrasing.moment(from_micros(window.start))}, so it counts from then on, "
            "with each user in the variant that they then had."
        )
    if cuts:
        said.append(f"New weights moved users on {phrasing.some(cuts)}, so earlier users count only until then.")
    return f"{' '.join(said)} That leaves out {phrasing.percent(cohort.lost_to_moves)} of the events."


def _is_split_as_registered(cohort: Cohort, phases: Sequence[Phase]) -> bool:
    """It is not, if an exposure is logged only when a user's variant changes."""
    names = cohort.window.variants
    enrolment = cohort.enrolment
    splits = [
        VariantSplit([enrolment.users(name, place) for name in names], [phase.shares.get(name, 0) for name in names])
        for place, phase in enumerate(phases)
    ]
    return (sample_ratio(splits).p or 0) >= ALARM


def _information(cohort: Cohort) -> float:
    """A comparison's precision grows with its events, and is greatest at an even split."""
    control = cohort.window.variants[0]
    information = 0.0
    for phase, events in cohort.events_by_phase().items():
        users = sum(cohort.enrolment.users(name, phase) for name in cohort.window.variants)
        share = cohort.enrolment.users(control, phase) / users
        information += events * share * (1 - share)
    return information
