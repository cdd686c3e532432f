"""The steps of benchmarks.event_speed that have no command. `register` and `round` also run on release 0.2.0.

python -m benchmarks.refreshing register | round HOURS | register-young | ages
"""

import io
import json
import sys
import tempfile
import time
from contextlib import redirect_stderr
from datetime import timedelta
from pathlib import Path

from benchmarks.traffic import KEY, OTHER_KEYS, RUNNING_SPEC, YOUNG_KEYS, YOUNG_START
from pusula.settings import load_settings
from pusula.times import utc_now
from pusula_jobs import cli, worker


def register() -> None:
    """Before there is any data, since the command would first examine it."""
    with tempfile.TemporaryDirectory() as scratch, redirect_stderr(io.StringIO()) as warnings:
        path = Path(scratch) / "experiment.json"
        for key in (KEY, *OTHER_KEYS):
            path.write_text(json.dumps(RUNNING_SPEC | {"key": key}))
            if cli.run(["experiment", "apply", str(path)]):
                raise SystemExit(warnings.getvalue())


def one_round(hours: str) -> None:
    """The worker's job `analysis`, so many hours from now, when its rest is over. Prints how many it analysed."""
    with worker.Workspace(load_settings()) as workspace:
        jobs = [job for job in worker.scheduled_jobs(workspace) if job.name == "analysis"]
        analyst = worker.Worker(workspace, jobs, clock=lambda: utc_now() + timedelta(hours=int(hours)))
        with worker.holding_leases(analyst):
            print(analyst.tick())


def register_young() -> None:
    """With no command, which would first size each test from the traffic."""
    from pusula.actions.experiments.registry import store_definition
    from pusula.methods.definition.revision import Revision
    from pusula.methods.definition.spec import ExperimentSpec

    with worker.Workspace(load_settings()) as workspace:
        for key in YOUNG_KEYS:
            spec = ExperimentSpec.model_validate(RUNNING_SPEC | {"key": key, "start": YOUNG_START})
            store_definition(workspace.database, spec, utc_now(), Revision())


def ages() -> None:
    """Prints the seconds for each young experiment, and for the older one that has the same users."""
    from pusula.actions.analysis.run import analyze

    with worker.Workspace(load_settings()) as workspace:

        def seconds(key: str) -> float:
            began = time.perf_counter()
            analyze(workspace, key, origin="worker", store=False)
            return time.perf_counter() - began

        # The first of a round does the work that all share.
        seconds(OTHER_KEYS[-1])
        print(json.dumps([[seconds(key) for key in pair] for pair in zip(YOUNG_KEYS, OTHER_KEYS, strict=False)]))


if __name__ == "__main__":
    steps = {"register": register, "round": one_round, "register-young": register_young, "ages": ages}
    steps[sys.argv[1]](*sys.argv[2:])
