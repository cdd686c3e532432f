"""Templates, and the `View` through which a page is shown or one of its tables exported."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar
from urllib.parse import quote, urlencode

from fastapi import Depends, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from pusula import phrasing
from pusula.access.roles import digest
from pusula.agreement.wording import VerdictKind, cause_name, headline, kind_of
from pusula.analysis import readings
from pusula.api.shapes import workspace_of
from pusula.errors import NotFoundError
from pusula.store.properties import is_simulated
from pusula.web import charts, vega
from pusula.web.tables import Table, export

T = TypeVar("T")

STATIC = Path(__file__).parent / "static"
PAGE_SIZE = 50


def address(path: str, /, **parameters: object) -> str:
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path


def experiment_address(key: str, tab: str = "") -> str:
    return f"/experiments/{quote(key, safe='')}{f'/{tab}' if tab else ''}"


def see(where: str) -> RedirectResponse:
    """The reply to a form that has done its work, so that reloading does not send it again."""
    return RedirectResponse(where, 303)


_templates = Environment(
    loader=PackageLoader("pusula.web"), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_templates.globals |= {
    "address": address,
    "experiment_address": experiment_address,
    "headline": headline,
    "readings": readings,
    "VerdictKind": VerdictKind,
    "bar": charts.bar,
    "vega_address": vega.ADDRESS,
    # Changes with the files, so that a browser never pairs new pages with old styles.
    "assets": digest("".join(path.read_text("utf-8") for path in sorted(STATIC.iterdir())))[:10],
    "simulated": False,
    "refusal": None,
    "experiment": None,
}
_templates.filters |= {
    "kind": kind_of,
    "cause_name": cause_name,
    "thousands": "{:,}".format,
    **{f.__name__: f for f in (phrasing.number, phrasing.percent, phrasing.lift, phrasing.lift_interval)},
    **{f.__name__: f for f in (phrasing.p_value, phrasing.moment, phrasing.count, phrasing.listing)},
}


def render(request: Request, template: str, status: int = 200, **context: object) -> HTMLResponse:
    """It reads no database, so it can show an error when that is down."""

    def here(**changes: object) -> str:
        return address("", **{**request.query_params, **changes}) or "?"

    caller = getattr(request.state, "caller", None)
    page = _templates.get_template(template).render(context, caller_=caller, here=here)
    return HTMLResponse(page.encode(errors="replace"), status)


@dataclass(frozen=True)
class _View:
    """`?export=NAME&format=csv` turns any page into the file of its table NAME."""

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
            simulated = is_simulated(connection)
        named = {table.name: table for table in tables}
        if self.export is None:
            return render(self.request, template, status, tables=named, simulated=simulated, page=self.page, **context)
        if self.export not in named:
            raise NotFoundError(f'This page has no table "{self.export}".')
        return export(named[self.export], self.format, simulated=simulated)


View = Annotated[_View, Depends()]
