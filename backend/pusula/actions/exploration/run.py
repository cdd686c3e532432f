"""Answer one question, from an experiment's users or from everyone."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from pusula import phrasing
from pusula.actions.analysis.health.bot_check import are_in_doubt
from pusula.actions.analysis.health.checks import STRAY_SHARE
from pusula.actions.analysis.inputs import expired
from pusula.actions.analysis.inputs.opening import ExperimentData, with_experiment
from pusula.actions.analysis.inputs.ramps import what_moves_left_out
from pusula.actions.analysis.result import Counting
from pusula.actions.analysis.sides.counted import FROM_OUTCOMES, place_of, with_exclusions
from pusula.actions.analysis.sides.metric_notes import unknown_values
from pusula.actions.analysis.sides.outcome_data import from_outcomes
from pusula.actions.analysis.stored import find_analysis
from pusula.actions.exploration.comparing import Compared, compare, finding
from pusula.actions.exploration.groups import EventGroups, Group, Groups, among_users, in_order_of
from pusula.actions.exploration.question import Question
from pusula.actions.exploration.result import Exploration
from pusula.actions.exploration.spans import BY_DAY
from pusula.data.descriptions import item_table
from pusula.data.engine.days.log import open_log
from pusula.data.engine.sums.event_properties import COLUMNS, EventProperties
from pusula.data.engine.sums.facts import Gatherer
from pusula.data.engine.users.cohort import Cohort
from pusula.data.engine.users.properties import NEW_USER
from pusula.data.engine.users.scope import Scope, busy_surfaces, experiment_scope, surfaces_naming
from pusula.data.engine.users.unknown_users import unknown_user_notes
from pusula.data.engine.whole_log.blind_times import BlindTimes, blind_times
from pusula.data.engine.whole_log.everyone import enrol_everyone
from pusula.data.engine.window import Window
from pusula.data.sources.source import within
from pusula.data.sources.sql import Session, one_row, texts
from pusula.data.store import experiments, expiry, properties
from pusula.data.workspace import Workspace
from pusula.errors import InputError, explained, suggestion
from pusula.methods.definition.credit import credited
from pusula.methods.definition.filters import Clause, clauses_of, describe_filter
from pusula.methods.definition.metrics import OnlineMetric, built_in, find_or_parse
from pusula.methods.definition.spec import TestName
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.sides import Hold, Rules
from pusula.methods.verdicts.wording import PREFERENCE
from pusula.times import from_micros, to_micros, utc_now

# Told what is being done, and the share of the work that is behind.
Progress = Callable[[str, float], None]


@dataclass(frozen=True, kw_only=True)
class _Data:
    """The users that a question is about."""

    metrics: Mapping[str, OnlineMetric]
    groups_of: Callable[[str, OnlineMetric], Groups]
    enrolled: Sequence[int]
    period: tuple[datetime | None, datetime | None] = (None, None)
    # None with imported outcomes.
    properties: EventProperties | None = None
    # The metrics that count surfaces which the experiment may not change.
    diluted: Collection[str] = ()
    warnings: list[str] = field(default_factory=list)
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class _Reading:
    """How its numbers are read."""

    now: datetime
    simulated: bool
    rules: Rules = field(default_factory=lambda: Rules("", Procedure()))
    test: TestName | None = None
    cuped: bool = False
    hold: Hold | None = None
    # The metrics whose definitions say which way is better.
    judged: Collection[str] = ()
    is_interleaved: bool = False


def explore(
    workspace: Workspace, question: Question, now: datetime | None = None, progress: Progress = lambda step, share: None
) -> Exploration:
    """It stores nothing."""
    moment = now or utc_now()
    progress("Reading the events", 0.05)

    def of_everyone(session: Session) -> Exploration:
        start, end = (
            to_micros(question.since) if question.since else 0,
            to_micros(min(question.until or moment, moment)),
        )
        window = Window(
            experiment=None,
            variants=["everyone"],
            start=start,
            end=max(start, end),
            allowance=0,
            has_everyone=True,
            excluded_bots="none" if question.keep_bots else "all",
        )
        with workspace.snapshot(session) as snapshot:
            metrics = _metrics(question, "ctr", experiments.shared_metrics(snapshot.connection))
            reading = _Reading(now=moment, simulated=properties.is_simulated(snapshot.connection))
            named = [*question.properties, *(clause.name for each in metrics.values() for clause in each.clauses)]
            log = open_log(
                snapshot,
                window.earliest if NEW_USER in named else start,
                window.end,
                attributes=bool(named),
                items=partial(item_table, workspace),
            )
            gone = expiry.period_notes(lost := expiry.lost_days(snapshot.connection), start, end)
        if NEW_USER in named and expiry.within(lost, window.earliest, end):
            gone.append("Some of the 14 days before these users came have expired, so new_user counts too many as new.")
        cohort, bots = enrol_everyone(log, window)
        with explained(gone):
            data = _from_events(question, cohort, Scope(), metrics, cuped=False)
        notes = [
            *data.notes,
            "It counts everyone with an event in the period, staff too.",
            *bots.notes,
            *unknown_user_notes(cohort.log, start, end),
            *snapshot.notes,
            *gone,
        ]
        return _answer(question, replace(data, notes=notes), reading, progress)

    def of_experiment(opened: ExperimentData) -> Exploration:
        opened = replace(opened, since=to_micros(question.since) if question.since else None)
        if question.keep_bots:
            opened = replace(opened, other_window=replace(opened.window, excluded_bots="none"))
        return _answer(question, *_of_experiment(opened, question), progress)

    if question.experiment is None:
        return workspace.reading(of_everyone)
    return with_experiment(workspace, question.experiment, question.until, moment, of_experiment)


def _metrics(question: Question, default: str, defined: Mapping[str, OnlineMetric]) -> dict[str, OnlineMetric]:
    return {name: find_or_parse(name, defined) for name in question.metrics or [default]}


def _of_experiment(opened: ExperimentData, question: Question) -> tuple[_Data, _Reading]:
    inputs, spec = opened.inputs, opened.inputs.experiment.spec
    metrics = _metrics(question, spec.online.metric, inputs.defined)
    spec.test_design.check_metrics(dict.fromkeys(metrics, "secondary"), metrics)
    is_interleaved = not spec.test_design.has_groups
    if opened.users is None:
        data = _from_outcomes(opened, question, metrics)
    else:
        cohort, census = opened.users
        busy = busy_surfaces(census.by_surface(), cohort.enrolment.entries.total())
        scope = experiment_scope(spec.surface, surfaces_naming(cohort), busy)
        if opened.since and opened.since > cohort.window.start:
            cohort = cohort.since(opened.since)
        data = _from_events(
            question, cohort, scope, metrics, cuped=spec.cuped and not is_interleaved, is_interleaved=is_interleaved
        )
        excluded = with_exclusions(
            Counting(summary=""), spec, cohort.enrolment, census.on_excluded_days
        ).summary.strip()
        gone = expired.history_notes(spec, inputs.as_of, inputs.lost_days)
        left_out = filter(None, [what_moves_left_out(cohort), excluded])
        data = replace(data, notes=[*data.notes, *left_out, *opened.notes, *gone])
        if are_in_doubt(spec, cohort.enrolment):
            data.warnings.append(
                "The likely bots fall unevenly on the variants. Ask again with them kept, and compare."
            )
    with opened.workspace.database.read() as connection:
        analysis = find_analysis(connection, spec.key)
    is_invalid = analysis is not None and analysis.verdict.state is State.INVALID
    if is_invalid:
        data.warnings.insert(0, f"{spec.key} failed a health check, so these numbers cannot be trusted either.")
    test = opened.test
    if test.final_look and test.final_look.status in ("forfeited", "passed"):
        data.notes.append(test.final_look.describe())
    return data, _Reading(
        now=opened.now,
        simulated=inputs.simulated,
        rules=Rules("", test.for_exploring, spec.online.margin, unit=spec.unit),
        test="sequential" if test.awaits_its_end else test.name,
        cuped=spec.cuped,
        hold=Hold.INVALID_EXPERIMENT if is_invalid else None,
        judged=[name for name in metrics if name in inputs.defined or built_in(name)],
        is_interleaved=is_interleaved,
    )


def _from_events(
    question: Question,
    cohort: Cohort,
    scope: Scope,
    metrics: Mapping[str, OnlineMetric],
    *,
    cuped: bool,
    is_interleaved: bool = False,
) -> _Data:
    window, log, asked = cohort.window, cohort.log, [*clauses_of(question.where), *map(Clause, question.properties)]
    described = EventProperties(cohort, (tally for each in metrics.values() for tally in each.narrowed(asked).tallies))
    rows = " UNION ALL ".join(f"SELECT timestamp FROM {_counted(cohort, each)}" for each in (log.showings, log.others))
    first, last = one_row(cohort.session, f"SELECT min(timestamp), max(timestamp) FROM ({rows})")
    if last is None:
        whose = f"of a user of {question.experiment} " if question.experiment else ""
        raise InputError(f"No event {whose}is stored{' for that period' if question.since or question.until else ''}.")
    named = [*question.where, *(name for name in question.splits if name != BY_DAY)]
    _refuse_unknown((name for name in named if not described.is_known(name)), described.names)
    has_rates = any(each.is_per_impression and not each.is_of_lists for each in metrics.values())
    # An experiment's numbers are those of its verdict, whose health checks look for such gaps.
    blind = blind_times(log, window.start) if has_rates and not question.experiment else BlindTimes([], [])
    places = {name: _place(question, each.narrowed(asked), scope) for name, each in metrics.items()}
    # The totals show quickly whether a value is misspelt. Only the events say which values are the commonest.
    is_misspelt = question.where and _misspelt(cohort.session, question, described.in_total().values)
    misspelt = _misspelt(cohort.session, question, described.values) if is_misspelt else []
    return _Data(
        metrics=metrics,
        groups_of=EventGroups(
            question, Gatherer(cohort, described), scope, last, cuped, blind.outside, is_interleaved=is_interleaved
        ).of,
        enrolled=list(map(cohort.enrolment.users, window.variants)),
        period=(from_micros(first), from_micros(last)),
        properties=described,
        diluted=[name for name, each in metrics.items() if scope.of(each.narrowed(asked)).is_unknown],
        warnings=[*misspelt, *_untied(cohort, scope, metrics, blind)],
        notes=[
            f"{name} counts {place}."
            for name, place in places.items()
            if question.experiment or metrics[name].where or metrics[name].is_on_surfaces
        ]
        + blind.notes,
    )


def _place(question: Question, metric: OnlineMetric, scope: Scope) -> str:
    """Where a metric counts, with the question's filter."""
    place = place_of(metric, scope)
    if not question.where:
        return place
    within_place = "" if place == "every impression" else f", within {place}"
    return f"only where {describe_filter(question.where)}{within_place}"


