"""What the migrations make of the state that earlier releases left."""

import pytest
from alembic import command

from pusula.actions.access import keys
from pusula.data.store import audit, expiry, job_runs, properties, schema, sql_sources
from pusula.data.store.sql_sources import Progress, SourceDefinition, SqlSource
from pusula.times import utc_now
from tests.samples import event, load_events

pytestmark = pytest.mark.usefixtures("each_database")


def upgraded_again(workspace):
    with workspace.database.write() as connection:
        command.downgrade(schema.alembic_config(connection), "0010")
    schema.upgrade(workspace.database)


def test_a_day_whose_types_are_unknown_needs_all_its_events(pusula, workspace):
    def lost():
        with workspace.database.read() as connection:
            return len(expiry.lost_days(connection))

    first, second = ([event(f"u{n}", "click", days=day) for n in range(100)] for day in (0, 1))
    load_events(pusula, first + second)
    pusula("expire", "--days", 30)
    load_events(pusula, first[1:])
    upgraded_again(workspace)
    load_events(pusula, second[1:])
    assert lost() == 1
    load_events(pusula, second)
    assert lost() == 0


def test_sources_and_a_lake_are_carried_over(pusula, workspace):
    with workspace.database.write() as connection:
        for name in ("mysql", "postgresql"):
            definition = SourceDefinition(name=name, query="SELECT 1", cursor="at")
            sql_sources.save(connection, SqlSource("", f"{name}://", definition, Progress("2025-03-04", "time")))
        job_runs.enqueue(connection, "source", "removed", utc_now())
        properties.set_lake_signature(connection, "a lake")
    upgraded_again(workspace)
    assert [each["position"] for each in pusula.json("source", "list")] == [None, "2025-03-04"]
    assert pusula.json("job", "runs") == []
    assert "Set PUSULA_LAKE" in pusula.refuses("explore")


def test_a_key_gets_its_maker_and_the_audit_log_loses_its_mail_addresses(pusula, workspace):
    keys.create_key(workspace, keys.NewKey(name="shop", scope="read"), actor="ada")
    with workspace.database.write() as connection:
        said = "Added: Team (mail to a@example.com, b@example.com and c@example.com), for reports on all experiments."
        audit.record(connection, "ada", "subscription", "1", said, utc_now())
    upgraded_again(workspace)
    assert pusula.json("key", "list")[0]["created_by"] == "ada"
    assert pusula.json("audit-log")[0]["change"] == "Added: Team (mail), for reports on all experiments."
