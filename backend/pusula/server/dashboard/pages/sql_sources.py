"""SQL sources, under Settings."""

from fastapi import APIRouter, Response

from pusula.actions.imports.sql.sources import add_source, list_sources, remove_source
from pusula.data.store import missing_keys, sql_sources
from pusula.errors import InputError
from pusula.server.access import MAY_ADMINISTER, Admin
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.once import Sent, Typed
from pusula.server.dashboard.rendering import View, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.server.refusals import status_of

router = APIRouter(prefix="/settings/sources", dependencies=[MAY_ADMINISTER])

_PAGE = "/settings/sources"
_FIELDS = ("name", "query", "cursor", "every", "overlap", "timeout", "timezone", "experiment", "first_position")
_COLUMNS = [
    Column("name", "Source", note="url"),
    Column("query", "Query", "code"),
    Column("position", "Read up to", note="cursor"),
    Column("synced_at", "Last pull", "time"),
    Column("status", "Result", "status", note="remark"),
]


@router.get("")
def page(view: View, home: Home, edit: str = "") -> Response:
    return _show(view, home, edit)


@router.post("")
def save(view: View, home: Home, caller: Admin, form: Sent, edit: Typed = "", url: Typed = "") -> Response:
    """A source that is edited keeps its address, unless another is given."""
    with home.database.read() as connection:
        before = sql_sources.every(connection).get(edit)
    texts = {name: text for name in _FIELDS if (text := str(form.get(name, "")).strip())}
    try:
        # What the form has no field for stays as it is.
        kept = before.definition.model_dump(exclude=set(_FIELDS)) | {"name": edit} if before else {}
        definition = typed.request(sql_sources.SourceDefinition, texts | kept, labels={"every": "Pull every"})
        address = url or (home.database.keyring.decrypt(before.encrypted_url) if before else "")
        warnings = add_source(home, address, definition, actor=caller.name, replacing=bool(before)).warnings
    except InputError as error:
        return _show(view, home, edit, status_of(error), str(error))
    return see(_PAGE, " ".join([f"The source {definition.name} is saved.", *warnings]), "warning" if warnings else "ok")


@router.post("/remove")
def remove(home: Home, caller: Admin, name: Typed) -> Response:
    remove_source(home, name, actor=caller.name)
    return see(_PAGE, f"The source {name} is removed. Its events stay.")


def _show(view: View, home: Home, edit: str, status: int = 200, refusal: str | None = None) -> Response:
    found = {each.name: each for each in list_sources(home)}
    with home.database.read() as connection:
        missing_key = missing_keys.find(connection, home.database.keyring)
    rows = [
        vars(each) | each.definition.model_dump() | {"status": each.status, "remark": each.error or each.warning}
        for each in found.values()
    ]
    table, edited = Table("sources", "SQL sources", _COLUMNS, rows), found[edit].definition if edit in found else None
    return view.show(
        "settings/sources.html", table, status=status, edited=edited, refusal=refusal, missing_key=missing_key
    )
