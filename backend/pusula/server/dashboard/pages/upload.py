"""Upload a file, see its first rows, say which column is which, and import it."""

import secrets
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Response
from fastapi import Path as InPath
from starlette.datastructures import ImmutableMultiDict

from pusula.actions.imports.kinds import KINDS, OutcomesUpload, TruthUpload, Upload, UsersUpload
from pusula.actions.imports.outcomes import outcomes_warning
from pusula.data.readers.preview import Preview, preview
from pusula.data.store import datasets, experiments
from pusula.errors import InputError
from pusula.server.access import MAY_WRITE
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.once import Sent
from pusula.server.dashboard.rendering import View, address, see
from pusula.server.dependencies import Home
from pusula.server.refusals import status_of
from pusula.server.uploaded_files import load_upload, save_training, save_upload, training_beside
from pusula.times import utc_now

router = APIRouter(prefix="/data/upload", dependencies=[MAY_WRITE])

_Form = ImmutableMultiDict[str, Any]
_Token = Annotated[str, InPath(pattern="^[0-9a-f]{32}$")]
_OWN_CONTROLS = ("map", "ignore", "dry_run", "skip_bad")
# Takes the place of a file that has been imported, and has the address of its import.
_IMPORTED = ".imported"


@router.post("")
def receive(home: Home, form: Sent) -> Response:
    """The file waits in the scratch folder, which is cleared of what is abandoned."""
    token = secrets.token_hex(16)
    (folder := _folder(home, token)).mkdir()
    try:
        save_upload(form.get("file"), folder)
    except BaseException:
        shutil.rmtree(folder)
        raise
    return see(address(f"/data/upload/{token}", kind=form.get("kind")))


@router.get("/{token}")
def columns(view: View, home: Home, token: _Token) -> Response:
    path = _file(home, token)
    return _show(view, home, path, view.request.query_params) if path else _gone(home, token)


@router.post("/{token}")
def load(view: View, home: Home, token: _Token, form: Sent) -> Response:
    if (path := _file(home, token)) is None:
        return _gone(home, token)
    save_training(form.get("train"), path)
    if form.get("do") == "no-training" and (training := training_beside(path)):
        training.unlink()
    if form.get("do"):
        return _show(view, home, path, form)
    try:
        upload = _validated(_kind(form), form)
        if (
            (warning := _warning(home, upload))
            and not upload.dry_run
            and form.get("confirmed") != form.get("experiment")
        ):
            return _show(view, home, path, form, 409, refusal=f"Nothing is stored yet. {warning}", asks=True)
        report = load_upload(upload, home, path)
    except InputError as error:
        return _show(view, home, path, form, status_of(error), refusal=str(error))
    if report.dry_run:
        return _show(view, home, path, form, report=report)
    page = f"/data/imports/{report.import_id}" if report.import_id else "/data"
    shutil.rmtree(path.parent, ignore_errors=True)
    path.parent.mkdir(exist_ok=True)
    (path.parent / _IMPORTED).write_text(page)
    return see(page, f"{path.name}: {report.describe()}", "ok" if report.added and not report.set_aside else "warning")


def _folder(home: Home, token: str) -> Path:
    return home.scratch / f"upload-{token}"


def _file(home: Home, token: str) -> Path | None:
    return next(_folder(home, token).glob("[!.]*"), None)


def _gone(home: Home, token: str) -> Response:
    if (mark := _folder(home, token) / _IMPORTED).exists():
        return see(mark.read_text(), "This file has already been imported, so nothing was done again.")
    return see("/data", "That upload is no longer waiting. If it is not among the imports, upload it again.", "warning")


def _warning(home: Home, upload: Upload) -> str | None:
    if not isinstance(upload, OutcomesUpload):
        return None
    with home.database.read() as connection:
        return outcomes_warning(experiments.get(connection, upload.experiment), utc_now())


def _show(view: View, home: Home, path: Path, form: _Form, status: int = 200, **outcome: object) -> Response:
    kind, found = _kind(form), None
    try:
        found = _preview(path, kind, form, home.settings.upload_mb)
    except InputError as error:
        outcome.setdefault("refusal", str(error))
    with home.database.read() as connection:
        truths, keys, models = (
            datasets.truth_names(connection),
            experiments.keys(connection),
            datasets.model_names(connection),
        )
    schema = kind.model_json_schema()
    fields = {name: field for name, field in schema["properties"].items() if name not in _OWN_CONTROLS}
    return view.show(
        "upload.html",
        status=status,
        **{"report": None, "asks": False} | outcome,
        name=path.name,
        kinds=KINDS,
        kind=kind,
        form=form,
        found=found,
        takes_training=kind is TruthUpload,
        training=training_beside(path),
        own={name: field for name, field in fields.items() if name not in Upload.model_fields},
        reading={name: field for name, field in fields.items() if name in Upload.model_fields},
        required=schema.get("required", []),
        known={"truth": truths, "name": truths, "experiment": keys, "model": models},
    )


def _preview(path: Path, kind: type[Upload], form: _Form, most_mb: int) -> Preview | None:
    """The file as it is written, and how the columns would be matched once its nested fields are taken apart."""
    if kind.layout is None:
        return None
    # Any kind without fields of its own will do: only the way of reading matters here.
    reading = _validated(UsersUpload, form).reading(most_mb)
    reading = replace(reading, ranks="rows") if form.get("ranks") == "rows" else reading
    written = preview(path, kind.layout, replace(reading, renames={}), path.name)
    mapped = preview(path, kind.layout, reading, path.name) if reading.renames else written
    return replace(mapped, sources=list(dict.fromkeys([*written.sources, *mapped.sources])))


def _kind(form: _Form) -> type[Upload]:
    return KINDS.get(str(form.get("kind")), KINDS["events"])


def _validated(kind: type[Upload], form: _Form) -> Upload:
    given: dict[str, object] = {name: form[name] for name in kind.model_fields if str(form.get(name, "")).strip()}
    layout = _kind(form).layout
    chosen = {name: str(form.get(f"column_{name}", "")).strip() for name in (layout.names if layout else ())}
    given["map"] = [f"{ours}={theirs}" for ours, theirs in chosen.items() if theirs]
    given["ignore"] = form.getlist("ignore") if layout else []
    for name in given.keys() & {"type", "grade"}:
        given[name] = [line for line in str(given[name]).splitlines() if line.strip()]
    if "min_grade" in given:
        given["min_grade"] = typed.number(str(given["min_grade"]))
    return typed.request(kind, given)
