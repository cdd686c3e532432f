"""Health checks on who is counted: what is excluded, and events that have a date and no time."""

from pusula import phrasing
from pusula.actions.analysis.health.checks import HealthFinding
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.errors import suggestion
from pusula.methods.definition.spec import ExperimentSpec


def exclusions(online: OnlineSide, spec: ExperimentSpec) -> HealthFinding | str:
    if spec.exclude is None or not (spec.exclude.filters or spec.exclude.dates):
        return "Applies when the experiment excludes users or dates."
    enrolment = online.enrolment
    if not (enrolment.entries or enrolment.excluded):
        return "No user has entered."
    for name in enrolment.unknown_properties:
        nearest = suggestion(name, online.data.property_names())
        return HealthFinding(
            f'No user has the property "{name}", so nobody is excluded.{nearest}',
            f'Correct the name "{name}" among the users to exclude. {online.data.property_remedy}',
            withholds_advice=True,
        )
    if spec.exclude.dates and online.events is None:
        return HealthFinding(
            "Imported outcomes have no dates, so no date is excluded.",
            "Import outcomes that leave the dates out, and remove the dates from the experiment.",
            withholds_advice=True,
        )
    if spec.exclude.filters and not enrolment.excluded:
        advice = "Values are compared as text, so check their spelling."
        if any(len(each) > 1 for each in spec.exclude.filters):
            advice += " All of a filter's conditions must hold. To exclude users who meet any, give a list of filters."
        return HealthFinding("The filter under exclude matches nobody.", advice)
    if not enrolment.entries:
        return HealthFinding(
            "The filter under exclude matches every user.", "It names the users to leave out, not those to keep."
        )
    return HealthFinding("Each exclusion applies.")


def undated_events(online: OnlineSide) -> HealthFinding | str:
    if online.events is None or not online.events.census.acted:
        return "Needs clicks or other actions."
    if not (moved := online.events.tallied.cohort.undated):
        return HealthFinding("No action that has only a date falls on the day of its user's first exposure.")
    return HealthFinding(
        f"{phrasing.count(moved.total(), 'event')} ({phrasing.some(sorted(moved))}) with a date and no time fell on "
        "the day of their user's first exposure.",
        "They count, though some may have come before it. To be exact, export them with their times.",
    )
