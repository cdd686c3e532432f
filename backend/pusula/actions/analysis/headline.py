"""The registered online metrics alone, for a quick look. It gives no verdict, and nothing is stored."""

from dataclasses import dataclass, replace
from datetime import datetime

from pusula.actions.analysis.breakdowns.segments import SegmentResults
from pusula.actions.analysis.health.health import Examination, invalidating_fault
from pusula.actions.analysis.inputs.opening import ExperimentData, with_experiment
from pusula.actions.analysis.result import Arm, Counting, Health, Preference, Row
from pusula.actions.analysis.running_on import kept_look
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.online_side import measure_online
from pusula.actions.analysis.sides.rows import arms, online_rows, preferences
from pusula.data.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Headline:
    experiment: str
    as_of: datetime
    simulated: bool
    health: Health
    variants: dict[str, Arm]
    online: list[Row]
    notes: list[str]
    surfaces: list[str] | None
    counted: Counting
    preference: list[Preference]
    other_preferences: list[Preference]


def headline(workspace: Workspace, key: str, as_of: datetime | None = None) -> Headline:
    return with_experiment(workspace, key, as_of, None, _measure)


def _measure(opened: ExperimentData) -> Headline:
    inputs = opened.inputs
    online = measure_online(opened)
    spec = inputs.experiment.spec
    effects = Effects(opened, online, None)
    health = Examination(effects, SegmentResults([], {}, [])).health()
    notes = [*opened.notes, *online.notes()]
    if invalidating_fault(health):
        online = online.invalidated()
    elif (look := opened.test.final_look) and (kept := kept_look(effects)):
        online = kept.within(online)
        notes.append(replace(look, is_kept=True).describe())
    # Checks that were passed over here would wrongly say that their data is missing.
    health = replace(health, checks=[check for check in health.checks if check.status != "not_checked"])
    rows = online_rows(online.every, inputs.experiment)
    preference, other_preferences = preferences(rows, online.every)
    return Headline(
        experiment=spec.key,
        as_of=inputs.as_of,
        simulated=inputs.simulated,
        health=health,
        variants=arms(spec, online.enrolment),
        online=[row for row in rows if not row.is_preference],
        notes=notes,
        surfaces=online.surfaces,
        counted=online.counted(spec),
        preference=preference,
        other_preferences=other_preferences,
    )
