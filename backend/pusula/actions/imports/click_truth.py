"""A ground truth from the stored clicks and saves, with another ground truth's runs filed under it."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Literal

import pyarrow as pa
from pydantic import Field

from pusula import phrasing
from pusula.actions.imports.names import check_versioned_name
from pusula.actions.imports.transaction import Importing, ImportOptions, Report
from pusula.actions.imports.versions import LOCK, Content
from pusula.data.engine.days.attribution import LOOK_BACK
from pusula.data.engine.days.log import open_log
from pusula.data.engine.users.bots import without_bots
from pusula.data.engine.users.cohort import enrol
from pusula.data.engine.users.scope import Scope, experiment_scope, surfaces_naming
from pusula.data.engine.whole_log import traffic
from pusula.data.engine.window import Window
from pusula.data.readers.offline.inputs import load_propensities
from pusula.data.sources.source import EARLIEST, LATEST
from pusula.data.sources.sql import Session, text
from pusula.data.store import datasets, experiments, expiry
from pusula.data.store.datasets import Dataset, Details, Label
from pusula.data.workspace import Workspace
from pusula.errors import InputError, NotFoundError, suggestion
from pusula.methods.definition.fields import DryRun, Name, Period, Surfaces
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.ranking.position_bias import (
    ClickSource,
    PropensityMethod,
    estimate_propensities,
    graded,
    surface_propensities,
)
from pusula.times import SECOND, to_micros, utc_now

_Origins = list[tuple[str | None, str | None, str | None, str | None, int]]


class ClickRequest(Period):
    name: Name
    rescore: Name | None = Field(None, description="Score this ground truth's runs on the new one.")
    experiment: Name | None = Field(None, description="Use only this experiment's lists.")
    propensities: Path | None = Field(None, description="position, propensity. By default they are estimated.")
    query: Literal["user_id", "query_id"] = Field("user_id", description="The events' column that is the query.")
    surface: Surfaces | None = Field(None, description="Count only this surface, or all. By default the experiment's.")
    dry_run: DryRun = False


def import_click_truth(workspace: Workspace, request: ClickRequest) -> Report:
    options = ImportOptions(dry_run=request.dry_run)
    check_versioned_name("ground truth", request.name)
    runs, log, origins = workspace.reading(partial(_read, workspace, request), local=True)
    gone = _expired(workspace, request)
    if not log.num_rows or not log["clicks"].to_numpy().any():
        lack = f"None of these impressions has a {request.query}, an item, a position and a click or save."
        raise InputError(" ".join([lack, *gone]))

    method: PropensityMethod = "given"
    if request.propensities:
        propensities = load_propensities(request.propensities)
    else:
        method, propensities = estimate_propensities(log)
    models: Counter[str] = Counter()
    for experiment, variant, model, _, impressions in origins:
        models[model or (f"{experiment}, variant {variant}" if variant else "an unnamed model")] += impressions
    source = ClickSource(
        method=method,
        propensities=propensities,
        by_surface={} if request.propensities else surface_propensities(log),
        experiments=sorted({experiment for experiment, *_ in origins if experiment}),
        models={
            model: round(n / models.total(), 4) for model, n in sorted(models.items(), key=lambda m: (-m[1], m[0]))
        },
    )
    with Importing(workspace, "truth", options) as importing:
        importing.files.append("stored events")
        contents = {Label("truth", request.name): (graded(log, source), Details(clicks=source))}
        contents |= {Label("run", request.name, run.model): (workspace.copy.rows(run), run.details) for run in runs}
        with importing.transaction({"truth": request.name}, LOCK) as (connection, import_id):
            for label, (rows, details) in contents.items():
                content = Content(importing)
                order = "rank" if label.kind == "run" else "item_id"
                content.add(rows.sort_by([("query_id", "ascending"), (order, "ascending")]))
                content.store(connection, import_id, label, details)
        importing.report.notes += [_counted(origins), *gone, source.assumptions(), *source.warnings()]
        return importing.report


def _expired(workspace: Workspace, request: ClickRequest) -> list[str]:
    with workspace.database.read() as connection:
        lost, experiment = expiry.lost_days(connection), experiments.find(connection, request.experiment or "")
    start, end = _period(request)
    if window := _window(experiment) if experiment else None:
        start, end = max(start, window.start), min(end, window.end)
    return expiry.period_notes(lost, start, end)


def _period(request: ClickRequest) -> tuple[int, int]:
    start = to_micros(request.since) if request.since else EARLIEST
    return start, to_micros(request.until) if request.until else LATEST


def _read(workspace: Workspace, request: ClickRequest, session: Session) -> tuple[list[Dataset], pa.Table, _Origins]:
    """The runs to score again, the lists with their clicks, and where those lists came from."""
    start, end = _period(request)
    with workspace.snapshot(session) as snapshot:
        connection = snapshot.connection
        runs = [
            d for d in datasets.newest(datasets.named(connection, request.rescore or "")).values() if d.kind == "run"
        ]
        if request.rescore and not runs:
            hint = suggestion(request.rescore, datasets.truth_names(connection))
            raise NotFoundError(f'No run is stored under "{request.rescore}".{hint}')
        experiment = experiments.find(connection, request.experiment or "")
        window = _window(experiment) if experiment else None
        # The last lists' clicks come after them.
        log = open_log(
            snapshot, min(start, window.start if window else start) - LOOK_BACK, min(end + LOOK_BACK, LATEST)
        )
    log, _ = without_bots(log, start, end)
    impressions, scope = log.events("impressions", start, end), Scope()
    named = f"experiment = {text(request.experiment)}" if request.experiment else "true"
    if experiment and window:
        cohort = enrol(log, window)
        naming = surfaces_naming(cohort)
        scope = experiment_scope(experiment.spec.surface, naming)
        if not naming:
            impressions, named = cohort.of_users(impressions), "true"
    if request.surface:
        scope = Scope.named(request.surface)
    chosen = f"(SELECT * FROM {impressions} WHERE {named} AND {scope.condition})"
    origins = traffic.origins(log, chosen)
    for name in set(scope.surfaces or ()) - {surface for *_, surface, _ in origins} if request.surface else ():
        logged = sorted({surface for *_, surface, _ in traffic.origins(log, impressions) if surface})
        raise InputError(f'None of these impressions is on the surface "{name}".{suggestion(name, logged)}')
    return runs, traffic.logged_lists(log, chosen, request.query), origins


def _window(experiment: Experiment) -> Window | None:
    spec = experiment.spec
    if spec.start is None:
        return None
    end = to_micros(experiment.end or utc_now())
    return Window(spec.key, spec.names, to_micros(spec.start), end, spec.allowance_seconds * SECOND)


def _counted(origins: _Origins) -> str:
    surfaces = sorted({surface for *_, surface, _ in origins if surface})
    shown = phrasing.count(sum(impressions for *_, impressions in origins), "impression")
    return f"It counts {shown}{f' on {phrasing.some(surfaces)}' if surfaces else ''}."
