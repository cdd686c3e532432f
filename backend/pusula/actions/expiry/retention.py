"""Expire events past an age, sparing what experiments still need."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import sqlalchemy as sa
from pydantic import Field

from pusula import phrasing
from pusula.actions.analysis import stored
from pusula.actions.analysis.inputs import expired
from pusula.actions.analysis.result import PROVENANCE
from pusula.actions.analysis.run import analyze, still_holds
from pusula.data.engine.days.summaries import forget_days
from pusula.data.engine.users.past import forget_past
from pusula.data.store import audit, experiments, expiry, imports, results
from pusula.data.store.database import hold
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.methods.definition.fields import Definition, DryRun
from pusula.methods.definition.lifecycle import Experiment
from pusula.settings.jobs import LONGEST_RETENTION, SHORTEST_RETENTION
from pusula.times import date_of, day_number

RETENTION_JOB = "retention"
# After its end, late events still come, its last report is written, and people correct it.
GRACE = timedelta(days=14)


class ExpiryRequest(Definition):
    days: int | None = Field(None, description="How many days to keep. By default PUSULA_RETENTION_DAYS.")
    dry_run: DryRun = False


@dataclass(frozen=True)
class Spared:
    experiment: str
    # It needs the events from this day on.
    since: date
    reason: str

    def describe(self) -> str:
        return f"{self.experiment} {self.reason}, so the events from {self.since} on are kept."


@dataclass(frozen=True, kw_only=True)
class Expiry:
    dry_run: bool
    # The first UTC day that is kept.
    before: date
    events: int
    set_aside: int
    spared: list[Spared]
    # The experiments whose results can no longer be computed again from now on.
    final: list[str]

    def describe(self) -> str:
        if not self.events and not self.set_aside:
            return f"No event is from before {self.before}, so nothing {'would expire' if self.dry_run else 'expired'}."
        rows = f", and {phrasing.count(self.set_aside, 'row')} set aside" if self.set_aside else ""
        # An analysis that then fails holds some back.
        verb = f"Dry run: would expire{' up to' if self.final else ''}" if self.dry_run else "Expired"
        return f"{verb} {phrasing.count(self.events, 'event')} from before {self.before}{rows}."


def expire(workspace: Workspace, request: ExpiryRequest, now: datetime, *, actor: str = "") -> Expiry:
    """An ended experiment's result is brought up to date before any of its events go."""
    limit = _first_day_kept(workspace, request.days, now)
    copy = workspace.copy
    with workspace.database.read() as connection:
        planned = _plan(connection, limit, now, (), dry_run=request.dry_run)
    if request.dry_run or not (planned.events or planned.set_aside):
        return planned
    for key in planned.final:
        # Its events are then spared.
        with suppress(InputError):
            if not still_holds(workspace, key, now):
                analyze(workspace, key, origin="worker", now=now)
    with workspace.session(local=True) as session, copy.lock():
        with workspace.database.write(experiments.LOCK) as connection:
            hold(connection, imports.LOCK)
            done = _plan(connection, limit, now, _unsettled(connection))
            day = day_number(done.before)
            with copy.watching(session, connection) as tokens:
                expiry.remove_before(connection, day)
            if done.events or done.set_aside:
                audit.record(connection, actor, "events", "(expired)", done.describe(), now)
        copy.expire(session, tokens, day)
        forget_days(copy.folder, day)
        forget_past(copy.folder)
    workspace.database.empty_log()
    return done


def spared_now(connection: sa.Connection, days: int, now: datetime) -> list[Spared]:
    """What keeps events past their age."""
    return _plan(connection, day_number(now.date()) - days, now, stored.analysis_errors(connection)).spared


def _first_day_kept(workspace: Workspace, days: int | None, now: datetime) -> int:
    if workspace.settings.lake:
        raise InputError("The events are in a lake, and Pusula never changes its files. Expire them there.")
    if (days := workspace.settings.retention_days if days is None else days) is None:
        raise InputError("Retention is off, so nothing expires. Set PUSULA_RETENTION_DAYS, or give the number of days.")
    if not SHORTEST_RETENTION <= days <= LONGEST_RETENTION:
        raise InputError(
            f"Keep events for {SHORTEST_RETENTION} to {LONGEST_RETENTION:,} days. "
            "The weekly report and the plans for new tests read the last four weeks."
        )
    return day_number(now.date()) - days


def _plan(
    connection: sa.Connection, limit: int, now: datetime, unsettled: Collection[str], *, dry_run: bool = False
) -> Expiry:
    old, lost = expiry.events_by_day(connection, limit), expiry.lost_days(connection)
    final, spared, ended = stored.final_results(connection, now), [], {}
    for each in experiments.every(connection):
        key, read = each.spec.key, expired.days_read(each.spec, min(each.end or now, now))
        if key in final or each.has_outcomes or not (own := [day for day in old if day in read]):
            continue
        if reason := _why_spared(each, now, key in unsettled, lost):
            spared.append(Spared(key, date_of(read.start), reason))
        else:
            ended[key] = own[0]
    first = min([limit, *(day_number(each.since) for each in spared)])
    return Expiry(
        dry_run=dry_run,
        before=date_of(first),
        events=sum(count for day, count in old.items() if day < first),
        set_aside=sum(expiry.set_aside_before(connection, first).values()),
        spared=sorted(spared, key=lambda each: each.since),
        final=[key for key, day in ended.items() if day < first],
    )


def _why_spared(experiment: Experiment, now: datetime, is_unsettled: bool, lost: Sequence[int]) -> str | None:
    end = experiment.end
    if end is None or end > now:
        return "is running"
    if now < end + GRACE:
        return f"ended less than {GRACE.days} days ago"
    can_be_computed = not expired.during(experiment.spec, end, lost)
    return "has no final result, since its analysis fails" if is_unsettled and can_be_computed else None


def _unsettled(connection: sa.Connection) -> set[str]:
    """Those with no result of the whole experiment, as it is now defined."""
    found, shared, unsettled = results.current_verdicts(connection), experiments.shared_metrics(connection), set()
    for each in experiments.every(connection):
        key, stamp = each.spec.key, results.analysis_stamp(connection, each.spec.key)
        if (
            stamp is None
            or (each.end and stamp.computed_at < each.end)
            or stored.is_out_of_date(PROVENANCE.validate_python(found[key][1]), each, shared)
        ):
            unsettled.add(key)
    return unsettled
