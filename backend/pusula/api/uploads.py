"""Files in, through the same importers as the command line's. The upload page shares these definitions."""

import shutil
import tempfile
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import AfterValidator, Field
from starlette.datastructures import UploadFile

from pusula.api.access import MAY_WRITE
from pusula.api.shapes import Home
from pusula.errors import InputError
from pusula.experiments.fields import Definition, Name, Text
from pusula.imports.events import DEFAULT_SOURCE, EventOptions, import_events
from pusula.imports.history import import_history
from pusula.imports.items import import_items
from pusula.imports.offline import import_run, import_scores, import_truth
from pusula.imports.outcomes import import_outcomes
from pusula.imports.transaction import ImportOptions, Report
from pusula.imports.ubi import import_ubi
from pusula.imports.users import import_users
from pusula.readers import layouts
from pusula.readers.raw import DateOrder, ReadOptions, column_names, typed_delimiter
from pusula.times import parse_time
from pusula.workspace import Workspace

router = APIRouter(tags=["uploads"], dependencies=[MAY_WRITE])

_LONGEST_FILE_NAME = 200
# No uploaded file keeps a name that starts with a dot.
TRAINING = ".training"


def _is_pair(text: str) -> str:
    if not all(_sides(text)):
        raise ValueError(f'write "{text}" as OURS=THEIRS')
    return text


def _sides(pair: str) -> tuple[str, str]:
    ours, _, theirs = pair.partition("=")
    return ours.strip(), theirs.strip()


