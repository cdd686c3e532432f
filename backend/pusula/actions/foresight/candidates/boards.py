"""The candidates of a leaderboard. The worker keeps them for each ground truth, as the team has set them up."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated

import sqlalchemy as sa
from pydantic import Field, TypeAdapter

from pusula import phrasing
from pusula.actions.analysis.inputs.inputs import fingerprint_of
from pusula.actions.analysis.inputs.offline_sources import find_sources
from pusula.actions.foresight.candidates.assess import assess
from pusula.actions.foresight.candidates.production import after_launches, left_in_place, surfaces_of
from pusula.actions.foresight.candidates.result import Choices
from pusula.actions.foresight.candidates.tested import tests_state
from pusula.actions.foresight.planning.profile import stored_traffic, traffic_fingerprint
from pusula.actions.foresight.replay.run import MOST_RUNS
from pusula.actions.judging.versions import take_in_labels
from pusula.actions.leaderboards.leaderboard import RANKED_BY, RULES, Board
from pusula.actions.track_record.track_record import record_fingerprint
from pusula.data.store import audit, datasets, experiments, properties, results
from pusula.data.store.database import Database
from pusula.data.store.results import Stamp
from pusula.data.workspace import Workspace
from pusula.errors import InputError, NotFoundError, suggestion
from pusula.methods.definition.fields import Definition, Fraction, Name, Surfaces, named_surfaces
from pusula.methods.definition.filters import Exclusion, Filter
from pusula.methods.definition.metrics import find_metric
from pusula.methods.definition.spec import ExperimentSpec, Offline, Online, Variant
from pusula.times import utc_now

CANDIDATES_JOB = "candidates"
_KEPT: TypeAdapter[Choices | str] = TypeAdapter(Choices | str)


class Setup(Definition):
    truth: Name = Field(description="A stored ground truth, with its runs.")
    production: Name | None = Field(
        None,
        description="The model in production. By default the saved one, or the latest experiment's.",
    )
    surface: Surfaces | None = Field(None, description="Count only this surface, or all. By default that experiment's.")
    offline_metric: Name = Field(RANKED_BY, description="The offline metric. A saved one replaces the default.")
    online_metric: Name = Field("ctr", description="The online metric. A saved one replaces the default.")
    lift: Annotated[Fraction, Field(gt=0, lt=100)] | None = Field(
        None, description="The lift to size the tests for, such as 5%. By default the forecast, or else 2%."
    )
    exclude: list[Filter] = Field([], max_length=20, description="Users to leave out. By default that experiment's.")

    def spec(self, *models: str) -> ExperimentSpec:
        """The production model against these."""
        names = ["control", "treatment"] if len(models) == 1 else [self.production or "", *models]
        return ExperimentSpec(
            key="next-test",
            variants=[
                Variant(name=name, model=model) for name, model in zip(names, (self.production, *models), strict=True)
            ],
            surface=self.surface,
            exclude=Exclusion(users=self.exclude) if self.exclude else None,
            offline=Offline(truth=self.truth, metric=self.offline_metric),
            online=Online(metric=self.online_metric, expected_lift=self.lift),
        )


def candidates(workspace: Workspace, request: Setup) -> Choices:
    """Compare a ground truth's runs now. What the request leaves out is as the team has saved it."""
    given = {name: value for name, value in request if value and name in request.model_fields_set}
    with workspace.database.read() as connection:
        setup = saved_setup(connection, request.truth).model_copy(update=given)
    return compare_candidates(workspace, setup, utc_now())


def compare_candidates(workspace: Workspace, asked: Setup, now: datetime) -> Choices:
    with workspace.database.read() as connection:
        setup, runs = completed(connection, asked), _runs(connection, asked.truth)
    if setup.production not in runs:
        named = (
            f'"{setup.production}" has no run'
            if setup.production
            else "No experiment shows which model is in production"
        )
        raise InputError(f'{named} under "{setup.truth}". Choose one of {phrasing.some(runs, 10)}.')
    others = [model for model in runs if model != setup.production]
    take_in_labels(workspace, setup.truth, now)
    found = assess(workspace, setup.spec(*others[:MOST_RUNS]), now)
    notes = (
        [] if asked.production else [f"{setup.production} is taken to be in production, from the latest experiment."]
    )
    notes += [f"Only the {MOST_RUNS} newest runs are compared."] if others[MOST_RUNS:] else []
    return replace(found, notes=[*notes, *found.notes])


def completed(connection: sa.Connection, setup: Setup) -> Setup:
    """With what the latest experiment among these models says of the production model and its surface."""
    runs = _runs(connection, setup.truth)
    fitting = [
        (each.spec.start, each.spec.key, each)
        for each in experiments.every(connection)
        if each.spec.start and left_in_place(each) in runs and setup.production in (None, left_in_place(each))
    ]
    if not fitting:
        return setup
    start, _, latest = max(fitting, key=lambda each: each[:2])
    surface = setup.surface or surfaces_of(connection, latest)
    # A test that is planned for later says what was in production when it was registered.
    known_at = start if start <= utc_now() else latest.history[0].at
    production = setup.production or after_launches(connection, left_in_place(latest), known_at, surface)
    exclude = setup.exclude or (latest.spec.exclude.filters if latest.spec.exclude else [])
    return setup.model_copy(update={"production": production, "surface": surface, "exclude": exclude})


