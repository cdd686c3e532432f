"""An experiment's definition, and the steps of its life: start, stop, resume and delete."""

from collections.abc import Callable

from fastapi import APIRouter, Response

from pusula import phrasing
from pusula.actions.experiments import life
from pusula.errors import InputError
from pusula.methods.definition.files import as_yaml
from pusula.server.access import Writer
from pusula.server.dashboard.forms import experiment_fields, typed
from pusula.server.dashboard.forms.experiment import Draft
from pusula.server.dashboard.once import Typed
from pusula.server.dashboard.pages.comparisons import Opened, Reason, Seen, Subject, history_table
from pusula.server.dashboard.rendering import View, experiment_address, see
from pusula.server.dependencies import Home
from pusula.server.refusals import status_of

router = APIRouter(prefix="/experiments/{key}")


@router.get("/definition")
def definition(view: View, home: Home, subject: Opened) -> Response:
    return _show(view, home, subject)


@router.get("/definition.yaml")
def definition_file(subject: Opened) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="experiment.yaml"'}
    return Response(as_yaml(subject.experiment.spec), media_type="application/yaml", headers=headers)


@router.post("/definition/start")
def start(view: View, home: Home, caller: Writer, key: str, subject: Opened, seen: Seen = None) -> Response:
    def step() -> None:
        life.start(home, key, actor=caller.name, seen=seen)

    return _take(step, view, home, subject, "It has started. Users are split from now on.")


@router.post("/definition/stop")
def stop(
    view: View,
    home: Home,
    caller: Writer,
    key: str,
    subject: Opened,
    seen: Seen = None,
    at: Typed = "",
    reason: Reason = "",
) -> Response:
    def step() -> None:
        request = typed.request(life.StopRequest, {"at": at, "reason": reason}, labels={"at": "Stopped at"})
        life.stop(home, key, request, actor=caller.name, seen=seen)

    return _take(step, view, home, subject, "It is stopped, and everyone gets the control.")


@router.post("/definition/resume")
def resume(
    view: View, home: Home, caller: Writer, key: str, subject: Opened, seen: Seen = None, reason: Reason = ""
) -> Response:
    def step() -> None:
        life.resume(home, key, life.ReasonRequest(reason=reason), actor=caller.name, seen=seen)

    said = f"The stop at {phrasing.moment(subject.experiment.stopped_at)} is taken back."
    return _take(step, view, home, subject, said)


@router.post("/definition/delete")
def delete(key: str, home: Home, caller: Writer) -> Response:
    life.delete(home, key, actor=caller.name)
    return see("/", f"{key} is deleted.")


def _take(step: Callable[[], None], view: View, home: Home, subject: Subject, said: str) -> Response:
    try:
        step()
    except InputError as error:
        return _show(view, home, subject, status_of(error), str(error))
    return see(experiment_address(subject.experiment.spec.key), said)


def _show(view: View, home: Home, subject: Subject, status: int = 200, refusal: str | None = None) -> Response:
    experiment = subject.experiment
    with home.database.read() as connection:
        stays = life.why_it_stays(connection, experiment)
    return view.show(
        "experiment/definition.html",
        history_table(experiment),
        status=status,
        refusal=refusal,
        **subject.context,
        fields=experiment_fields,
        draft=Draft.of(experiment.spec),
        stays=stays,
        against_stopping=life.against_stopping(home, experiment.spec.key),
    )
