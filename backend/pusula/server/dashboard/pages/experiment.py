"""An experiment's result and segments, and the decision on it."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Form, Response

from pusula.actions.analysis.breakdowns.series import pair_over_time
from pusula.actions.analysis.result import Analysis, Period, Point, Segment
from pusula.actions.experiments import life
from pusula.actions.track_record.forecasts import expectations
from pusula.errors import InputError
from pusula.methods.track_record.stages import Stages
from pusula.methods.verdicts.sides import Hold
from pusula.server.access import Writer
from pusula.server.dashboard import charts
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.once import Typed
from pusula.server.dashboard.pages.comparisons import (
    NUMBERS,
    Opened,
    Reason,
    Seen,
    Subject,
    chosen_treatment,
    numbers,
    with_preferences,
)
from pusula.server.dashboard.pages.following import next_test
from pusula.server.dashboard.rendering import View, experiment_address, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home, workspace_of
from pusula.server.refusals import status_of

router = APIRouter(prefix="/experiments/{key}")

_SIDES = ("offline", "online")
_VARIANT = Column("variant", "Variant", note="model")
_SERIES = [
    Column("variant"),
    Column("against"),
    Column("users", "Users", "count"),
    Column("control_value", "Its rival's", "number"),
    *(column for column in NUMBERS if column.name not in ("control_value", "p_adjusted", "outcome")),
]
_PERIODS = [Column("variant"), Column("model", "Model"), *NUMBERS[:6]]
_PREFERENCES = [
    Column("metric", "Metric", "metric", note="role"),
    Column("variant", "Variant"),
    Column("users", "Users", "count"),
    Column("control_credits", "Control's credits", "count"),
    Column("credits", "Its credits", "count"),
    Column("preference", "Preference", "lift"),
    Column("ci", "Interval", "lifts"),
    *NUMBERS[-3:],
]


@router.get("")
def result(view: View, subject: Opened, variant: str = "", against: str = "") -> Response:
    return _result(view, subject, variant, against)


@router.post("/decision")
def decide(
    view: View,
    home: Home,
    caller: Writer,
    subject: Opened,
    choice: Annotated[str, Form(pattern="^(keep_control$|abandon$|ab_test$|withdraw$|ship:)")],
    reason: Reason = "",
    seen: Seen = None,
    confirmed: Typed = "",
) -> Response:
    """`confirmed` is the choice that the person holds to, having read what speaks against it."""
    key = subject.experiment.spec.key
    action, _, variant = choice.partition(":")
    try:
        if action == "withdraw":
            after = life.withdraw_decision(home, key, life.ReasonRequest(reason=reason), actor=caller.name, seen=seen)
        else:
            request = typed.request(life.DecisionRequest, {"action": action, "variant": variant, "reason": reason})
            trial = life.decide(home, key, request.model_copy(update={"dry_run": True}), seen=seen)
            if trial.warnings and confirmed != choice:
                refusal = f"Nothing is recorded yet. {' '.join(trial.warnings)}"
                return _result(view, subject, "", "", 409, refusal=refusal, asks=True)
            after = life.decide(home, key, request, actor=caller.name, seen=seen)
    except InputError as error:
        return _result(view, subject, "", "", status_of(error), refusal=str(error), asks=False)
    said = f"The decision is recorded. {after.decision.describe()}" if after.decision else "The decision is withdrawn."
    return see(experiment_address(key), said)


@router.get("/segments")
def segments(view: View, subject: Opened, variant: str = "") -> Response:
    analysis = subject.analysis
    if analysis is None:
        return view.show("experiment/segments.html", **subject.context)
    variant = chosen_treatment(analysis, variant)
    plots = {
        (segment.attribute, side): charts.intervals(
            [
                charts.lift_of(value.value, next((r for r in getattr(value, side) if r.variant == variant), None))
                for value in segment.values
            ]
        )
        for segment in analysis.segments
        for side in _SIDES
        if any(getattr(value, side) for value in segment.values)
    }
    columns = [Column("attribute", "Attribute"), Column("segment", "Segment"), Column("side", "Side")]
    columns += [Column("metric", "Metric", "metric"), Column("variant"), Column("observations"), *NUMBERS]
    rows = [row for segment in analysis.segments for row in _segment_rows(segment) if row["variant"] == variant]
    table = Table("segments", "Segments", with_preferences(columns) if analysis.preference else columns, rows)
    return view.show("experiment/segments.html", table, **subject.context, variant=variant, plots=plots)


def _result(view: View, subject: Subject, variant: str, against: str, status: int = 200, **form: object) -> Response:
    analysis = subject.analysis
    if analysis is None:
        return view.show("experiment/result.html", status=status, **subject.context, **form)
    spec, pairs = analysis.provenance.spec, analysis.verdict.pairs
    variant, against = _chosen_pair(analysis, variant, against)
    # With several variants, the verdict sets the offline leader against each of the others.
    is_led = len(pairs) > 1 and len({pair.variant for pair in pairs}) == 1
    names = [f"vs {spec.labels[pair.against]}" if is_led else spec.labels[pair.variant] for pair in pairs]
    plots: dict[str, Any] = {
        side: charts.intervals([charts.lift_of(n, getattr(pair, side)) for n, pair in zip(names, pairs, strict=True)])
        for side in _SIDES
    }
    over_time = pair_over_time(analysis, variant, against)
    days, ages = over_time.by_day, over_time.by_age
    treatment = chosen_treatment(analysis, variant)
    each_day = [period for period in analysis.on_each_day if period.variant == treatment]
    series: dict[str, dict[str, Point | Period]] = {
        "each_day": {str(period.first_day): period for period in each_day},
        "days": {f"{point.day:%Y-%m-%d}": point for point in days},
        "ages": {f"Day {point.days_since_exposure}": point for point in ages},
    }
    for name, points in series.items():
        # The lift of a handful of users is noise, and would set the scale.
        solid = {step: p for step, p in points.items() if p.effect is not None and p.hold is not Hold.TOO_LITTLE_DATA}
        plots[name] = charts.trend(solid) if len(solid) > 1 else None
    guardrails = {
        name: charts.intervals(
            [charts.lift_of(spec.labels[row.variant], row) for row in analysis.online if row.metric == name]
            + [
                charts.Estimate(spec.labels[row.variant], row.preference, row.ci, row.outcome)
                for row in (*analysis.preference, *analysis.other_preferences)
                if row.metric == name
            ]
        )
        for name in dict.fromkeys([*spec.online.guardrails, *(each.metric for each in analysis.verdict.guardrails)])
    }
    with workspace_of(view.request).database.read() as connection:
        expected = expectations(connection, analysis)
    by_day = with_preferences(_SERIES, lifts=False) if analysis.preference else _SERIES
    if isinstance(stages := subject.stages, Stages):
        plots["stages"] = [
            (title, side and charts.intervals([charts.lift_of(label, side)]))
            for title, label, side in (
                ("Offline", "Lift", stages.offline),
                ("Interleaving", "Preference", stages.interleaving),
                ("A/B test", "Lift", stages.ab),
            )
        ]
    return view.show(
        "experiment/result.html",
        *_comparisons(analysis),
        Table(
            "by-day",
            "All users up to each day",
            [Column("day", "Day"), *by_day],
            (numbers(each, against=against) for each in days),
        ),
        Table(
            "by-days-since-exposure",
            "By days since first exposure",
            [Column("days_since_exposure", "Day"), *_SERIES],
            (vars(each) | {"against": against} for each in ages),
        ),
        Table("each-day", "Each day alone", [Column("first_day", "Day"), *_PERIODS], map(vars, each_day)),
        Table(
            "by-model",
            "Each build of the model",
            [Column("first_day", "From"), Column("last_day", "To"), *_PERIODS],
            [vars(period) for period in analysis.by_model if period.variant == treatment],
        ),
        status=status,
        **subject.context,
        **form,
        treatment=treatment,
        variant=variant,
        against=against,
        is_led=is_led,
        plots=plots,
        guardrails=guardrails,
        next_test=None if subject.followers else next_test(analysis),
        expected=expected,
    )


def _chosen_pair(analysis: Analysis, variant: str, against: str) -> tuple[str, str]:
    """By default, the pair that decides the verdict."""
    names, pair = analysis.provenance.spec.names, analysis.verdict.pairs[0]
    if analysis.variant_series is None:
        return chosen_treatment(analysis, variant), names[0]
    if variant not in names:
        return pair.variant, pair.against
    return variant, next(name for name in (against, *names) if name in names and name != variant)


def _comparisons(analysis: Analysis) -> Iterator[Table]:
    spec = analysis.provenance.spec
    pairs = [
        numbers(getattr(pair, side), side=side, variant=pair.variant, against=pair.against)
        for pair in analysis.verdict.pairs
        for side in _SIDES
        if getattr(pair, side)
    ]
    names = [Column("variant", "Variant"), Column("against", "Against"), Column("side", "Side")]
    against = Column("control_value", "Its rival's", "number")
    columns = [*names, NUMBERS[1], against, *NUMBERS[2:]]
    columns = with_preferences(columns) if analysis.preference else columns
    yield Table("verdict", "The comparisons behind the verdict", columns, pairs)
    if analysis.preference:
        rows = [vars(row) for row in (*analysis.preference, *analysis.other_preferences)]
        yield Table("preferences", "Preferences", _PREFERENCES, rows)
    rows = [
        numbers(
            row, side=side, model=analysis.variants[row.variant].model, use=f"{side}, {row.role}", against=spec.names[0]
        )
        for side in _SIDES
        for row in getattr(analysis, side)
    ]
    columns = [Column("metric", "Metric", "metric", note="use"), _VARIANT, Column("against"), *NUMBERS]
    yield Table("metrics", "Every metric", columns, rows)
    if analysis.by_surface:
        columns = [Column("surface", "Surface"), _VARIANT, *NUMBERS]
        yield Table("by-surface", "Each surface", columns, map(numbers, analysis.by_surface))
    if analysis.by_phase:
        columns = [
            Column("start", "From", "time", note="use"),
            _VARIANT,
            Column("observations", "Users", "count"),
            *NUMBERS,
        ]
        rows = [numbers(row, use=None if row.in_verdict else "not in the verdict") for row in analysis.by_phase]
        yield Table("by-phase", "Each phase", columns, rows)
    if without := analysis.health.without_outliers:
        both = (("Counted", [row for row in analysis.online if row.metric == without[0].metric]), ("Left out", without))
        columns = [Column("metric", "Metric", "metric"), Column("outliers", "Outlier users"), _VARIANT, *NUMBERS]
        rows = [numbers(row, outliers=use) for use, each in both for row in each]
        yield Table("outliers", "With and without the outlier users", columns, rows)
    if analysis.health.with_bots:
        both = (("Left out", analysis.online), ("Counted", analysis.health.with_bots))
        columns = [Column("metric", "Metric", "metric"), Column("bots", "Likely bots"), _VARIANT, *NUMBERS]
        rows = [numbers(row, bots=bots) for bots, each in both for row in each]
        yield Table("with-bots", "With and without the likely bots", columns, rows)


def _segment_rows(segment: Segment) -> Iterator[dict[str, Any]]:
    for value in segment.values:
        for side in _SIDES:
            for row in getattr(value, side):
                yield numbers(row, attribute=segment.attribute, segment=value.value, side=side)
