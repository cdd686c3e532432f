"""A ground truth from the stored clicks and saves, with another ground truth's runs filed under it."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from pusula.engine import traffic
from pusula.errors import InputError, NotFoundError, suggestion
from pusula.imports.names import check_versioned_name
from pusula.imports.transaction import Importing, ImportOptions, Report
from pusula.imports.versions import LOCK, Content
from pusula.offline.inputs import read_whole
from pusula.ranking.position_bias import ClickSource, Method, estimate_propensities, graded
from pusula.readers.layouts import PROPENSITIES
from pusula.readers.table import Reader
from pusula.store import datasets
from pusula.store.datasets import Details, Label
from pusula.times import to_micros
from pusula.workspace import Workspace


@dataclass(frozen=True)
class ClickRequest:
    name: str
    experiment: str | None
    since: datetime | None
    until: datetime | None
    query: Literal["user_id", "query_id"]
    propensities: Path | None
    # The ground truth whose runs are to be scored on the new one.
    rescore: str | None


def import_click_truth(workspace: Workspace, request: ClickRequest, options: ImportOptions) -> Report:
    check_versioned_name("ground truth", request.name)
    period = (to_micros(time) if time else None for time in (request.since, request.until))
    condition = traffic.chosen_lists(request.experiment, *period)
    with workspace.session(local=True) as session:
        with workspace.snapshot(session) as connection:
            runs = [
                d
                for d in datasets.newest(datasets.named(connection, request.rescore or "")).values()
                if d.kind == "run"
            ]
            if request.rescore and not runs:
                hint = suggestion(request.rescore, datasets.truth_names(connection))
                raise NotFoundError(f'No run is stored under "{request.rescore}".{hint}')
        log, origins = traffic.logged_lists(session, request.query, condition), traffic.origins(session, condition)
    if not log.num_rows or not log["clicks"].to_numpy().any():
        raise InputError(f"None of these impressions has a {request.query}, an item, a position and a click or save.")

    method: Method = "given"
    if request.propensities:
        propensities = _given(request.propensities)
    else:
        method, propensities = estimate_propensities(log)
    models: Counter[str] = Counter()
    for experiment, variant, model, impressions in origins:
        models[model or (f"{experiment}, variant {variant}" if variant else "an unnamed model")] += impressions
    source = ClickSource(
        method=method,
        propensities=propensities,
        experiments=sorted({experiment for experiment, *_ in origins if experiment}),
        models={
            model: round(n / models.total(), 4) for model, n in sorted(models.items(), key=lambda m: (-m[1], m[0]))
        },
    )
    with Importing(workspace, "truth", options) as importing:
        importing.files.append("stored events")
        contents = {Label("truth", request.name): (graded(log, propensities), Details(clicks=source))}
        contents |= {Label("run", request.name, run.model): (workspace.copy.rows(run), run.details) for run in runs}
        with importing.transaction({"truth": request.name}, LOCK) as (connection, import_id):
            for label, (rows, details) in contents.items():
                content = Content(importing)
                order = "rank" if label.kind == "run" else "item_id"
                content.add(rows.sort_by([("query_id", "ascending"), (order, "ascending")]))
                content.store(connection, import_id, label, details)
        importing.report.notes += [source.assumptions(), *source.warnings()]
        return importing.report


def _given(path: Path) -> dict[int, float]:
    propensities: dict[int, float] = {}
    for row in read_whole(Reader(PROPENSITIES, path.name), path).to_pylist():
        if not 0 < row["propensity"] <= 1 or row["position"] in propensities:
            raise InputError(
                f"{path.name}, line {row['line']}: give each position one propensity, above 0 and at most 1."
            )
        propensities[row["position"]] = row["propensity"]
    return dict(sorted(propensities.items()))
