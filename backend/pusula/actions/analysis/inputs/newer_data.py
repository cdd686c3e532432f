"""Whether an import or an undo has outdated a stored result. Events that arrive by themselves do not."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from pusula.actions.analysis.inputs.inputs import read_inputs
from pusula.data.store import results
from pusula.data.store.datasets import OFFLINE_KINDS, split_reference
from pusula.data.store.import_changes import ImportChange
from pusula.methods.definition.lifecycle import Experiment
from pusula.times import DAY, to_micros

# An analysis also reads the days before the start.
_HISTORY = 15 * DAY


def has_newer_data(
    connection: sa.Connection, experiment: Experiment, changes: Sequence[ImportChange], now: datetime
) -> bool:
    """It holds from one of the `changes` until the worker has computed the result again, or found it unchanged."""
    key = experiment.spec.key
    stamp = results.analysis_stamp(connection, key) if changes else None
    if stamp is None or not any(each.at > stamp.computed_at and _may_concern(each, experiment) for each in changes):
        return False
    return stamp.fingerprint != read_inputs(connection, key, now).stamp


def _may_concern(change: ImportChange, experiment: Experiment) -> bool:
    spec = experiment.spec
    if change.kind in OFFLINE_KINDS:
        return spec.offline is not None and change.truth in (None, split_reference(spec.offline.truth)[0])
    if change.kind == "events" and change.span and spec.start:
        first, last = change.span
        return last >= to_micros(spec.start) - _HISTORY and not (experiment.end and first >= to_micros(experiment.end))
    return change.kind in ("events", "aliases", "users", "outcomes")
