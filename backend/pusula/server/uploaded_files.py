"""Files that came over HTTP, kept in a folder until they are imported."""

import shutil
from pathlib import Path

from starlette.datastructures import UploadFile

from pusula.actions.imports.kinds import Given, Upload
from pusula.actions.imports.transaction import Report
from pusula.data.workspace import Workspace
from pusula.errors import InputError

_LONGEST_FILE_NAME = 200
# No uploaded file keeps a name that starts with a dot.
TRAINING = ".training"


def load_upload(how: Upload, workspace: Workspace, path: Path) -> Report:
    return how.load(workspace, Given([path], training_beside(path), most_mb=workspace.settings.upload_mb))


def training_beside(path: Path) -> Path | None:
    return next((path.parent / TRAINING).glob("*"), None)


def save_training(file: object, beside: Path) -> None:
    """A ground truth's training side. It replaces an earlier one."""
    if isinstance(file, UploadFile) and file.filename:
        shutil.rmtree(folder := beside.parent / TRAINING, ignore_errors=True)
        folder.mkdir()
        save_upload(file, folder)


def save_upload(file: object, folder: Path) -> Path:
    """A form's file, under as much of its own name as is safe. Messages and the list of imports show that name."""
    if not isinstance(file, UploadFile):
        raise InputError('The form has no file. Send it in the field "file".')
    name = "".join(c for c in (file.filename or "").replace("\\", "/").rpartition("/")[2] if c.isprintable())
    name = name.encode()[-_LONGEST_FILE_NAME:].decode(errors="ignore").strip(". ")
    path = folder / (name or "upload")
    with path.open("wb") as out:
        shutil.copyfileobj(file.file, out)
    return path