def _mapping(pairs: list[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise InputError(f'"{key}" is given as both "{found[key]}" and "{value}".')
    return found


_Pairs = list[Annotated[Name, AfterValidator(_is_pair)]]


class Upload(Definition):
    """How to read a file. Each field means what the command line's flag of that name means."""

    label: ClassVar[str]
    # None where a protocol says what the fields are.
    layout: ClassVar[layouts.Layout | None]

    map: _Pairs = Field([], description="OURS=THEIRS reads the file's column THEIRS as OURS.")
    timezone: Name = Field("UTC", title="Time zone", description="For times that name none.")
    date_order: DateOrder | None = Field(None, title="Date order", description="Where 03/04/2026 leaves doubt.")
    decimal: Literal["point", "comma"] | None = Field(
        None, title="Decimal mark", description="Where 1,250 leaves doubt."
    )
    encoding: Name | None = Field(None, title="Encoding", description="Such as cp1254.")
    sheet: Name | None = Field(None, title="Sheet", description="Of a workbook with several.")
    columns: Text | None = Field(
        None, title="Columns", description="For a file with no header, such as user_id,item_id,-."
    )
    delimiter: Name | None = Field(None, title="Delimiter", description="Such as ::, tab or space.")
    ignore: list[Name] = Field([], description="Columns to leave unread.")
    skip_bad: bool = Field(False, description="Set bad rows aside instead of refusing the file.")
    dry_run: bool = Field(False, description="Check everything and store nothing.")

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(
            renames=_mapping([_sides(pair) for pair in self.map]),
            columns=column_names(self.columns),
            delimiter=typed_delimiter(self.delimiter),
            ignored=frozenset(self.ignore),
            **self.model_dump(include={"timezone", "date_order", "decimal", "encoding", "sheet", "first_position"}),
        )

    @property
    def _options(self) -> ImportOptions:
        return ImportOptions(self.reading, self.dry_run, self.skip_bad)

    @abstractmethod
    def load(self, workspace: Workspace, path: Path) -> Report: ...


_Truth = Annotated[Name, Field(title="Ground truth", description="The name that it is filed under.")]


class _OfEvents(Upload):
    experiment: Name | None = Field(None, title="Experiment", description="For rows that name none.")
    type: _Pairs = Field([], title="Event types", description="OURS=THEIRS, such as click=item_opened.")
    first_position: int = Field(1, ge=0, le=1, title="First position", description="That of a list's top item.")

    @property
    def _types(self) -> dict[str, str]:
        return _mapping([(theirs, ours) for ours, theirs in map(_sides, self.type)])


class EventsUpload(_OfEvents):
    """Exposures, impressions, clicks, saves, visits and your own types."""

    label, layout = "Events", layouts.EVENTS

    source: Name = Field(DEFAULT_SOURCE, title="Source", description="The system that gave the events their ids.")

    def load(self, workspace: Workspace, path: Path) -> Report:
        return import_events(workspace, [path], EventOptions(self.experiment, self._types, self.source), self._options)


class UbiUpload(_OfEvents):
    """User Behavior Insights queries and events, as JSON or JSON Lines."""

    label, layout = "Searches (UBI)", None

    def load(self, workspace: Workspace, path: Path) -> Report:
        return import_ubi(workspace, [path], EventOptions(self.experiment, self._types), self._options)


class TruthUpload(Upload):
    """A ground truth: the items that are relevant to each user or query."""

    label, layout = "Ground truth", layouts.TRUTH

    name: Name = Field(title="Name", description="A known name gets a new version.")
    min_grade: float | None = Field(None, title="Lowest relevant grade", description="By default, any above 0.")

    def load(self, workspace: Workspace, path: Path) -> Report:
        return import_truth(workspace, self.name, path, self.min_grade, training_beside(path), self._options)


class RunUpload(Upload):
    """A model's ranked lists."""

    label, layout = "Run", layouts.RUN

    model: Name = Field(title="Model", description="As experiments name it.")
    truth: _Truth
    trained_until: Name | None = Field(None, title="Trained until", description="The end of the training data.")

    def load(self, workspace: Workspace, path: Path) -> Report:
        until = parse_time(self.trained_until, "trained_until", self.timezone) if self.trained_until else None
        return import_run(workspace, self.model, path, self.truth, until, self._options)


class ScoresUpload(Upload):
    """Offline results that were computed elsewhere."""

    label, layout = "Scores", layouts.SCORES

    truth: _Truth

    def load(self, workspace: Workspace, path: Path) -> Report:
        return import_scores(workspace, path, self.truth, self._options)


class OutcomesUpload(Upload):
    """A finished test, as one row for each user. It ends the experiment."""

    label, layout = "Outcomes", layouts.OUTCOMES

    experiment: Name = Field(title="Experiment", description="Its key.")

    def load(self, workspace: Workspace, path: Path) -> Report:
        return import_outcomes(workspace, self.experiment, path, self._options)


class UsersUpload(Upload):
    """Users' attributes, for segments."""

    label, layout = "Users", layouts.USERS

    def load(self, workspace: Workspace, path: Path) -> Report:
        return import_users(workspace, path, self._options)


class ItemsUpload(Upload):
    """Items' titles and release dates."""

    label, layout = "Items", layouts.ITEMS

    def load(self, workspace: Workspace, path: Path) -> Report:
        return import_items(workspace, path, self._options)


class HistoryUpload(Upload):
    """Past experiments, for the track record."""

    label, layout = "History", layouts.HISTORY

    def load(self, workspace: Workspace, path: Path) -> Report:
        return import_history(workspace, path, self._options)


KINDS: dict[str, type[Upload]] = {
    "events": EventsUpload,
    "ubi": UbiUpload,
    "truth": TruthUpload,
    "run": RunUpload,
    "scores": ScoresUpload,
    "outcomes": OutcomesUpload,
    "users": UsersUpload,
    "items": ItemsUpload,
    "history": HistoryUpload,
}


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


@asynccontextmanager
async def _received(request: Request, scratch: Path, *, takes_training: bool) -> AsyncIterator[Path]:
    """The body is read only here, after the caller is known to be allowed to send one."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        if request.headers.get("content-type", "").startswith("multipart/form-data"):
            async with request.form(max_files=1 + takes_training) as form:
                path = await run_in_threadpool(save_upload, form.get("file"), Path(folder))
                await run_in_threadpool(save_training, form.get("train"), path)
        else:
            with (path := Path(folder) / "upload").open("wb") as out:
                async for piece in request.stream():
                    await run_in_threadpool(out.write, piece)
        yield path


def _body(kind: type[Upload]) -> dict[str, Any]:
    binary = {"type": "string", "format": "binary"}
    files = {"file": binary} | (
        {"train": binary | {"description": "The training side."}} if kind is TruthUpload else {}
    )
    columns = [each.name if each.required else f"[{each.name}]" for each in kind.layout.columns] if kind.layout else []
    return {
        "description": "The file, in any format that `pusula import` reads."
        + (f" Its columns are {', '.join(columns)}. Those in brackets may be left out." if columns else ""),
        "required": True,
        "content": {
            "application/octet-stream": {"schema": dict(binary)},
            "multipart/form-data": {"schema": {"type": "object", "properties": files, "required": ["file"]}},
        },
    }


def _add_route(name: str, kind: type[Upload]) -> None:
    async def upload(request: Request, home: Home, how: Upload) -> Report:
        async with _received(request, home.scratch, takes_training=kind is TruthUpload) as path:
            return await run_in_threadpool(how.load, home, path)

    upload.__annotations__["how"] = Annotated[kind, Query()]
    extra = {"requestBody": _body(kind)}
    router.post(f"/uploads/{name}", name=f"upload_{name}", description=kind.__doc__, openapi_extra=extra)(upload)


for _name, _kind in KINDS.items():
    _add_route(_name, _kind)
