"""Job runs."""

from fastapi import APIRouter

from pusula.api.shapes import Home, Page, Paged
from pusula.store import job_runs
from pusula.store.properties import is_simulated

router = APIRouter(tags=["jobs"])


@router.get("/job-runs")
def list_job_runs(home: Home, paging: Paged) -> Page[job_runs.JobRun]:
    with home.database.read() as connection:
        return paging.page(job_runs.recent(connection, paging.limit + 1, paging.offset), is_simulated(connection))
