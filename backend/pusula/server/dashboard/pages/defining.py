"""The form that registers or edits an experiment, with its checks, its likely duration and the equivalent file."""

import json
from dataclasses import dataclass, field, replace

import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from pusula.actions.analysis import stored
from pusula.actions.experiments import registry
from pusula.actions.experiments.record import UnseenChangeError
from pusula.actions.exploration.product import stored_product
from pusula.actions.foresight.candidates.boards import stored_warnings
from pusula.actions.foresight.planning import sizing
from pusula.actions.foresight.planning.profile import stored_traffic
from pusula.actions.foresight.planning.request import as_it_would_run, stored_runs
from pusula.actions.reports.subscribing import owners
from pusula.data.store import datasets, experiments
from pusula.errors import InputError
from pusula.methods.definition.files import as_yaml, parse_definition
from pusula.methods.definition.filters import Exclusion
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.definition.metrics import listed_metrics
from pusula.methods.definition.revision import AmendmentNeededError, LateStartError
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.ranking.names import CORE
from pusula.server.access import MAY_WRITE, Writer
from pusula.server.dashboard.forms import experiment_fields, typed
from pusula.server.dashboard.forms.experiment import Draft, Fault, FaultyError, Given, row_label
from pusula.server.dashboard.forms.experiment_fields import REVISION_LABELS
from pusula.server.dashboard.once import Sent
from pusula.server.dashboard.page_words import in_page_words
from pusula.server.dashboard.rendering import View, experiment_address, render, see
from pusula.server.dependencies import Home
from pusula.server.refusals import status_of
from pusula.times import utc_now

router = APIRouter(dependencies=[MAY_WRITE])

_FIRST_VARIANTS = [{"variant_name": "control"}, {"variant_name": "treatment"}]
_USUAL_LIFT = 0.05


@dataclass
class _Checks:
    """`faults` stop the saving, and `warnings` do not."""

    spec: ExperimentSpec | None = None
    faults: list[Fault] = field(default_factory=list)
    status: int = 422
    warnings: list[str] = field(default_factory=list)
    # What the history would say of an edit.
    changes: list[str] = field(default_factory=list)
    track_record: str | None = None
    plan: sizing.Plan | None = None
    no_plan: str | None = None
    file: str | None = None


@dataclass(frozen=True)
class _Work:
    """A form as it was sent. `experiment` is the one that it edits."""

    form: Given
    draft: Draft
    experiment: Experiment | None

    @classmethod
    def of(cls, home: Home, form: Given, key: str | None) -> "_Work":
        if key is None:
            return cls(form, Draft.sent(form), None)
        with home.database.read() as connection:
            experiment = experiments.get(connection, key)
        present = Draft.of(experiment.spec)
        return cls(form, Draft.sent(form).over(present, str(form["was"])) if "was" in form else present, experiment)

    @property
    def request(self) -> registry.ApplyRequest:
        fields = {name: self.form.get(name, "") for name in ("amend", "phase_start")} if self.experiment else {}
        corrects = bool(self.experiment and self.form.get("correct_weights"))
        try:
            return registry.ApplyRequest.model_validate(typed.filled(fields) | {"correct_weights": corrects})
        except ValidationError as error:
            faults = [(str(each["loc"][0]), typed.fault(each)) for each in error.errors()]
            raise FaultyError([Fault(name, REVISION_LABELS[name], text) for name, text in faults]) from None


@router.get("/register")
def register_page(view: View, home: Home) -> Response:
    return _show(view, home, _Work.of(home, view.request.query_params, None))


@router.post("/register")
def register(view: View, home: Home, caller: Writer, form: Sent) -> Response:
    return _submit(view, home, _Work.of(home, form, None), caller.name)


@router.post("/register/checks")
def register_checks(request: Request, home: Home, form: Sent) -> Response:
    return _panel(request, home, _Work.of(home, form, None))


@router.get("/experiments/{key}/edit")
def edit_page(view: View, home: Home, key: str, exclude: str = "") -> Response:
    """`exclude` names a health check, whose exclusion is then filled in."""
    work = _Work.of(home, Given(), key)
    with home.database.read() as connection:
        analysis = stored.find_analysis(connection, key) if exclude else None
    for check in analysis.health.checks if analysis else ():
        if check.code == exclude and check.exclude:
            found = Exclusion.model_validate(parse_definition(check.exclude)["exclude"])
            texts = {
                "exclude_users": typed.as_filters(found.filters),
                "exclude_dates": ", ".join(map(str, found.dates)),
                "exclude_bots": "true" if found.bots else "",
            }
            work = replace(work, draft=work.draft.with_values(**{name: text for name, text in texts.items() if text}))
    return _show(view, home, work)


@router.post("/experiments/{key}/edit")
def edit(view: View, home: Home, caller: Writer, form: Sent, key: str) -> Response:
    return _submit(view, home, _Work.of(home, form, key), caller.name)


@router.post("/experiments/{key}/edit/checks")
def edit_checks(request: Request, home: Home, form: Sent, key: str) -> Response:
    return _panel(request, home, _Work.of(home, form, key))


