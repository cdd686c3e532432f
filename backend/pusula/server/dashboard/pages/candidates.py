"""What to test next: each run of a leaderboard against the model in production."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Response

from pusula.actions.foresight.candidates import boards
from pusula.actions.foresight.candidates.boards import Setup
from pusula.actions.foresight.candidates.result import Assessment, Choices
from pusula.actions.foresight.planning.profile import stored_traffic
from pusula.actions.leaderboards.leaderboard import leaderboard_names, stored_leaderboard
from pusula.data.store import results
from pusula.errors import InputError
from pusula.methods.definition.fields import Name
from pusula.server.access import Writer
from pusula.server.dashboard import charts
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.once import Typed
from pusula.server.dashboard.pages.following import form_address
from pusula.server.dashboard.rendering import View, address, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.server.refusals import status_of
from pusula.times import utc_now

router = APIRouter(prefix="/leaderboard/candidates")

_COLUMNS = [
    *map(Column, ("model", "production", "advice", "tested", "outcome", "offline_lift")),
    Column("offline_lift_ci", format="lifts"),
    *map(Column, ("causes_found", "replay", "forecast", "forecast_trusted", "p_win", "planned_lift")),
    *(Column(f"{design}_{unit}") for design in ("ab", "interleaving") for unit in ("users", "days")),
]


@router.get("")
def candidates(view: View, home: Home, truth: Annotated[Name, Query()]) -> Response:
    return _show(view, home, truth)


def _show(view: View, home: Home, truth: str, status: int = 200, refusal: str | None = None) -> Response:
    with home.database.read() as connection:
        board = stored_leaderboard(connection, truth)
        truths = leaderboard_names(connection)
        due = boards.candidates_fingerprint(connection, truth, utc_now())
        stamp = results.summary_stamp(connection, "candidates", truth)
        found = boards.stored_candidates(connection, truth) if due else None
        saved = boards.saved_setup(connection, truth)
        setup = boards.completed(connection, saved) if due else saved
        traffic = stored_traffic(connection)
    listed = found.candidates if isinstance(found, Choices) else []
    return view.show(
        "candidates.html",
        Table("candidates", "Candidates", _COLUMNS, map(_row, listed)),
        status=status,
        refusal=refusal,
        board=board,
        truths=truths,
        can_compare=bool(due),
        is_current=stamp is not None and stamp.fingerprint == due,
        saved=saved,
        surface=typed.as_names(saved.surface or []),
        lift=typed.as_percent(saved.lift) if saved.lift else "",
        usual_surface=typed.as_names(setup.surface or []),
        surfaces=traffic.logged if traffic else [],
        found=found,
        cards=[_card(found, each, setup) for each in listed] if isinstance(found, Choices) else [],
    )


@router.post("")
def set_up(
    view: View,
    home: Home,
    caller: Writer,
    truth: Annotated[Name, Form()],
    production: Typed = "",
    surface: Typed = "",
    offline_metric: Typed = "",
    online_metric: Typed = "",
    lift: Typed = "",
) -> Response:
    fields = {
        "truth": truth,
        "production": production,
        "surface": typed.surfaces(surface) or None,
        "offline_metric": offline_metric,
        "online_metric": online_metric,
    }
    try:
        setup = typed.request(Setup, fields | {"lift": typed.percent(lift) if lift.strip() else None})
        boards.save_setup(home.database, setup, caller.name, utc_now())
    except InputError as error:
        return _show(view, home, truth, status_of(error), f"Nothing is saved. {error}")
    return see(address("/leaderboard/candidates", truth=truth), "Saved.")


def _card(found: Choices, each: Assessment, asked: Setup) -> dict[str, Any]:
    setup = Setup(
        truth=found.truth,
        production=found.production,
        surface=found.surfaces,
        offline_metric=found.offline_metric,
        online_metric=found.online_metric,
        exclude=asked.exclude,
    )
    spec, key = setup.spec(each.model), each.model.replace("/", "-").replace("\\", "-")[:180]
    spec = spec.model_copy(
        update={"online": spec.online.model_copy(update={"expected_lift": round(each.planned_lift, 4)})}
    )
    follows = each.tested.experiment if each.tested and each.tested.design == "interleaving" else None
    forms = {
        "ab": form_address(spec.model_copy(update={"key": f"{key}-ab", "follows": follows})),
        "interleaving": form_address(spec.model_copy(update={"key": f"{key}-interleaved", "design": "interleaving"})),
    }
    estimates = [charts.lift_of("Offline", each.offline)]
    estimates += [charts.Estimate("Forecast", each.forecast.lift, each.forecast.interval_80)] * each.forecast.is_trusted
    return {"each": each, "forms": forms, "plot": charts.intervals(estimates)}


def _row(each: Assessment) -> dict[str, Any]:
    row: dict[str, Any] = {
        "model": each.model,
        "production": each.production,
        "advice": each.advice,
        "tested": each.tested and each.tested.describe(),
        "outcome": each.outcome,
        "planned_lift": each.planned_lift,
    }
    row |= {"offline_lift": each.offline.lift, "offline_lift_ci": each.offline.lift_ci, "replay": each.replay_line}
    row |= {"causes_found": ", ".join(cause.code for cause in each.found), "forecast": each.forecast.lift}
    row |= {"forecast_trusted": each.forecast.is_trusted, "p_win": each.forecast.p_win}
    for need in each.needs:
        row |= {f"{need.design}_users": need.users_needed, f"{need.design}_days": need.days_needed}
    return row
