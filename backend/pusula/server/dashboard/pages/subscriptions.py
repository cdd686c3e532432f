"""Who is sent reports and alerts, and each attempt to reach them."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Response
from pydantic import ValidationError
from starlette.datastructures import FormData

from pusula.actions.reports import subscribing
from pusula.actions.reports.destinations import MailServer
from pusula.data.store import deliveries, missing_keys, subscriptions
from pusula.errors import InputError
from pusula.server.access import MAY_ADMINISTER, Admin
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.once import Sent
from pusula.server.dashboard.rendering import View, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.server.refusals import status_of

router = APIRouter(prefix="/settings/subscriptions", dependencies=[MAY_ADMINISTER])

_PAGE = "/settings/subscriptions"
_Id = Annotated[int, Form()]
_GETS = {"both": "Reports and alerts", "reports": "Reports", "alerts": "Alerts"}
_SERVICES = {"mail": "Mail", "slack": "Slack", "teams": "Teams", "webhook": "Webhook", "url": "Another service"}
_LABELS = {
    "to": "To",
    "sender": "From",
    "host": "Mail server",
    "port": "Port",
    "security": "Encryption",
    "login": "Login",
    "password": "Password",
    "name": "Name",
    "owner": "Owner",
}
_SUBSCRIPTIONS = [
    Column("target", "To", note="name"),
    Column("id", "Number", "count"),
    Column("gets", "Gets"),
    Column("whose", "On the experiments of", note="doubt"),
    Column("owed", "Not yet arrived", "count"),
    Column("created_at"),
]
_ATTEMPTS = [
    Column("at", "When", "time"),
    Column("to", "To"),
    Column("subject", "Message", note="week"),
    Column("result", "Result", "status", note="error"),
]


@router.get("")
def subscriptions_page(view: View, home: Home, service: str = "", edit: int | None = None) -> Response:
    return _show(view, home, service, edit)


@router.post("")
def save(view: View, home: Home, admin: Admin, form: Sent, edit: Annotated[int | None, Form()] = None) -> Response:
    service = str(form.get("service", "url"))
    try:
        saved = subscribing.save_subscription(home, _read(form, service), edit, actor=admin.name)
    except InputError as error:
        return _show(view, home, service, edit, status_of(error), str(error))
    told = [f"Saved: {subscribing.describe(saved.subscription)}.", *saved.notes]
    told += saved.warnings or ["Press Test to try it."]
    return see(_PAGE, " ".join(told), "warning" if saved.warnings else "ok")


@router.post("/test")
def try_out(home: Home, admin: Admin, subscription_id: _Id) -> Response:
    trial = subscribing.try_out(home, subscription_id, actor=admin.name)
    return see(_PAGE, trial.describe(), "alarm" if trial.failed else "ok")


@router.post("/remove")
def unsubscribe(home: Home, admin: Admin, subscription_id: _Id) -> Response:
    removed = subscribing.unsubscribe(home, subscription_id, actor=admin.name)
    return see(_PAGE, f"Removed: {subscribing.describe(removed)}.")


def _read(form: FormData, service: str) -> subscribing.NewSubscription:
    def texts(*names: str) -> dict[str, Any]:
        return {name: text for name in names if (text := str(form.get(name, "")).strip())}

    fields = texts("name", "owner") | {"reports": form.get("gets") != "alerts", "alerts": form.get("gets") != "reports"}
    if service == "mail":
        fields["mail"] = texts("sender", "host", "port", "security", "login") | {
            "to": str(form.get("to", "")).replace(",", " ").replace(";", " ").split(),
            "password": form.get("password") or None,
            "verify": not form.get("unverified"),
        }
    elif service in _SERVICES and (given := texts("url")):
        fields[service] = given["url"]
    try:
        return subscribing.NewSubscription.model_validate(fields)
    except ValidationError as error:
        labels = ([_LABELS[part] for part in each["loc"] if part in _LABELS] or ["Address"] for each in error.errors())
        raise InputError(
            " ".join(f"{label[0]}: {typed.fault(each)}" for label, each in zip(labels, error.errors(), strict=True))
        ) from None


def _show(
    view: View, home: Home, service: str, edit: int | None, status: int = 200, refusal: str | None = None
) -> Response:
    with home.database.read() as connection:
        found, owners = subscriptions.every(connection), subscribing.owners(connection)
        owed = {each.id: deliveries.owed(connection, subscription=each.id) for each in found}
        attempts, more = view.paged(deliveries.attempts(connection, view.limit, view.offset))
        edited = next((each for each in found if each.id == edit), None)
        url = subscribing.readable_urls(connection, home.database.keyring).get(edited.id) if edited else None
        missing_key = missing_keys.find(connection, home.database.keyring)
    destination = subscribing.destination_of(url) if url else "mail"
    if edit is not None and edited is None:
        refusal = refusal or "That subscription has been removed."
    own_service = "mail" if isinstance(destination, MailServer) else destination or "url"
    rows = [
        vars(each)
        | {
            "gets": _GETS[_gets(each)],
            "whose": each.owner or "Everyone",
            "doubt": subscribing.unknown_owner(each.owner, owners),
            "owed": len(owed[each.id]),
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
        kinds=_GETS,
        services=_SERVICES,
        service=(service := service if service in _SERVICES else own_service),
        edited=edited,
        gets=_gets(edited) if edited else "both",
        keeps=url is not None and service == own_service,
        mail=destination if isinstance(destination, MailServer) else None,
        owners=owners,
        owed={number for numbers in owed.values() for number in numbers},
        more=more,
        missing_key=missing_key,
    )


def _gets(subscription: subscriptions.Subscription) -> str:
    return "both" if subscription.reports and subscription.alerts else "reports" if subscription.reports else "alerts"
