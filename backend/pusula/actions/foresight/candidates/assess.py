"""Assess the treatments of an experiment that has not run, from their runs, the latest traffic and the track record."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from pusula import phrasing
from pusula.actions.analysis.breakdowns.segments import Attributes
from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.actions.analysis.causes.registry import checks, prepare_diagnosis
from pusula.actions.analysis.history.past_tests import past_tests
from pusula.actions.analysis.inputs.inputs import Inputs, inputs_of
from pusula.actions.analysis.inputs.opening import ExperimentData
from pusula.actions.analysis.sides.offline_side import OfflineSide, measure_offline
from pusula.actions.analysis.sides.online_data import EventData, from_events
from pusula.actions.analysis.sides.query_kind import Queries, read_queries, weighted_as_registered
from pusula.actions.analysis.sides.rows import metric_rows
from pusula.actions.foresight.candidates.result import Assessment, Choices, Evidence, assessed
from pusula.actions.foresight.candidates.sampled import after_labelling, from_sample, sampled_candidates
from pusula.actions.foresight.candidates.tested import with_earlier_tests
from pusula.actions.foresight.candidates.unjudged import missing_labels
from pusula.actions.foresight.planning.profile import DAYS, TrafficProfile, profile_of
from pusula.actions.foresight.planning.rehearsal import NO_TRAFFIC, Rehearsal, Stage, rehearse, set_stage
from pusula.actions.foresight.planning.sizing import Need, estimate
from pusula.actions.foresight.replay.candidates import Candidate
from pusula.actions.foresight.replay.result import Contest, Replay
from pusula.actions.foresight.replay.run import MOST_RUNS, Selection, replay_log
from pusula.data.sources.sql import Session
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.methods.definition import lifecycle
from pusula.methods.definition.metrics import BUILT_IN
from pusula.methods.definition.spec import ExperimentSpec, Offline
from pusula.methods.judging.comparing import replaces
from pusula.methods.offline.matching import mismatch
from pusula.methods.ranking.lists import Run, places
from pusula.methods.track_record.forecast import History
from pusula.methods.verdicts.pairs import Pair, State
from pusula.methods.verdicts.sides import Outcome, Side
from pusula.times import from_micros

USUAL_LIFT = 0.02
_BEFORE_A_TEST = {check.code for check in checks().values() if not (check.needs_groups or check.needs_a_test)}
_NEARLY_ALL = 0.95
_CALLS = (Outcome.BETTER, Outcome.WORSE)


def assess(workspace: Workspace, spec: ExperimentSpec, now: datetime, *, read_events: bool = True) -> Choices:
    """The control stands for the model in production."""
    if (offline := spec.offline) is None:
        raise InputError("Candidates are compared on a ground truth, so name one.")
    # With no dates, and no exclusions by date, it is the same whenever the test is planned for.
    draft = lifecycle.register(spec.model_copy(update={"start": None, "end": None}), now)

    def work(session: Session) -> Choices:
        stage = None
        if read_events:
            with workspace.snapshot(session) as snapshot:
                stage = set_stage(workspace, snapshot, spec, DAYS, now)
        with workspace.database.read() as connection:
            inputs, past = inputs_of(connection, draft, now), past_tests(connection)
        if (
            inputs.offline.error
            or (side := measure_offline(workspace, inputs)) is None
            or spec.names[0] not in side.evidence.means
        ):
            raise InputError(inputs.offline.error or " ".join(inputs.offline.notes))
        opened = ExperimentData(workspace, session, inputs, now, stage.log if stage else None, [])
        history = History(past, spec.online.metric, side.evidence.rules.metric)
        return _choices(opened, offline, side, _Traffic.of(stage, inputs), history)

    choices = workspace.reading(work, local=not read_events)
    with workspace.database.read() as connection:
        return with_earlier_tests(connection, choices, spec, now)


def warnings_before(workspace: Workspace, spec: ExperimentSpec, now: datetime) -> list[str]:
    """What the view of candidates would warn of. Starting Spark would hold a registration up for minutes."""
    if spec.offline and not (spec.end and spec.end <= now):
        with suppress(InputError):
            found = assess(workspace, spec, now, read_events=workspace.settings.engine != "spark")
            return [warning for each in found.candidates for warning in each.on_registering]
    return []


@dataclass(frozen=True)
class _Traffic:
    rehearsal: Rehearsal
    events: EventData

    @classmethod
    def of(cls, stage: Stage | None, inputs: Inputs) -> "_Traffic | None":
        if stage is None:
            return None
        spec, (name, metric) = inputs.experiment.spec, next(iter(inputs.metrics().items()))
        metrics = {name: metric} if metric.kind.adds_up else {"ctr": BUILT_IN["ctr"]}
        rehearsal = rehearse(stage, metrics)
        on_its_surfaces = spec.model_copy(update={"surface": rehearsal.surfaces})
        return cls(rehearsal, from_events(on_its_surfaces, rehearsal.tallied.cohort, rehearsal.census, metrics, {}))


def _choices(
    opened: ExperimentData, offline: Offline, side: OfflineSide, traffic: _Traffic | None, history: History
) -> Choices:
    inputs, events = opened.inputs, traffic.events if traffic else None
    spec, labels = inputs.experiment.spec, inputs.experiment.spec.labels
    queries = read_queries(offline, events, opened.asked) if opened.asked else None
    side, notes = weighted_as_registered(side, offline, queries)
    attributes = Attributes(events, queries.asked if queries and queries.are_users else None) if events else None
    profile = TrafficProfile(measured_at=opened.now, fingerprint="", simulated=inputs.simulated)
    profile = profile_of(profile, traffic.rehearsal) if traffic else profile
    control, replayed, found = spec.names[0], _replayed(opened, side, traffic, queries), []
    faults = {name: fault for name, lists in side.lists.items() if (fault := mismatch(labels[name], lists))}
    if control in faults:
        raise InputError(faults[control])
    sampled = sampled_candidates(opened, side)
    for row in metric_rows(side.evidence, spec.names):
        if row.variant not in side.evidence.means or row.variant in faults:
            continue
        missing = missing_labels(side, row, control, labels)
        judged = sampled.get(row.variant)
        if judged and replaces(judged, is_called=not missing and row.outcome in _CALLS):
            row, missing = from_sample(row, judged)
        else:
            judged = None
        pair = Pair(row.variant, control, State.INCONCLUSIVE, row, Side())
        inquiry = Inquiry(opened=opened, pair=pair, offline=side, queries=queries, attributes=attributes, events=events)
        forecast = history.forecast(
            row.lift and side.evidence.rules.direction * row.lift if row.lift is not None else -1
        )
        causes = [cause for cause in prepare_diagnosis(inquiry)() if cause.code in _BEFORE_A_TEST]
        if judged:
            causes = after_labelling(causes, judged)
        if missing:
            causes = missing.among(causes)
            forecast = missing.forecast(history)
        lift = forecast.lift if forecast.is_trusted and (forecast.lift or 0) >= spec.online.margin else None
        lift, model = spec.online.expected_lift or lift or USUAL_LIFT, labels[row.variant]
        runs = [side.lists[name].run for name in (control, row.variant) if name in side.lists]
        needs = _needs(profile, spec, lift, runs)
        own = replayed if isinstance(replayed, str) else replayed.get(model, "It needs a run of this model.")
        replay = None if isinstance(own, str) else own
        evidence = Evidence(
            model=model,
            production=labels[control],
            offline=missing.row if missing else row,
            causes=causes,
            needs_labels=missing is not None,
            replay=replay.runs[model] if replay else None,
            against_the_log=_contest(replay, model, labels[control]) if replay else None,
            logged_ctr=replay.logged_ctr if replay else None,
            no_replay=own if isinstance(own, str) else None,
            forecast=forecast,
            planned_lift=lift,
            needs=[] if isinstance(needs, str) else needs,
            no_plan=needs if isinstance(needs, str) else None,
        )
        found.append(assessed(evidence))
    return Choices(
        truth=offline.truth,
        production=labels[control],
        surfaces=traffic.rehearsal.surfaces if traffic else None,
        offline_metric=side.evidence.rules.metric,
        online_metric=spec.online.metric,
        computed_at=opened.now,
        simulated=inputs.simulated,
        candidates=sorted(found, key=_precedence),
        notes=[*faults.values(), *notes, *side.notes, *([] if isinstance(replayed, str) else _notes(replayed))],
    )


def _precedence(each: Assessment) -> tuple[bool, bool, bool, float]:
    is_ahead = each.offline.outcome is Outcome.BETTER
    return each.design is None, not is_ahead, not each.is_advised, -(each.offline.lift or 0)


def _replayed(
    opened: ExperimentData, side: OfflineSide, traffic: _Traffic | None, queries: Queries | None
) -> dict[str, Replay | str] | str:
    """For each model, on the days after the runs were trained. As text, why there is no replay."""
    if traffic is None or opened.log is None:
        return NO_TRAFFIC
    if queries is None or queries.column is None:
        return "No recent impression is for a user or query that the runs have."
    spec, window, sources = opened.inputs.experiment.spec, traffic.rehearsal.window, opened.inputs.offline.results
    candidates: Mapping[str, Candidate] = {
        spec.labels[name]: Candidate.of(side.lists[name].run, sources[name].details.trained_until)
        for name in spec.names[: MOST_RUNS + 1]
        if name in side.lists
    }
    start, end = from_micros(window.start), from_micros(window.end)
    trained = (each.trained_until for each in candidates.values() if each.trained_until)
    selection = Selection(
        surfaces=traffic.rehearsal.surfaces or (),
        since=max([start, *(until for until in trained if until < end - timedelta(days=3))]),
        until=end,
        query="user_id" if queries.are_users else "query_id",
        covered_only=True,
        model=sources[spec.names[0]].model,
        excluded=spec.exclude.filters if spec.exclude else (),
    )
    control, *others = (spec.labels[name] for name in spec.names[: MOST_RUNS + 1])
    found: dict[str, Replay | str] = {}
    for group in _groups({spec.labels[name]: each.run for name, each in side.lists.items()}, control, others):
        chosen = {model: candidates[model] for model in (control, *group) if model in candidates}
        try:
            found |= dict.fromkeys(group, replay_log(opened.log, chosen, selection, among_runs=control in chosen))
        except InputError as error:
            found |= dict.fromkeys(group, str(error))
    return found


def _groups(runs: Mapping[str, Run], control: str, others: Sequence[str]) -> list[list[str]]:
    """Runs are replayed on the queries that they all have, so one that lacks many is replayed apart."""
    present = [model for model in others if model in runs]
    asked = max((runs[model].queries for model in (control, *present) if model in runs), key=len, default=None)
    whole = [model for model in present if np.mean(places(asked, runs[model].queries) >= 0) >= _NEARLY_ALL]
    return [group for group in (whole, *([model] for model in present if model not in whole)) if group]


def _contest(replay: Replay, model: str, production: str) -> Contest:
    """A log also holds exploration and other models' lists, so even a copy of the production model can beat it.

    The rival is the production model's run where that can be replayed as exactly, or is known to differ from the log.
    """
    by_rival = {(each.run, each.against): each for each in replay.comparisons}
    own = by_rival.get((production, None))
    if (
        own
        and replay.runs[production].usable
        and (replay.method == "propensities" or own.outcome is not Outcome.UNCLEAR)
    ):
        return by_rival.get((model, production), by_rival[model, None])
    return by_rival[model, None]


def _notes(replayed: Mapping[str, Replay | str]) -> list[str]:
    models: dict[str, list[str]] = {}
    for model, replay in replayed.items():
        for note in () if isinstance(replay, str) else replay.notes:
            models.setdefault(note, []).append(model)
    return [
        f"Replay{'' if len(named) == len(replayed) else f' of {phrasing.some(named)}'}: {note}"
        for note, named in models.items()
    ]


def _needs(profile: TrafficProfile, spec: ExperimentSpec, lift: float, runs: list[Run]) -> list[Need] | str:
    even = [each.model_copy(update={"weight": None}) for each in spec.variants[:2]]
    try:
        plan = estimate(profile, spec.model_copy(update={"variants": even, "design": "ab"}), lift, runs=runs)
    except InputError as error:
        return str(error)
    return [replace(each, sizes=[]) for each in plan.designs]