def _counted(cohort: Cohort, rows: str) -> str:
    """With everyone in the cohort, it need not be asked whose an event is."""
    window = cohort.window
    return within(rows, window.start, window.end) if window.has_everyone else cohort.of_users(rows, any_day=True)


def _untied(cohort: Cohort, scope: Scope, metrics: Mapping[str, OnlineMetric], blind: BlindTimes) -> list[str]:
    """Actions that a rate per impression counts, though they follow none. A log may keep its clicks the longest."""
    rates = [each for each in metrics.values() if each.is_per_impression and each.type == "ratio"]
    if not (kinds := texts({each.numerator.event or "" for each in rates})):
        return []
    placed = {each.numerator.event for each in rates if scope.of(each).surfaces}
    actions = f"(SELECT * FROM {cohort.log.others} WHERE type IN ({kinds}) AND {blind.outside})"
    counts = cohort.session.sql(f"""
        SELECT type, count(*), count(surface), count(CASE WHEN item_id IS NOT NULL AND impression IS NULL THEN 1 END)
        FROM {_counted(cohort, actions)} GROUP BY 1 ORDER BY 1
    """).fetchall()
    warnings = []
    for kind, events, with_surface, untied in counts:
        of_all = f"of {phrasing.count(events, f'{kind} event')}"
        if untied > STRAY_SHARE * events:
            warnings.append(f"{untied:,} {of_all} follow no logged impression of their item. They can raise a rate.")
        elif kind in placed and events - with_surface > STRAY_SHARE * events:
            warnings.append(f"{events - with_surface:,} {of_all} name no surface. They count, wherever they came from.")
    return warnings


