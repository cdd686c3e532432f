"""Which experiments to analyse, in a way that stays cheap with many of them and with events that never stop."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import cache

import sqlalchemy as sa

from pusula.actions.analysis.inputs.inputs import read_inputs
from pusula.actions.analysis.inputs.new_exposures import with_new_exposures
from pusula.actions.analysis.run import still_holds
from pusula.actions.analysis.stored import ANALYSIS_JOB
from pusula.data.store import experiments, job_runs, results
from pusula.data.store.job_runs import JobRun, Task
from pusula.data.store.results import Stamp
from pusula.data.workspace import Workspace
from pusula.methods.definition.lifecycle import Experiment, Status

# Running experiments rest this many times as long as analysing all of them takes.
REST = 3
# Experiments that are not running are checked in turn, this many at each look.
AT_A_LOOK = 25
# After a look that took longer, the turns rest too: a live product joins ids all day.
_LONG_LOOK_SECONDS = 5
_MOST_EVENTS_OF_SMALL = 2_000_000


def outdated(subject: str, stamp: Stamp | None, fingerprint: str) -> Iterator[tuple[str, str]]:
    """Data can return to an earlier state, so the period also names the result that is being replaced."""
    if stamp is None:
        yield subject, fingerprint
    elif stamp.fingerprint != fingerprint:
        yield subject, f"{fingerprint} after {stamp.computed_at.isoformat()}"


def small_experiments(connection: sa.Connection) -> set[str]:
    """Those whose last analysis read few events. Much of such a one is Python's work, which leaves a core idle."""
    latest = results.current_verdicts(connection)
    return {key for key, (_, provenance) in latest.items() if 0 < provenance["events"] <= _MOST_EVENTS_OF_SMALL}


class DueAnalyses:
    """One worker's looks. The first checks every experiment."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # Until this time on the monotonic clock, experiments that are not running take no turns.
        self._turns_resume = 0.0
        # The status and the length of the history of each experiment that was up to date when last checked.
        self._settled: dict[str, tuple[Status, int]] = {}
        self._turns: deque[str] = deque()

    def __call__(self, connection: sa.Connection, now: datetime) -> Iterator[tuple[str, str]]:
        """Those that have waited longest come first."""
        every = {experiment.spec.key: experiment for experiment in experiments.every(connection)}
        runs = job_runs.latest(connection, ANALYSIS_JOB)
        running = {key for key, experiment in every.items() if experiment.status(now) is Status.RUNNING}
        rest = REST * sum((_duration(runs[key]) for key in running & runs.keys()), timedelta())
        self._turns = self._turns or deque(key for key in every if key not in running)
        began = time.monotonic()
        in_turn = {
            self._turns.popleft() for _ in range(min(AT_A_LOOK, len(self._turns)) * (began >= self._turns_resume))
        }
        exposed = cache(lambda: with_new_exposures(self._workspace, running, now))
        for key in sorted(every, key=lambda key: runs[key].started_at.timestamp() if key in runs else 0):
            experiment, run = every[key], runs.get(key)
            state = experiment.status(now), len(experiment.history)
            if key in running:
                if run and _is_resting(experiment, run, rest, now):
                    continue
            elif key not in in_turn and self._settled.get(key) == state:
                continue
            due = list(self._due(connection, key, now, exposed if key in running else set))
            if due:
                self._settled.pop(key, None)
            else:
                self._settled[key] = state
            yield from due
        if in_turn and (taken := time.monotonic() - began) > _LONG_LOOK_SECONDS:
            self._turns_resume = time.monotonic() + REST * taken

    def _due(
        self, connection: sa.Connection, key: str, now: datetime, exposed: Callable[[], set[str]]
    ) -> Iterator[tuple[str, str]]:
        """A new stamp says only that the result may have changed. Its users' own data then decides."""
        for task in outdated(key, results.analysis_stamp(connection, key), _stamp(connection, key, now)):
            if job_runs.find(connection, Task(ANALYSIS_JOB, *task)) or not self._still_holds(key, now, exposed):
                yield task

    def _still_holds(self, key: str, now: datetime, exposed: Callable[[], set[str]]) -> bool:
        try:
            return key not in exposed() and still_holds(self._workspace, key, now, is_one_of_many=True)
        except sa.exc.SQLAlchemyError:
            raise
        except Exception:
            # Its analysis will meet the same fault and record it.
            return False


def _duration(run: JobRun) -> timedelta:
    return run.finished_at - run.started_at if run.finished_at else timedelta()


def _is_resting(experiment: Experiment, run: JobRun, rest: timedelta, now: datetime) -> bool:
    """New events wait for the rest, and for the back-off after a failure. An edit waits for neither."""
    if run.finished_at is None or run.started_at < experiment.history[-1].at <= now:
        return False
    return now < run.finished_at + rest or (run.available_at is not None and now < run.available_at)


def _stamp(connection: sa.Connection, key: str, now: datetime) -> str:
    try:
        return read_inputs(connection, key, now).stamp
    except sa.exc.SQLAlchemyError:
        raise
    except Exception:
        # Its analysis will meet the same fault and record it, and the other experiments go on.
        return f"unreadable on {now.date()}"
