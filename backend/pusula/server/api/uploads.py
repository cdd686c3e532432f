"""Files in, over HTTP."""

import tempfile
import threading
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from pusula.actions.imports.kinds import KINDS, TruthUpload, Upload
from pusula.actions.imports.transaction import Report
from pusula.data.store.database import LONG_WAIT_SECONDS, waiting_up_to
from pusula.server.access import MAY_WRITE
from pusula.server.dependencies import Home, workspace_of
from pusula.server.uploaded_files import load_upload, save_training, save_upload

router = APIRouter(tags=["uploads"], dependencies=[MAY_WRITE])

# Each upload that waits for the database holds one of the server's threads. Further ones get 503.
WAITING_AT_ONCE = 8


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


def _load_in_turn(request: Request, how: Upload, path: Path) -> Report:
    """An upload waits for another import to end, as a command does. It is answered only once it is stored."""
    places: threading.Semaphore = request.app.state.patient_uploads
    with ExitStack() as patience:
        if places.acquire(blocking=False):
            patience.callback(places.release)
            patience.enter_context(waiting_up_to(LONG_WAIT_SECONDS))
        return load_upload(how, workspace_of(request), path)


def _body(kind: type[Upload]) -> dict[str, Any]:
    binary = {"type": "string", "format": "binary"}
    files = {"file": binary} | (
        {"train": binary | {"description": "The training side."}} if kind is TruthUpload else {}
    )
    return {
        "description": "The file, in any format that `pusula import` reads."
        + (f" Its columns are {kind.layout.described}. Those in brackets may be left out." if kind.layout else ""),
        "required": True,
        "content": {
            "application/octet-stream": {"schema": dict(binary)},
            "multipart/form-data": {"schema": {"type": "object", "properties": files, "required": ["file"]}},
        },
    }


def _add_route(name: str, kind: type[Upload]) -> None:
    async def upload(request: Request, home: Home, how: Upload) -> Report:
        async with _received(request, home.scratch, takes_training=kind is TruthUpload) as path:
            return await run_in_threadpool(_load_in_turn, request, how, path)

    upload.__annotations__["how"] = Annotated[kind, Query()]
    extra = {"requestBody": _body(kind)}
    router.post(f"/uploads/{name}", name=f"upload_{name}", description=kind.__doc__, openapi_extra=extra)(upload)


for _name, _kind in KINDS.items():
    _add_route(_name, _kind)
