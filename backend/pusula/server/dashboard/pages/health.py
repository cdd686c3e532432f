"""An experiment's health, and the data behind its result."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Response

from pusula.actions.analysis.result import Analysis
from pusula.actions.experiments import life
from pusula.methods.definition import units
from pusula.server.access import MAY_WRITE, Writer
from pusula.server.dashboard import charts
from pusula.server.dashboard.pages.comparisons import Opened, Reason, history_table
from pusula.server.dashboard.rendering import View, experiment_address, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home

router = APIRouter(prefix="/experiments/{key}")


@router.get("/health")
def health(view: View, subject: Opened, rate: str = "") -> Response:
    history = history_table(subject.experiment)
    analysis = subject.analysis
    if analysis is None:
        return view.show("experiment/health.html", history, **subject.context)
    spec = analysis.provenance.spec
    order = ("alarm", "warning", "ok", "not_checked")
    checks = sorted(analysis.health.checks, key=lambda check: order.index(check.status))
    dealt = {name: arm.users if arm.units is None else arm.units for name, arm in analysis.variants.items()}
    everyone = analysis.counted.units or analysis.users
    weights = spec.test_design.audience(spec.shares)
    arms = [
        {"variant": name, **vars(arm), "share": dealt[name] / everyone if everyone else None, "weight": weights[name]}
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
                Column("explanation", "Seen", "message", note="advice"),
            ],
            [vars(check) for check in checks],
        ),
        Table(
            "variants",
            "Users in each variant",
            [
                Column("variant", "Variant", note="model"),
                Column("users", "Users", "count"),
                *([Column("units", units.plural(spec.unit).capitalize(), "count")] if spec.has_units else []),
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
    reason: Reason = "",
    withdraw: Annotated[bool, Form()] = False,
) -> Response:
    life.accept(home, key, life.AcceptRequest(reason=reason, withdraw=withdraw), actor=caller.name)
    return see(
        experiment_address(key, "health"), "The acceptance is withdrawn." if withdraw else "The gap is accepted."
    )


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
