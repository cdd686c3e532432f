"""What to test next: each run of a leaderboard against the model in production."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Response

from pusula.actions.foresight.candidates import boards
from pusula.actions.foresight.candidates.boards import Setup
from pusula.actions.foresight.candidates.result import Assessment, Choices
from pusula.actions.foresight.planning.profile import stored_traffic
from pusula.actions.leaderboards.leaderboard import leaderboard_names, stored_leaderboard
from pusula.data.store import results
from pusula.methods.definition.fields import Name
from pusula.server.access import Writer
from pusula.server.dashboard import charts
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.once import Typed
from pusula.server.dashboard.pages.following import form_address
from pusula.server.dashboard.rendering import View, address, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.times import utc_now

router = APIRouter(prefix="/leaderboard/candidates")

_COLUMNS = [
    *map(Column, ("model", "production", "advice", "outcome", "offline_lift")),
    Column("offline_lift_ci", format="lifts"),
    *map(Column, ("causes_found", "replay", "forecast", "forecast_trusted", "p_win", "planned_lift")),
    *(Column(f"{design}_{unit}") for design in ("ab", "interleaving") for unit in ("users", "days")),
]


@router.get("")
def candidates(view: View, home: Home, truth: Annotated[Name, Query()]) -> Response:
    with home.database.read() as connection:
        board, truths, now = stored_leaderboard(connection, truth), leaderboard_names(connection), utc_now()
        due, stamp = (
            boards.candidates_fingerprint(connection, truth, now),
            results.summary_stamp(connection, "candidates", truth),
        )
        found, setup = (
            boards.stored_candidates(connection, truth) if due else None,
            boards.saved_setup(connection, truth),
        )
        setup, traffic = boards.completed(connection, setup) if due else setup, stored_traffic(connection)
    listed = found.candidates if isinstance(found, Choices) else []
    return view.show(
        "candidates.html",
        Table("candidates", "Candidates", _COLUMNS, map(_row, listed)),
        board=board,
        truths=truths,
        can_compare=bool(due),
        is_current=stamp is not None and stamp.fingerprint == due,
        setup=setup,
        surface=typed.as_names(setup.surface or []),
        surfaces=traffic.logged if traffic else [],
        found=found,
        cards=[_card(found, each, setup) for each in listed] if isinstance(found, Choices) else [],
    )


@router.post("")
def set_up(
    home: Home,
    caller: Writer,
    truth: Annotated[Name, Form()],
    production: Typed = "",
    surface: Typed = "",
    offline_metric: Typed = "",
    online_metric: Typed = "",
) -> Response:
    fields = {
        "truth": truth,
        "production": production,
        "surface": typed.surfaces(surface),
        "offline_metric": offline_metric,
        "online_metric": online_metric,
    }
    setup = typed.request(Setup, fields)
    boards.save_setup(home.database, setup, caller.name, utc_now())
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
    forms = {
        "ab": form_address(spec.model_copy(update={"key": f"{key}-ab"})),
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
        "outcome": each.outcome,
        "planned_lift": each.planned_lift,
    }
    row |= {"offline_lift": each.offline.lift, "offline_lift_ci": each.offline.lift_ci, "replay": each.replay_line}
    row |= {"causes_found": ", ".join(cause.code for cause in each.found), "forecast": each.forecast.lift}
    row |= {"forecast_trusted": each.forecast.is_trusted, "p_win": each.forecast.p_win}
    for need in each.needs:
        row |= {f"{need.design}_users": need.users_needed, f"{need.design}_days": need.days_needed}
    return row
