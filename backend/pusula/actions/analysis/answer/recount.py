"""What a reader is told when a new version of Pusula counts a stored result differently."""

from pusula import phrasing
from pusula.actions.analysis.result import Analysis
from pusula.methods.verdicts.wording import kind_of


def recount_note(earlier: Analysis, analysis: Analysis) -> str | None:
    """None unless this is the first result of a new version, and its verdict or a figure has moved."""
    release = earlier.provenance.pusula_version
    if release == analysis.provenance.pusula_version:
        return None
    before = _figures(earlier)
    after = _figures(analysis)
    moved = [name for name in after if before.get(name, after[name]) != after[name]]
    if not moved:
        return None
    changes = "; ".join(f"{name} was {before[name]}, and is now {after[name]}" for name in moved[:3])
    also = "" if earlier.provenance.events == analysis.provenance.events else " Its events have changed too."
    return (
        f"This result was computed again by new rules, which the changelog lists. With Pusula {release}, "
        f"{changes}.{also}"
    )


def _figures(analysis: Analysis) -> dict[str, str]:
    figures = {"the verdict": f'"{kind_of(analysis.verdict).label.lower()}"'}
    for row in analysis.online:
        values = f"{phrasing.number(row.value)} against {phrasing.number(row.control_value)}"
        figures[f'{row.metric} for "{row.variant}"'] = f"{values} ({phrasing.lift(row.lift)})"
    for each in (*analysis.preference, *analysis.other_preferences):
        figures[f'the preference for "{each.variant}" by {each.metric}'] = phrasing.lift(each.preference)
    return figures
