"""The pages. They show what jobs have stored, and never scan events."""

from fastapi import APIRouter

from pusula.server.access import MAY_READ
from pusula.server.dashboard.once import ONCE
from pusula.server.dashboard.pages import (
    api_reference,
    candidates,
    data,
    defining,
    experiment,
    explore,
    glossary,
    health,
    jobs,
    labels,
    leaderboard,
    life,
    overview,
    product,
    rating,
    reports,
    settings,
    sign_in,
    sql_sources,
    subscriptions,
    track_record,
    upload,
    where,
    why,
)

router = APIRouter()
router.include_router(sign_in.router)
router.include_router(rating.router)
_RESULTS = (overview, experiment, health, why, where, product, explore, track_record, leaderboard, reports, glossary)
_WORK = (candidates, defining, life, data, upload, jobs, settings, subscriptions, sql_sources, api_reference)
for _page in (*_RESULTS, *_WORK, labels):
    router.include_router(_page.router, dependencies=[MAY_READ, ONCE])
