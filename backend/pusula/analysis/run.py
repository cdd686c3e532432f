"""Analyse one experiment and store the result."""

import math
from datetime import datetime

from pusula.agreement.causes.diagnosis import diagnose
from pusula.agreement.examples import find_examples
from pusula.agreement.grid import agreement_grid
from pusula.agreement.pairs import State
from pusula.agreement.verdict import judge
from pusula.analysis.case import Gathering
from pusula.analysis.health import Examination, invalidating_fault
from pusula.analysis.inputs import Inputs, read_inputs
from pusula.analysis.offline_side import measure_offline
from pusula.analysis.online_side import measure_online
from pusula.analysis.opening import opened
from pusula.analysis.outlook import look_ahead
from pusula.analysis.result import ANALYSIS, Analysis, Arm
from pusula.analysis.rows import harmed_guardrails, metric_rows, online_rows
from pusula.analysis.segments import measure_segments
from pusula.analysis.series import over_time, position_rates
from pusula.analysis.stored_lists import stored_items
from pusula.analysis.track_record import observe
from pusula.engine import traffic
from pusula.engine.timeline import Steps
from pusula.errors import InputError
from pusula.sources.sql import Session
from pusula.store import datasets, experiments, results
from pusula.store.results import Origin, Stamp
from pusula.workspace import Workspace


def analyze(
    workspace: Workspace,
    key: str,
    *,
    as_of: datetime | None = None,
    origin: Origin = "request",
    now: datetime | None = None,
) -> Analysis:
    """With `as_of`, the result for the events before that time; it does not replace the current one."""
    while True:
        with opened(workspace, key, as_of, now) as (session, inputs, moment, notes):
            analysis = _compute(workspace, session, inputs, moment, notes)
        with workspace.database.write(experiments.LOCK) as connection:
            if inputs.experiment.has_started(moment) and len(inputs.offline.results) > 1:
                used = {dataset.id for dataset in inputs.offline.used}
                datasets.pin(connection, key, used)
                # Another analysis may have pinned other versions in the meantime, and the first pins hold.
                if not used <= {dataset.id for dataset in read_inputs(connection, key, moment).offline.used}:
                    connection.rollback()
                    continue
            document = ANALYSIS.dump_python(analysis, mode="json")
            results.save_analysis(
                connection, key, Stamp(inputs.fingerprint, moment), "past" if as_of else origin, document
            )
        return analysis


def analysis_as_of(workspace: Workspace, key: str, as_of: datetime, now: datetime) -> Analysis:
    """A stored analysis of exactly the same data, or else a new one."""
    with workspace.database.read() as connection:
        inputs = read_inputs(connection, key, now, as_of)
        stored = map(ANALYSIS.validate_python, results.analyses_from(connection, key, inputs.fingerprint))
        same = next((each for each in stored if each.as_of == inputs.as_of or inputs.outcomes), None)
    return same or analyze(workspace, key, as_of=as_of, now=now)


def _compute(workspace: Workspace, session: Session, inputs: Inputs, now: datetime, notes: list[str]) -> Analysis:
    spec, window = inputs.experiment.spec, inputs.window
    if inputs.offline.error:
        raise InputError(inputs.offline.error)
    online = measure_online(workspace, session, inputs)
    offline = measure_offline(workspace, inputs)
    segmented = measure_segments(session, inputs, online, offline)
    strays = None if inputs.outcomes else traffic.strays(session, window)
    health = Examination(inputs, online, segmented, strays).health()
    if fault := invalidating_fault(health):
        online = online.invalidated()
    rows = online_rows(online.every, spec.online.roles, spec.names)
    verdict = judge(
        spec.labels,
        offline.evidence if offline else None,
        online.primary,
        invalid=fault,
        harmed=harmed_guardrails(online.every, spec, running=inputs.is_running),
    )
    first, invalid = verdict.pairs[0], verdict.state is State.INVALID
    by_position, steps = position_rates(online, window, spec.alpha), Steps(online.tallied.population, window)
    items = stored_items(workspace, inputs.items)
    gathering = Gathering(steps, segmented.attributes, inputs, online, offline, items, first)
    case = gathering.case()
    grid = observation = None
    if offline:
        pairs = math.comb(len(spec.names), 2)
        grid = agreement_grid(first.variant, first.against, offline.every, online.every, pairs=pairs, invalid=invalid)
        observation = None if invalid or inputs.is_running else observe(inputs, offline, online)
    by_day, by_age = over_time(online, steps)
    return Analysis(
        experiment=spec.key,
        as_of=inputs.as_of,
        computed_at=now,
        simulated=inputs.simulated,
        test="fixed" if inputs.procedure.sequential_users is None else "sequential",
        verdict=verdict,
        health=health,
        variants={v.name: Arm(online.enrolment.users(v.name), v.model) for v in spec.variants},
        online=rows,
        offline=metric_rows(offline.evidence, spec.names) if offline else [],
        causes=diagnose(case, invalid=invalid),
        grid=grid,
        examples=[] if invalid else find_examples(case, gathering.variants, gathering.items.titles),
        observation=observation,
        segments=segmented.segments,
        by_day=by_day,
        by_days_since_exposure=by_age,
        by_position=by_position,
        outlook=look_ahead(inputs, online, verdict),
        notes=[
            *_notes(inputs),
            *notes,
            *inputs.offline.notes,
            *(offline.notes if offline else []),
            *online.notes(),
            *segmented.notes,
        ],
        provenance=inputs.provenance(),
    )


def _notes(inputs: Inputs) -> list[str]:
    experiment = inputs.experiment
    notes = [change.describe() for change in experiment.history if change.kind in ("amended", "changed")]
    if experiment.spec.start is None and not inputs.outcomes:
        notes.append("No events count yet. Give the experiment a start, or import its outcomes.")
    if inputs.stopped_early and experiment.spec.test == "fixed":
        notes.append(
            "This fixed test was stopped without reaching a planned end, so it is read with the sequential test."
        )
    if inputs.window.phases > 1:
        notes.append("The weights changed. Variants are compared within each phase, and the phases are then pooled.")
    return notes
