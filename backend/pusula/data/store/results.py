"""Stored analyses, and the other results that jobs keep. The layers above read and write their JSON."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from pusula.data.store.tables import analyses, experiments, summaries

# `past` is an analysis asked for as of an earlier time. It is kept, but never shown as the current one.
Origin = Literal["worker", "request", "past"]
Document = dict[str, Any]
SummaryKind = Literal["leaderboard", "track record", "product", "exploration", "forecast", "candidates"]

SUMMARIES_LOCK = "summaries"

_CURRENT = experiments.join(analyses, analyses.c.id == experiments.c.analysis_id)


_RELEASE, _FINGERPRINT = (
    analyses.c.result["provenance", name].as_string() for name in ("pusula_version", "fingerprint")
)


@dataclass(frozen=True)
class Current:
    analysis_id: int
    # Of what the analysis read.
    fingerprint: str


@dataclass(frozen=True)
class Stamp:
    """How the data stood when a stored result was last known to hold, and when it was computed."""

    fingerprint: str
    computed_at: datetime


def save_analysis(connection: sa.Connection, key: str, stamp: Stamp, origin: Origin, result: Document) -> None:
    """Under steady traffic the worker analyses all day, so only its last of a day with one verdict is kept."""
    columns = (analyses.c.id, analyses.c.origin, analyses.c.computed_at, analyses.c.verdict, _RELEASE.label("release"))
    current = connection.execute(sa.select(*columns).select_from(_CURRENT).where(experiments.c.key == key)).first()
    row = {"experiment_key": key, **vars(stamp), "origin": origin, "result": result}
    row |= {part: result[part] for part in ("verdict", "observation", "provenance")}
    added = connection.execute(analyses.insert().values(row).returning(analyses.c.id)).scalar_one()
    if origin == "past" or (current and current.computed_at > stamp.computed_at):
        return
    connection.execute(experiments.update().where(experiments.c.key == key).values(analysis_id=added))
    if (
        current
        and current.origin == origin == "worker"
        and current.computed_at.date() == stamp.computed_at.date()
        and current.release == result["provenance"]["pusula_version"]
        and current.verdict["state"] == result["verdict"]["state"]
    ):
        connection.execute(analyses.delete().where(analyses.c.id == current.id))


def retire(connection: sa.Connection, key: str) -> None:
    """The experiment shows no result until it is analysed again."""
    connection.execute(experiments.update().where(experiments.c.key == key).values(analysis_id=None))


def current_analysis(connection: sa.Connection, key: str) -> Document | None:
    query: sa.Select[Document] = sa.select(analyses.c.result).select_from(_CURRENT)
    return connection.scalar(query.where(experiments.c.key == key))


def current_fingerprint(connection: sa.Connection, key: str) -> Current | None:
    query = sa.select(analyses.c.id, _FINGERPRINT).select_from(_CURRENT).where(experiments.c.key == key)
    row = connection.execute(query).first()
    return Current(*row) if row else None


def restamp(connection: sa.Connection, analysis_id: int, stamp: str) -> None:
    connection.execute(analyses.update().where(analyses.c.id == analysis_id).values(fingerprint=stamp))


def analyses_from(connection: sa.Connection, key: str, fingerprint: str) -> list[Document]:
    """The newest first."""
    same = sa.and_(analyses.c.experiment_key == key, analyses.c.fingerprint == fingerprint)
    return list(connection.scalars(sa.select(analyses.c.result).where(same).order_by(analyses.c.id.desc())))


def current_verdicts(
    connection: sa.Connection, only: str | None = None, *, unobserved: bool = False
) -> dict[str, tuple[Document, Document]]:
    """Each with its provenance."""
    query = sa.select(experiments.c.key, analyses.c.verdict, analyses.c.provenance).select_from(_CURRENT)
    query = query if only is None else query.where(experiments.c.key == only)
    query = query.where(analyses.c.observation.is_(None)) if unobserved else query
    return {row.key: (row.verdict, row.provenance) for row in connection.execute(query)}


def ever_had_users(connection: sa.Connection, key: str) -> bool:
    query = sa.select(analyses.c.result["variants"]).where(analyses.c.experiment_key == key)
    return any(arm["users"] for arms in connection.scalars(query).all() for arm in arms.values())


def analysis_stamp(connection: sa.Connection, key: str) -> Stamp | None:
    query = sa.select(analyses.c.fingerprint, analyses.c.computed_at).select_from(_CURRENT)
    row = connection.execute(query.where(experiments.c.key == key)).first()
    return Stamp(*row) if row else None


def current_observations(connection: sa.Connection) -> dict[str, Document]:
    query = sa.select(experiments.c.key, analyses.c.observation).select_from(_CURRENT)
    return {row.key: row.observation for row in connection.execute(query.where(analyses.c.observation.is_not(None)))}


def save_summary(connection: sa.Connection, kind: SummaryKind, name: str, stamp: Stamp, result: Document) -> None:
    current = summary_stamp(connection, kind, name)
    if current is None or current.computed_at <= stamp.computed_at:
        connection.execute(summaries.delete().where(_is_summary(kind, name)))
        connection.execute(summaries.insert().values(kind=kind, name=name, **vars(stamp), result=result))


def keep_latest(connection: sa.Connection, kind: SummaryKind, most: int) -> None:
    own = summaries.c.kind == kind
    latest = sa.select(summaries.c.name).where(own).order_by(summaries.c.computed_at.desc()).limit(most)
    connection.execute(summaries.delete().where(own, summaries.c.name.not_in(latest)))


def summary(connection: sa.Connection, kind: SummaryKind, name: str) -> Document | None:
    query: sa.Select[Document] = sa.select(summaries.c.result)
    return None if "\x00" in name else connection.scalar(query.where(_is_summary(kind, name)))


def summary_names(connection: sa.Connection, kind: SummaryKind) -> list[str]:
    return sorted(connection.scalars(sa.select(summaries.c.name).where(summaries.c.kind == kind)))


def summary_stamp(connection: sa.Connection, kind: SummaryKind, name: str) -> Stamp | None:
    query = sa.select(summaries.c.fingerprint, summaries.c.computed_at).where(_is_summary(kind, name))
    row = connection.execute(query).first()
    return Stamp(*row) if row else None


def _is_summary(kind: SummaryKind, name: str) -> sa.ColumnElement[bool]:
    return sa.and_(summaries.c.kind == kind, summaries.c.name == name)
