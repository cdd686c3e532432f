"""How often each offline metric has pointed the way that users then went."""

from typing import Any

from fastapi import APIRouter, Response

from pusula import phrasing
from pusula.actions.analysis.result import PROVENANCE, VERDICT
from pusula.actions.foresight.forecast import ForecastRequest, forecast, shipped_gain
from pusula.actions.track_record.track_record import TrackRecord, find_track_record
from pusula.data.store import experiments, results
from pusula.errors import InputError
from pusula.methods.definition.fields import Period
from pusula.methods.ranking.names import canonical_name
from pusula.methods.track_record.forecast import History
from pusula.methods.track_record.predictors import Observation
from pusula.methods.track_record.stages import describe_records
from pusula.methods.verdicts.sides import Outcome
from pusula.server.dashboard import charts
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.rendering import View, address, experiment_address
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home

router = APIRouter()

_SAME, _OPPOSITE, _UNDECIDED = _READINGS = ("Same way", "Missed", "Undecided online")
_PREDICTORS = [
    Column("online_metric"),
    Column("metric", "Offline metric", "metric"),
    Column("right", "Right", "count"),
    Column("decided", "Of", "count"),
    Column("rate", "Rate", "percent"),
    Column("interval", "95% interval", "shares"),
    Column("baseline_right", "Always ship", "count"),
    Column("kendall_tau", "Kendall's τ", "number"),
    Column("lift_lost", "Lift lost", "percent"),
]
_POINTS = [
    Column("experiment", "Experiment", link="page"),
    Column("compared", "Compared", note="direction"),
    *map(Column, ("offline_metric", "online_metric")),
    Column("offline_lift", "Offline gain", "lift"),
    Column("online_lift", "Online gain", "lift"),
    Column("online_outcome", "Online", "status"),
    Column("reading", "The offline metric"),
]


_FORECASTS = [
    Column("experiment", "Experiment", link="page", note="note"),
    Column("metric", "Metric", "metric"),
    Column("forecast", "Forecast", "lift"),
    Column("interval_80", "80% interval", "lifts"),
    Column("p_win", "Chance to win", "percent"),
    Column("measured", "Measured", "lift"),
]
_LAUNCHES = [
    Column("experiment", "Experiment", link="page", note="left_out"),
    Column("variant", "Variant", note="model"),
    Column("decided_at", "Decided", "time"),
    Column("metric", "Metric", "metric"),
    Column("measured", "Measured", "lift"),
    Column("shrunk", "Expected", "lift"),
]


@router.get("/track-record/shipped")
def launches(view: View, home: Home, since: str = "", until: str = "") -> Response:
    period = typed.request(Period, {"since": since, "until": until}, labels={"since": "From", "until": "Before"})
    found = shipped_gain(home, period)
    with home.database.read() as connection:
        models = {each.spec.key: each.decision.model for each in experiments.every(connection) if each.decision}
    rows = [
        vars(each) | {"page": experiment_address(each.experiment), "model": models.get(each.experiment)}
        for each in found.launches
    ]
    return view.show(
        "shipped.html", Table("shipped", "Launches", _LAUNCHES, rows), found=found, since=since, until=until
    )


