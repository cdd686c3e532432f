"""Choose the impressions to replay and the method, and say what the estimates rest on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from pusula import phrasing
from pusula.actions.analysis.sides.query_kind import are_users
from pusula.actions.foresight.replay.candidates import Candidate
from pusula.actions.foresight.replay.estimates import FEWEST_CLICKS, ByPosition, ByPropensity, contests
from pusula.actions.foresight.replay.result import Estimate, Replay
from pusula.data.engine.days.attribution import LOOK_BACK
from pusula.data.engine.days.log import Log, open_log
from pusula.data.engine.users.bots import bot_ids, without_bots
from pusula.data.engine.users.cohort import enrol
from pusula.data.engine.users.scope import Scope, busy_surfaces
from pusula.data.engine.users.unknown_users import unknown_user_notes
from pusula.data.engine.whole_log import replay as engine
from pusula.data.engine.whole_log.replay import Looks
from pusula.data.engine.window import Window
from pusula.data.sources.source import EARLIEST
from pusula.data.sources.sql import Session, one_row, table, text
from pusula.data.store import expiry, properties
from pusula.data.workspace import Workspace
from pusula.errors import InputError, explained, suggestion
from pusula.methods.definition.filters import Filter
from pusula.times import from_micros, to_micros, utc_now

MOST_RUNS = 30
# The click rate at a position mixes the chance of a look with the appeal of what is put there. These powers of it
# stand for a chance of a look that explains all of its fall, half of it, and a quarter.
_POWERS = (1, 0.5, 0.25)
# If the lower half of a list gets this share of the upper half's clicks, its appeal may rise as the looks fall.
_HARDLY_FALLS = 0.75
_GUESSED = (
    "The chance of a look at each position is guessed from its click rate. That assumes that the logged lists have the "
    "more appealing items first."
)
_FLAT = (
    "The click rate hardly falls with position, so it does not show how far down users look. The ranges also allow for "
    "a chance of 1/position. To narrow them, measure that chance by randomising the order."
)
_DEEPEST = 1000
_MOST_FAULTY = 0.01
_RANGE = (
    "The log has no propensities, so each estimate is a range. Its top takes the items that were never shown to be at "
    "most twice as appealing as those that were."
)


@dataclass(frozen=True, kw_only=True)
class Selection:
    surfaces: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    # What a run's queries are in the events. By default, whichever matches.
    query: Literal["user_id", "query_id"] | None = None
    # Leave out the impressions of queries that a run has no list for.
    covered_only: bool = False
    # Leave out those that name another model, if any names this one.
    model: str | None = None
    use_propensities: bool = True
    # Users who match any of these do not count.
    excluded: Sequence[Filter] = ()
    keep_bots: bool = False
    # Measured by randomising the order.
    looks: Looks = field(default_factory=dict)


def replay(workspace: Workspace, candidates: Mapping[str, Candidate], selection: Selection) -> Replay:
    start, end = _period(selection)

    def read(session: Session) -> Replay:
        with workspace.snapshot(session) as snapshot:
            simulated = properties.is_simulated(snapshot.connection)
            gone = expiry.period_notes(expiry.lost_days(snapshot.connection), start, end)
            # The last lists' clicks come after them, and a wrong clock can put the first lists' before them.
            log = open_log(snapshot, start - LOOK_BACK, end + LOOK_BACK, attributes=bool(selection.excluded))
        with explained(gone):
            found = replay_log(log, candidates, selection)
        return replace(found, simulated=simulated, notes=[*found.notes, *snapshot.notes, *gone])

    return workspace.reading(read)


def replay_log(
    log: Log, candidates: Mapping[str, Candidate], selection: Selection, *, among_runs: bool = True
) -> Replay:
    scope = Scope.named(list(selection.surfaces)) if selection.surfaces else Scope()
    people, bots = without_bots(log, *_period(selection), "none" if selection.keep_bots else "all")
    shown = engine.clicked_impressions(people, *_period(selection), "true")
    logged = _surfaces(log.session, shown)
    for name in (name for name in scope.surfaces or () if name not in logged):
        raise InputError(f'No impression of this period is on the surface "{name}".{suggestion(name, logged)}')
    counted, notes = _counted_users(people, selection)
    notes = [*notes, *unknown_user_notes(log, *_period(selection))]
    chosen = f"(SELECT * FROM {shown} WHERE ({scope.condition}) AND {counted})"
    found = replay_impressions(log.session, chosen, candidates, selection, among_runs=among_runs)
    return replace(found, notes=[*notes, *bots.notes, *found.notes], likely_bots=bot_ids(log, bots))


def _counted_users(log: Log, selection: Selection) -> tuple[str, list[str]]:
    """SQL for an impression of a user who is not excluded, and a note on the others."""
    if not selection.excluded:
        return "true", []
    cohort = enrol(log, Window(None, ["everyone"], *_period(selection), 0, excluded_users=selection.excluded))
    for name in cohort.enrolment.unknown_properties:
        raise InputError(
            f'No user has the property "{name}" to exclude by.{suggestion(name, cohort.properties.names())}'
        )
    note = f"{phrasing.count(cohort.enrolment.excluded.total(), 'user is', 'users are')} excluded."
    return f"user_key IN (SELECT user_key FROM {cohort.named} WHERE arm IS NOT NULL)", [note]


def replay_impressions(
    session: Session, shown: str, candidates: Mapping[str, Candidate], selection: Selection, *, among_runs: bool = True
) -> Replay:
    """`shown` is as `clicked_impressions` gives it."""
    sample = _Sample(session, shown)
    sample.keep(f"item_id IS NOT NULL AND position <= {_DEEPEST}", "have no item or no position")
    if selection.model and sample.count(f"model = {text(selection.model)}"):
        sample.keep(
            f"coalesce(model = {text(selection.model)}, true)", f"came from another model than {selection.model}"
        )
    policies = {name: engine.send_policy(session, each.chances) for name, each in candidates.items()}
    of_queries = {name: policy for name, policy in policies.items() if candidates[name].has_queries}
    column = _query_column(sample, list(of_queries.values()), selection)
    if selection.covered_only and of_queries:
        covered = " AND ".join(engine.has_list(policy, column) for policy in of_queries.values())
        sample.keep(covered, "are for a query that a run has no list for")
    fault = _choose_propensities(sample) if selection.use_propensities else None
    keyed = [(policy, column if name in of_queries else None) for name, policy in policies.items()]
    estimator: ByPropensity | ByPosition
    if sample.has_propensities:
        estimator = ByPropensity(engine.weigh_by_propensity(session, sample.rows, keyed))
    else:
        guesses = _guesses(sample, selection.looks)
        estimator = ByPosition([engine.weigh_by_position(session, sample.rows, keyed, looks) for looks in guesses])
        sample.notes.append(_RANGE)
    surfaces = _surfaces(session, sample.rows)
    if not selection.surfaces and len(busy := _busy_surfaces(sample)) > 1:
        fault = (
            f"The log has the surfaces {phrasing.some(busy)}, and a run is usually made for one. "
            "Say which surface to replay, or all."
        )
    totals = "count(*), count(DISTINCT user_key), sum(clicked), min(timestamp), max(timestamp)"
    impressions, users, clicks, first, last = one_row(session, f"SELECT {totals} FROM {sample.rows}")
    runs = {}
    for place, (name, candidate) in enumerate(candidates.items()):
        listed = sample.count(engine.has_list(policies[name], column)) if name in of_queries else impressions
        estimate = estimator.estimate(place)
        misfit = None if estimate.usable else _misfit(sample, policies[name])
        runs[name] = _guarded(estimate, candidate, first, 1 - listed / impressions, fault or misfit)
    return Replay(
        simulated=False,
        method="propensities" if sample.has_propensities else "positions",
        start=from_micros(first),
        end=from_micros(last),
        surfaces=surfaces,
        impressions=impressions,
        users=users,
        clicks=int(clicks),
        logged_ctr=clicks / impressions,
        runs=runs,
        comparisons=contests(estimator, runs, among_runs=among_runs),
        notes=[*sample.notes, *_notes(candidates)],
    )


class _Sample:
    """The impressions that are replayed, and notes on those that are not."""

    def __init__(self, session: Session, rows: str) -> None:
        self.session, self.rows, self.notes, self.has_propensities = session, rows, list[str](), False
        if not self.count():
            raise InputError("No impression is stored for this period. Import some events first.")

    def count(self, condition: str = "true") -> int:
        return int(one_row(self.session, f"SELECT count(*) FROM {self.rows} WHERE {condition}")[0])

    def keep(self, condition: str, others: str) -> None:
        before, kept = self.count(), self.count(condition)
        if not kept:
            raise InputError(f"There is nothing to replay: all {before:,} impressions {others}.")
        if kept < before:
            self.rows = table(self.session, "sample", f"SELECT * FROM {self.rows} WHERE {condition}")
            self.notes.append(f"It leaves out {before - kept:,} of {before:,} impressions, which {others}.")


def _period(selection: Selection) -> tuple[int, int]:
    start, end = to_micros(selection.since) if selection.since else EARLIEST, to_micros(selection.until or utc_now())
    if start >= end:
        raise InputError("The period must end after it starts.")
    return start, end


def _surfaces(session: Session, rows: str) -> list[str]:
    query = f"SELECT DISTINCT surface FROM {rows} WHERE surface IS NOT NULL ORDER BY 1"
    return [name for (name,) in session.sql(query).fetchall()]


def _busy_surfaces(sample: _Sample) -> list[str]:
    counts = sample.session.sql(f"SELECT surface, count(*) FROM {sample.rows} GROUP BY 1").fetchall()
    (users,) = one_row(sample.session, f"SELECT count(DISTINCT user_key) FROM {sample.rows}")
    return busy_surfaces(dict(counts), users)


def _query_column(sample: _Sample, policies: Sequence[str], selection: Selection) -> str:
    if selection.query or not policies:
        return "query_id" if selection.query == "query_id" else "user_key"
    searches, users = (sample.count(engine.has_list(policies[0], column)) for column in ("query_id", "user_key"))
    sample.notes.append(
        f"A run's queries are read as the events' {'user_id' if are_users(searches, users) else 'query_id'}."
    )
    return "user_key" if are_users(searches, users) else "query_id"


def _choose_propensities(sample: _Sample) -> str | None:
    """They are used if most impressions have one, or enough to stand alone. Returns what is wrong with them."""
    usable, faulty = sample.count("propensity > 0"), sample.count("propensity < 0")
    fault = f"{faulty:,} impressions have a propensity that is not above 0 and at most 1."
    if 2 * usable < sample.count() and sample.count("propensity > 0 AND clicked = 1") < FEWEST_CLICKS:
        sample.notes += [fault] if faulty else []
        sample.notes += [f"Only {usable:,} impressions have a propensity, which is too few to use."] if usable else []
        return None
    sample.keep("propensity > 0", "have no usable propensity")
    sample.has_propensities = True
    return fault if faulty > _MOST_FAULTY * usable else None


def _guesses(sample: _Sample, measured: Looks) -> list[Looks]:
    """A position with no figure takes that of the nearest one above it."""
    query = f"SELECT position, avg(CAST(clicked AS DOUBLE)) FROM {sample.rows} GROUP BY 1"
    rates = dict(sample.session.sql(query).fetchall())
    known = measured or rates
    filled = {1: known[min(known)]}
    for position in range(2, max(rates) + 1):
        filled[position] = known.get(position, filled[position - 1])
    if measured:
        return [filled]
    guesses: list[Looks] = [{position: rate**power for position, rate in filled.items()} for power in _POWERS]
    in_order, half = list(filled.values()), len(filled) // 2
    if half and sum(in_order[-half:]) >= _HARDLY_FALLS * sum(in_order[:half]) > 0:
        sample.notes.append(_FLAT)
        return [*guesses, {position: 1 / position for position in filled}]
    sample.notes.append(_GUESSED)
    return guesses


def _misfit(sample: _Sample, policy: str) -> str | None:
    """A plainer cause for an estimate that failed a guard."""
    if not sample.count(f"item_id IN (SELECT item_id FROM {policy})"):
        return "None of its items is in the log. Check that both write item ids in the same way."
    (depth,) = one_row(sample.session, f"SELECT max(position) FROM {policy}")
    if sample.has_propensities and (below := sample.count(f"position > {depth}") / sample.count()) > 0.1:
        return f"Its lists end at position {depth}, and {phrasing.percent(below)} of the impressions are below that."
    return None


def _guarded(estimate: Estimate, candidate: Candidate, first: int, unlisted: float, fault: str | None) -> Estimate:
    reason = fault or estimate.reason
    if reason and unlisted > 0.05:
        reason = f"It has no list for {phrasing.percent(unlisted)} of the impressions. {reason}"
    if candidate.trained_until and to_micros(candidate.trained_until) > first:
        reason = (
            f"It was trained until {phrasing.moment(candidate.trained_until)}, and the log starts at "
            f"{phrasing.moment(from_micros(first))}, so it may have learned these clicks. Replay a later period."
        )
    return replace(estimate, usable=not reason, reason=reason)


def _notes(candidates: Mapping[str, Candidate]) -> list[str]:
    notes = [each.note for each in candidates.values() if each.note]
    if undated := [name for name, each in candidates.items() if each.trained_until is None]:
        notes.append(
            f"Not checked: whether {phrasing.some(undated)} learned from this log, which would flatter it. That needs "
            "the time at which its training data ends."
        )
    return notes
