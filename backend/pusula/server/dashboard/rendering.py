"""Templates, and the `View` through which a page is shown or one of its tables exported."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Literal, TypeVar
from urllib.parse import quote, urlencode

from fastapi import Depends, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.datastructures import FormData

from pusula import phrasing
from pusula.actions.access.roles import digest
from pusula.actions.analysis.answer import readings
from pusula.actions.analysis.causes.registry import cause_name
from pusula.actions.analysis.inputs.expired import FINAL
from pusula.data.store import workers
from pusula.data.store.properties import is_simulated
from pusula.errors import InputError, NotFoundError
from pusula.methods.definition import units
from pusula.methods.ranking.names import is_accuracy, parse_metric
from pusula.methods.verdicts.wording import PREFERENCE, VerdictKind, kind_of
from pusula.server.dashboard import charts, notices, vega
from pusula.server.dashboard.captions import caption_of
from pusula.server.dashboard.page_words import in_page_words
from pusula.server.dashboard.tables import Table, export
from pusula.server.dependencies import workspace_of
from pusula.times import utc_now

T = TypeVar("T")

STATIC = Path(__file__).parent / "static"
PAGE_SIZE = 50


def address(path: str, /, **parameters: object) -> str:
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path


def changed_query(request: Request, **changes: object) -> str:
    """The present page's query with some parameters replaced. One that is repeated keeps all its values."""
    given = request.query_params
    kept = {name: values if len(values := given.getlist(name)) > 1 else given[name] for name in given}
    return address("", **(kept | changes))


def experiment_address(key: str, tab: str = "") -> str:
    return f"/experiments/{quote(key, safe='')}{f'/{tab}' if tab else ''}"


def see(where: str, said: str | None = None, tone: notices.Tone = "ok", secret: str | None = None) -> RedirectResponse:
    """The reply to a form that has done its work, so that reloading does not send it again."""
    reply = RedirectResponse(where, 303)
    if said:
        notices.Notice(text=said, tone=tone, secret=secret).attach(reply)
    return reply


def _is_one_metric(text: str) -> bool:
    try:
        parse_metric(text)
    except InputError:
        return False
    return True


_templates = Environment(
    loader=PackageLoader("pusula.server.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "address": address,
    "experiment_address": experiment_address,
    "readings": readings,
    "PREFERENCE": PREFERENCE,
    "FINAL": FINAL,
    "VerdictKind": VerdictKind,
    "bar": charts.bar,
    "told_apart": phrasing.told_apart,
    "vega_address": vega.ADDRESS,
    # Changes with the files, so that a browser never pairs new pages with old styles.
    "assets": digest("".join(path.read_text("utf-8") for path in sorted(STATIC.iterdir())))[:10],
    "simulated": False,
    "presence": None,
    "refusal": None,
    "experiment": None,
}
_templates.filters |= {
    "kind": kind_of,
    "is_accuracy": is_accuracy,
    "is_one_metric": _is_one_metric,
    "page_words": in_page_words,
    "cause_name": cause_name,
    "as_json": partial(json.dumps, indent=2),
    "signed": phrasing.signed,
    "thousands": "{:,}".format,
    "plural": units.plural,
    "chance": phrasing.chance,
    **{f.__name__: f for f in (phrasing.number, phrasing.percent, phrasing.lift, phrasing.lift_interval)},
    **{f.__name__: f for f in (phrasing.p_value, phrasing.moment, phrasing.count, phrasing.listing)},
}


def render(request: Request, template: str, status: int = 200, **context: object) -> HTMLResponse:
    """It reads no database, so it can show an error when that is down."""

    def here(**changes: object) -> str:
        return changed_query(request, **changes) or "?"

    is_sent = request.method == "POST"
    notice = None if is_sent else notices.waiting(request)
    page = _templates.get_template(template).render(
        {"typed": getattr(request.state, "typed", FormData())} | context,
        caller_=getattr(request.state, "caller", None),
        here=here,
        parameters=request.query_params,
        notice=notice,
        sent_to=request.scope["raw_path"].decode("latin-1") if is_sent else None,
        form_id=secrets.token_hex(12),
    )
    response = HTMLResponse(page.encode(errors="replace"), status)
    if notice:
        response.delete_cookie(notices.COOKIE)
    return response


@dataclass(frozen=True)
class _View:
    """`?export=NAME&format=csv` turns any page into the file of its table NAME, under a caption read from the page."""

    request: Request
    export: str | None = None
    format: Literal["csv", "json"] = "csv"
    page: Annotated[int, Query(ge=1, le=10**9)] = 1

    @property
    def offset(self) -> int:
        return 0 if self.export else (self.page - 1) * PAGE_SIZE

    @property
    def limit(self) -> int:
        """One more than a page holds, which tells whether there is another. An export takes every page."""
        return 10**12 if self.export else PAGE_SIZE + 1

    def paged(self, found: Sequence[T]) -> tuple[Sequence[T], bool]:
        """The rows for this page, out of those read with `limit` and `offset`, and whether more follow."""
        return (found, False) if self.export else (found[:PAGE_SIZE], len(found) > PAGE_SIZE)

    def show(self, template: str, *tables: Table, status: int = 200, **context: object) -> Response:
        with workspace_of(self.request).database.read() as connection:
            simulated, presence = is_simulated(connection), workers.presence(connection, utc_now())
        context |= {"presence": presence, "has_worker": presence.alive > 0}
        named = {table.name: table for table in tables}
        if self.export is None:
            return render(self.request, template, status, tables=named, simulated=simulated, page=self.page, **context)
        if self.export not in named:
            raise NotFoundError(f'This page has no table "{self.export}".')
        # The rows can be gone through only once, and the caption needs no more than a page of them.
        table = named[self.export]
        rows = iter(table.rows)
        first = list(islice(rows, PAGE_SIZE))
        named[table.name] = replace(table, rows=first)
        page = render(self.request, template, status, tables=named, simulated=simulated, page=1, **context)
        caption = caption_of(bytes(page.body).decode(), table.title, self._page_address(), _computed_at(context))
        return export(replace(table, rows=chain(first, rows)), self.format, caption, simulated=simulated)

    def _page_address(self) -> str:
        site = workspace_of(self.request).settings.public_url or str(self.request.base_url)
        path: str = self.request.scope["raw_path"].decode("latin-1")
        return site.rstrip("/") + path + changed_query(self.request, export=None, format=None, page=None)


def _computed_at(context: Mapping[str, object]) -> datetime:
    """When the stored result that a page is given was computed. A page with none shows the present."""
    times = (getattr(value, "computed_at", None) for value in context.values())
    return next((time for time in times if isinstance(time, datetime)), utc_now())


View = Annotated[_View, Depends()]
