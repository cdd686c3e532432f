"""Analyse one experiment and store the result."""

import math
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

import sqlalchemy as sa

from pusula.actions.analysis.answer.advice import with_advice
from pusula.actions.analysis.answer.impact import impacts
from pusula.actions.analysis.answer.outlook import look_ahead, next_step
from pusula.actions.analysis.answer.recount import recount_note
from pusula.actions.analysis.breakdowns.item_spread import item_spread
from pusula.actions.analysis.breakdowns.phases import phase_rows
from pusula.actions.analysis.breakdowns.segments import Attributes, measure_segments
from pusula.actions.analysis.breakdowns.series import over_time, position_rates
from pusula.actions.analysis.causes.case import GroupsCase
from pusula.actions.analysis.causes.offline_case import OfflineCase
from pusula.actions.analysis.health.health import Examination, invalidating_fault
from pusula.actions.analysis.inputs.inputs import Inputs, read_inputs
from pusula.actions.analysis.inputs.opening import Opened, with_experiment
from pusula.actions.analysis.inputs.stored_lists import stored_items
from pusula.actions.analysis.result import ANALYSIS, Analysis, SurfaceRow
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.offline_side import OfflineSide, measure_offline
from pusula.actions.analysis.sides.online_side import measure_online
from pusula.actions.analysis.sides.query_kind import read_queries, weighted_as_registered
from pusula.actions.analysis.sides.rows import arms, guardrails, metric_rows, online_rows, preferences
from pusula.actions.analysis.stored import final_results, find_analysis
from pusula.actions.track_record.forecasts import record_forecast
from pusula.actions.track_record.track_record import observe
from pusula.data.store import audit, datasets, experiments, expiry, imports, results
from pusula.data.store.database import hold
from pusula.data.store.results import Origin, Stamp
from pusula.data.workspace import Workspace
from pusula.errors import BusyError, InputError
from pusula.methods.causes.diagnosis import diagnose
from pusula.methods.causes.examples import find_examples
from pusula.methods.verdicts.grid import agreement_grid
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.verdict import judge
from pusula.times import utc_now

_MOST_ATTEMPTS = 5


def analyze(
    workspace: Workspace,
    key: str,
    *,
    as_of: datetime | None = None,
    origin: Origin = "request",
    now: datetime | None = None,
) -> Analysis:
    """With `as_of`, the result for the events before that time; it does not replace the current one."""
    if kept := _outlasting(workspace, key, as_of, now or utc_now()):
        return kept
    computed: dict[str, Analysis] = {}
    scoring: list[Future[OfflineSide | None]] = []

    def begin(inputs: Inputs) -> None:
        if inputs.offline.error:
            raise InputError(inputs.offline.error)
        scoring.append(aside.submit(measure_offline, workspace, inputs))

    def compute(opened: Opened) -> tuple[Inputs, Analysis]:
        if opened.fingerprint not in computed:
            computed[opened.fingerprint] = _compute(opened, scoring[-1], aside)
        return opened.inputs, computed[opened.fingerprint]

    for _ in range(_MOST_ATTEMPTS):
        # The offline side and the causes are NumPy's work, which can go on while the engine does its own.
        with ThreadPoolExecutor(1) as aside:
            inputs, analysis = with_experiment(workspace, key, as_of, now, compute, begin)
        with workspace.database.write(experiments.LOCK) as connection:
            analysis = analysis if as_of else _with_recount_note(connection, analysis)
            if _save(connection, inputs, analysis, "past" if as_of else origin):
                return analysis
            connection.rollback()
    raise BusyError(f"Users were erased each time that {key} was analysed. Nothing was stored. Try again shortly.")


def current_analysis(workspace: Workspace, key: str) -> Analysis:
    """The stored one if nothing has changed since, or else a new one."""
    with workspace.database.read() as connection:
        analysis, stamp = find_analysis(connection, key), results.analysis_stamp(connection, key)
        is_current = stamp is not None and stamp.fingerprint == read_inputs(connection, key, utc_now()).stamp
    return analysis if analysis and is_current and not workspace.settings.lake else analyze(workspace, key)


