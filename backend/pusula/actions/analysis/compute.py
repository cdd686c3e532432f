"""The steps of an analysis, in order. Nothing here is stored."""

import math
from concurrent.futures import Executor, Future
from dataclasses import replace

from pusula.actions.analysis.answer.advice import with_advice
from pusula.actions.analysis.answer.impact import impacts
from pusula.actions.analysis.answer.outlook import look_ahead, next_step
from pusula.actions.analysis.breakdowns.item_spread import item_spread
from pusula.actions.analysis.breakdowns.phases import phase_rows
from pusula.actions.analysis.breakdowns.segments import Attributes, measure_segments
from pusula.actions.analysis.breakdowns.series import over_time, position_rates
from pusula.actions.analysis.by_query.breakdown import QueryBreakdown
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.actions.analysis.causes.registry import declared_facts, found_causes, prepare_diagnosis
from pusula.actions.analysis.health.health import Examination, invalidating_fault
from pusula.actions.analysis.history.observation import observe
from pusula.actions.analysis.inputs.inputs import Inputs
from pusula.actions.analysis.inputs.opening import ExperimentData
from pusula.actions.analysis.result import Analysis, SurfaceRow
from pusula.actions.analysis.running_on import kept_look
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.actions.analysis.sides.online_side import OnlineSide, measure_online
from pusula.actions.analysis.sides.query_kind import read_queries, weighted_as_registered
from pusula.actions.analysis.sides.rows import arms, guardrails, metric_rows, online_rows, preferences
from pusula.methods.causes.diagnosis import Cause
from pusula.methods.causes.examples import find_examples
from pusula.methods.definition.looks import FinalLook
from pusula.methods.track_record.predictors import Observation
from pusula.methods.verdicts.grid import Grid, agreement_grid
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.verdict import Verdict, judge


def compute(opened: ExperimentData, scoring: Future[OfflineSide | None], aside: Executor) -> Analysis:
    """`scoring` gives the offline side. Work that needs no query goes to the thread `aside`."""
    inputs = opened.inputs
    spec = inputs.experiment.spec

    online = measure_online(opened, declared_facts)
    offline = scoring.result()
    queries = None
    query_notes: list[str] = []
    if offline and spec.offline:
        queries = read_queries(spec.offline, online.events, opened.asked) if opened.asked else None
        offline, query_notes = weighted_as_registered(offline, spec.offline, queries)
        if queries and online.enrolment.entries and (online.events or spec.segments):
            query_notes = [*queries.notes, *query_notes]
    offline_evidence = offline.evidence if offline else None

    attributes = Attributes(online.data, queries.asked if queries and queries.are_users else None)
    segmented = measure_segments(attributes, inputs, online, offline)

    effects = Effects(opened=opened, online=online, offline=offline_evidence)
    examination = Examination(effects=effects, segmented=segmented)
    health = examination.health()
    fault = invalidating_fault(health)
    if fault:
        online = online.invalidated()
    kept = None if fault else kept_look(effects)
    decided = kept.within(online) if kept else online
    look = opened.test.final_look and replace(opened.test.final_look, is_kept=kept is not None)
    verdict = judge(
        spec.labels,
        offline_evidence,
        decided.primary,
        invalid=fault,
        guardrails=guardrails(online.every, inputs.experiment, opened.test, trusted=not fault),
        has_started=inputs.experiment.has_started(inputs.as_of),
        has_ended=not inputs.is_running,
    )
    invalid = verdict.state is State.INVALID

    by_query = QueryBreakdown(opened=opened, online=online, offline=offline, queries=queries)
    inquiry = Inquiry(
        opened=opened,
        pair=verdict.pairs[0],
        offline=offline,
        queries=queries,
        attributes=attributes,
        events=online.events,
        online=online,
        turn=examination.over_days.turn,
        by_query=by_query,
    )
    diagnosis = aside.submit(prepare_diagnosis(inquiry, invalid=invalid))
    series = over_time(online)
    by_position = position_rates(online, spec.alpha)
    spread = item_spread(spec.names, online.groups, offline)
    examples = []
    if not invalid and inquiry.served:
        titles = inquiry.items.titles
        examples = find_examples(inquiry.case, inquiry.served, inquiry.variants, titles, by_query.common_searches)
    where = by_query.result()
    causes = diagnosis.result()

    rows = online_rows(decided.every, inputs.experiment)
    preference, other_preferences = preferences(rows, decided.every)
    analysis = Analysis(
        experiment=spec.key,
        as_of=inputs.as_of,
        computed_at=opened.now,
        simulated=inputs.simulated,
        test=opened.test.name,
        final_look=look,
        sequential_users=opened.test.sequential_users,
        verdict=verdict,
        health=health,
        variants=arms(spec, online.enrolment),
        online=[row for row in rows if not row.is_preference],
        offline=metric_rows(offline.evidence, spec.names) if offline else [],
        causes=causes,
        grid=_grid(inputs, offline, decided, verdict) if offline else None,
        examples=examples,
        observation=_observation(inputs, offline, decided, verdict, causes) if offline else None,
        segments=segmented.segments,
        by_day=series.by_day,
        by_days_since_exposure=series.by_age,
        by_position=by_position,
        outlook=look_ahead(inputs, decided, verdict),
        notes=[
            *_notes(inputs, look),
            *opened.notes,
            *opened.expiry_notes,
            *inputs.offline.notes,
            *(offline.notes if offline else []),
            *online.notes(),
            *segmented.notes,
            *query_notes,
            *filter(None, [by_query.obstacle if queries and online.enrolment.entries else None]),
        ],
        provenance=replace(opened.provenance(), metrics=online.metrics),
        surfaces=online.surfaces,
        counted=online.counted(spec),
        item_spread=spread,
        variant_series=series.variants,
        preference=preference,
        other_preferences=other_preferences,
        next_step=None if online.primary.rules.is_diluted else next_step(inputs, verdict),
        by_surface=_surface_rows(online),
        on_each_day=examination.over_days.days,
        by_model=examination.over_days.builds,
        by_phase=phase_rows(replace(effects, online=online)),
        by_query=where,
        by_query_note=by_query.obstacle,
    )
    return with_advice(analysis, impacts(kept.inputs, kept.online) if kept else impacts(inputs, online))