def _from_outcomes(opened: ExperimentData, question: Question, metrics: Mapping[str, OnlineMetric]) -> _Data:
    if question.since or question.until or opened.inputs.outcomes is None:
        raise InputError(f"{question.experiment} has imported outcomes, which have no times. Leave the period out.")
    outcomes = from_outcomes(opened, opened.inputs.outcomes, metrics, {})
    tallied, values = outcomes.tallied, outcomes.values_of_users
    _refuse_unknown((name for name in question.properties if values(name) is None), outcomes.property_names)

    def groups_of(name: str, metric: OnlineMetric) -> Groups:
        whole = Groups(tallied.population, {None: Group(tallied.columns[name])})
        return among_users(whole, question.where, question.splits, question.most_values, values)

    results = [name for name, kind in outcomes.details.columns if kind == "metric" and name in question.properties]
    spec = opened.inputs.experiment.spec
    return _Data(
        metrics=metrics,
        groups_of=groups_of,
        enrolled=list(map(outcomes.enrolment.users, spec.names)),
        warnings=[
            *_misspelt(opened.session, question, values),
            *(_influence(name, "if it was measured after exposure") for name in results),
        ],
        notes=[with_exclusions(FROM_OUTCOMES, spec, outcomes.enrolment, None).summary],
    )