def analysis_as_of(workspace: Workspace, key: str, as_of: datetime, now: datetime) -> Analysis:
    """A stored analysis of exactly the same data, or else a new one."""
    with workspace.database.read() as connection:
        inputs = read_inputs(connection, key, now, as_of)
        stored = map(ANALYSIS.validate_python, results.analyses_from(connection, key, inputs.stamp))
        same = next((each for each in stored if each.as_of == inputs.as_of or inputs.outcomes), None)
    return same or analyze(workspace, key, as_of=as_of, now=now)


def still_holds(workspace: Workspace, key: str, now: datetime) -> bool:
    """Whether the current analysis is what a new one would be. If so, it is stamped with how the data now stands.

    Most changes to the data, such as a join or an erasure, concern other users than one experiment's.
    """
    with workspace.database.read() as connection:
        current = results.current_fingerprint(connection, key)
        if key in final_results(connection, now, key):
            return True
    if current is None or workspace.settings.engine == "spark":
        return False
    stamp = with_experiment(
        workspace, key, None, now, lambda each: each.gives(current.fingerprint) and each.inputs.stamp
    )
    if not stamp:
        return False
    with workspace.database.write(experiments.LOCK) as connection:
        results.restamp(connection, current.analysis_id, stamp)
    return True


def _outlasting(workspace: Workspace, key: str, as_of: datetime | None, now: datetime) -> Analysis | None:
    """The stored result of an ended experiment, where a new one could differ only by knowing less."""
    with workspace.database.read() as connection:
        has_ended = experiments.get(connection, key).has_ended(now)
        analysis = find_analysis(connection, key) if has_ended and expiry.lost_days(connection) else None
    is_asked_for = analysis is not None and (as_of is None or as_of >= analysis.as_of)
    return analysis if is_asked_for and still_holds(workspace, key, now) else None


def _with_recount_note(connection: sa.Connection, analysis: Analysis) -> Analysis:
    """The next result replaces this one and its note, so the audit log keeps the note too."""
    earlier = find_analysis(connection, analysis.experiment)
    if earlier is None or (note := recount_note(earlier, analysis)) is None:
        return analysis
    audit.record(connection, "Pusula", "experiment", analysis.experiment, note, analysis.computed_at)
    return replace(analysis, notes=[note, *analysis.notes])


def _save(connection: sa.Connection, inputs: Inputs, analysis: Analysis, origin: Origin) -> bool:
    """False if the analysis must be opened again."""
    key, moment = analysis.experiment, analysis.computed_at
    # An erasure that came in between has not seen this result's examples. One that comes now waits, and will.
    hold(connection, imports.LOCK, shared=True)
    if imports.erasures(connection) != inputs.erasures:
        return False
    if inputs.experiment.has_started(moment) and len(inputs.offline.results) > 1:
        used = {dataset.id for dataset in inputs.offline.used}
        datasets.pin(connection, key, used)
        # Another analysis may have pinned other versions in the meantime, and the first pins hold.
        if not used <= {dataset.id for dataset in read_inputs(connection, key, moment).offline.used}:
            return False
    if origin != "past":
        record_forecast(connection, analysis, moment)
    document = ANALYSIS.dump_python(analysis, mode="json")
    results.save_analysis(connection, key, Stamp(inputs.stamp, moment), origin, document)
    return True