def _grid(inputs: Inputs, offline: OfflineSide, online: OnlineSide, verdict: Verdict) -> Grid:
    pairs = math.comb(len(inputs.experiment.spec.names), 2)
    invalid = verdict.state is State.INVALID
    return agreement_grid(verdict.pairs[0], offline.every, online.every, pairs=pairs, invalid=invalid)


def _observation(
    inputs: Inputs, offline: OfflineSide, online: OnlineSide, verdict: Verdict, causes: list[Cause]
) -> Observation | None:
    """What the track record gets. It holds only the lifts of valid experiments that have ended."""
    if verdict.state is State.INVALID or inputs.is_running or not online.data.has_groups:
        return None
    observation = observe(inputs, offline, online, verdict.pairs[0])
    is_spoilt = any(definition.spoils_the_record for definition in found_causes(causes))
    return replace(observation, offline={}) if is_spoilt else observation


def _surface_rows(online: OnlineSide) -> list[SurfaceRow]:
    return [SurfaceRow(**vars(row), surface=name) for name, rows in online.surface_rows().items() for row in rows]


def _notes(inputs: Inputs, look: FinalLook | None) -> list[str]:
    experiment = inputs.experiment
    notes = [change.describe() for change in experiment.caveats]
    if experiment.spec.start is None and not inputs.outcomes:
        notes.append("No events count. Give the experiment a start, or import its outcomes.")
    if inputs.stopped_early and experiment.spec.test == "fixed":
        notes.append(
            "This fixed test was stopped without reaching a planned end, so it is read with the sequential test."
        )
    if look and look.status in ("forfeited", "passed"):
        notes.append(look.describe())
    if inputs.window.phases > 1 and experiment.spec.test_design.has_groups:
        notes.append("The weights changed. Variants are compared within each phase, and the phases are then pooled.")
    return notes