def _misspelt(session: Session, question: Question, values: Callable[[str], str | None]) -> list[str]:
    return [
        note for each in clauses_of(question.where) for note in unknown_values(session, values(each.name) or "", each)
    ]


def _refuse_unknown(names: Iterable[str], known: Callable[[], list[str]]) -> None:
    for name in names:
        others = known()
        raise InputError(
            f'No event or user that counts has the property "{name}".{suggestion(name, others)} '
            f"There are: {phrasing.some(others, 30)}."
        )


def _answer(question: Question, data: _Data, reading: _Reading, progress: Progress) -> Exploration:
    answers: list[tuple[Groups, Compared]] = []
    for done, (name, metric) in enumerate(data.metrics.items()):
        progress(f"Counting {name}", 0.4 + 0.6 * done / len(data.metrics))
        groups = in_order_of(data.groups_of(name, metric), question.splits)
        rules = replace(
            reading.rules,
            metric=name,
            lower_is_better=metric.lower_is_better,
            is_diluted=name in data.diluted,
            has_absolute_margin=metric.kind.has_absolute_margin,
            credited=credited(metric) if reading.is_interleaved else None,
        )
        judges = name in reading.judged
        compared = compare(
            groups, rules, cuped=reading.cuped, hold=reading.hold, judges=judges, by_loss=bool(question.sort)
        )
        answers.append((groups, compared))
    influenced = _influenced(question, data, answers) if question.experiment and not reading.is_interleaved else {}
    rows = [row for _, compared in answers for row in compared.rows]
    warnings = [*data.warnings, *(_influence(*each) for each in influenced.items())]
    warnings += [warning for groups, _ in answers for warning in groups.warnings]
    if data.diluted:
        warnings.append("Several surfaces count, and the experiment may change only one. Break it down by surface.")
    if question.where and all(row.value is None for row in rows):
        warnings.append("Nothing that counts passes the filter.")
    notes = [*data.notes, *(note for groups, _ in answers for note in groups.notes)]
    if any(compared.is_adjusted for _, compared in answers):
        notes.append("Lifts are adjusted for how the users differed before the test (CUPED), and the values are not.")
    if question.experiment and (question.by or len(data.enrolled) > 2):
        notes.append("Each metric's p is adjusted for all its groups and variants (Holm). The intervals are not.")
    notes += [PREFERENCE] if reading.is_interleaved else []
    procedure = reading.rules.procedure
    return Exploration(
        question=question,
        computed_at=reading.now,
        simulated=reading.simulated,
        first_event=data.period[0],
        last_event=data.period[1],
        test=reading.test,
        unit=reading.rules.unit,
        alpha=procedure.alpha,
        findings=[finding(each, question.breakdown, share_users=groups.share_users) for groups, each in answers],
        rows=rows,
        influenced_by_variant=list(influenced),
        warnings=list(dict.fromkeys(warnings)),
        notes=list(dict.fromkeys(notes)),
        is_interleaved=reading.is_interleaved,
    )


def _influenced(question: Question, data: _Data, answers: Sequence[tuple[Groups, Compared]]) -> dict[str, str]:
    """The properties whose values the variant may have changed, each with the sign of that."""
    found, described = {}, data.properties
    for name in dict.fromkeys(name for groups, _ in answers for name in groups.of_events):
        if described is None or name in COLUMNS:
            found[name] = "since it says what was shown or done"
        elif not any(described.presence(name, kind).own for kind in ("impression", "exposure")):
            found[name] = "since only later actions have it"
        elif described.differs_within_users(name):
            found[name] = "since it differs between one user's events"
    is_by_time = not {BY_DAY, "model"}.isdisjoint(question.splits)
    if not found and not is_by_time and any(compared.is_split_unevenly(data.enrolled) for _, compared in answers):
        found = dict.fromkeys(question.properties, "since the variants' users are not spread alike over its values")
    return found


def _influence(name: str, why: str) -> str:
    return (
        f"The variant can influence {name}, {why}. The variants may then have different users or events "
        f"for one {name}, so a difference there need not be the variant's effect."
    )