def _submit(view: View, home: Home, work: _Work, actor: str) -> Response:
    if work.form.get("do") not in ("register", "save"):
        return _show(view, home, work)
    with home.database.read() as connection:
        checks = _check(home, connection, work, is_final=True)
    not_done = "It is not saved." if work.experiment else "It is not registered."
    if checks.spec is None:
        return _show(view, home, work, checks.status, f"{not_done} {FaultyError(checks.faults)}", checks)
    seen = str(work.form.get("seen", ""))
    try:
        applied = registry.apply_experiment(
            home,
            checks.spec,
            work.request,
            actor=actor,
            only_new=work.experiment is None,
            seen=int(seen[:9]) if work.experiment and seen.isdecimal() else None,
        )
    except UnseenChangeError as error:
        also = "The form now has your changes on top of those. Look at it, and save again."
        return _show(view, home, work, status_of(error), f"{error} {also}", checks)
    except InputError as error:
        return _show(view, home, work, status_of(error), f"{not_done} {error}", checks)
    warnings = list(dict.fromkeys([*checks.warnings, *applied.warnings]))
    said = {"registered": f"{applied.key} is registered.", "updated": "Saved.", "unchanged": "Nothing was changed."}
    told = [said[applied.result], *(in_page_words(change.describe()) for change in applied.changes), *warnings]
    return see(experiment_address(applied.key), " ".join(told), "warning" if warnings else "ok")


def _panel(request: Request, home: Home, work: _Work) -> Response:
    with home.database.read() as connection:
        return render(request, "define_checks.html", checks=_check(home, connection, work), edited=work.experiment)


def _show(
    view: View, home: Home, work: _Work, status: int = 200, refusal: str | None = None, checks: _Checks | None = None
) -> Response:
    asked, draft, experiment = str(work.form.get("do", "")), work.draft, work.experiment
    if asked.startswith("remove-metric-"):
        kept = [row for place, row in enumerate(draft.metrics) if asked != f"remove-metric-{place}"]
        work = replace(work, draft=(draft := replace(draft, metrics=kept)))
    with home.database.read() as connection:
        checks, product = checks or _check(home, connection, work), stored_product(connection)
        known = {
            "truths": datasets.truth_names(connection),
            "models": datasets.model_names(connection),
            "offline": CORE,
            "online": [
                *listed_metrics(experiments.shared_metrics(connection)),
                *(m.get("own_name", "") for m in draft.metrics),
            ],
            "owners": owners(connection),
            "interleaved": [
                each.spec.key for each in experiments.every(connection) if each.spec.test_design.only_screens
            ],
            "surfaces": product.surfaces if product else [],
        }
    return view.show(
        "define.html",
        status=status,
        refusal=refusal,
        fields=experiment_fields,
        row_label=row_label,
        form=work.form,
        values=draft.values,
        variants=[*draft.variants, *_FIRST_VARIANTS[len(draft.variants) :], *[{}] * (asked == "add")],
        metrics=[*draft.metrics, *[{}] * (asked == "add-metric")],
        edited=experiment,
        has_started=bool(experiment and experiment.has_started(utc_now())),
        was=experiment and json.dumps(Draft.of(experiment.spec).digests),
        faults={each.at: each.text for each in checks.faults},
        checks=checks,
        known=known,
    )


def _check(home: Home, connection: sa.Connection, work: _Work, *, is_final: bool = False) -> _Checks:
    if "key" not in work.draft.values and not is_final:
        return _Checks()
    try:
        spec = work.draft.spec(work.experiment.spec if work.experiment else None)
        revision = work.request.revision if work.experiment else None
        applied = registry.check_experiment(connection, spec, utc_now(), revision)
    except FaultyError as error:
        return _Checks(faults=error.faults)
    except AmendmentNeededError as error:
        what = "; ".join(map(in_page_words, error.changes))
        text = f"The experiment has started, so this needs a reason, which shows with every result. {what}."
        return _Checks(faults=[Fault("amend", REVISION_LABELS["amend"], text)], status=status_of(error))
    except LateStartError as error:
        return _Checks(faults=[Fault("start", "Start", str(error))])
    except InputError as error:
        at = ("phase_start", REVISION_LABELS["phase_start"]) if work.experiment else ("key", "Key")
        at = ("design", "Design") if "nterleaving" in str(error) and "already" not in str(error) else at
        return _Checks(faults=[Fault(*at, str(error))], status=status_of(error))
    changes = [in_page_words(change.describe()) for change in applied.changes]
    checks = _Checks(
        spec, warnings=applied.warnings, changes=changes, track_record=applied.track_record, file=as_yaml(spec)
    )
    if spec.start is None and not (work.experiment and work.experiment.has_outcomes):
        checks.warnings.append("With no start it stays a draft, and no event counts. Imported outcomes need none.")
    checks.warnings += [] if is_final else stored_warnings(connection, spec)
    judged = spec.online.roles
    checks.warnings += [
        f'The metric "{name}" is defined, but not named under Online.' for name in spec.metrics if name not in judged
    ]
    try:
        if (profile := stored_traffic(connection)) is None:
            raise InputError("It needs past events, which the worker measures soon after their import.")
        lift = spec.online.expected_lift or _USUAL_LIFT
        checks.plan = sizing.estimate(profile, as_it_would_run(connection, spec), lift, runs=stored_runs(home, spec))
    except InputError as error:
        checks.no_plan = str(error)
    return checks
