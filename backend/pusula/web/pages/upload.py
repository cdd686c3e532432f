"""Upload a file, see its first rows, say which column is which, and import it."""

import secrets
import shutil
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from starlette.datastructures import ImmutableMultiDict

from pusula.api.access import MAY_WRITE
from pusula.api.shapes import Home
from pusula.api.uploads import KINDS, Upload, UsersUpload, save_upload
from pusula.errors import InputError, NotFoundError
from pusula.experiments.files import describe_errors
from pusula.readers.preview import preview
from pusula.store import datasets, experiments
from pusula.web.refusals import status_of
from pusula.web.rendering import View, address, see

router = APIRouter(prefix="/data/upload", dependencies=[MAY_WRITE])

_Form = ImmutableMultiDict[str, Any]
_OWN_CONTROLS = ("map", "dry_run", "skip_bad")


def _file(token: Annotated[str, InPath(pattern="^[0-9a-f]{32}$")], home: Home) -> Path:
    path = next((home.scratch / f"upload-{token}").glob("*"), None)
    if path is None:
        raise NotFoundError("This upload has been imported, or was left for too long. Upload the file again.")
    return path


_File = Annotated[Path, Depends(_file)]


@router.post("")
async def receive(request: Request, home: Home) -> Response:
    """The file waits in the scratch folder, which is cleared of what is abandoned."""
    token, form = secrets.token_hex(16), await request.form()
    (folder := home.scratch / f"upload-{token}").mkdir()
    try:
        await run_in_threadpool(save_upload, form.get("file"), folder)
    except BaseException:
        shutil.rmtree(folder)
        raise
    return see(address(f"/data/upload/{token}", kind=form.get("kind")))


@router.get("/{token}")
def columns(view: View, home: Home, path: _File) -> Response:
    return _show(view, home, path, view.request.query_params)


@router.post("/{token}")
async def load(view: View, home: Home, path: _File) -> Response:
    return await run_in_threadpool(_load, view, home, path, await view.request.form())


def _load(view: View, home: Home, path: Path, form: _Form) -> Response:
    try:
        report = _validated(_kind(form), form).load(home, path)
    except InputError as error:
        return _show(view, home, path, form, status_of(error), refusal=str(error))
    if report.dry_run:
        return _show(view, home, path, form, report=report)
    shutil.rmtree(path.parent, ignore_errors=True)
    return view.show("imported.html", name=path.name, report=report)


def _show(view: View, home: Home, path: Path, form: _Form, status: int = 200, **outcome: object) -> Response:
    kind, found = _kind(form), None
    try:
        # Any kind without fields of its own will do: only the way of reading matters here.
        found = preview(path, kind.layout, _validated(UsersUpload, form).reading, path.name)
    except InputError as error:
        outcome.setdefault("refusal", str(error))
    with home.database.read() as connection:
        truths, keys = datasets.truth_names(connection), experiments.keys(connection)
    schema = kind.model_json_schema()
    fields = {name: field for name, field in schema["properties"].items() if name not in _OWN_CONTROLS}
    return view.show(
        "upload.html",
        status=status,
        **{"report": None} | outcome,
        name=path.name,
        kinds=KINDS,
        kind=kind,
        form=form,
        found=found,
        own={name: field for name, field in fields.items() if name not in Upload.model_fields},
        reading={name: field for name, field in fields.items() if name in Upload.model_fields},
        required=schema.get("required", []),
        known={"truth": truths, "name": truths, "experiment": keys},
    )


def _kind(form: _Form) -> type[Upload]:
    return KINDS.get(str(form.get("kind")), KINDS["events"])


def _validated(kind: type[Upload], form: _Form) -> Upload:
    given: dict[str, object] = {name: form[name] for name in kind.model_fields if str(form.get(name, "")).strip()}
    ours = {column.name for column in _kind(form).layout.columns}
    given["map"] = [pair for pair in form.getlist("map") if str(pair).partition("=")[0] in ours]
    if "type" in given:
        given["type"] = [line for line in str(given["type"]).splitlines() if line.strip()]
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise InputError(describe_errors(error.errors())) from None
