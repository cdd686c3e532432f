"""Labels, and the versions of a ground truth that they make.

The table of labels is the record. A version holds only the grades that labels give, and extends an imported one.
"""

import hashlib
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from pusula.data.store import bulk, datasets, tables
from pusula.data.store.datasets import Dataset, Label
from pusula.data.store.tables import imports, labels
from pusula.errors import NotFoundError, suggestion
from pusula.methods.ranking.raters import Opinions

PAIR = ["query_id", "item_id"]
OPINION = [*PAIR, "rater", "grade"]
IN_FORCE = sa.exists().where(imports.c.id == labels.c.import_id, imports.c.undone_at.is_(None))


@dataclass(frozen=True)
class Extension:
    """What people's labels add to an imported version."""

    # Each rater's latest grade of each pair, with those that the version's own file had.
    opinions: pa.Table
    # The grade of each pair that has a label.
    grades: pa.Table
    import_ids: list[int]


def pair_name(query_id: str, item_id: str) -> str:
    """It starts with letters, so that no spreadsheet takes it for a number or a date. It is in stored rows."""
    return "pq" + hashlib.sha256(f"{query_id}\0{item_id}".encode()).hexdigest()[:18]


def with_pair_names(rows: pa.Table) -> pa.Table:
    names = list(map(pair_name, rows["query_id"].to_pylist(), rows["item_id"].to_pylist()))
    return rows.append_column("pair", pa.array(names, pa.string()))


def add(connection: sa.Connection, truth: str, import_id: int, rows: pa.Table, *, by_model: bool) -> None:
    """`rows` has the columns of OPINION."""
    rows = with_pair_names(rows.select(OPINION)).append_column("truth", pa.repeat(truth, len(rows)))
    bulk.insert(connection, labels, rows, import_id=import_id, by_model=by_model)


def current(connection: sa.Connection, truth: str, *, by_model: bool) -> pa.Table:
    """Each rater's latest label of each pair, with its `import_id`."""
    query = sa.select(*(labels.c[name] for name in OPINION), labels.c.import_id)
    query = query.where(labels.c.truth == truth, labels.c.by_model == by_model, IN_FORCE).order_by(labels.c.id)
    return latest(bulk.table(connection, query))


def latest(rows: pa.Table) -> pa.Table:
    """The last row of each rater and pair."""
    numbered = rows.append_column("row", pa.array(np.arange(len(rows))))
    return rows.take(np.sort(numbered.group_by([*PAIR, "rater"]).aggregate([("row", "max")])["row_max"].to_numpy()))


def stamp(connection: sa.Connection, truth: str) -> tuple[int, int]:
    """Changes whenever a label is added or taken back."""
    query = sa.select(sa.func.count(), sa.func.sum(labels.c.id)).where(labels.c.truth == truth, IN_FORCE)
    count, total = connection.execute(query).one()
    return count, int(total or 0)


def imported_version(connection: sa.Connection, truth: str) -> Dataset | None:
    """The newest version that came from a file or a split, and not from labels."""
    versions = [each for each in datasets.named(connection, truth) if each.kind == "truth" and not each.extends]
    return versions[-1] if versions else None


def required_truth(connection: sa.Connection, truth: str) -> Dataset:
    """Its newest imported version."""
    if (base := imported_version(connection, truth)) is None:
        hint = suggestion(truth, set(datasets.truth_names(connection)) - {truth}) or " Import it first."
        raise NotFoundError(f'There is no ground truth "{truth}".{hint}')
    return base


def extension(connection: sa.Connection, base: Dataset) -> Extension:
    """A version that was imported after a label has the last word on that pair, and on which queries there are."""
    given = current(connection, base.name, by_model=False)
    is_older = pc.field("import_id") < datasets.import_of(connection, base)
    if len(older := given.filter(is_older)):
        own = datasets.own_rows(connection, base.id, "truth")
        older = older.filter(pc.is_in(older["query_id"], pc.unique(own["query_id"])))
        given = pa.concat_tables([older.join(own.select(PAIR), PAIR, join_type="left anti"), given.filter(~is_older)])
    query = sa.select(*(tables.opinions.c[name] for name in OPINION)).where(tables.opinions.c.dataset_id == base.id)
    opinions = latest(pa.concat_tables([bulk.table(connection, query), given.select(OPINION)]))
    order = [(name, "ascending") for name in PAIR]
    opinions = opinions.sort_by([*order, ("rater", "ascending")])
    grades = Opinions(opinions.join(given.select(PAIR), PAIR, join_type="left semi")).grades().sort_by(order)
    return Extension(opinions, grades, pc.unique(given["import_id"]).to_pylist())


def extend(connection: sa.Connection, truth: str, now: datetime) -> Dataset | None:
    """Make sure that the newest version has every label, and return it. Hold the lock of the data sets."""
    if (base := imported_version(connection, truth)) is None:
        return None
    label = Label("truth", truth)
    newest = datasets.newest(datasets.named(connection, truth))[label]
    if newest == base and not stamp(connection, truth)[0]:
        return base
    added = extension(connection, base)
    content = repr((base.id, base.digest, added.grades.to_pydict()))
    digest = hashlib.sha256(content.encode()).hexdigest()
    if newest.digest == digest or (newest == base and not len(added.grades)):
        return newest
    rows = datasets.overlaid(datasets.own_rows(connection, base.id, "truth"), added.grades)
    dataset_id = datasets.add(
        connection,
        label,
        datasets.next_version(connection, label),
        base.details,
        import_id=datasets.import_of(connection, base),
        extends=base.id,
        digest=digest,
        rows=len(rows),
        created_at=now,
    )
    bulk.insert(connection, tables.judgments, added.grades, dataset_id=dataset_id)
    bulk.insert(connection, tables.extensions, pa.table({"import_id": added.import_ids}), dataset_id=dataset_id)
    return datasets.get(connection, dataset_id)


def keep_opinions(connection: sa.Connection, version: Dataset, rows: pa.Table) -> None:
    connection.execute(tables.opinions.delete().where(tables.opinions.c.dataset_id == version.id))
    bulk.insert(connection, tables.opinions, rows, dataset_id=version.id)


def has_had_labels(connection: sa.Connection, truth: str) -> bool:
    return bool(stamp(connection, truth)[0]) or any(each.extends for each in datasets.named(connection, truth))
