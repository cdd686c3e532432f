"""Analyse one experiment and store the result."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

import sqlalchemy as sa

from pusula.actions.analysis.answer.recount import recount_note
from pusula.actions.analysis.compute import compute
from pusula.actions.analysis.history.first_forecast import record_forecast
from pusula.actions.analysis.inputs.inputs import Inputs, read_inputs
from pusula.actions.analysis.inputs.opening import ExperimentData, with_experiment
from pusula.actions.analysis.result import ANALYSIS, Analysis
from pusula.actions.analysis.sides.offline_side import OfflineSide, measure_offline
from pusula.actions.analysis.stored import final_results, find_analysis
from pusula.data.store import audit, datasets, experiments, expiry, imports, results
from pusula.data.store.database import hold
from pusula.data.store.results import Origin, Stamp
from pusula.data.workspace import Workspace
from pusula.errors import BusyError, InputError
from pusula.times import utc_now

_MOST_ATTEMPTS = 5


def analyze(
    workspace: Workspace,
    key: str,
    *,
    as_of: datetime | None = None,
    origin: Origin = "request",
    now: datetime | None = None,
    store: bool = True,
) -> Analysis:
    """Compute an experiment's result and store it.

    With `as_of`, it is the result for the events before that time, and does not replace the current one.
    Without `store`, it is only returned, and pins no version.
    """
    if kept := _outlasting(workspace, key, as_of, now or utc_now()):
        return kept
    computed: dict[str, Analysis] = {}
    scoring: list[Future[OfflineSide | None]] = []

    def begin(inputs: Inputs) -> None:
        if inputs.offline.error:
            raise InputError(inputs.offline.error)
        # The copy's lock is held here. Without it, the other thread would read each data set and not keep it.
        for dataset in inputs.offline.of_verdict:
            workspace.copy.queries(dataset)
        scoring.append(aside.submit(measure_offline, workspace, inputs))

    def compute_once(opened: ExperimentData) -> tuple[Inputs, Analysis]:
        if opened.fingerprint not in computed:
            computed[opened.fingerprint] = compute(opened, scoring[-1], aside)
        return opened.inputs, computed[opened.fingerprint]

    for _ in range(_MOST_ATTEMPTS):
        # The offline side and the causes are NumPy's work, which can go on while the engine does its own.
        with ThreadPoolExecutor(1) as aside:
            inputs, analysis = with_experiment(
                workspace, key, as_of=as_of, now=now, work=compute_once, begin=begin, is_one_of_many=origin == "worker"
            )
        if not store:
            return analysis
        with workspace.database.write(experiments.LOCK) as connection:
            analysis = analysis if as_of else _with_recount_note(connection, analysis)
            if _save(connection, inputs, analysis, "past" if as_of else origin):
                return analysis
            connection.rollback()
    raise BusyError(f"Users were erased each time that {key} was analysed. Nothing was stored. Try again shortly.")


def current_analysis(workspace: Workspace, key: str) -> Analysis:
    """The stored one if nothing has changed since, or else a new one."""
    with workspace.database.read() as connection:
        analysis = find_analysis(connection, key)
        stamp = results.analysis_stamp(connection, key)
        is_current = stamp is not None and stamp.fingerprint == read_inputs(connection, key, utc_now()).stamp
    return analysis if analysis and is_current and not workspace.settings.lake else analyze(workspace, key)


def analysis_as_of(workspace: Workspace, key: str, as_of: datetime, now: datetime, *, store: bool = True) -> Analysis:
    """A stored analysis of exactly the same data, or else a new one."""
    with workspace.database.read() as connection:
        inputs = read_inputs(connection, key, now, as_of)
        stored = map(ANALYSIS.validate_python, results.analyses_from(connection, key, inputs.stamp))
        same = next((each for each in stored if each.as_of == inputs.as_of or inputs.outcomes), None)
    return same or analyze(workspace, key, as_of=as_of, now=now, store=store)


def still_holds(workspace: Workspace, key: str, now: datetime, *, is_one_of_many: bool = False) -> bool:
    """Whether the current analysis is what a new one would be. If so, it is stamped with how the data now stands.

    Most changes to the data, such as a join or an erasure, concern other users than one experiment's.
    """
    with workspace.database.read() as connection:
        current = results.current_fingerprint(connection, key)
        if key in final_results(connection, now, key):
            return True
    if current is None or workspace.settings.engine == "spark":
        return False

    def stamp_if_unchanged(opened: ExperimentData) -> str | None:
        return opened.inputs.stamp if opened.gives(current.fingerprint) else None

    stamp = with_experiment(workspace, key, as_of=None, now=now, work=stamp_if_unchanged, is_one_of_many=is_one_of_many)
    if stamp is None:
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
    """Store a result and pin its data sets. Returns False if its inputs have changed in the meantime."""
    key = analysis.experiment
    moment = analysis.computed_at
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
