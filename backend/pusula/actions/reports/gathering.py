"""Where every experiment stood at the end of a week."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import duckdb
import sqlalchemy as sa

from pusula.actions.analysis import stored
from pusula.actions.analysis.history.past_tests import read_observations
from pusula.actions.analysis.result import Analysis
from pusula.actions.analysis.run import analysis_as_of
from pusula.actions.reports.product import ProductWeeks, product_weeks
from pusula.actions.reports.subscribing import owners
from pusula.actions.reports.unsettled import UnsettledBoard, truths_of, unsettled_boards
from pusula.actions.reports.weeks import Week
from pusula.actions.track_record.forecasts import ShrunkLift, expectations
from pusula.actions.track_record.track_record import records_of
from pusula.data.store import datasets, experiments, expiry, imports, properties, reports
from pusula.data.workspace import Workspace
from pusula.errors import BusyError, ConflictError, InputError
from pusula.methods.definition.lifecycle import Experiment, Status
from pusula.methods.track_record.predictors import MetricRecord
from pusula.methods.verdicts.wording import VerdictKind, kind_of, needs_decision
from pusula.times import to_micros

# For this long after its end, an experiment with no decision is still reported in full, and raises alerts.
RECENT = timedelta(weeks=4)


@dataclass(frozen=True)
class Standing:
    # With any decision up to the time of writing, so that no advice is given on what is settled.
    experiment: Experiment
    status: Status
    analysis: Analysis | None
    # Why there is no analysis.
    failure: str | None = None
    # None if it had no verdict a week earlier.
    before: VerdictKind | None = None
    shrunk: Sequence[ShrunkLift] = ()
    is_followed: bool = False

    @property
    def kind(self) -> VerdictKind:
        return kind_of(self.analysis.verdict if self.analysis else None)

    @property
    def needs_decision(self) -> bool:
        verdict = self.analysis.verdict if self.analysis else None
        return self.experiment.decision is None and not self.is_followed and needs_decision(self.status, verdict)


@dataclass(frozen=True)
class Gathered:
    week: Week
    # The week's end, or the present if that comes first.
    as_of: datetime
    simulated: bool
    standings: list[Standing]
    # Long over, and never decided.
    forgotten: list[tuple[Experiment, VerdictKind]]
    set_aside: list[imports.Import]
    records: list[MetricRecord]
    product: ProductWeeks
    owners: list[str]
    unsettled: list[UnsettledBoard]


def gather(workspace: Workspace, week: Week, now: datetime) -> Gathered:
    as_of, standings, forgotten = min(week.end, now), [], []
    with workspace.database.read() as connection:
        if has_expired(connection, week):
            raise ConflictError(f"No report for {week} can be written, since events that it needs have expired.")
        every = [(each, *_span(connection, each)) for each in experiments.every(connection)]
        listings = stored.listings(connection, now)
        verdicts, followed = (
            {each.key: each.verdict for each in listings},
            {each.key for each in listings if each.followed_by and not each.is_overtaken},
        )
        said = reports.standings(connection, str(week.shifted(-1)))
        observations = {each.experiment: each for each in read_observations(connection)}
        set_aside = imports.set_aside_between(connection, week.start, as_of)
        simulated, known = properties.is_simulated(connection), owners(connection)
    for experiment, began, ended in every:
        key = experiment.spec.key
        if ended is None or ended > as_of:
            observations.pop(key, None)
        if experiment.decision and experiment.decision.at > now:
            experiment = replace(experiment, decision=None)
        if began is None or began >= as_of or (experiment.decision and experiment.decision.at < week.start):
            continue
        is_new = week.start - RECENT <= experiment.history[0].at < as_of
        is_decided_then = experiment.decision is not None and experiment.decision.at < as_of
        if ended and ended < week.start - RECENT and not (is_new or is_decided_then):
            forgotten += [] if experiment.decision or key in followed else [(experiment, kind_of(verdicts.get(key)))]
            continue
        standing = replace(_standing(workspace, experiment, as_of, now), is_followed=key in followed)
        if key in said:
            standing = replace(standing, before=VerdictKind(said[key]))
        elif began < week.start and standing.analysis:
            standing = replace(standing, before=_standing(workspace, experiment, week.start, now).kind)
        if standing.analysis:
            with workspace.database.read() as connection:
                standing = replace(standing, shrunk=expectations(connection, standing.analysis).shrunk)
        if standing.analysis and standing.analysis.observation:
            observations[key] = standing.analysis.observation
        standings.append(standing)
    standings.sort(key=lambda standing: list(VerdictKind).index(standing.kind))
    records = records_of(list(observations.values()), [experiment.spec for experiment, _, _ in every])
    in_use = truths_of([each.experiment.spec for each in standings])
    return Gathered(
        week=week,
        as_of=as_of,
        simulated=simulated,
        standings=standings,
        forgotten=forgotten,
        set_aside=set_aside,
        records=records,
        product=product_weeks(workspace, week, as_of),
        owners=known,
        unsettled=unsettled_boards(workspace, in_use, week.start - RECENT, now),
    )


def has_expired(connection: sa.Connection, week: Week) -> bool:
    """The product's figures also read the two weeks before."""
    return bool(expiry.within(expiry.lost_days(connection), to_micros(week.shifted(-2).start), to_micros(week.end)))


def _span(connection: sa.Connection, experiment: Experiment) -> tuple[datetime | None, datetime | None]:
    """Outcomes have no times, so they are known all at once: at the experiment's end, or when first imported."""
    if not experiment.has_outcomes:
        return experiment.spec.start, experiment.end
    imported = [each.created_at for each in datasets.named(connection, experiment.spec.key) if each.kind == "outcomes"]
    known = min([*imported, *filter(None, [experiment.end])])
    return known, known


def _standing(workspace: Workspace, experiment: Experiment, as_of: datetime, now: datetime) -> Standing:
    is_later = experiment.decision is not None and experiment.decision.at >= as_of
    status = (replace(experiment, decision=None) if is_later else experiment).status(as_of)
    try:
        return Standing(experiment, status, analysis_as_of(workspace, experiment.spec.key, as_of, now))
    except (sa.exc.SQLAlchemyError, BusyError, OSError, duckdb.IOException):
        # These pass, and the report is tried again. What is sent and archived stays for good.
        raise
    except Exception as error:
        # One broken experiment must not cost everyone the report.
        cause = str(error) if isinstance(error, InputError) else f"Pusula failed with {type(error).__name__}."
        return Standing(experiment, status, None, cause)
