"""What the words mean, from the same definitions that compute the numbers."""

from collections.abc import Mapping
from contextlib import suppress

from fastapi import APIRouter, Response

from pusula.actions.analysis.causes.registry import checks
from pusula.actions.analysis.sides.counted import place_of
from pusula.actions.analysis.stored import find_analysis
from pusula.data.engine.users.scope import Scope
from pusula.data.store import experiments
from pusula.errors import InputError
from pusula.methods.definition.metrics import OnlineMetric, find_metric, listed_metrics
from pusula.methods.ranking.metrics import MEASURES
from pusula.methods.ranking.names import parameters_of, parse_metric
from pusula.methods.verdicts.wording import VerdictKind
from pusula.server.dashboard.page_words import in_page_words
from pusula.server.dashboard.rendering import View
from pusula.server.dashboard.terms import TERMS, worked_example
from pusula.server.dependencies import Home

router = APIRouter()


@router.get("/glossary")
def glossary(view: View, home: Home, metric: str = "", experiment: str = "") -> Response:
    """`metric` is explained first. An experiment may define that name for itself."""
    with home.database.read() as connection:
        defined, own = experiments.shared_metrics(connection), experiments.find(connection, experiment)
        analysis = find_analysis(connection, experiment) if own else None
    # The link comes from a result, which has the definitions that it was computed with.
    defined |= (own.spec.metrics if own else {}) | (analysis.provenance.metrics if analysis else {})
    return view.show(
        "glossary.html",
        asked=metric,
        terms=TERMS,
        example=worked_example(),
        answer=_explain(metric, defined) if metric else None,
        online={name: _define(each) for name, each in listed_metrics(defined).items()},
        offline={m.name + ("@k" if m.cutoff == "required" else ""): m.description for m in MEASURES},
        verdicts={kind.label: kind.meaning for kind in VerdictKind},
        causes={
            check.name: in_page_words(f"{check.question} If it is found: {check.next_step}")
            for check in checks().values()
        },
    )


def _explain(name: str, defined: Mapping[str, OnlineMetric]) -> str:
    with suppress(InputError):
        return f"An online metric. {_define(find_metric(name, defined))}"
    with suppress(InputError):
        any_cutoff = name.endswith("@k")
        metric = parse_metric(f"{name[:-1]}1" if any_cutoff else name)
        measure = metric.measure
        parts = ["An offline metric.", measure.description]
        parts += [f"It looks at the top {'k' if any_cutoff else metric.k} of each list."] if metric.k else []
        parts += [f"{key}: {parameters_of(measure)[key].description}".replace("`", "") for key in metric.settings]
        parts += [f"A model that leads on it {measure.lead_means}."] if measure.lead_means else []
        return " ".join(parts)
    return "Pusula has no definition of it. It came as a reported score, past results or a column of outcomes."


def _define(metric: OnlineMetric) -> str:
    parts = [
        metric.description or metric.kind.define(metric),
        (metric.surface or metric.where) and f"It counts {place_of(metric, Scope())}.",
        metric.window and f"Within {metric.window} of first exposure.",
        metric.cap and f"Capped at percentile {metric.cap:g}.",
        metric.lower_is_better and "Lower is better.",
    ]
    return " ".join(part for part in parts if isinstance(part, str))
