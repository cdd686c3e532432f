"""An A/B test beside the interleaving test that it follows. Both are read as they are stored now."""

from collections.abc import Mapping
from datetime import datetime

import sqlalchemy as sa

from pusula.actions.analysis.result import PROVENANCE, VERDICT, Analysis
from pusula.data.store import experiments, results
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.track_record.stages import Stages, stages_of
from pusula.methods.verdicts.verdict import Verdict

_Stored = Mapping[str, tuple[results.Document, results.Document]]


def stages_before(connection: sa.Connection, analysis: Analysis) -> Stages | str | None:
    """As text, why they cannot be shown. None if it follows no test."""
    spec = analysis.provenance.spec
    return _stages(spec, analysis.verdict, results.current_verdicts(connection, spec.follows)) if spec.follows else None


def ended_stages(connection: sa.Connection, now: datetime) -> list[Stages]:
    ended = [each.spec.key for each in experiments.every(connection) if each.spec.follows and each.has_ended(now)]
    stored = results.current_verdicts(connection) if ended else {}
    found = (_stages(*_read(stored[key]), stored) for key in sorted(ended) if key in stored)
    return [each for each in found if isinstance(each, Stages)]


def _stages(spec: ExperimentSpec, verdict: Verdict, stored: _Stored) -> Stages | str:
    if spec.follows is None or spec.follows not in stored:
        return f'It follows "{spec.follows}", which has no result.'
    earlier, screened = _read(stored[spec.follows])
    if not earlier.test_design.only_screens:
        return f'It follows "{spec.follows}", which is not an interleaving test.'
    return stages_of(spec, verdict, earlier, screened) or f'It follows "{spec.follows}", which compared other models.'


def _read(stored: tuple[results.Document, results.Document]) -> tuple[ExperimentSpec, Verdict]:
    return PROVENANCE.validate_python(stored[1]).spec, VERDICT.validate_python(stored[0])
