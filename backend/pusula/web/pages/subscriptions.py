"""Who is sent reports and alerts, and each attempt to reach them."""

from typing import Annotated

from fastapi import APIRouter, Form, Response
from pydantic import ValidationError

from pusula.api.access import MAY_ADMINISTER, Admin
from pusula.api.shapes import Home
from pusula.errors import InputError
from pusula.experiments.files import describe_errors
from pusula.reports import subscribing
from pusula.store import deliveries, subscriptions
from pusula.times import utc_now
from pusula.web.refusals import status_of
from pusula.web.rendering import View, see
from pusula.web.tables import Column, Table

router = APIRouter(prefix="/settings/subscriptions", dependencies=[MAY_ADMINISTER])

_Field = Annotated[str, Form()]
_KINDS = {"both": "Reports and alerts", "reports": "Reports", "alerts": "Alerts"}
_SUBSCRIPTIONS = [
    Column("id"),
    Column("target", "To", note="name"),
    Column("gets", "Gets"),
    Column("whose", "On the experiments of"),
    Column("created_at", "Added", "time"),
]
_ATTEMPTS = [
    Column("at", "When", "time"),
    Column("to", "To"),
    Column("subject", "Message", note="week"),
    Column("result", "Result", "status", note="error"),
]


@router.get("")
def subscriptions_page(view: View, home: Home) -> Response:
    return _show(view, home)


@router.post("")
def subscribe(
    view: View, home: Home, admin: Admin, url: _Field = "", name: _Field = "", owner: _Field = "", gets: _Field = "both"
) -> Response:
    fields = {"url": url, "name": name.strip() or None, "owner": owner.strip() or None}
    try:
        new = subscribing.NewSubscription.model_validate(
            fields | {"reports": gets != "alerts", "alerts": gets != "reports"}
        )
        subscribing.subscribe(home.database, new, admin.name, utc_now())
    except ValidationError as error:
        return _show(view, home, 422, describe_errors(error.errors()))
    except InputError as error:
        return _show(view, home, status_of(error), str(error))
    return see("/settings/subscriptions")


@router.post("/remove")
def unsubscribe(home: Home, admin: Admin, subscription_id: Annotated[int, Form()]) -> Response:
    subscribing.unsubscribe(home.database, subscription_id, admin.name, utc_now())
    return see("/settings/subscriptions")


def _show(view: View, home: Home, status: int = 200, refusal: str | None = None) -> Response:
    with home.database.read() as connection:
        found, owed = subscriptions.every(connection), set(deliveries.owed(connection))
        attempts, more = view.paged(deliveries.attempts(connection, view.limit, view.offset))
    rows = [
        vars(each)
        | {
            "gets": _KINDS["both" if each.reports and each.alerts else "reports" if each.reports else "alerts"],
            "whose": each.owner or "Everyone",
        }
        for each in found
    ]
    tried = (vars(each) | {"result": "failed" if each.error else "sent"} for each in attempts)
    return view.show(
        "settings/subscriptions.html",
        Table("subscriptions", "Subscriptions", _SUBSCRIPTIONS, rows),
        Table("deliveries", "Deliveries", _ATTEMPTS, tried),
        status=status,
        refusal=refusal,
        kinds=_KINDS,
        owed=owed,
        more=more,
    )
