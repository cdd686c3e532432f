"""Stored analyses and leaderboards. Their content is JSON that the analysis layer reads and writes."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from pusula.store.tables import analyses, experiments, leaderboards

# `past` is an analysis asked for as of an earlier time. It is kept, but never shown as the current one.
Origin = Literal["worker", "request", "past"]
Document = dict[str, Any]

_CURRENT = experiments.join(analyses, analyses.c.id == experiments.c.analysis_id)


@dataclass(frozen=True)
class Stamp:
    """What a stored result was computed from, and when."""

    fingerprint: str
    computed_at: datetime


def save_analysis(connection: sa.Connection, key: str, stamp: Stamp, origin: Origin, result: Document) -> None:
    """Under steady traffic the worker analyses all day, so only its last of a day with one verdict is kept."""
    columns = (analyses.c.id, analyses.c.origin, analyses.c.computed_at, analyses.c.verdict)
    current = connection.execute(sa.select(*columns).select_from(_CURRENT).where(experiments.c.key == key)).first()
    row = {
        "experiment_key": key,
        **vars(stamp),
        "origin": origin,
        "verdict": result["verdict"],
        "result": result,
    }
    added = connection.execute(analyses.insert().values(row).returning(analyses.c.id)).scalar_one()
    if origin == "past" or (current and current.computed_at > stamp.computed_at):
        return
    connection.execute(experiments.update().where(experiments.c.key == key).values(analysis_id=added))
    if (
        current
        and current.origin == origin == "worker"
        and current.computed_at.date() == stamp.computed_at.date()
        and current.verdict["state"] == result["verdict"]["state"]
    ):
        connection.execute(analyses.delete().where(analyses.c.id == current.id))


def current_analysis(connection: sa.Connection, key: str) -> Document | None:
    query: sa.Select[Document] = sa.select(analyses.c.result).select_from(_CURRENT)
    return connection.scalar(query.where(experiments.c.key == key))


def current_verdicts(connection: sa.Connection) -> dict[str, Document]:
    rows = connection.execute(sa.select(experiments.c.key, analyses.c.verdict).select_from(_CURRENT))
    return {row.key: row.verdict for row in rows}


def analysis_stamp(connection: sa.Connection, key: str) -> Stamp | None:
    query = sa.select(analyses.c.fingerprint, analyses.c.computed_at).select_from(_CURRENT)
    row = connection.execute(query.where(experiments.c.key == key)).first()
    return Stamp(*row) if row else None


def save_leaderboard(connection: sa.Connection, truth: str, stamp: Stamp, result: Document) -> None:
    current = leaderboard_stamp(connection, truth)
    if current is None or current.computed_at <= stamp.computed_at:
        connection.execute(leaderboards.delete().where(leaderboards.c.truth == truth))
        connection.execute(leaderboards.insert().values(truth=truth, **vars(stamp), result=result))


def leaderboard(connection: sa.Connection, truth: str) -> Document | None:
    if "\x00" in truth:
        return None
    query: sa.Select[Document] = sa.select(leaderboards.c.result)
    return connection.scalar(query.where(leaderboards.c.truth == truth))


def leaderboard_names(connection: sa.Connection) -> list[str]:
    return sorted(connection.scalars(sa.select(leaderboards.c.truth)))


def leaderboard_stamp(connection: sa.Connection, truth: str) -> Stamp | None:
    query = sa.select(leaderboards.c.fingerprint, leaderboards.c.computed_at).where(leaderboards.c.truth == truth)
    row = connection.execute(query).first()
    return Stamp(*row) if row else None
