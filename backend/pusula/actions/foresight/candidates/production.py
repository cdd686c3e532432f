"""Which model is in production, as far as the recorded decisions show."""

from datetime import datetime

import sqlalchemy as sa

from pusula.data.store import experiments, results
from pusula.data.store.datasets import split_reference
from pusula.methods.definition.assignment import fallback
from pusula.methods.definition.fields import named_surfaces
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.definition.spec import Variant


def model_of(variant: Variant) -> str:
    """Its model's name, with no version."""
    return split_reference(variant.model or variant.name)[0]


def left_in_place(experiment: Experiment) -> str:
    """The model that was shipped, or else the control's."""
    return next(model_of(variant) for variant in experiment.spec.variants if variant.name == fallback(experiment))


def surfaces_of(connection: sa.Connection, experiment: Experiment) -> str | list[str] | None:
    """Those that it names, or else those on which its result found it."""
    spec = experiment.spec
    return spec.surface or (results.current_analysis(connection, spec.key) or {}).get("surfaces")


def shares_a_surface(connection: sa.Connection, experiment: Experiment, surfaces: str | list[str] | None) -> bool:
    """Where either side names none, it may be anywhere."""
    if not surfaces or not (wanted := named_surfaces(surfaces)):
        return True
    own = surfaces_of(connection, experiment)
    named = named_surfaces(own) if own else None
    return named is None or bool(set(named) & set(wanted))


def after_launches(
    connection: sa.Connection, model: str, since: datetime | None, surfaces: str | list[str] | None
) -> str:
    """The model that has taken the place of one that was in production at the time `since`."""
    launches = [
        (each.decision.at, each)
        for each in experiments.every(connection)
        if each.decision and each.decision.action == "ship" and (since is None or each.decision.at > since)
    ]
    for _, experiment in sorted(launches, key=lambda launch: launch[0]):
        if model_of(experiment.spec.variants[0]) == model and shares_a_surface(connection, experiment, surfaces):
            model = left_in_place(experiment)
    return model
