"""`pusula.connect`: experiments, analyses and explorations as pandas DataFrames, from a home or from a server.

Both give the documents of the API, and the tables are made from those, so the two cannot differ.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

import pandas as pd
from pydantic_core import to_jsonable_python

from pusula.actions.analysis import stored
from pusula.actions.analysis.result import VERDICT, DayPoint, HealthCheck, ItemSpread, Preference, Row
from pusula.actions.analysis.run import current_analysis
from pusula.actions.exploration.notebook import AsOfRequest, past_analysis, user_totals
from pusula.actions.exploration.question import Question, ask
from pusula.actions.exploration.result import ExploredRow
from pusula.actions.exploration.run import explore
from pusula.data.store.properties import is_simulated
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.methods.by_query.result import ClassRow, GroupRow, Predictor, QueryRow
from pusula.methods.causes.diagnosis import Cause
from pusula.methods.definition.files import checked
from pusula.methods.definition.filters import parse_filter
from pusula.methods.verdicts.verdict import Verdict
from pusula.methods.verdicts.wording import kind_of
from pusula.remote import Server, is_address
from pusula.settings import Settings, load_settings
from pusula.times import utc_now

_Document = dict[str, Any]
_LONGEST_WAIT_SECONDS = 1800
_LISTED = ("key", "title", "owner", "status", "start", "end", "offline_metric", "online_metric")
_FIRST = ("attribute", "segment", "side", "day", "metric", "group", "variant")
_NUMBERS = ("value", "control_value", "diff", "lift", "se", "lift_se", "p", "p_adjusted", "preference")
_NUMBERS_BY_QUERY = ("control", "offline_diff", "slope", "clicks_gained", "share_of_difference", "gained")


class _Source(Protocol):
    def experiments(self) -> _Document: ...
    def analysis(self, key: str, request: AsOfRequest) -> _Document: ...
    def users(self, key: str, request: AsOfRequest) -> _Document: ...
    def explore(self, question: Question) -> _Document: ...


@dataclass(frozen=True)
class _Home:
    settings: Settings

    def experiments(self) -> _Document:
        with Workspace(self.settings) as workspace, workspace.database.read() as connection:
            return _plain({"items": stored.listings(connection, utc_now()), "simulated": is_simulated(connection)})

    def analysis(self, key: str, request: AsOfRequest) -> _Document:
        with Workspace(self.settings) as workspace:
            return _plain(past_analysis(workspace, key, request) if request.as_of else current_analysis(workspace, key))

    def users(self, key: str, request: AsOfRequest) -> _Document:
        with Workspace(self.settings) as workspace:
            return _plain(user_totals(workspace, key, request))

    def explore(self, question: Question) -> _Document:
        with Workspace(self.settings) as workspace:
            return _plain(explore(workspace, question))


@dataclass(frozen=True)
class _Remote:
    server: Server

    def experiments(self) -> _Document:
        whole: _Document = {"items": [], "next_offset": 0}
        while whole["next_offset"] is not None:
            page = self.server.call("/api/v1/experiments", query={"limit": 1000, "offset": whole["next_offset"]})
            whole = page | {"items": whole["items"] + page["items"]}
        return whole

    def analysis(self, key: str, request: AsOfRequest) -> _Document:
        body = request.model_dump_json() if request.as_of else None
        return dict(self.server.call(f"/api/v1/experiments/{quote(key, safe='')}/analysis", body))

    def users(self, key: str, request: AsOfRequest) -> _Document:
        return dict(self.server.call(f"/api/v1/experiments/{quote(key, safe='')}/users", request.model_dump_json()))

    def explore(self, question: Question) -> _Document:
        return dict(self.server.call("/api/v1/explore", question.model_dump_json()))


@dataclass(frozen=True, kw_only=True, eq=False)
class QueryTables:
    """Where the two sides disagree. A table is also found by its name, as in the JSON: `by_query["groups"]`."""

    summaries: dict[str, str]
    notes: list[str]
    groups: pd.DataFrame = field(repr=False)
    classes: pd.DataFrame = field(repr=False)
    queries: pd.DataFrame = field(repr=False)
    predictors: pd.DataFrame = field(repr=False)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


@dataclass(frozen=True, kw_only=True, eq=False)
class AnalysisTables:
    """One experiment's analysis. The tables have the field names of `pusula analyze --json`."""

    experiment: str
    simulated: bool
    verdict: Verdict
    counted: str
    notes: list[str]
    online: pd.DataFrame = field(repr=False)
    offline: pd.DataFrame = field(repr=False)
    causes: pd.DataFrame = field(repr=False)
    health: pd.DataFrame = field(repr=False)
    by_day: pd.DataFrame = field(repr=False)
    segments: pd.DataFrame = field(repr=False)
    item_spread: pd.DataFrame = field(repr=False)
    preference: pd.DataFrame = field(repr=False, default_factory=pd.DataFrame)
    # None where the traffic cannot be tied to queries. The note then says what to log.
    by_query: QueryTables | None = field(repr=False, default=None)
    by_query_note: str | None = field(repr=False, default=None)


