"""The `likely_bots` check: who was left out, and whether leaving them out decides the result."""

from dataclasses import dataclass, field, replace

from pusula import phrasing
from pusula.actions.analysis.health.checks import HealthFinding
from pusula.actions.analysis.result import Row
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.rows import online_rows
from pusula.data.engine.users.bots import FEWEST_USERS
from pusula.data.engine.users.cohort import Enrolment
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.stats.procedure import ALPHA
from pusula.methods.stats.sample_ratio import excess_p

_SAY_WHICH = (
    "Look at the users that the health page lists, and amend the experiment. If they are bots, have it exclude "
    "bots. If a variant's fault makes people look like bots, have it keep them."
)


@dataclass(frozen=True)
class BotFinding:
    seen: HealthFinding | str
    # The other result, where someone must say which of the two holds.
    with_bots: list[Row] = field(default_factory=list)


def are_in_doubt(spec: ExperimentSpec, enrolment: Enrolment) -> bool:
    """Whether one variant has too many likely bots that neither their past nor the experiment's owner has settled."""
    if not spec.test_design.has_groups or (spec.exclude and spec.exclude.bots is not None):
        return False
    unsettled = [enrolment.bots.unsettled[arm] for arm in range(len(spec.names))]
    sizes = [enrolment.users(name) + bots for name, bots in zip(spec.names, unsettled, strict=True)]
    return excess_p(unsettled, sizes) < ALPHA


def check_bots(effects: Effects) -> BotFinding:
    experiment = effects.inputs.experiment
    enrolment = effects.online.enrolment
    spec = experiment.spec
    bots = enrolment.bots
    if effects.opened.window.excluded_bots == "none":
        return BotFinding("The experiment keeps likely bots, so none was looked for.")
    if not bots.were_sought:
        return BotFinding(f"Needs the events, or the impressions and clicks, of {FEWEST_USERS} users.")
    people = ""
    if bots.people:
        looking = phrasing.count(bots.people, "user looks like a bot and counts", "users look like bots and count")
        people = f" {looking}, having behaved like people before exposure."
    if not bots.users:
        return BotFinding(HealthFinding(people.strip() or "No user is active enough to look like a bot."))
    places = phrasing.some(f'{users:,} in "{spec.names[arm]}"' for arm, users in sorted(bots.users.items()))
    said = f"{phrasing.count(bots.users.total(), 'likely bot is', 'likely bots are')} left out ({places}).{people}"
    if not are_in_doubt(spec, enrolment):
        return BotFinding(HealthFinding(said))
    kept = effects.within(replace(effects.opened.window, excluded_bots="settled"))
    changes = effects.changes(kept.every)
    if not changes:
        return BotFinding(HealthFinding(f"{said} {effects.no_change}"))
    change = changes[0]
    both = f"{change.subject(spec.names[0])} is {change.before} without them, and {change.after} with them"
    return BotFinding(
        HealthFinding(f"{said} They fall unevenly, and {both}.", _SAY_WHICH, "alarm", exclude="exclude: {bots: true}"),
        online_rows(kept.invalidated().every, experiment),
    )
