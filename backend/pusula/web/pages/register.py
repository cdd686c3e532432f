"""The form that registers an experiment, with its checks, its likely duration and the equivalent file."""

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import sqlalchemy as sa
import yaml
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from starlette.datastructures import ImmutableMultiDict

from pusula import registry
from pusula.api.access import MAY_WRITE, Writer
from pusula.api.shapes import Home
from pusula.errors import InputError
from pusula.experiments.files import describe_errors
from pusula.experiments.lifecycle import Revision
from pusula.experiments.metrics import listed_metrics
from pusula.experiments.spec import ExperimentSpec
from pusula.planning import sizing
from pusula.planning.profile import stored_traffic
from pusula.ranking.names import CORE
from pusula.store import datasets, experiments
from pusula.times import utc_now
from pusula.web.refusals import status_of
from pusula.web.rendering import View, experiment_address, render, see

router = APIRouter(prefix="/register", dependencies=[MAY_WRITE])

_Form = ImmutableMultiDict[str, Any]
_VARIANT_FIELDS = ("name", "model", "weight")
_FIRST_VARIANTS = [{"name": "control"}, {"name": "treatment"}]
_USUAL_LIFT = 0.05


@dataclass
class _Checks:
    """`faults` stop the registration, and `warnings` do not."""

    spec: ExperimentSpec | None = None
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    track_record: str | None = None
    plan: sizing.Plan | None = None
    no_plan: str | None = None
    file: str | None = None


@router.get("")
def register_page(view: View, home: Home) -> Response:
    return _show(view, home, view.request.query_params)


@router.get("/checks")
def checks_panel(request: Request, home: Home) -> Response:
    with home.database.read() as connection:
        return render(request, "register_checks.html", checks=_check(connection, request.query_params))


@router.post("")
async def register(view: View, home: Home, caller: Writer) -> Response:
    return await run_in_threadpool(_register, view, home, await view.request.form(), caller.name)


def _register(view: View, home: Home, form: _Form, actor: str) -> Response:
    if form.get("do") != "register":
        return _show(view, home, form)
    with home.database.read() as connection:
        checks = _check(connection, form)
    try:
        if checks.spec is None:
            raise InputError(" ".join(checks.faults) or "Give the experiment a key.")
        registry.apply_experiment(home.database, checks.spec, utc_now(), Revision(), actor=actor, only_new=True)
    except InputError as error:
        return _show(view, home, form, status_of(error), f"It is not registered. {error}")
    return see(experiment_address(checks.spec.key))


def _show(view: View, home: Home, form: _Form, status: int = 200, refusal: str | None = None) -> Response:
    with home.database.read() as connection:
        checks, truths = _check(connection, form), datasets.truth_names(connection)
        known = {
            "truths": truths,
            "models": datasets.model_names(connection),
            "offline": CORE,
            "online": list(listed_metrics(experiments.shared_metrics(connection))),
        }
    variants = _variants(form)
    variants += _FIRST_VARIANTS[len(variants) :] + [{}] * (form.get("do") == "add")
    context: dict[str, Any] = {"form": form, "variants": variants, "checks": checks, "known": known, "refusal": refusal}
    return view.show("register.html", status=status, **context)


def _check(connection: sa.Connection, form: _Form) -> _Checks:
    document = _document(form)
    if "key" not in document:
        return _Checks()
    try:
        spec = ExperimentSpec.model_validate(document)
        applied = registry.check_new(connection, spec)
    except ValidationError as error:
        return _Checks(faults=[describe_errors([fault]) for fault in error.errors()])
    except InputError as error:
        return _Checks(faults=[str(error)])
    checks = _Checks(spec, [], applied.warnings, applied.track_record, file=_as_file(spec))
    if spec.start is None:
        checks.warnings.append("With no start it stays a draft, and no event counts. Imported outcomes need none.")
    try:
        if (profile := stored_traffic(connection)) is None:
            raise InputError("It needs past events, which the worker measures within seconds of their import.")
        checks.plan = sizing.estimate(profile, spec, spec.online.expected_lift or _USUAL_LIFT)
    except InputError as error:
        checks.no_plan = str(error)
    return checks


def _document(form: _Form) -> dict[str, Any]:
    """What the experiment file would hold. A field left empty takes its default."""

    def text(name: str) -> str:
        return str(form.get(name, "")).strip()

    def listed(name: str) -> list[str]:
        return [each.strip() for each in text(name).split(",") if each.strip()]

    def percent(name: str) -> str:
        return text(name) and f"{text(name).removesuffix('%')}%"

    online = {"metric": text("metric"), "expected_lift": percent("expected_lift"), "margin": percent("margin")}
    return _filled(
        {name: text(name) for name in ("key", "title", "owner", "hypothesis", "start", "end", "test")}
        | {
            "variants": _variants(form),
            "offline": text("truth") and _filled({"truth": text("truth"), "metric": text("offline_metric")}),
            "online": _filled(online | {name: listed(name) for name in ("guardrails", "secondary")}),
            "segments": listed("segments"),
        }
    )


def _variants(form: _Form) -> list[dict[str, Any]]:
    rows = zip_longest(*(form.getlist(f"variant_{name}") for name in _VARIANT_FIELDS), fillvalue="")
    found = (
        _filled({name: str(cell).strip() for name, cell in zip(_VARIANT_FIELDS, row, strict=True)}) for row in rows
    )
    return [variant for variant in found if variant]


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _as_file(spec: ExperimentSpec) -> str:
    document = spec.model_dump(mode="json", exclude_unset=True)
    document |= {name: document[name].removesuffix("T00:00:00Z") for name in ("start", "end") if name in document}
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
