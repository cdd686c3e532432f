"""Load the shop's files through the same importers as anyone's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from pusula.actions.experiments.registry import store_definition
from pusula.actions.imports.descriptions import import_items, import_queries
from pusula.actions.imports.events import EventOptions, import_events
from pusula.actions.imports.history import import_history
from pusula.actions.imports.offline import import_run, import_split, import_truth
from pusula.actions.imports.transaction import ImportOptions
from pusula.actions.imports.users import import_users
from pusula.data.store import experiments, imports, properties
from pusula.data.workspace import Workspace
from pusula.demo.files import TRUTH, write_files
from pusula.demo.panel import hold_panel
from pusula.demo.search import LABELS, SEARCH_MODELS, write_search
from pusula.errors import InputError
from pusula.methods.definition.files import read_definition
from pusula.methods.definition.revision import Revision
from pusula.methods.definition.spec import ExperimentSpec
from pusula.settings import Settings
from pusula.times import utc_now


@contextmanager
def demo_workspace(settings: Settings, say: Callable[[str], None]) -> Iterator[Workspace]:
    """The demo's own home, always on SQLite. A build that was cut short carries on where it stopped."""
    with Workspace(
        settings.model_copy(
            update={
                "home": settings.home / "demo",
                "database_url": None,
                "lake": None,
                "engine": "duckdb",
                "retention_days": None,
            }
        )
    ) as workspace:
        with workspace.database.write() as connection:
            stage = properties.demo_stage(connection)
            if stage is None:
                if imports.recent(connection, 1) or experiments.keys(connection):
                    raise InputError(f"{workspace.home} holds real data. Set PUSULA_HOME to another folder.")
                stage = properties.DemoStage(utc_now().replace(hour=0, minute=0, second=0, microsecond=0), built=False)
                properties.set_demo_stage(connection, stage)
        if not stage.built:
            _build(workspace, stage.today, say)
            with workspace.database.write() as connection:
                properties.set_demo_stage(connection, properties.DemoStage(stage.today, built=True))
        yield workspace


def _build(workspace: Workspace, today: datetime, say: Callable[[str], None]) -> None:
    folder, options = workspace.home / "simulated-files", ImportOptions()
    say("Simulating a shop and fitting its recommenders...")
    holdout, trained_until = write_files(folder, today)
    write_search(folder, today)
    say("Importing and analysing...")
    import_split(workspace, TRUTH, holdout, "events.csv", options)
    for model, until in trained_until.items():
        import_run(workspace, model, folder / f"run-{model}.csv", TRUTH, until, options)
    import_users(workspace, folder / "users.csv", options)
    import_items(workspace, folder / "items.csv", options)
    import_truth(workspace, LABELS, folder / "search-labels.csv", None, None, options)
    for model in SEARCH_MODELS:
        import_run(workspace, model, folder / f"run-{model}.csv", LABELS, None, options)
    import_queries(workspace, folder / "queries.csv", options)
    import_items(workspace, folder / "search-items.csv", options)
    import_history(workspace, folder / "history.csv", options)
    import_events(workspace, [folder / "events.csv", folder / "search-events.csv"], EventOptions(), options)
    hold_panel(workspace, folder)
    for path in sorted(folder.glob("*.yaml")):
        store_definition(workspace.database, read_definition(path, ExperimentSpec), utc_now(), Revision())
