"""An experiment's definition, and the steps of its life: start, stop, resume and delete."""

from collections.abc import Callable
from datetime import datetime

from fastapi import APIRouter, Response

from pusula import phrasing
from pusula.actions.experiments import registry
from pusula.errors import InputError
from pusula.methods.definition import lifecycle, revision
from pusula.methods.definition.files import as_yaml
from pusula.methods.definition.lifecycle import Experiment
from pusula.server.access import Writer
from pusula.server.dashboard.forms import experiment_fields
from pusula.server.dashboard.forms.experiment import Draft
from pusula.server.dashboard.once import Typed
from pusula.server.dashboard.pages.comparisons import Opened, Reason, Seen, Subject, history_table
from pusula.server.dashboard.rendering import View, experiment_address, see
from pusula.server.refusals import status_of
from pusula.server.shapes import Home
from pusula.times import parse_time, utc_now

router = APIRouter(prefix="/experiments/{key}")


@router.get("/definition")
def definition(view: View, home: Home, subject: Opened) -> Response:
    return _show(view, home, subject)


@router.get("/definition.yaml")
def definition_file(subject: Opened) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="experiment.yaml"'}
    return Response(as_yaml(subject.experiment.spec), media_type="application/yaml", headers=headers)


@router.post("/definition/start")
def start(view: View, home: Home, caller: Writer, subject: Opened, seen: Seen = None) -> Response:
    return _step(view, home, subject, caller.name, seen, revision.start, "It has started. Users are split from now on.")


@router.post("/definition/stop")
def stop(
    view: View, home: Home, caller: Writer, subject: Opened, seen: Seen = None, at: Typed = "", reason: Reason = ""
) -> Response:
    def change(experiment: Experiment, now: datetime) -> Experiment:
        return lifecycle.stop(experiment, parse_time(at, "Stopped at") if at.strip() else now, now, reason or None)

    return _step(view, home, subject, caller.name, seen, change, "It is stopped, and everyone gets the control.")


@router.post("/definition/resume")
def resume(view: View, home: Home, caller: Writer, subject: Opened, seen: Seen = None, reason: Reason = "") -> Response:
    said = f"The stop at {phrasing.moment(subject.experiment.stopped_at)} is taken back."
    return _step(view, home, subject, caller.name, seen, lambda each, now: lifecycle.resume(each, reason, now), said)


@router.post("/definition/delete")
def delete(key: str, home: Home, caller: Writer) -> Response:
    registry.delete_experiment(home.database, key, utc_now(), actor=caller.name)
    return see("/", f"{key} is deleted.")


def _step(
    view: View,
    home: Home,
    subject: Subject,
    actor: str,
    seen: int | None,
    change: Callable[[Experiment, datetime], Experiment],
    said: str,
) -> Response:
    key = subject.experiment.spec.key
    try:
        registry.change_experiment(home.database, key, lambda each: change(each, utc_now()), actor=actor, seen=seen)
    except InputError as error:
        return _show(view, home, subject, status_of(error), str(error))
    return see(experiment_address(key), said)


def _show(view: View, home: Home, subject: Subject, status: int = 200, refusal: str | None = None) -> Response:
    experiment = subject.experiment
    with home.database.read() as connection:
        stays = registry.why_it_stays(connection, experiment, utc_now())
    return view.show(
        "experiment/definition.html",
        history_table(experiment),
        status=status,
        refusal=refusal,
        **subject.context,
        fields=experiment_fields,
        draft=Draft.of(experiment.spec),
        stays=stays,
    )
