"""What it takes to withdraw an import, to mark a result as out of date, and to correct a subscription."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_ADDED = (
    ("imports", "notes", sa.JSON()),
    ("imports", "received_at", sa.DateTime()),
    ("analyses", "provenance", sa.JSON()),
    ("deliveries", "dropped_at", sa.DateTime()),
)


def upgrade() -> None:
    for table, name, kind in _ADDED:
        op.add_column(table, sa.Column(name, kind, nullable=True))
    repeats = op.create_table(
        "repeated_datasets",
        sa.Column("dataset_id", sa.BigInteger(), nullable=False),
        sa.Column("import_id", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name=op.f("fk_repeated_datasets_dataset_id")),
        sa.ForeignKeyConstraint(["import_id"], ["imports.id"], name=op.f("fk_repeated_datasets_import_id")),
        sa.PrimaryKeyConstraint("dataset_id", "import_id", name=op.f("pk_repeated_datasets")),
    )
    _record_shared_training_sides(repeats)
    _copy_provenance()
    # Anyone may read a job's error, and these named their recipients. The delivery's attempts keep the reason.
    op.execute("UPDATE job_runs SET error = 'Not delivered.' WHERE job = 'delivery' AND error IS NOT NULL")


def _record_shared_training_sides(repeats: sa.Table) -> None:
    columns = ("id", "import_id", "kind", "name", "digest")
    datasets = sa.table("datasets", *map(sa.column, columns), sa.column("details", sa.JSON))
    sides = {}
    for row in op.get_bind().execute(sa.select(datasets).order_by(datasets.c.id)).all():
        if row.kind == "training":
            sides[row.name, row.digest] = row
        side = sides.get((row.name, row.details.get("training")))
        if row.kind == "truth" and side and side.import_id != row.import_id:
            op.get_bind().execute(repeats.insert().values(dataset_id=side.id, import_id=row.import_id))


def _copy_provenance() -> None:
    analyses = sa.table("analyses", sa.column("id"), sa.column("result", sa.JSON), sa.column("provenance", sa.JSON))
    connection = op.get_bind()
    for number in connection.scalars(sa.text("SELECT analysis_id FROM experiments WHERE analysis_id > 0")).all():
        result = connection.execute(sa.select(analyses.c.result).where(analyses.c.id == number)).scalar_one()
        connection.execute(analyses.update().where(analyses.c.id == number).values(provenance=result["provenance"]))


def downgrade() -> None:
    op.drop_table("repeated_datasets")
    for table, name, _ in _ADDED:
        op.drop_column(table, name)