class Client:
    """Made by `pusula.connect`. It holds no connection between calls."""

    def __init__(self, source: _Source) -> None:
        self._source = source

    def experiments(self) -> pd.DataFrame:
        """A row for each experiment, with its verdict. Disagreements come first."""
        document, rows = self._source.experiments(), []
        for each in document["items"]:
            verdict = each["verdict"] or {}
            label = kind_of(VERDICT.validate_python(verdict) if verdict else None).label
            rows.append(each | {"state": verdict.get("state"), "verdict": label, "summary": verdict.get("summary")})
            rows[-1] |= {
                "advice": verdict.get("advice"),
                "decision": (decided := each.get("decision") or {}).get("action"),
                "shipped": decided.get("variant"),
                "reason": decided.get("reason"),
            }
        frame = _frame(
            rows,
            [*_LISTED, "state", "verdict", "summary", "error", "out_of_date", "decision", "shipped", "reason"],
            document,
        )
        return frame.assign(
            **{name: pd.to_datetime(frame[name], utc=True, format="ISO8601") for name in ("start", "end")}
        )

    def analysis(self, key: str, *, as_of: str | date | datetime | None = None) -> AnalysisTables:
        """A server gives its latest analysis. A home makes a new one first if its data has changed.

        With `as_of`, either computes the analysis of the events before that time.
        """
        document = self._source.analysis(key, checked(AsOfRequest, {"as_of": as_of}))
        segments = [
            row | {"attribute": segment["attribute"], "segment": value["value"], "users": value["users"], "side": side}
            for segment in document["segments"]
            for value in segment["values"]
            for side in ("online", "offline")
            for row in value[side]
        ]
        by_day = _frame(document["by_day"], _names(DayPoint), document)
        return AnalysisTables(
            experiment=document["experiment"],
            simulated=document["simulated"],
            verdict=VERDICT.validate_python(document["verdict"]),
            counted=document["counted"]["summary"],
            notes=document["notes"],
            online=_frame(document["online"], _names(Row), document),
            offline=_frame(document["offline"], _names(Row), document),
            causes=_frame(document["causes"], _names(Cause), document),
            health=_frame(document["health"]["checks"], _names(HealthCheck), document),
            by_day=by_day.assign(day=pd.to_datetime(by_day["day"])),
            segments=_frame(segments, ["attribute", "segment", "side", "users", *_names(Row)], document),
            item_spread=_frame(document["item_spread"], _names(ItemSpread), document),
            preference=_frame(document["preference"] + document["other_preferences"], _names(Preference), document),
            by_query=_query_tables(document),
            by_query_note=document.get("by_query_note"),
        )

    def users(self, key: str, *, as_of: str | date | datetime | None = None) -> pd.DataFrame:
        """A row for each user who counts in an experiment, with their totals of its registered metrics."""
        document = self._source.users(key, checked(AsOfRequest, {"as_of": as_of}))
        cells = {name: document[name] for name in ("user_id", "variant", "phase")}
        if document["unit_id"] is not None:
            cells["unit_id"] = document["unit_id"]
        if document["first_exposure"] is not None:
            cells["first_exposure"] = pd.to_datetime(document["first_exposure"], utc=True, format="ISO8601")
        for name, totals in document["totals"].items():
            cells[f"{name}_total" if name in cells else name] = pd.Series(totals, dtype=float)
        frame = pd.DataFrame(cells | ({"simulated": True} if document["simulated"] else {}))
        frame.attrs |= {name: document[name] for name in ("experiment", "as_of", "simulated")}
        return frame

    def explore(
        self,
        key: str | None = None,
        metrics: str | Iterable[str] = (),
        *,
        where: Mapping[str, object] | str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        groups: int | None = None,
        sort: str | None = None,
        since: str | date | datetime | None = None,
        until: str | date | datetime | None = None,
        keep_bots: bool = False,
    ) -> pd.DataFrame:
        """The rows of `pusula explore --json`. Its other fields are in the table's `attrs`, and warnings are raised.

        `where` is a filter as in the experiment file, or conditions as on the command line.
        """
        if where is not None and not isinstance(where, Mapping):
            where = parse_filter([where] if isinstance(where, str) else where)
        names = [metrics] if isinstance(metrics, str) else list(metrics)
        fields = {"experiment": key, "metrics": names, "where": where, "by": by, "keep_bots": keep_bots}
        question = ask({**fields, "groups": groups, "sort": sort, "since": since, "until": until})
        document = self._source.explore(question)
        for warning in document["warnings"]:
            warnings.warn(warning, stacklevel=2)
        frame = _frame(document["rows"], _names(ExploredRow), document)
        frame.attrs |= {name: value for name, value in document.items() if name != "rows"}
        return frame


