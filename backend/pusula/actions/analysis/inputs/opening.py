"""An experiment's inputs and events as they stood at one moment, and the fingerprint of both."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from pusula.actions.analysis.inputs import expired
from pusula.actions.analysis.inputs.inputs import Inputs, data_version, fingerprint_of, pusula_version, read_inputs
from pusula.actions.analysis.inputs.ramps import enrol_across_phases
from pusula.actions.analysis.inputs.testing import in_force
from pusula.actions.analysis.result import Provenance
from pusula.data.descriptions import item_table
from pusula.data.engine.days.log import Log, open_log
from pusula.data.engine.sums.teams import enrol_in_lanes
from pusula.data.engine.users.census import Census, counted_cohort
from pusula.data.engine.users.cohort import Cohort
from pusula.data.engine.users.digest import Contents, read_contents
from pusula.data.engine.users.members import by_member, with_members
from pusula.data.engine.users.past import Past, read_past
from pusula.data.engine.users.queries import QueryIds, ask
from pusula.data.engine.users.units import enrol_by_unit
from pusula.data.engine.window import Window
from pusula.data.sources.sql import Session
from pusula.data.store import experiments
from pusula.data.store.datasets import Dataset
from pusula.data.workspace import Workspace
from pusula.errors import BusyError
from pusula.methods.definition.looks import TestInForce
from pusula.times import utc_now

T = TypeVar("T")


@dataclass(frozen=True)
class ExperimentData:
    """An analysis reads nothing but this, so the fingerprint covers all that it reads."""

    workspace: Workspace
    session: Session
    inputs: Inputs
    now: datetime
    # None with outcomes.
    log: Log | None
    # On where the events came from.
    notes: list[str]
    # To see what a result would be if it left out other users or days than the experiment does.
    other_window: Window | None = None
    # For a question about only the time from then on.
    since: int | None = None
    # With outcomes: count only the users that this earlier version has too.
    users_of: Dataset | None = None

    @property
    def window(self) -> Window:
        return self.other_window or self.inputs.window

    @cached_property
    def users(self) -> tuple[Cohort, Census] | None:
        """Who is in the experiment, and what events they have."""
        experiment = self.inputs.experiment
        if self.log is None:
            return None
        if not experiment.spec.test_design.has_groups:
            return counted_cohort(enrol_in_lanes(self.log, self.window))
        enrolling = partial(enrol_across_phases, phases=experiment.phases, since=self.since)
        return enrol_by_unit(self.log, self.window, enrolling)

    @cached_property
    def test(self) -> TestInForce:
        has_started = self.inputs.experiment.has_started(self.inputs.as_of)
        return in_force(self.inputs, self.users[0] if has_started and self.users else None)

    @cached_property
    def asked(self) -> QueryIds | None:
        """Every query of the ground truth, the runs and the scores that the verdict rests on."""
        ids = pa.chunked_array(list(map(self.workspace.copy.queries, self.inputs.offline.of_verdict)), pa.string())
        ids = pc.unique(ids).drop_null().sort()
        return with_members(ask(self.session, ids), self.log) if len(ids) else None

    @cached_property
    def past(self) -> Past | None:
        truth = self.inputs.offline.truth
        if truth is None or self.log is None or self.asked is None:
            return None
        first, last = pc.min_max(self.workspace.copy.rows(truth)["timestamp"]).as_py().values()
        return None if first is None else read_past(self.log, self.asked, (first, last))

    @cached_property
    def fingerprint(self) -> str:
        """Two analyses with the same one give the same result."""
        return (
            f"{fingerprint_of(self.inputs.definition, self._contents.digest, self.notes)}{self._contents.past_digest}"
        )

    def gives(self, fingerprint: str) -> bool:
        """Whether a stored result still holds. Once an experiment has ended, losing the far past does not undo it."""
        if self.inputs.lost_days and not self.inputs.is_running:
            return fingerprint.startswith(self.fingerprint.removesuffix(self._contents.past_digest))
        return fingerprint == self.fingerprint

    @property
    def expiry_notes(self) -> list[str]:
        inputs = self.inputs
        return expired.history_notes(inputs.experiment.spec, inputs.as_of, inputs.lost_days, reads_past=bool(self.past))

    def provenance(self) -> Provenance:
        inputs = self.inputs
        events = self.users[1].events if self.users else Counter()
        # A lake's events came in no import.
        imports = list(filter(None, events))
        return Provenance(
            pusula_version=pusula_version(),
            fingerprint=self.fingerprint,
            spec=inputs.experiment.spec,
            phases=inputs.experiment.phases,
            end=inputs.experiment.end,
            metrics=inputs.metrics(),
            datasets=[data_version(dataset) for dataset in inputs.used],
            event_imports=len(imports),
            events=events.total(),
            last_event_import=max(imports, default=None),
            last_users_import=self._contents.users_import,
            caveats=len(inputs.experiment.caveats),
            expired_days=len(expired.missing(inputs.experiment.spec, inputs.as_of, inputs.lost_days)),
        )

    @cached_property
    def _contents(self) -> Contents:
        return read_contents(*self.users, self.asked, self.past) if self.users else Contents("", None)


def with_experiment(
    workspace: Workspace,
    key: str,
    as_of: datetime | None,
    now: datetime | None,
    work: Callable[[ExperimentData], T],
    begin: Callable[[Inputs], object] = lambda inputs: None,
    *,
    is_one_of_many: bool = False,
) -> T:
    """`begin` gets the inputs before the day summaries are brought up to date, so that other work can go on beside.

    If it `is_one_of_many`, the summaries stay in memory for the next.
    """
    with workspace.database.read() as connection:
        has_outcomes = experiments.get(connection, key).has_outcomes

    def on_outcomes(session: Session) -> T:
        with workspace.database.read() as connection:
            inputs = read_inputs(connection, key, moment := now or utc_now(), as_of)
        if not inputs.outcomes:
            raise BusyError(f"The outcomes of {key} were withdrawn just now. Try again.")
        begin(inputs)
        return work(ExperimentData(workspace, session, inputs, moment, None, []))

    def on_events(session: Session) -> T:
        with workspace.snapshot(session) as snapshot:
            inputs = read_inputs(snapshot.connection, key, moment := now or utc_now(), as_of)
            expired.refuse_partial(inputs.experiment.spec, inputs.as_of, inputs.lost_days)
            begin(inputs)
            window = inputs.window
            log = None
            if not inputs.outcomes:
                start = window.earliest if window.start < window.end else window.end
                items = partial(item_table, workspace, inputs.items)
                memory = workspace.copy.memory if is_one_of_many else None
                log = open_log(snapshot, start, window.end, attributes=True, items=items, memory=memory)
                log = by_member(log, inputs.experiment.spec.unit)
        return work(ExperimentData(workspace, session, inputs, moment, log, snapshot.notes))

    return workspace.reading(on_outcomes if has_outcomes else on_events, local=has_outcomes)