def _compute(opened: Opened, scoring: Future[OfflineSide | None], aside: Executor) -> Analysis:
    inputs, workspace = opened.inputs, opened.workspace
    spec = inputs.experiment.spec
    online = measure_online(opened)
    offline, queries, query_notes = scoring.result(), None, list[str]()
    if offline and spec.offline:
        queries = read_queries(spec.offline, online.events, opened.asked) if opened.asked else None
        offline, query_notes = weighted_as_registered(offline, spec.offline, queries)
        if queries and online.enrolment.entries and (online.events or spec.segments):
            query_notes = [*queries.notes, *query_notes]
    attributes = Attributes(online.data, queries.asked if queries and queries.are_users else None)
    segmented = measure_segments(attributes, inputs, online, offline)
    effects = Effects(opened, online, offline.evidence if offline else None)
    examination = Examination(effects, segmented)
    health, over_days = examination.health(), examination.over_days
    if fault := invalidating_fault(health):
        online = online.invalidated()
    rows = online_rows(online.every, inputs.experiment)
    verdict = judge(
        spec.labels,
        offline.evidence if offline else None,
        online.primary,
        invalid=fault,
        guardrails=guardrails(online.every, inputs, trusted=not fault),
        has_started=inputs.experiment.has_started(inputs.as_of),
    )
    first, invalid = verdict.pairs[0], verdict.state is State.INVALID
    known, items = (opened, attributes, online.events, offline, first, queries), stored_items(workspace, inputs.items)
    builder = OfflineCase(*known) if spec.is_interleaved else GroupsCase(*known, online, items)
    case = replace(builder.case(), turn=over_days.turn)
    causes = aside.submit(diagnose, case, invalid=invalid)
    series, by_position = over_time(online), position_rates(online, spec.alpha)
    spread = item_spread(spec.names, None if online.interleaving else online.events, offline)
    preference, other_preferences = preferences(rows, online.every)
    grid = observation = None
    if offline:
        pairs = math.comb(len(spec.names), 2)
        grid = agreement_grid(first, offline.every, online.every, pairs=pairs, invalid=invalid)
        # The track record is of lifts.
        observation = (
            None if invalid or inputs.is_running or spec.is_interleaved else observe(inputs, offline, online, first)
        )
    if observation and any(cause.code == "leakage" and cause.status == "found" for cause in causes.result()):
        # Its offline lift says nothing of what an honest one predicts.
        observation = replace(observation, offline={})
    analysis = Analysis(
        experiment=spec.key,
        as_of=inputs.as_of,
        computed_at=opened.now,
        simulated=inputs.simulated,
        test="fixed" if inputs.procedure.sequential_users is None else "sequential",
        verdict=verdict,
        health=health,
        variants=arms(spec, online.enrolment),
        online=[row for row in rows if not row.is_preference],
        offline=metric_rows(offline.evidence, spec.names) if offline else [],
        causes=causes.result(),
        grid=grid,
        examples=[] if invalid else find_examples(case, builder.variants, items.titles),
        observation=observation,
        segments=segmented.segments,
        by_day=series.by_day,
        by_days_since_exposure=series.by_age,
        by_position=by_position,
        outlook=look_ahead(inputs, online, verdict),
        notes=[
            *_notes(inputs),
            *opened.notes,
            *opened.expiry_notes,
            *inputs.offline.notes,
            *(offline.notes if offline else []),
            *online.notes(),
            *segmented.notes,
            *query_notes,
        ],
        provenance=replace(opened.provenance(), metrics=online.metrics),
        surfaces=online.surfaces,
        counted=online.counted(spec),
        item_spread=spread,
        variant_series=series.variants,
        preference=preference,
        other_preferences=other_preferences,
        next_step=None if online.primary.rules.is_diluted else next_step(inputs, verdict),
        by_surface=[
            SurfaceRow(**vars(row), surface=name) for name, each in online.surface_rows().items() for row in each
        ],
        on_each_day=over_days.days,
        by_model=over_days.builds,
        by_phase=phase_rows(replace(effects, online=online)),
    )
    return with_advice(analysis, impacts(inputs, online))


def _notes(inputs: Inputs) -> list[str]:
    experiment = inputs.experiment
    notes = [change.describe() for change in experiment.caveats]
    if experiment.spec.start is None and not inputs.outcomes:
        notes.append("No events count yet. Give the experiment a start, or import its outcomes.")
    if inputs.stopped_early and experiment.spec.test == "fixed":
        notes.append(
            "This fixed test was stopped without reaching a planned end, so it is read with the sequential test."
        )
    if inputs.window.phases > 1 and not experiment.spec.is_interleaved:
        notes.append("The weights changed. Variants are compared within each phase, and the phases are then pooled.")
    return notes