@router.get("/track-record")
def track_record(
    view: View, home: Home, online: str = "", offline: str = "", experiment: str = "", lift: str = ""
) -> Response:
    with home.database.read() as connection:
        whole = find_track_record(connection)
        registered = set(experiments.keys(connection))
        verdicts = results.current_verdicts(connection)
    own = _stages(whole), _forecasts(whole)
    said = {"called": whole and whole.stages and describe_records(whole.stages), "foreseen": whole and whole.forecasts}
    if whole is None or not whole.records:
        return view.show("track_record.html", *own, record=None, called=said["called"], foreseen=said["foreseen"])
    record = next((each for each in whole.records if each.online_metric == online), whole.records[0])
    predictor = next((each for each in record.predictors if each.metric == offline), record.predictors[0])
    online, offline = record.online_metric, predictor.metric
    points: list[dict[str, Any]] = []
    for each in whole.observations:
        if offline in each.offline and online in each.online:
            # An experiment from the imported history has no page, so its point leads to its row here.
            page = experiment_address(each.experiment) if each.experiment in registered else None
            row = address("/track-record", online=online, offline=offline, experiment=each.experiment)
            named = (
                _what_was_compared(*verdicts[each.experiment], offline, online) if each.experiment in verdicts else {}
            )
            points.append(_point(each, offline, online) | named | {"page": page, "link": page or f"{row}#experiments"})
    points.sort(key=lambda point: point["reading"] != _OPPOSITE)
    listed, more = view.paged([point for point in points if experiment in ("", point["experiment"])][view.offset :])
    lifts = [point["offline_lift"] for point in points]
    band = History(whole.observations, online, offline).band(min(lifts), max(lifts)) if points else []
    rated = [] if view.export else [each for each in record.predictors if each.rate is not None]
    predictors = (vars(each) | {"online_metric": online} for each in rated or record.predictors)
    return view.show(
        "track_record.html",
        Table("metrics", "Offline metrics", _PREDICTORS, predictors),
        Table("experiments", "Experiments", _POINTS, listed),
        *own,
        unlisted=len(record.predictors) - len(rated) if rated else 0,
        called=said["called"],
        foreseen=said["foreseen"],
        lift=lift,
        forecast=_asked(home, offline, online, lift) if lift.strip() else None,
        has_band=bool(band),
        whole=whole,
        record=record,
        predictor=predictor,
        onlines=[each.online_metric for each in whole.records],
        plot=charts.quadrants(points, offline, online, _READINGS, band) if points else None,
        only=experiment,
        more=more,
    )


def _asked(home: Home, offline: str, online: str, lift: str) -> str:
    try:
        fields = {"offline": offline, "online": online, "lift": typed.bare(lift) / 100}
        return forecast(home, typed.request(ForecastRequest, fields)).summary
    except InputError as error:
        return str(error)


def _forecasts(whole: TrackRecord | None) -> Table:
    rows = [
        vars(each)
        | {
            "page": experiment_address(each.experiment),
            "note": None if each.is_trusted else "it said not to rely on it",
        }
        for each in (whole.forecasts.experiments if whole and whole.forecasts else ())
    ]
    return Table("forecasts", "Forecasts", _FORECASTS, rows)


def _stages(whole: TrackRecord | None) -> Table:
    names = {"offline": "Offline", "interleaving": "Interleaving", "ab": "A/B test"}
    columns = [Column("experiment", "Experiment", link="page"), Column("variant", "Variant"), Column("follows")]
    rows = [
        {
            "experiment": each.experiment,
            "page": experiment_address(each.experiment),
            "variant": each.variant,
            "follows": each.follows,
        }
        | {name: (side := getattr(each, name)) and side.outcome for name in names}
        for each in (whole.followed if whole else ())
    ]
    return Table(
        "stages", "Stages", [*columns, *(Column(name, title, "status") for name, title in names.items())], rows
    )


def _what_was_compared(
    verdict: results.Document, provenance: results.Document, offline: str, online: str
) -> dict[str, str | None]:
    """Name an experiment's pair, the way round that the track record has it, and any metric whose sign is turned."""
    pair = VERDICT.validate_python(verdict).pairs[0]
    analysed = PROVENANCE.validate_python(provenance)
    spec = analysed.spec
    first, second = (pair.against, pair.variant) if pair.variant == spec.names[0] else (pair.variant, pair.against)
    neither = "" if second == spec.names[0] else " (two treatments)"
    turned = [online] if online in analysed.metrics and analysed.metrics[online].lower_is_better else []
    if spec.offline and spec.offline.lower_is_better and canonical_name(spec.offline.metric) == offline:
        turned.insert(0, offline)
    return {
        "compared": f"{spec.labels[first]} against {spec.labels[second]}{neither}",
        "direction": f"Lower is better for {phrasing.listing(turned)}, so a fall is a gain." if turned else None,
    }


def _point(observation: Observation, offline: str, online: str) -> dict[str, Any]:
    said, result = observation.offline[offline], observation.online[online]
    is_decided = result.outcome in (Outcome.BETTER, Outcome.WORSE)
    return {
        "experiment": observation.experiment,
        "offline_metric": offline,
        "online_metric": online,
        "offline_lift": said,
        "online_lift": result.lift,
        "online_outcome": result.outcome,
        "reading": _UNDECIDED if not is_decided else _SAME if said * result.lift > 0 else _OPPOSITE,
    }
