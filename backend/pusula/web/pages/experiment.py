"""An experiment's result, segments and health, and the decision on it."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Form, Response

from pusula import registry
from pusula.agreement.sides import Hold
from pusula.analysis.result import Analysis, Point, Segment
from pusula.api.access import MAY_WRITE, Writer
from pusula.api.shapes import Home
from pusula.errors import InputError
from pusula.experiments import lifecycle
from pusula.experiments.fields import Text
from pusula.times import utc_now
from pusula.web import charts
from pusula.web.pages.comparisons import NUMBERS, Opened, Subject, chosen_treatment, numbers
from pusula.web.refusals import status_of
from pusula.web.rendering import View, experiment_address, see
from pusula.web.tables import Column, Table

router = APIRouter(prefix="/experiments/{key}")

_SIDES = ("offline", "online")
_VARIANT = Column("variant", "Variant", note="model")
_SERIES = [
    Column("variant"),
    Column("users", "Users", "count"),
    *(column for column in NUMBERS if column.name not in ("p_adjusted", "outcome")),
]


@router.get("")
def result(view: View, subject: Opened, variant: str = "") -> Response:
    return _result(view, subject, variant, choice="", reason="")


@router.post("/decision", dependencies=[MAY_WRITE])
def decide(
    key: str,
    view: View,
    home: Home,
    subject: Opened,
    caller: Writer,
    choice: Annotated[str, Form(pattern="^(keep_control$|abandon$|ship:)")],
    reason: Annotated[Text, Form()] = "",
) -> Response:
    action: lifecycle.Action = "abandon" if choice == "abandon" else "ship" if ":" in choice else "keep_control"
    decision = lifecycle.Decision(action, choice.partition(":")[2] or None, reason, utc_now())
    try:
        registry.change_experiment(home.database, key, lambda e: lifecycle.decide(e, decision), actor=caller.name)
    except InputError as error:
        return _result(view, subject, "", status=status_of(error), refusal=str(error), choice=choice, reason=reason)
    return see(experiment_address(key))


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
    table = Table("segments", "Segments", columns, rows)
    return view.show("experiment/segments.html", table, **subject.context, variant=variant, plots=plots)


@router.get("/health")
def health(view: View, subject: Opened, rate: str = "") -> Response:
    changes = [{"at": change.at, "change": change.describe()} for change in reversed(subject.experiment.history)]
    history = Table("history", "History", [Column("at", "When", "time"), Column("change", "Change")], changes)
    analysis = subject.analysis
    if analysis is None:
        return view.show("experiment/health.html", history, **subject.context)
    spec = analysis.provenance.spec
    order = ("alarm", "warning", "ok", "not_checked")
    checks = sorted(analysis.health.checks, key=lambda check: order.index(check.status))
    everyone = sum(arm.users for arm in analysis.variants.values())
    arms = [
        {"variant": name, **vars(arm), "share": arm.users / everyone if everyone else None, "weight": spec.shares[name]}
        for name, arm in analysis.variants.items()
    ]
    by_position = {
        spec.labels[name]: [(rate.position, rate.ctr, rate.ci) for rate in analysis.by_position if rate.variant == name]
        for name in spec.names
    }
    tables = (
        Table(
            "checks",
            "Health checks",
            [
                Column("title", "Check"),
                Column("status", "Result", "status"),
                Column("explanation", "Seen", note="advice"),
            ],
            [vars(check) | {"advice": check.shareable_advice or None} for check in checks],
        ),
        Table(
            "variants",
            "Users in each variant",
            [
                _VARIANT,
                Column("users", "Users", "count"),
                Column("share", "Share", "percent"),
                Column("weight", "Latest weight", "percent"),
            ],
            arms,
        ),
        Table(
            "positions",
            "Click-through by position",
            [
                Column("position", "Position", "count"),
                Column("variant", "Variant"),
                Column("impressions", "Impressions", "count"),
                Column("ctr", "Click-through", "percent"),
                Column("ci", "Interval", "shares"),
            ],
            list(map(vars, analysis.by_position)),
        ),
        Table(
            "surfaces",
            "Impressions on each surface",
            [
                Column("surface", "Surface"),
                Column("impressions", "Impressions", "count"),
                Column("counted", "In the experiment"),
            ],
            [
                {
                    "surface": each.surface or "(none named)",
                    "impressions": each.impressions,
                    "counted": "Yes" if each.counted else "No",
                }
                for each in analysis.counted.impressions
            ],
        ),
        Table(
            "datasets",
            "Data sets",
            [
                Column("kind", "Kind"),
                Column("name", "Name"),
                Column("version", "Version", "count"),
                Column("rows", "Rows", "count"),
                Column("digest"),
            ],
            list(map(vars, analysis.provenance.datasets)),
        ),
    )
    plot, (daily, days) = charts.curves(by_position, "Position", shares=True), _daily(analysis, rate)
    return view.show("experiment/health.html", history, daily, *tables, **subject.context, positions=plot, days=days)


@router.post("/accept", dependencies=[MAY_WRITE])
def accept(
    key: str,
    home: Home,
    caller: Writer,
    reason: Annotated[Text, Form()] = "",
    withdraw: Annotated[bool, Form()] = False,
) -> Response:
    registry.accept_gap(home.database, key, reason, utc_now(), withdraw=withdraw, actor=caller.name)
    return see(experiment_address(key, "health"))


def _daily(analysis: Analysis, asked: str) -> tuple[Table, dict[str, Any]]:
    """The table of every daily rate, and the charts of one: by default the first that has a gap."""
    rates, labels = analysis.health.daily, analysis.provenance.spec.labels
    names = list(dict.fromkeys(each.rate for each in rates))
    chosen = next(
        (name for name in (asked, *(each.rate for each in rates if each.is_gap), *names[1:], *names) if name in names),
        "",
    )
    columns = [
        Column("day", "Day"),
        Column("variant", "Variant"),
        Column("rate", "Rate"),
        Column("count", "Count", "count"),
    ]
    columns += [Column("per", "Out of", "count"), Column("value", "Value", "number"), Column("gap", "Gap")]
    own = [each for each in rates if each.rate == chosen]
    table = Table(
        "daily",
        "Each variant on each day",
        columns,
        [vars(each) | {"gap": "Yes" if each.is_gap else ""} for each in own],
    )
    gaps = {f"{each.day:%m-%d}" for each in own if each.is_gap}
    plots = {
        field: charts.curves(
            {
                labels[name]: [
                    (f"{each.day:%m-%d}", getattr(each, field), None) for each in own if each.variant == name
                ]
                for name in labels
            },
            "Day (UTC)",
            marked=gaps,
        )
        for field in ("count", "value")
    }
    return table, {"names": names, "chosen": chosen, **plots}


def _result(view: View, subject: Subject, variant: str, status: int = 200, **form: str) -> Response:
    analysis = subject.analysis
    if analysis is None:
        return view.show("experiment/result.html", status=status, **subject.context, **form)
    spec, pairs = analysis.provenance.spec, analysis.verdict.pairs
    variant = chosen_treatment(analysis, variant)
    # With several variants, the verdict sets the offline leader against each of the others.
    is_led = len(pairs) > 1 and len({pair.variant for pair in pairs}) == 1
    names = [f"vs {spec.labels[pair.against]}" if is_led else spec.labels[pair.variant] for pair in pairs]
    plots: dict[str, Any] = {
        side: charts.intervals([charts.lift_of(n, getattr(pair, side)) for n, pair in zip(names, pairs, strict=True)])
        for side in _SIDES
    }
    days = [point for point in analysis.by_day if point.variant == variant]
    ages = [point for point in analysis.by_days_since_exposure if point.variant == variant]
    series: dict[str, dict[str, Point]] = {
        "days": {f"{point.day:%Y-%m-%d}": point for point in days},
        "ages": {f"Day {point.days_since_exposure}": point for point in ages},
    }
    for name, points in series.items():
        # The lift of a handful of users is noise, and would set the scale.
        solid = {step: p for step, p in points.items() if p.lift is not None and p.hold is not Hold.TOO_LITTLE_DATA}
        plots[name] = charts.trend(solid) if len(solid) > 1 else None
    guardrails = {
        name: charts.intervals(
            [charts.lift_of(spec.labels[row.variant], row) for row in analysis.online if row.metric == name]
        )
        for name in dict.fromkeys([*spec.online.guardrails, *(each.metric for each in analysis.verdict.guardrails)])
    }
    return view.show(
        "experiment/result.html",
        *_comparisons(analysis),
        Table("by-day", "All users so far, day by day", [Column("day", "Day"), *_SERIES], map(vars, days)),
        Table(
            "by-days-since-exposure",
            "By days since first exposure",
            [Column("days_since_exposure", "Day"), *_SERIES],
            map(vars, ages),
        ),
        status=status,
        **subject.context,
        **form,
        variant=variant,
        is_led=is_led,
        plots=plots,
        guardrails=guardrails,
    )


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
    yield Table("verdict", "The comparisons behind the verdict", [*names, NUMBERS[1], against, *NUMBERS[2:]], pairs)
    rows = [
        numbers(
            row, side=side, model=analysis.variants[row.variant].model, use=f"{side}, {row.role}", against=spec.names[0]
        )
        for side in _SIDES
        for row in getattr(analysis, side)
    ]
    columns = [Column("metric", "Metric", "metric", note="use"), _VARIANT, Column("against"), *NUMBERS]
    yield Table("metrics", "Every metric", columns, rows)


def _segment_rows(segment: Segment) -> Iterator[dict[str, Any]]:
    for value in segment.values:
        for side in _SIDES:
            for row in getattr(value, side):
                yield numbers(row, attribute=segment.attribute, segment=value.value, side=side)
