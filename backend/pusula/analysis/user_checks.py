"""Health checks on who is counted: likely bots, what is excluded, and events that have a date and no time."""

from collections.abc import Sequence

from pusula import phrasing
from pusula.analysis.checks import Seen
from pusula.analysis.online_side import OnlineSide
from pusula.engine import bots
from pusula.errors import suggestion
from pusula.experiments.filters import Comparison, Exclusion, exclusion_line, listed
from pusula.experiments.spec import ExperimentSpec

# Below this share of the events, they are named and nothing is asked.
_MATERIAL = 0.01


def likely_bots(online: OnlineSide, spec: ExperimentSpec) -> Seen | str:
    if online.events is None or online.enrolment.entries.total() < bots.FEWEST_USERS:
        return f"Needs events from {bots.FEWEST_USERS} users."
    found = bots.likely_bots(online.events.tallied)
    if not found.users:
        return Seen("No user is active enough to look like a bot.")
    paste = _with_users(spec.exclude or Exclusion(), found.ids)
    them = f"the {len(found.ids)} most active of them" if found.users > len(found.ids) else "them"
    advice = f"To leave {them} out, amend the experiment with this: {paste}"
    return Seen(
        f"{phrasing.count(found.users, 'user looks like a bot', 'users look like bots')}: far more active than the "
        f"rest, with {phrasing.percent(found.share_of_events)} of all events.",
        advice if found.share_of_events >= _MATERIAL else None,
        exclude=paste,
    )


def _with_users(present: Exclusion, ids: Sequence[str]) -> str:
    """All of a filter's conditions must hold, so the ids get a filter of their own beside the others."""
    others, known = [], list[str]()
    for each in present.filters:
        if each.keys() == {"user_id"} and not isinstance(named := each["user_id"], Comparison):
            known += listed(named)
        else:
            others.append(each)
    return exclusion_line([*others, {"user_id": list(dict.fromkeys([*known, *ids]))}], present.dates)


def exclusions(online: OnlineSide, spec: ExperimentSpec) -> Seen | str:
    if spec.exclude is None or not (spec.exclude.filters or spec.exclude.dates):
        return "Applies when the experiment excludes users or dates."
    enrolment = online.enrolment
    if not (enrolment.entries or enrolment.excluded):
        return "No users have entered yet."
    for name in enrolment.unknown_properties:
        nearest = suggestion(name, online.data.property_names())
        return Seen(
            f'No user has the property "{name}", so nobody is excluded.{nearest}',
            f"Correct its name. {online.data.property_remedy}",
        )
    if spec.exclude.dates and online.events is None:
        return Seen("Imported outcomes have no dates, so no date is excluded.", "Import outcomes that leave them out.")
    if spec.exclude.filters and not enrolment.excluded:
        advice = "Values are compared as text, so check their spelling."
        if any(len(each) > 1 for each in spec.exclude.filters):
            advice += " All of a filter's conditions must hold. To exclude users who meet any, give a list of filters."
        return Seen("The filter under exclude matches nobody.", advice)
    if not enrolment.entries:
        return Seen(
            "The filter under exclude matches every user.", "It names the users to leave out, not those to keep."
        )
    return Seen("Each exclusion applies.")


def undated_events(online: OnlineSide) -> Seen | str:
    if online.events is None or not online.events.census.acted:
        return "Needs clicks or other actions."
    if not (moved := online.events.tallied.cohort.undated):
        return Seen("No action that has only a date falls on the day of its user's first exposure.")
    return Seen(
        f"{phrasing.count(moved.total(), 'event')} ({phrasing.some(sorted(moved))}) with a date and no time fell on "
        "the day of their user's first exposure.",
        "They count, though some may have come before it. To be exact, export them with their times.",
    )