def saved_setup(connection: sa.Connection, truth: str) -> Setup:
    """What the team has saved. A saved production model gives way to one that is later shipped in its place."""
    saved = properties.get(connection, f"{CANDIDATES_JOB} {truth}")
    setup = Setup(truth=truth) if saved is None else Setup.model_validate_json(saved)
    if setup.production is None:
        return setup
    saved_at = audit.last_change(connection, "candidates", truth)
    return setup.model_copy(
        update={"production": after_launches(connection, setup.production, saved_at, setup.surface)}
    )


def save_setup(database: Database, setup: Setup, actor: str, now: datetime) -> None:
    with database.write(CANDIDATES_JOB) as connection:
        _refuse_unknown_names(connection, setup)
        properties.put(connection, f"{CANDIDATES_JOB} {setup.truth}", setup.model_dump_json())
        where = phrasing.listing(named_surfaces(setup.surface) or ["every surface"]) if setup.surface else None
        said = (
            f"Set to compare with {setup.production or 'the model of the latest experiment'}"
            f"{f' on {where}' if where else ''}, by {setup.offline_metric} and {setup.online_metric}."
        )
        audit.record(connection, actor, "candidates", setup.truth, said, now)


def _refuse_unknown_names(connection: sa.Connection, setup: Setup) -> None:
    """A setup is for everyone, so one that cannot be computed must not replace the one that can."""
    runs = _runs(connection, setup.truth)
    if setup.production and setup.production not in runs:
        raise InputError(f'"{setup.production}" has no run under "{setup.truth}".{suggestion(setup.production, runs)}')
    sources = find_sources(connection, setup.model_copy(update={"production": runs[0]}).spec(runs[1]))
    if sources.error:
        raise InputError(sources.error.partition(" A metric computed elsewhere")[0])
    find_metric(setup.online_metric, experiments.shared_metrics(connection))
    traffic = stored_traffic(connection)
    logged = traffic.logged if traffic else []
    for name in (named_surfaces(setup.surface) or ()) if setup.surface and logged else ():
        if name not in logged:
            raise InputError(f'No recent impression has the surface "{name}".{suggestion(name, logged)}')


def candidates_fingerprint(connection: sa.Connection, truth: str, now: datetime) -> str | None:
    """None where there are no two runs to compare."""
    board = Board.read(connection, truth)
    if len(board.runs) < 2:
        return None
    setup = completed(connection, saved_setup(connection, truth))
    data = [(each.id, each.rows) for each in board.newest], traffic_fingerprint(connection, now)
    tests = tests_state(connection, set(board.runs), now)
    return fingerprint_of(RULES, setup.model_dump_json(), data, tests, record_fingerprint(connection, now))


def update_candidates(workspace: Workspace, truth: str, now: datetime) -> None:
    """What keeps them from being compared is kept too, so that the page can say it."""
    with workspace.database.read() as connection:
        setup, fingerprint = saved_setup(connection, truth), candidates_fingerprint(connection, truth, now)
    found: Choices | str
    try:
        found = compare_candidates(workspace, setup, now)
    except InputError as error:
        found = str(error)
    with workspace.database.write(results.SUMMARIES_LOCK) as connection:
        document = {"found": _KEPT.dump_python(found, mode="json")}
        results.save_summary(connection, "candidates", truth, Stamp(fingerprint or "", now), document)


def stored_candidates(connection: sa.Connection, truth: str) -> Choices | str | None:
    """None until the worker has compared them."""
    document = results.summary(connection, "candidates", truth)
    return None if document is None else _KEPT.validate_python(document["found"])


def stored_warnings(connection: sa.Connection, spec: ExperimentSpec) -> list[str]:
    """Those that the worker has already found for an experiment's models."""
    found = stored_candidates(connection, spec.offline.truth) if spec.offline else None
    control, *models = spec.labels.values()
    if (
        not isinstance(found, Choices)
        or not spec.offline
        or (found.production, found.offline_metric) != (control, spec.offline.metric)
    ):
        return []
    return [warning for each in found.candidates if each.model in models for warning in each.on_registering]


def _runs(connection: sa.Connection, truth: str) -> list[str]:
    """The models, the newest run first."""
    if truth not in (known := datasets.truth_names(connection)):
        raise NotFoundError(f'There is no ground truth "{truth}".{suggestion(truth, known)}')
    runs = Board.read(connection, truth).runs
    if len(runs) < 2:
        raise InputError(f'"{truth}" needs runs of two models: the one in production, and a candidate.')
    return sorted(runs, key=lambda model: -runs[model].id)
