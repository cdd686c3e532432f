"""Versioned data: ground truths, training sides, runs, reported scores, outcomes, items and queries."""

import re
from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

import pyarrow as pa
import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.data.store import bulk, tables
from pusula.data.store.tables import datasets, extensions, imports, pins, repeated_datasets
from pusula.methods.ranking.position_bias import ClickSource
from pusula.methods.ranking.splits import SplitProtocol

DatasetKind = Literal["truth", "training", "run", "scores", "outcomes", "items", "queries"]

OFFLINE_KINDS = ("truth", "training", "run", "scores")
ROW_TABLES = {
    "truth": tables.judgments,
    "training": tables.judgments,
    "run": tables.run_items,
    "scores": tables.reported_scores,
    "outcomes": tables.outcomes,
    "items": tables.items,
    "queries": tables.queries,
}
_HOLDER = imports.alias()
_IS_HELD = sa.or_(
    sa.exists().where(imports.c.id == datasets.c.import_id, imports.c.undone_at.is_(None)),
    sa.exists().where(
        repeated_datasets.c.dataset_id == sa.func.coalesce(datasets.c.extends, datasets.c.id),
        _HOLDER.c.id == repeated_datasets.c.import_id,
        _HOLDER.c.undone_at.is_(None),
    ),
)
_IN_FORCE = _IS_HELD & ~sa.exists().where(
    extensions.c.dataset_id == datasets.c.id, _HOLDER.c.id == extensions.c.import_id, _HOLDER.c.undone_at.is_not(None)
)


@dataclass(frozen=True)
class Details:
    """What is known about a data set beside its rows. A change here makes a new version too."""

    min_grade: float | None = None
    protocol: SplitProtocol | None = None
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
QUERIES_LABEL = Label("queries", "queries")


@dataclass(frozen=True, kw_only=True)
class Dataset(Label):
    id: int
    version: int
    digest: str
    rows: int
    details: Details
    created_at: datetime
    # For a ground truth that labels made: the id of the imported version that they add to.
    extends: int | None = None

    @property
    def label(self) -> Label:
        return Label(self.kind, self.name, self.model, self.metric)

    @property
    def reference(self) -> str:
        return f"{self.model or self.name}@{self.version}"

    def describe(self) -> str:
        return {
            "truth": f"the ground truth {self.reference}",
            "training": f"the training side of {self.name}",
            "run": f"the run {self.reference} on {self.name}",
            "scores": f"the {self.metric} scores of {self.reference} on {self.name}",
            "outcomes": f"the outcomes of {self.name}, version {self.version}",
            "items": f"the items, version {self.version}",
            "queries": f"the queries, version {self.version}",
        }[self.kind]


def split_reference(reference: str) -> tuple[str, int | None]:
    """`october@2` is version 2 of october."""
    pinned = re.fullmatch(r"(.+)@v?(\d{1,9})", reference)
    return (pinned[1], int(pinned[2])) if pinned else (reference, None)


def named(connection: sa.Connection, name: str) -> list[Dataset]:
    """Every version in force of everything filed under a name, oldest first."""
    return _found(connection, datasets.c.name == name, _IN_FORCE)


def of_import(connection: sa.Connection, import_id: int) -> list[Dataset]:
    """Those that it made or repeated, in force or not."""
    repeated = sa.select(repeated_datasets.c.dataset_id).where(repeated_datasets.c.import_id == import_id)
    extended = sa.select(extensions.c.dataset_id).where(extensions.c.import_id == import_id)
    is_repeated = sa.func.coalesce(datasets.c.extends, datasets.c.id).in_(repeated)
    return _found(connection, (datasets.c.import_id == import_id) | is_repeated | datasets.c.id.in_(extended))


def get(connection: sa.Connection, dataset_id: int) -> Dataset:
    """In force or not."""
    return _found(connection, datasets.c.id == dataset_id)[0]


def import_of(connection: sa.Connection, dataset: Dataset) -> int:
    return int(connection.execute(sa.select(datasets.c.import_id).where(datasets.c.id == dataset.id)).scalar_one())


