"""Explorations that the page asked for: a worker answers each, and the answer is kept."""

from dataclasses import dataclass, replace
from datetime import datetime

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.actions.analysis.inputs.inputs import fingerprint_of, read_inputs
from pusula.actions.exploration.question import Question
from pusula.actions.exploration.result import Exploration
from pusula.actions.exploration.run import explore
from pusula.data.sources.source import EARLIEST, LATEST
from pusula.data.store import datasets, experiments, imports, job_runs, properties, results
from pusula.data.store.database import hold
from pusula.data.workspace import Workspace
from pusula.errors import BusyError, InputError
from pusula.times import to_micros

EXPLORATION_JOB = "exploration"
MOST_KEPT = 500


@dataclass(frozen=True)
class Kept:
    question: Question
    # What is being done, and how far it is. None once it has been answered or refused.
    progress: tuple[str, float] | None = ("Waiting for a worker", 0.0)
    result: Exploration | None = None
    refusal: str | None = None
    # How the data and the definitions stood when the work began.
    state: str = ""


_KEPT = TypeAdapter(Kept)


def find(connection: sa.Connection, digest: str) -> Kept | None:
    document = results.summary(connection, "exploration", digest)
    return None if document is None else _KEPT.validate_python(document)


def unanswered(connection: sa.Connection) -> list[str]:
    digests = results.summary_names(connection, "exploration")
    return [digest for digest in digests if (kept := find(connection, digest)) and kept.progress]


def is_current(connection: sa.Connection, kept: Kept, now: datetime) -> bool:
    return kept.state == _state(connection, kept.question, now)


def request(workspace: Workspace, question: Question, now: datetime) -> None:
    """Asking for what is already answered from the same data adds nothing."""
    with workspace.database.write(job_runs.LOCK) as connection:
        if question.experiment:
            experiments.get(connection, question.experiment)
        kept = find(connection, question.digest)
        if not (kept and kept.result and is_current(connection, kept, now)):
            hold(connection, results.SUMMARIES_LOCK)
            _save(connection, Kept(question), now)
            results.keep_latest(connection, "exploration", MOST_KEPT)
            job_runs.enqueue(connection, EXPLORATION_JOB, question.digest, now)


def answer(workspace: Workspace, digest: str, now: datetime) -> None:
    """A question that cannot be answered is the asker's to mend, and no failure of the job."""
    with workspace.database.read() as connection:
        if (asked := find(connection, digest)) is None:
            return
        kept, erasures = (
            Kept(asked.question, state=_state(connection, asked.question, now)),
            imports.erasures(connection),
        )

    def store(latest: Kept) -> None:
        with workspace.database.write(results.SUMMARIES_LOCK) as connection:
            # An erasure removes every exploration, and one that was under way must not come back.
            hold(connection, imports.LOCK, shared=True)
            if imports.erasures(connection) == erasures:
                _save(connection, latest, now)

    try:
        result = explore(workspace, kept.question, now, lambda *progress: store(replace(kept, progress=progress)))
        store(replace(kept, progress=None, result=result))
    except (InputError, BusyError) as refusal:
        store(replace(kept, progress=None, refusal=str(refusal)))


def _save(connection: sa.Connection, kept: Kept, now: datetime) -> None:
    document, stamp = _KEPT.dump_python(kept, mode="json"), results.Stamp(kept.state, now)
    results.save_summary(connection, "exploration", kept.question.digest, stamp, document)


def _state(connection: sa.Connection, question: Question, now: datetime) -> str:
    if question.experiment:
        inputs = read_inputs(connection, question.experiment, now, question.until)
        return fingerprint_of(inputs.stamp, repr(inputs.defined), imports.spans(connection, "users"))
    end = to_micros(question.until) if question.until else LATEST
    return fingerprint_of(
        imports.events_state(connection, EARLIEST, end),
        [imports.spans(connection, kind) for kind in ("aliases", "users")],
        repr(experiments.shared_metrics(connection)),
        properties.lake_signature(connection),
        [each.id for each in datasets.item_files(connection)],
    )
