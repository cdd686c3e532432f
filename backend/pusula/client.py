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
from pusula.actions.exploration.question import Question, ask
from pusula.actions.exploration.result import ExploredRow
from pusula.actions.exploration.run import explore
from pusula.data.store.properties import is_simulated
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.methods.causes.diagnosis import Cause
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


class _Source(Protocol):
    def experiments(self) -> _Document: ...
    def analysis(self, key: str) -> _Document: ...
    def explore(self, question: Question) -> _Document: ...


@dataclass(frozen=True)
class _Home:
    settings: Settings

    def experiments(self) -> _Document:
        with Workspace(self.settings) as workspace, workspace.database.read() as connection:
            return _plain({"items": stored.listings(connection, utc_now()), "simulated": is_simulated(connection)})

    def analysis(self, key: str) -> _Document:
        with Workspace(self.settings) as workspace:
            return _plain(current_analysis(workspace, key))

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

    def analysis(self, key: str) -> _Document:
        return dict(self.server.call(f"/api/v1/experiments/{quote(key, safe='')}/analysis"))

    def explore(self, question: Question) -> _Document:
        return dict(self.server.call("/api/v1/explore", question.model_dump_json()))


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

    def analysis(self, key: str) -> AnalysisTables:
        """A server gives its latest analysis. A home makes a new one first if its data has changed."""
        document = self._source.analysis(key)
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
        )

    def explore(
        self,
        key: str | None = None,
        metrics: str | Iterable[str] = (),
        *,
        where: Mapping[str, object] | str | Sequence[str] | None = None,
        by: str | None = None,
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
        question = ask({**fields, "since": since, "until": until})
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
        cells[name] = pd.Series(values, dtype=float if name in _NUMBERS else None)
        if name == "ci" or name.endswith("_ci"):
            for end, suffix in enumerate(("low", "high")):
                cells[f"{name}_{suffix}"] = pd.Series([each and each[end] for each in values], dtype=float)
    frame = pd.DataFrame(cells | ({"simulated": True} if document["simulated"] else {}))
    frame.attrs["simulated"] = document["simulated"]
    return frame