def connect(where: str | PathLike[str] | None = None, *, key: str | None = None) -> Client:
    """`where` is a server's address or a home's folder; by default PUSULA_HOME. `key` is a server's API key."""
    if isinstance(where, str) and is_address(where):
        return Client(_Remote(Server(where, key, seconds=_LONGEST_WAIT_SECONDS)))
    settings = load_settings()
    settings = settings.model_copy(update={"home": Path(where or settings.home).expanduser().resolve()})
    if not (settings.database_url or (settings.home / "pusula.db").is_file()):
        raise InputError(
            f"There is no Pusula database in {settings.home}. "
            "Give the folder that PUSULA_HOME names, or a server's address with http:// or https://."
        )
    return Client(_Home(settings))


def _query_tables(document: _Document) -> QueryTables | None:
    if not (found := document.get("by_query")):
        return None
    kinds = {"groups": GroupRow, "classes": ClassRow, "queries": QueryRow, "predictors": Predictor}
    tables = {name: _frame(found[name], _names(kind), document) for name, kind in kinds.items()}
    return QueryTables(summaries=found["summaries"], notes=found["notes"], **tables)


def _plain(value: object) -> _Document:
    return dict(to_jsonable_python(value, inf_nan_mode="null"))


def _names(kind: Any) -> list[str]:
    return [each.name for each in fields(kind)]


def _frame(rows: Sequence[_Document], columns: Sequence[str], document: _Document) -> pd.DataFrame:
    """An interval is a pair, and also two columns of numbers."""
    ordered = [*(name for name in _FIRST if name in columns), *(name for name in columns if name not in _FIRST)]
    cells: dict[str, Any] = {}
    for name in ordered:
        values = [row[name] for row in rows]
        cells[name] = pd.Series(values, dtype=float if name in (*_NUMBERS, *_NUMBERS_BY_QUERY) else None)
        if name == "ci" or name.endswith("_ci"):
            for end, suffix in enumerate(("low", "high")):
                cells[f"{name}_{suffix}"] = pd.Series([each and each[end] for each in values], dtype=float)
    frame = pd.DataFrame(cells | ({"simulated": True} if document["simulated"] else {}))
    frame.attrs["simulated"] = document["simulated"]
    return frame
