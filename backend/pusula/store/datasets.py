"""Versioned data: ground truths, training sides, runs, reported scores, outcomes and items."""

import re
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.ranking.position_bias import ClickSource
from pusula.ranking.splits import Protocol
from pusula.store import tables
from pusula.store.tables import datasets, pins

DatasetKind = Literal["truth", "training", "run", "scores", "outcomes", "items"]

OFFLINE_KINDS = ("truth", "training", "run", "scores")
ROW_TABLES = {
    "truth": tables.judgments,
    "training": tables.judgments,
    "run": tables.run_items,
    "scores": tables.reported_scores,
    "outcomes": tables.outcomes,
    "items": tables.items,
}


@dataclass(frozen=True)
class Details:
    """What is known about a data set beside its rows. A change here makes a new version too."""

    min_grade: float | None = None
    protocol: Protocol | None = None
    # The digest of a ground truth's training side.
    training: str | None = None
    trained_until: datetime | None = None
    # For a ground truth that was built from logged clicks.
    clicks: ClickSource | None = None
    # For outcomes: each column's name, and whether it is a metric or a segment.
    columns: tuple[tuple[str, Literal["metric", "segment"]], ...] = ()


DETAILS = TypeAdapter(Details)


@dataclass(frozen=True)
class Label:
    kind: DatasetKind
    name: str
    model: str = ""
    metric: str = ""


ITEMS_LABEL = Label("items", "items")


@dataclass(frozen=True, kw_only=True)
class Dataset(Label):
    id: int
    version: int
    digest: str
    rows: int
    details: Details
    created_at: datetime

    @property
    def label(self) -> Label:
        return Label(self.kind, self.name, self.model, self.metric)

    @property
    def reference(self) -> str:
        return f"{self.model or self.name}@{self.version}"


def split_reference(reference: str) -> tuple[str, int | None]:
    """`october@2` is version 2 of october."""
    pinned = re.fullmatch(r"(.+)@v?(\d{1,9})", reference)
    return (pinned[1], int(pinned[2])) if pinned else (reference, None)


def named(connection: sa.Connection, name: str) -> list[Dataset]:
    """Every version of everything filed under a name, oldest first."""
    query = sa.select(*(datasets.c[field.name] for field in fields(Dataset))).where(datasets.c.name == name)
    rows = connection.execute(query.order_by(datasets.c.id)).mappings()
    return [Dataset(**{**row, "details": DETAILS.validate_python(row["details"])}) for row in rows]


def item_files(connection: sa.Connection) -> list[Dataset]:
    return [dataset for dataset in named(connection, ITEMS_LABEL.name) if dataset.label == ITEMS_LABEL]


def newest(versions: list[Dataset]) -> dict[Label, Dataset]:
    return {dataset.label: dataset for dataset in versions}


def truth_names(connection: sa.Connection) -> list[str]:
    """Names under which a ground truth, a run or scores are filed."""
    return sorted(connection.scalars(sa.select(datasets.c.name).where(datasets.c.kind.in_(OFFLINE_KINDS)).distinct()))


def model_names(connection: sa.Connection) -> list[str]:
    """Models that have a run or reported scores."""
    return sorted(connection.scalars(sa.select(datasets.c.model).where(datasets.c.model != "").distinct()))


def add(
    connection: sa.Connection, label: Label, version: int, details: Details, **columns: int | str | datetime
) -> int:
    row = {**vars(label), **columns, "version": version, "details": DETAILS.dump_python(details, mode="json")}
    return int(connection.execute(datasets.insert().values(row).returning(datasets.c.id)).scalar_one())


def rows_query(dataset: Dataset) -> sa.Select[Any]:
    table = ROW_TABLES[dataset.kind]
    columns = (column for column in table.c if column.name != "dataset_id")
    return sa.select(*columns).where(table.c.dataset_id == dataset.id)


def pinned(connection: sa.Connection, experiment: str) -> dict[int, int]:
    """Each data set that the experiment's analyses have used, with the order in which they were pinned."""
    rows = connection.execute(sa.select(pins.c.dataset_id, pins.c.place).where(pins.c.experiment_key == experiment))
    return {row.dataset_id: row.place for row in rows}


def pin(connection: sa.Connection, experiment: str, dataset_ids: set[int]) -> None:
    earlier = pinned(connection, experiment)
    for dataset_id in dataset_ids - set(earlier):
        connection.execute(pins.insert().values(experiment_key=experiment, dataset_id=dataset_id, place=len(earlier)))
