"""The primary metric in each phase of an experiment whose weights changed."""

from dataclasses import replace

from pusula.actions.analysis.result import PhaseRow
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.rows import family_rows
from pusula.methods.stats.multiplicity import holm
from pusula.times import from_micros


def phase_rows(effects: Effects) -> list[PhaseRow]:
    """A phase that the verdict leaves out is measured on its own."""
    online = effects.online
    window = effects.opened.window
    if window.phases == 1 or online.groups is None:
        return []
    starts = [window.start, *window.phase_starts]
    counted_from = online.groups.tallied.cohort.window.start
    evidence = {}
    for phase, start in enumerate(starts):
        whole = online.primary
        if start < counted_from:
            whole = effects.within(replace(window, start=start, end=starts[phase + 1])).primary
        arms = {name: [phases[phase]] for name, phases in whole.arms.items()}
        if any(each.users for (each,) in arms.values()):
            evidence[phase] = online.within(arms)
    return [
        PhaseRow(**vars(row), start=from_micros(starts[phase]), in_verdict=starts[phase] >= counted_from)
        for phase, rows in family_rows(evidence, window.variants, holm).items()
        for row in rows
    ]
