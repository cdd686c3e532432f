"""The registered online metrics alone, for a quick look. It gives no verdict, and nothing is stored."""

from dataclasses import dataclass, replace
from datetime import datetime

from pusula.analysis.health import Examination, invalidating_fault
from pusula.analysis.online_side import measure_online
from pusula.analysis.opening import opened
from pusula.analysis.result import Arm, Health, Row
from pusula.analysis.rows import online_rows
from pusula.analysis.segments import Segmented
from pusula.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Headline:
    experiment: str
    as_of: datetime
    simulated: bool
    health: Health
    variants: dict[str, Arm]
    online: list[Row]
    notes: list[str]


def headline(workspace: Workspace, key: str, as_of: datetime | None = None) -> Headline:
    with opened(workspace, key, as_of, None) as (session, inputs, _, notes):
        spec, online = inputs.experiment.spec, measure_online(workspace, session, inputs, registered_only=True)
        health = Examination(inputs, online, Segmented([], {}, []), None).health()
    if invalidating_fault(health):
        online = online.invalidated()
    # Checks that were passed over here would wrongly say that their data is missing.
    health = replace(health, checks=[check for check in health.checks if check.status != "not_checked"])
    return Headline(
        experiment=key,
        as_of=inputs.as_of,
        simulated=inputs.simulated,
        health=health,
        variants={v.name: Arm(online.enrolment.users(v.name), v.model) for v in spec.variants},
        online=online_rows(online.every, spec.online.roles, spec.names),
        notes=[*notes, *online.notes()],
    )
