"""Registered experiments, and the online metrics that they share."""

from collections.abc import Mapping

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.data.store.tables import analyses, experiments, online_metrics, pins, summaries
from pusula.errors import NotFoundError, suggestion
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.definition.metrics import OnlineMetric

LOCK = "experiments"
_EXPERIMENT = TypeAdapter(Experiment)


def find(connection: sa.Connection, key: str) -> Experiment | None:
    if "\x00" in key:
        return None
    document = connection.scalar(sa.select(experiments.c.document).where(experiments.c.key == key))
    return None if document is None else _EXPERIMENT.validate_python(document)


def get(connection: sa.Connection, key: str) -> Experiment:
    experiment = find(connection, key)
    if experiment is None:
        hint = suggestion(key, keys(connection))
        raise NotFoundError(f'There is no experiment "{key}".{hint}')
    return experiment


def keys(connection: sa.Connection) -> list[str]:
    return sorted(connection.scalars(sa.select(experiments.c.key)))


def every(connection: sa.Connection) -> list[Experiment]:
    documents = connection.scalars(sa.select(experiments.c.document))
    return sorted(map(_EXPERIMENT.validate_python, documents), key=lambda experiment: experiment.spec.key)


def followers(connection: sa.Connection) -> dict[str, list[str]]:
    """For an interleaving test, the A/B tests that follow it. With one, the decision is left to that."""
    follows = experiments.c.document["spec", "follows"].as_string()
    found: dict[str, list[str]] = {}
    for key, earlier in connection.execute(sa.select(experiments.c.key, follows).where(follows.is_not(None))):
        found.setdefault(earlier, []).append(key)
    return {earlier: sorted(keys) for earlier, keys in found.items()}


def save(connection: sa.Connection, experiment: Experiment) -> None:
    key, document = experiment.spec.key, _EXPERIMENT.dump_python(experiment, mode="json")
    if not connection.execute(experiments.update().where(experiments.c.key == key).values(document=document)).rowcount:
        connection.execute(experiments.insert().values(key=key, document=document))


def remove(connection: sa.Connection, key: str) -> None:
    for table in (pins, analyses):
        connection.execute(table.delete().where(table.c.experiment_key == key))
    connection.execute(summaries.delete().where(summaries.c.kind == "forecast", summaries.c.name == key))
    connection.execute(experiments.delete().where(experiments.c.key == key))


def shared_metrics(connection: sa.Connection) -> dict[str, OnlineMetric]:
    rows = connection.execute(sa.select(online_metrics).order_by(online_metrics.c.name))
    return {row.name: OnlineMetric.model_validate(row.definition) for row in rows}


def save_shared_metrics(connection: sa.Connection, metrics: Mapping[str, OnlineMetric]) -> None:
    for name, metric in metrics.items():
        connection.execute(online_metrics.delete().where(online_metrics.c.name == name))
        connection.execute(online_metrics.insert().values(name=name, definition=metric.model_dump(mode="json")))
