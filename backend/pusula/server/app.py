"""The application: the API, the pages, and what stands before both."""

import asyncio
import math
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from fastapi import APIRouter, FastAPI
from fastapi.staticfiles import StaticFiles

from pusula.actions.access import single_sign_on
from pusula.actions.analysis.inputs.inputs import pusula_version
from pusula.actions.imports.waiting import storing_in_background
from pusula.data.workspace import Workspace
from pusula.server import refusals
from pusula.server.api import (
    assignment,
    bodies,
    data,
    events,
    experiments,
    exploring,
    foresight,
    intake,
    interleaving,
    jobs,
    judging,
    segment,
    service,
    sql_sources,
    uploads,
)
from pusula.server.dashboard import once, pages, vega
from pusula.server.dashboard.rendering import STATIC
from pusula.server.dependencies import ERRORS, KNOWN_PARAMETERS, READING_AT_ONCE
from pusula.server.headers import BrowserHeaders
from pusula.server.limits import BodyLimits


def create_app(workspace: Workspace, *, loopback_only: bool = True) -> FastAPI:
    """Only a server that is `loopback_only` lets people in while there are no accounts."""
    single_sign_on.check_settings(workspace.settings)
    # FastAPI's own documentation pages load their scripts from another site.
    app = FastAPI(title="Pusula", version=pusula_version(), docs_url=None, redoc_url=None, lifespan=_lifespan)
    app.state.workspace, app.state.loopback_only = workspace, loopback_only
    app.state.intake = asyncio.Semaphore(intake.BATCHES_AT_ONCE)
    app.state.patient_uploads = threading.Semaphore(uploads.WAITING_AT_ONCE)
    app.state.readings = threading.Semaphore(READING_AT_ONCE)
    # Only a server says that it is not stopping, and so keeps a stream of features open.
    app.state.features, app.state.is_stopping = (-math.inf, ""), lambda: True
    app.state.sendings = OrderedDict()
    workspace.database.wait_briefly()
    app.router.routes.extend(_router().routes)
    app.mount("/static", StaticFiles(directory=STATIC))
    for kind in refusals.HANDLED:
        app.add_exception_handler(kind, refusals.refuse)
    app.add_exception_handler(once.RepeatedError, once.answer_repeat)
    app.add_middleware(once.SentForms)
    app.add_middleware(BodyLimits, upload_mb=workspace.settings.upload_mb)
    app.add_middleware(BrowserHeaders)
    bodies.add_examples(app)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    with storing_in_background(app.state.workspace):
        yield


@cache
def _router() -> APIRouter:
    """Every route. Preparing them takes half a second, so a process's applications share them."""
    whole = APIRouter()
    for router in (
        experiments.router,
        exploring.router,
        data.router,
        events.router,
        foresight.router,
        judging.router,
        uploads.router,
        sql_sources.router,
        jobs.router,
    ):
        whole.include_router(router, prefix="/api/v1", responses=ERRORS, dependencies=[KNOWN_PARAMETERS])
    for router in (segment.settings_router, segment.router, assignment.router, interleaving.router):
        whole.include_router(router, responses=ERRORS)
    whole.include_router(service.router)
    for router in (pages.router, vega.router):
        whole.include_router(router, include_in_schema=False)
    return whole
