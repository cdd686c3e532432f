"""Lines over calendar days, with their intervals and with marks on the time axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from pusula import phrasing
from pusula.methods.stats.difference import Interval
from pusula.server.dashboard.charts import FAINT, IN_LEGEND, SERIES, Spec, layered, tooltip_of

_HEIGHT = 230


@dataclass(frozen=True)
class Mark:
    day: date
    label: str
    text: str


def daily(
    series: Mapping[str, Mapping[date, tuple[float | None, Interval | None]]],
    span: tuple[date, date],
    marks: Sequence[Mark],
    *,
    shares: bool,
) -> Spec:
    """A day with no value breaks its line."""
    days = [span[0] + timedelta(days=n) for n in range((span[1] - span[0]).days + 1)]

    def write(value: float | None) -> str:
        return phrasing.percent(value) if shares or value is None else f"{value:,.0f}"

    short = phrasing.told_apart(series, IN_LEGEND)
    rows = [
        {
            "series": short[name],
            "name": name,
            "day": day.isoformat(),
            "value": value,
            **dict(zip(("low", "high"), interval or (None, None), strict=True)),
            "reading": write(value),
            "interval": " to ".join(map(write, interval)) if interval else "none",
        }
        for name, points in series.items()
        for day in days
        for value, interval in [points.get(day, (None, None))]
    ]
    # A quiet day's interval would flatten everything else.
    top = 1.2 * max(value or 0 for points in series.values() for value, _ in points.values())
    x = {
        "field": "day",
        "type": "temporal",
        "scale": {"type": "utc", "padding": 10},
        "axis": {"format": "%-d %b", "grid": False, "tickCount": min(len(days), 6)},
    }
    axis = {"tickCount": 5, "format": ".3~%" if shares else "~s"}
    y = {"field": "value", "type": "quantitative", "scale": {"domain": [0, top]}, "axis": axis}
    named = {"field": "series", "type": "nominal"}
    legend = {"columns": {"expr": "across"}, "symbolOpacity": 1, "symbolType": "stroke", "symbolStrokeWidth": 2.5}
    colour = named | {"scale": {"domain": list(short.values()), "range": SERIES}, "legend": legend}
    # Beyond the colours, lines are dashed.
    dashes = [[1, 0] if place < len(SERIES) else [5, 3] for place in range(len(series))]
    dashed = named | {"scale": {"domain": list(short.values()), "range": dashes}}
    marked = {"values": [{"day": each.day.isoformat(), "label": each.label, "text": each.text} for each in marks]}
    told = {"x": x, "tooltip": tooltip_of(title="day", What="text")}
    layers: list[Spec] = [
        {
            "data": marked,
            "mark": {"type": "rule", "color": FAINT, "strokeDash": [2, 3], "y": 14, "y2": _HEIGHT},
            "encoding": told,
        },
        {
            "data": marked,
            "mark": {"type": "text", "color": FAINT, "fontSize": 11, "fontWeight": 600, "y": 6},
            "encoding": told | {"text": {"field": "label"}},
        },
        {
            "mark": {"type": "area", "opacity": 0.15, "clip": True},
            "encoding": {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, "color": colour},
        },
        {
            "mark": {"type": "line", "strokeWidth": 1.6},
            "encoding": {"x": x, "y": y, "color": colour, "strokeDash": dashed},
        },
        {
            "mark": {"type": "circle", "opacity": 1, "size": 30 if len(days) < 30 else 10},
            "encoding": {
                "x": x,
                "y": y,
                "color": colour,
                "tooltip": tooltip_of(title="name", Day="day", Value="reading", Interval="interval"),
            },
        },
    ]
    return layered(rows, layers if marks else layers[2:], height=_HEIGHT)
