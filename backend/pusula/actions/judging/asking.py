"""Ask a language model for labels. They predict people's grades, and are never grades themselves."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock, Timeout
from pydantic import Field

from pusula import phrasing
from pusula.actions.judging.cards import cards_of, with_recent_items
from pusula.actions.judging.chat_server import ChatServer, NoAnswerError, PairRefusedError
from pusula.actions.judging.inputs import JudgingData, MetricName, RunsRequest
from pusula.data.readers.problems import Problems
from pusula.data.store import bulk, imports, labels, tables
from pusula.data.workspace import Workspace
from pusula.digests import hashed
from pusula.errors import ConflictError, InputError
from pusula.methods.definition.fields import DryRun, Name, Text
from pusula.methods.judging.prompts import grade_in, messages
from pusula.methods.judging.results import Card
from pusula.methods.judging.sample import sample_of
from pusula.methods.judging.scale import Guide
from pusula.times import utc_now

# After so many pairs in a row, the fault is not the pairs', and asking on would only cost time or money.
_MOST_IN_A_ROW = {"unanswered": 3, "refused": 10, "set_aside": 50}
_LONGEST_REPLY = 500


class AskRequest(RunsRequest):
    url: Text = Field(description="An OpenAI-compatible server. It is sent the texts, and PUSULA_MODEL_KEY if set.")
    model: Name = Field(description="As that server names it.")
    metric: MetricName = None
    count: int = Field(10_000, ge=1, description="The most pairs to ask about this time.")
    parallel: int = Field(4, ge=1, le=32, description="How many requests to have open at once.")
    dry_run: DryRun = False


@dataclass(frozen=True, kw_only=True)
class AskReport:
    dry_run: bool
    import_id: int | None
    labelled: int
    # Replies that were no grade. Their pairs are not asked about again.
    set_aside: int
    # Pairs that this model had answered before.
    known: int
    # Pairs that the same request would ask about next.
    left: int
    notes: list[str]

    def describe(self) -> str:
        if self.dry_run:
            return f"Dry run: {phrasing.count(self.left, 'pair is', 'pairs are')} left to ask about."
        told = [f"Model-labelled {phrasing.count(self.labelled, 'pair')}."]
        told += [f"{self.known:,} had been answered before."] if self.known else []
        told += [f"Set aside {phrasing.count(self.set_aside, 'reply', 'replies')} with no grade."] * bool(
            self.set_aside
        )
        told += [f"{self.left:,} still to do: ask again to go on."] if self.left else []
        return " ".join(told)


def ask(
    workspace: Workspace, request: AskRequest, progress: Callable[[str, float], None] = lambda step, share: None
) -> AskReport:
    """Each reply is stored as it comes, so a call that is cut short loses nothing."""
    key = workspace.settings.model_key.get_secret_value().strip() if workspace.settings.model_key else ""
    stopping = threading.Event()
    server = ChatServer(request.url, request.model, key, stopping)
    data = JudgingData.of(workspace, request)
    with _alone(workspace, request):
        wanted = _wanted(data, request)
        with workspace.database.read() as connection:
            answered = labels.current(connection, request.truth, by_model=True)
        answered = labels.with_pair_names(answered.filter(pc.field("rater") == request.model))
        pairs = wanted.filter(pc.invert(pc.is_in(wanted["pair"], answered["pair"].combine_chunks())))
        cards = cards_of(workspace, with_recent_items(workspace, data.base, pairs))
        readable = [card for card in cards if card.title or card.text]
        if cards and not (readable or len(answered) or request.dry_run):
            raise InputError("No item has a title or a text for the model to read. Import the items first.")
        session = _Session(workspace, request, server, data.guide, stopping)
        if not request.dry_run:
            session.run(readable[: request.count], progress)
    notes = [f"{phrasing.count(len(cards) - len(readable), 'pair has', 'pairs have')} no text to read."]
    return AskReport(
        dry_run=request.dry_run,
        import_id=session.import_id,
        labelled=session.counts["labelled"],
        set_aside=session.counts["set_aside"],
        known=len(wanted) - len(pairs),
        left=len(readable) - session.counts["labelled"] - session.counts["set_aside"],
        notes=notes * (len(readable) < len(cards)) + session.faults[:1],
    )


@contextmanager
def _alone(workspace: Workspace, request: AskRequest) -> Iterator[None]:
    name = hashed((request.truth, request.model), 16)
    try:
        with FileLock(workspace.home / f"asking-{name}.lock", timeout=0):
            yield
    except Timeout:
        raise ConflictError(f"{request.model} is already being asked about this ground truth.") from None


def _wanted(data: JudgingData, request: AskRequest) -> pa.Table:
    """The drawn pairs first, since they show what the model's labels are worth. Then the other unjudged ones."""
    pools = data.pools(data.metric(request.metric))
    drawn = np.unique(np.concatenate([pool.keys[~np.isnan(sample_of(pool, data.draws).chance)] for pool in pools]))
    unjudged = np.setdiff1d(np.concatenate([pool.keys[pool.is_missing] for pool in pools]), drawn)
    keys = np.append(drawn, np.random.default_rng(0).permutation(unjudged))
    return labels.with_pair_names(data.collection.ids_of(keys))


