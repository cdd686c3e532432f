"""The picture of the offline difference against the online result, with a dot for each query or band of queries."""

from collections.abc import Sequence

from pusula import phrasing
from pusula.methods.by_query.result import QueryLift
from pusula.server.dashboard import charts

_TONES = {"better": "var(--good)", "worse": "var(--bad)"}
_SHAPES = {"better": "triangle-up", "worse": "triangle-down"}


def offline_against_online(dots: Sequence[tuple[str, QueryLift]], offline: str, online: str) -> charts.Spec | None:
    """Each dot has its label, and its area follows its traffic. `offline` and `online` name the axes."""
    rows = [
        {
            "label": label,
            "offline": each.offline_diff,
            "online": each.effect,
            "traffic": each.share_of_traffic,
            "tone": _TONES.get(each.outcome, charts.FAINT),
            "shape": _SHAPES.get(each.outcome, "circle"),
            "difference": phrasing.signed(each.offline_diff),
            "reading": phrasing.lift_with_interval(each.effect, each.effect_ci),
            "share": phrasing.percent(each.share_of_traffic),
        }
        for label, each in dots
        if each.offline_diff is not None and each.effect is not None
    ]
    if not rows:
        return None
    number = {"type": "quantitative", "scale": {"padding": 24, "nice": False}}
    marks = {
        "mark": {"type": "point", "filled": True, "opacity": 0.6},
        "encoding": {
            "x": number | {"field": "offline", "axis": {"title": offline, "tickCount": 5}},
            "y": number | {"field": "online", "axis": {"title": online, "format": "+.0%", "tickCount": 5}},
            "size": {"field": "traffic", "type": "quantitative", "legend": None, "scale": {"range": [20, 700]}},
            "color": {"field": "tone", "type": "nominal", "scale": None},
            "shape": {"field": "shape", "type": "nominal", "scale": None},
            "tooltip": charts.tooltip_of(title="label", Offline="difference", Online="reading", Traffic="share"),
        },
    }
    return charts.layered(rows, [charts.zero_line("x"), charts.zero_line("y"), marks], height=320)