def _found(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Dataset]:
    query = sa.select(*(datasets.c[field.name] for field in fields(Dataset))).where(*conditions)
    rows = connection.execute(query.order_by(datasets.c.id)).mappings()
    return [Dataset(**{**row, "details": DETAILS.validate_python(row["details"])}) for row in rows]


def next_version(connection: sa.Connection, label: Label) -> int:
    """The number of a withdrawn version is not used again."""
    return int(connection.scalar(sa.select(sa.func.max(datasets.c.version)).filter_by(**vars(label))) or 0) + 1


def record_repeat(connection: sa.Connection, dataset: Dataset, import_id: int) -> None:
    connection.execute(repeated_datasets.insert().values(dataset_id=dataset.id, import_id=import_id))


def item_files(connection: sa.Connection) -> list[Dataset]:
    return [dataset for dataset in named(connection, ITEMS_LABEL.name) if dataset.label == ITEMS_LABEL]


def query_files(connection: sa.Connection) -> list[Dataset]:
    return [dataset for dataset in named(connection, QUERIES_LABEL.name) if dataset.label == QUERIES_LABEL]


def in_a_truth(connection: sa.Connection, ids: Collection[str]) -> set[str]:
    """Those that are queries of any stored ground truth. An erased id that is still one is a search, and no user."""
    query_id = tables.judgments.c.query_id
    return set(connection.scalars(sa.select(query_id).where(bulk.among(connection, query_id, ids)).distinct()))


def newest(versions: list[Dataset]) -> dict[Label, Dataset]:
    return {dataset.label: dataset for dataset in versions}


def truth_names(connection: sa.Connection) -> list[str]:
    """Names under which a ground truth, a run or scores are filed."""
    query = sa.select(datasets.c.name).where(datasets.c.kind.in_(OFFLINE_KINDS), _IN_FORCE)
    return sorted(connection.scalars(query.distinct()))


def model_names(connection: sa.Connection) -> list[str]:
    """Models that have a run or reported scores."""
    return sorted(connection.scalars(sa.select(datasets.c.model).where(datasets.c.model != "", _IN_FORCE).distinct()))


def add(
    connection: sa.Connection, label: Label, version: int, details: Details, **columns: int | str | datetime
) -> int:
    row = {**vars(label), **columns, "version": version, "details": DETAILS.dump_python(details, mode="json")}
    return int(connection.execute(datasets.insert().values(row).returning(datasets.c.id)).scalar_one())


def rows(connection: sa.Connection, dataset: Dataset) -> pa.Table:
    own = own_rows(connection, dataset.id, dataset.kind)
    return overlaid(own_rows(connection, dataset.extends, dataset.kind), own) if dataset.extends else own


def overlaid(judgments: pa.Table, added: pa.Table) -> pa.Table:
    """A ground truth's rows, with others that add to them or replace them."""
    if not len(added):
        return judgments
    pair = ["query_id", "item_id"]
    kept = judgments.join(added.select(pair), pair, join_type="left anti", use_threads=False)
    return pa.concat_tables([kept, added], promote_options="default")


def own_rows(connection: sa.Connection, dataset_id: int, kind: DatasetKind) -> pa.Table:
    table = ROW_TABLES[kind]
    columns = (column for column in table.c if column.name != "dataset_id")
    return bulk.table(connection, sa.select(*columns).where(table.c.dataset_id == dataset_id))


def pinned(connection: sa.Connection, experiment: str) -> dict[int, int]:
    """Each data set that the experiment's analyses have used, with the order in which they were pinned."""
    rows = connection.execute(sa.select(pins.c.dataset_id, pins.c.place).where(pins.c.experiment_key == experiment))
    return {row.dataset_id: row.place for row in rows}


def pinned_by(connection: sa.Connection, dataset: Dataset) -> list[str]:
    """The keys of the experiments."""
    return sorted(connection.scalars(sa.select(pins.c.experiment_key).where(pins.c.dataset_id == dataset.id)))


def pin(connection: sa.Connection, experiment: str, dataset_ids: set[int]) -> None:
    earlier = pinned(connection, experiment)
    for dataset_id in dataset_ids - set(earlier):
        connection.execute(pins.insert().values(experiment_key=experiment, dataset_id=dataset_id, place=len(earlier)))
