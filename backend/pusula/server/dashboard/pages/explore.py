"""The Explore page. A question is its address, a worker answers it, and the answer is kept."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict

from pusula.actions.exploration import kept
from pusula.actions.exploration.question import Question, ask
from pusula.actions.exploration.result import EXPLORATORY, Exploration
from pusula.data.store import experiments, job_runs
from pusula.errors import InputError
from pusula.methods.definition.filters import parse_filter
from pusula.methods.definition.metrics import listed_metrics
from pusula.server.dashboard import charts
from pusula.server.dashboard.rendering import View, address, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.server.refusals import status_of
from pusula.times import utc_now

router = APIRouter(prefix="/explore")

_SINGLE = ("experiment", "by", "since", "until", "keep_bots")


@dataclass(frozen=True)
class _Form:
    """What was typed, which the address holds as it is."""

    fields: dict[str, str]
    metrics: list[str]
    where: list[str]

    @classmethod
    def of(cls, given: ImmutableMultiDict[str, Any]) -> "_Form":
        def lines(name: str) -> list[str]:
            typed = (line.strip() for text in given.getlist(name) for line in str(text).splitlines())
            return list(dict.fromkeys(filter(None, typed)))

        return cls({name: str(given.get(name, "")).strip() for name in _SINGLE}, lines("metric"), lines("where"))

    @property
    def address(self) -> str:
        return address("/explore", **self.fields, metric=self.metrics, where=self.where)

    def question(self) -> Question:
        return ask({**self.fields, "metrics": self.metrics, "where": parse_filter(self.where)})


@router.get("")
def page(view: View, home: Home, request: Request) -> Response:
    form, now = _Form.of(request.query_params), utc_now()
    found, failure, refusal, status = None, None, None, 200
    with home.database.read() as connection:
        own = experiments.find(connection, form.fields["experiment"])
        known = listed_metrics(experiments.shared_metrics(connection) | (own.spec.metrics if own else {}))
        try:
            if form.fields["experiment"]:
                experiments.get(connection, form.fields["experiment"])
            if form.metrics and (found := kept.find(connection, digest := form.question().digest)) and found.progress:
                run = job_runs.latest_of(connection, kept.EXPLORATION_JOB, digest)
                failure = run.error if run and run.status == "failed" else None
        except InputError as error:
            refusal, status = str(error), status_of(error)
        is_current = bool(found and found.result and kept.is_current(connection, found, now))
        keys = sorted(each.spec.key for each in experiments.every(connection) if each.spec.test_design.has_groups)
    result, chosen = found.result if found else None, form.metrics or [own.spec.online.metric if own else "ctr"]
    offered = list(dict.fromkeys([*(own.roles if own else ()), *known]))
    return view.show(
        "explore.html",
        *([Table("exploration", "Every row", list(_columns(result)), map(vars, result.rows))] if result else []),
        status=status,
        form=form,
        keys=keys,
        offered=offered,
        chosen=chosen,
        written=[name for name in chosen if name not in offered],
        refusal=refusal or failure or (found and found.refusal),
        progress=found.progress if found and not failure else None,
        is_new=bool(form.metrics) and not found and not refusal,
        result=result,
        is_current=is_current,
        plots=_plots(result) if result else {},
        exploratory=EXPLORATORY,
    )


@router.post("")
async def run(home: Home, request: Request) -> Response:
    """Anyone who may read may ask. A fault in the question shows on the page that this leads to."""
    form = _Form.of(await request.form())
    form = replace(form, metrics=form.metrics or ["ctr"])
    with suppress(InputError):
        await run_in_threadpool(kept.request, home, form.question(), utc_now())
    return see(f"{form.address}#answer")


def _columns(result: Exploration) -> Iterator[Column]:
    question = result.question
    yield Column("metric", "Metric", "text")
    yield Column("group", question.by)
    yield Column("variant", "Variant" if question.experiment else None)
    yield Column("users", "Users", "count")
    yield Column("value", "Value", "number")
    yield Column("ci", "Interval", "bounds", note=None if question.experiment else "note")
    if question.experiment:
        yield from (Column("lift", "Lift", "lift"), Column("lift_ci", "Its interval", "lifts"), Column("p"))
        yield from (Column("p_adjusted", "Adjusted p", "p"), Column("outcome", "Reading", "status", note="note"))


def _plots(result: Exploration) -> dict[str, charts.Spec]:
    """For each metric that has values: the lifts in an experiment, and otherwise the values."""
    question, estimates = result.question, dict[str, list[charts.Estimate]]()
    has_several = len({row.variant for row in result.rows}) > 2
    for row in (row for row in result.rows if row.outcome or not question.experiment):
        label = ", ".join(filter(None, [row.group, row.variant if has_several or not row.group else None]))
        numbers = (row.lift, row.lift_ci, row.outcome) if question.experiment else (row.value, row.ci, None)
        estimates.setdefault(row.metric, []).append(charts.Estimate(label or "Everyone", *numbers))
    return {
        metric: charts.intervals(each, lifts=bool(question.experiment))
        for metric, each in estimates.items()
        if any(estimate.value is not None for estimate in each)
    }