class _Session:
    def __init__(
        self, workspace: Workspace, request: AskRequest, server: ChatServer, guide: Guide, stopping: threading.Event
    ) -> None:
        self._workspace = workspace
        self._request = request
        self._server = server
        self._guide = guide
        self._stopping = stopping
        self._turn = threading.Lock()
        self._in_a_row: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        self.faults: list[str] = []
        self.import_id: int | None = None

    def run(self, cards: Sequence[Card], progress: Callable[[str, float], None]) -> None:
        """On an error or an interrupt it waits for the open requests, which are paid for."""
        with ThreadPoolExecutor(self._request.parallel) as pool:
            try:
                for done, future in enumerate(as_completed([pool.submit(self._ask, card) for card in cards]), 1):
                    future.result()
                    progress(f"Asking {self._request.model} ({done:,} of {len(cards):,})", done / len(cards))
                has_stopped = self._stopping.is_set()
            finally:
                self._stopping.set()
                pool.shutdown(cancel_futures=True)
        if has_stopped or (self.faults and not self.counts["labelled"] and not self.counts["set_aside"]):
            stored = phrasing.count(self.counts["labelled"], "label is", "labels are")
            raise InputError(f"{self.faults[-1]} {stored} stored. Ask again to go on from there.")

    def _ask(self, card: Card) -> None:
        if self._stopping.is_set():
            return
        try:
            reply = self._server.reply(messages(card, self._guide))
        except (PairRefusedError, NoAnswerError) as error:
            self.faults.append(str(error))
            self._count("refused" if isinstance(error, PairRefusedError) else "unanswered")
            return
        except InputError:
            self._stopping.set()
            raise
        grade = grade_in(reply, self._guide)
        self._store(card, grade, reply)
        self._count("set_aside" if grade is None else "labelled")

    def _count(self, outcome: str) -> None:
        with self._turn:
            self.counts[outcome] += 1
            self._in_a_row = Counter() if outcome == "labelled" else self._in_a_row + Counter([outcome])
            if self._in_a_row[outcome] == _MOST_IN_A_ROW.get(outcome):
                if outcome == "set_aside":
                    self.faults.append(f"{self._in_a_row[outcome]} replies in a row were no grade. Try another model.")
                self._stopping.set()

    def _store(self, card: Card, grade: float | None, reply: str) -> None:
        truth, model = self._request.truth, self._request.model
        ids = {"query_id": card.query_id, "item_id": card.item_id}
        row = pa.Table.from_pylist([ids | {"rater": model}]).append_column("grade", pa.array([grade], pa.float64()))
        options = {"truth": truth, "rater": model, "by_model": True}
        with self._turn, self._workspace.database.write() as connection:
            source = f"{model} at {self._server.host}"
            import_id = imports.begin(connection, "labels", [source], options, utc_now(), f"model {[truth, model]}")
            labels.add(connection, truth, import_id, row, by_model=True)
            if grade is None:
                found: list[dict[str, object]] = []
                problems = Problems(lambda problem: found.append(vars(problem)))
                line = self.counts.total() + 1
                problems.add(source, line, None, "the reply is no grade.", ids | {"reply": reply[:_LONGEST_REPLY]})
                bulk.insert(connection, tables.set_aside_rows, pa.Table.from_pylist(found), import_id=import_id)
            is_grade = grade is not None
            imports.count(connection, import_id, int(is_grade), 0, int(not is_grade), received_at=utc_now())
            self.import_id = import_id
