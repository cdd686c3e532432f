"""An A/A check on the team's own users."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from pusula import phrasing
from pusula.actions.foresight.planning.rehearsal import NO_TRAFFIC, Basis, Rehearsal, rehearse, set_stage
from pusula.data.sources.sql import Session
from pusula.data.store import experiments, properties
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.methods.definition.metrics import find_metric
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.stats.difference import Interval
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.resplit import Arm, false_positives, wilson
from pusula.methods.verdicts.sides import FEWEST_NONZERO
from pusula.times import from_micros

_BUCKETS = 2000


@dataclass(frozen=True, kw_only=True)
class AACheck(Basis):
    splits: int
    alpha: float
    false_positive_rate: float
    interval: Interval
    passed: bool


def check_aa(workspace: Workspace, spec: ExperimentSpec, splits: int, days: int, seed: int, now: datetime) -> AACheck:
    """Split the same users at random again and again. Any difference that the test then finds is false."""
    spec.require_ab("An A/A check")
    name = spec.online.metric

    def measure(session: Session) -> tuple[Rehearsal, Moments, tuple[Arm, int], bool]:
        with workspace.snapshot(session) as snapshot:
            metric = find_metric(name, experiments.shared_metrics(snapshot.connection) | spec.metrics)
            simulated, stage = (
                properties.is_simulated(snapshot.connection),
                set_stage(workspace, snapshot, spec, days, now),
            )
        if stage is None:
            raise InputError(NO_TRAFFIC)
        rehearsal = rehearse(stage, {name: metric})
        return rehearsal, rehearsal.everyone(name), rehearsal.in_buckets(name, _BUCKETS), simulated

    rehearsal, everyone, groups, simulated = workspace.reading(measure)
    if everyone.nonzero < 2 * FEWEST_NONZERO:
        raise InputError(f"Only {phrasing.count(everyone.nonzero, 'user')} had a non-zero {name}: too few to test.")
    control, treatment = list(spec.shares.values())[:2]
    share = treatment / (control + treatment) if control and treatment else 0.5
    found, tested = false_positives(
        *groups, share, Procedure(spec.alpha), splits, np.random.default_rng(seed), cuped=spec.cuped
    )
    if not tested:
        raise InputError(f"{name} does not vary in the stored traffic, so it cannot be tested.")
    # Three standard errors, so that a sound test is very seldom said to fail.
    passed = wilson(found, tested, z=3)[0] <= spec.alpha
    reading = "The test can be trusted on these users."
    if not passed:
        reading = "That is too many: cap the metric, or split evenly."
    elif wilson(found, tested, z=3)[1] < spec.alpha / 2:
        reading = (
            "That is far too few: the test raises no false alarms, but will miss true effects. "
            "A few extreme users do this. Exclude them, or cap the metric."
        )
    summary = (
        f"{found:,} of {tested:,} random splits ({phrasing.percent(found / tested)}) showed a difference in {name}, "
        f"where {phrasing.percent(spec.alpha)} is expected of a single look. {reading}"
    )
    return AACheck(
        metric=name,
        value=everyone.ratio() or 0.0,
        users=everyone.users,
        unit=spec.unit,
        start=from_micros(rehearsal.window.start),
        end=from_micros(rehearsal.window.end),
        simulated=simulated,
        summary=summary,
        surfaces=rehearsal.surfaces,
        counted=rehearsal.counted(name),
        splits=tested,
        alpha=spec.alpha,
        false_positive_rate=found / tested,
        interval=wilson(found, tested),
        passed=passed,
    )
