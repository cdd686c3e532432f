"""An expired day remembers its types of events, and a home remembers that it reads a lake."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_SOURCES = sa.table(
    "sql_sources",
    sa.column("name", sa.Text),
    sa.column("shown_url", sa.Text),
    sa.column("definition", sa.JSON),
    sa.column("progress", sa.JSON),
)


def upgrade() -> None:
    op.add_column("expired_days", sa.Column("types", sa.JSON(), nullable=True))
    op.create_table(
        "returned_events",
        sa.Column("day", sa.BigInteger(), nullable=False),
        sa.Column("import_id", sa.BigInteger(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("events", sa.BigInteger(), nullable=False),
    )
    # Days that were back by the earlier rule stay so.
    op.execute("""
        DELETE FROM expired_days
        WHERE 0.98 * events <= (SELECT sum(stored.events) FROM event_days AS stored WHERE stored.day = expired_days.day)
    """)
    op.execute(
        "INSERT INTO properties SELECT 'lake settings', '{}' FROM properties WHERE name = 'lake' AND value <> ''"
    )
    op.execute("DELETE FROM job_runs WHERE job = 'source' AND subject NOT IN (SELECT name FROM sql_sources)")
    for source in op.get_bind().execute(sa.select(_SOURCES)).all():
        # It was a time in the server's zone, and sessions are now in UTC.
        if source.shown_url.startswith(("mysql", "mariadb")) and source.progress.get("kind") == "time":
            _update(source.name, progress=source.progress | {"position": None, "floor": None})


def downgrade() -> None:
    for source in op.get_bind().execute(sa.select(_SOURCES)).all():
        _update(source.name, definition={name: value for name, value in source.definition.items() if name != "timeout"})
    op.execute("DELETE FROM properties WHERE name = 'lake settings'")
    op.drop_table("returned_events")
    op.drop_column("expired_days", "types")


def _update(name: str, **values: object) -> None:
    op.get_bind().execute(_SOURCES.update().where(_SOURCES.c.name == name).values(values))
