"""Charts, as Vega-Lite specifications that pusula.js draws.

Users' text goes only into data and parameters, never into a field name or an expression. A missing value
stays null, and is not drawn. Colours are the style sheet's, so they follow the light or dark theme.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from pusula import phrasing
from pusula.actions.analysis.result import Point
from pusula.methods.stats.difference import Effect, Interval
from pusula.methods.verdicts.sides import Side

Spec = dict[str, Any]

_INK, FAINT, _RULE, _ACCENT = "var(--ink)", "var(--faint)", "var(--rule)", "var(--accent)"
_TONES = {"better": "var(--good)", "worse": "var(--bad)", "flat": FAINT, "unclear": FAINT}
SERIES = [f"var(--series-{n})" for n in range(1, 7)]
_SHAPES = ["circle", "square", "triangle-up", "diamond", "cross"]
_LIFT_AXIS = {"labelExpr": "datum.value == 0 ? '0' : format(datum.value, '+,.4~%')", "tickCount": 5}
_STEP_AXIS = {"labelAngle": 0, "labelPadding": 12, "labelExpr": r"replace(datum.label, regexp('^\\d{4}-'), '')"}
# In characters.
_LABEL_BESIDE, _LABEL_ABOVE, IN_LEGEND = 13, 36, 20
_CONFIG = {
    "font": "inherit",
    "background": "transparent",
    "aria": False,
    "view": {"stroke": None},
    "axis": {
        "labelColor": FAINT,
        "titleColor": FAINT,
        "gridColor": _RULE,
        "domain": False,
        "ticks": False,
        "labelPadding": 8,
        "labelFontSize": 12,
        "labelOverlap": True,
        "labelSeparation": 8,
        "titleFontSize": 12,
        "titleFontWeight": 500,
        "titlePadding": 10,
        "titleLimit": 280,
        "title": None,
    },
    "legend": {"labelColor": _INK, "labelFontSize": 12, "title": None, "orient": "top", "labelLimit": 240},
}


@dataclass(frozen=True)
class Estimate:
    """One line of an interval chart."""

    label: str
    value: float | None
    interval: Interval | None
    # Better, worse, flat or unclear; with any other, the chart passes no judgment.
    outcome: str | None = None


def lift_of(label: str, side: Side | None) -> Estimate:
    return Estimate(label, side.effect, side.effect_ci, side.outcome) if side else Estimate(label, None, None)


def bar(side: Side) -> list[float]:
    """For the overview's small bars: the interval's ends and the lift, from 0 to 100 with zero in the middle."""
    lift = side.effect or 0.0
    lifts = (*(side.effect_ci or (lift, lift)), lift)
    reach = max(*map(abs, lifts), 0.001)
    return [round(50 + 44 * each / reach, 2) for each in lifts]


def intervals(estimates: Sequence[Estimate], *, lifts: bool = True, zero: bool = True, shares: bool = False) -> Spec:
    """A dot and a bar for each estimate, on one scale, with its label to the left and its reading to the right."""
    write: Callable[[float | None], str] = phrasing.lift if lifts else lambda value: phrasing.number(value, 3)
    write = phrasing.percent if shares else write
    rows = [
        {
            "line": n,
            "label": each.label,
            "value": each.value,
            **dict(zip(("low", "high"), each.interval or (None, None), strict=True)),
            "tone": _TONES.get(each.outcome or "", _ACCENT),
            "reading": "no result" if each.value is None else f"{write(each.value)} {each.outcome or ''}".strip(),
            "interval": " to ".join(map(write, each.interval)) if each.interval else "none",
        }
        for n, each in enumerate(estimates)
    ]
    lines = {"field": "line", "type": "ordinal", "scale": {"domain": list(range(len(rows)))}}
    text = {"labelColor": _INK, "labelFontSize": 13, "labelOverlap": False, "labelPadding": 12}
    left = text | {"labelExpr": "labels[datum.value]", "labelLimit": {"expr": "room"}}
    # A long label stands above its bar, where a phone has room for it.
    if is_long := any(len(each.label) > _LABEL_BESIDE for each in estimates):
        left |= {"labelAlign": "left", "labelPadding": 0, "labelOffset": -17, "labelLimit": 0, "labelFontSize": 12}
    short = phrasing.told_apart((each.label for each in estimates), _LABEL_ABOVE)
    right = text | {"labelExpr": "readings[datum.value]", "orient": "right", "labelFontWeight": 600}
    axis = (_LIFT_AXIS if lifts else {"format": ".3~%"} if shares else {}) | {"tickCount": 4}
    known = [end for each in estimates for end in (each.value, *(each.interval or ())) if end is not None]
    reach = [*known, 0.0] if zero or not known else known
    # A scale needs a width.
    reach += [reach[0] - 0.01, reach[0] + 0.01] if min(reach) == max(reach) else []
    x = {
        "type": "quantitative",
        "scale": {"domain": [min(reach), max(reach)], "nice": False, "zero": False, "padding": 12},
        "axis": axis,
    }
    shared = {
        "color": {"field": "tone", "type": "nominal", "scale": None},
        "tooltip": tooltip_of(title="label", Estimate="reading", Interval="interval"),
    }
    layers: list[Spec] = [
        {
            "mark": {"type": "rule", "strokeWidth": 10, "opacity": 0.35},
            "encoding": {"y": lines | {"axis": left}, "x": x | {"field": "low"}, "x2": {"field": "high"}, **shared},
        },
        {
            "mark": {"type": "circle", "size": 110, "opacity": 1},
            "encoding": {"y": lines | {"axis": right}, "x": x | {"field": "value"}, **shared},
        },
    ]
    return layered(
        rows,
        [*([_zero("x")] if zero else []), *layers],
        height=len(rows) * (52 if is_long else 44 if len(rows) < 4 else 30),
        resolve={"axis": {"y": "independent"}},
        params=[
            {"name": "labels", "value": [short[each.label] for each in estimates]},
            {"name": "readings", "value": [row["reading"] for row in rows]},
        ],
    )


def trend(points: Mapping[str, Effect]) -> Spec:
    """The lift and its interval at each named step."""
    rows = [
        {
            "step": step,
            "value": point.effect,
            **dict(zip(("low", "high"), point.effect_ci or (None, None), strict=True)),
            "lift": phrasing.lift(point.effect),
            "interval": phrasing.lift_interval(point.effect_ci),
            "users": f"{point.users:,}" if isinstance(point, Point) else phrasing.MISSING,
        }
        for step, point in points.items()
    ]
    # The first steps' intervals are so wide that they would flatten the rest.
    later = list(points.values())[len(points) // 4 :]
    reach = [0.0, *(p.effect or 0.0 for p in points.values()), *(end for p in later for end in p.effect_ci or ())]
    scale = {"domain": [min(reach), max(reach)], "nice": True}
    y = {"field": "value", "type": "quantitative", "scale": scale, "axis": _LIFT_AXIS}
    x = {"field": "step", "type": "ordinal", "sort": None, "scale": {"type": "point"}, "axis": _STEP_AXIS}
    tooltip = tooltip_of(title="step", Estimate="lift", Interval="interval", Users="users")
    layers = [
        {
            "mark": {"type": "area", "color": _ACCENT, "opacity": 0.15, "clip": True},
            "encoding": {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}},
        },
        _zero("y"),
        {"mark": {"type": "line", "color": _ACCENT}, "encoding": {"x": x, "y": y}},
        {
            "mark": {"type": "circle", "color": _ACCENT, "opacity": 1, "size": 45 if len(rows) < 45 else 12},
            "encoding": {"x": x, "y": y, "tooltip": tooltip},
        },
    ]
    return layered(rows, layers, height=200)


def curves(
    series: Mapping[str, Sequence[tuple[int | str, float | None, Interval | None]]],
    step: str,
    *,
    shares: bool = False,
    marked: Collection[str] = (),
) -> Spec:
    """A line for each series over steps, with a band behind those `marked`. Shapes tell the series apart too."""
    write: Callable[[float | None], str] = phrasing.percent if shares else phrasing.number
    short = phrasing.told_apart(series, IN_LEGEND)
    rows = [
        {
            "series": short[name],
            "name": name,
            "step": at,
            "value": value,
            "reading": write(value),
            "interval": " to ".join(map(write, interval)) if interval else "none",
        }
        for name, points in series.items()
        for at, value, interval in points
    ]
    # Days come in order, and may run past the end of a year.
    steps = list(dict.fromkeys(at for points in series.values() for at, _, _ in points))
    steps = steps if any(isinstance(at, str) for at in steps) else sorted(steps)
    named = {"field": "series", "type": "nominal"}
    encoding = {
        "x": {
            "field": "step",
            "type": "ordinal",
            "scale": {"type": "point", "domain": steps},
            "axis": {"labelAngle": 0, "title": step},
        },
        "y": {
            "field": "value",
            "type": "quantitative",
            "axis": {"tickCount": 5, **({"format": ".3~%"} if shares else {})},
        },
        "color": named
        | {"scale": {"domain": list(short.values()), "range": SERIES}, "legend": {"columns": {"expr": "across"}}},
    }
    marks = {
        "shape": named | {"scale": {"domain": list(short.values()), "range": _SHAPES}},
        "tooltip": tooltip_of(title="name", **{step: "step"}, Value="reading", Interval="interval"),
    }
    band = {"type": "rule", "color": _TONES["worse"], "opacity": 0.15, "strokeWidth": 18}
    banded = [{"step": at} for at in sorted(marked)]
    bands = {"data": {"values": banded}, "mark": band, "encoding": {"x": encoding["x"]}}
    layers: list[Spec] = [
        *([bands] if marked else []),
        {"mark": {"type": "line", "strokeWidth": 1.5}, "encoding": encoding},
        {"mark": {"type": "point", "filled": True, "size": 55, "opacity": 1}, "encoding": encoding | marks},
    ]
    return layered(rows, layers, height=240)


def quadrants(
    rows: Sequence[Mapping[str, Any]],
    offline: str,
    online: str,
    readings: Sequence[str],
    band: Sequence[tuple[float, float, Interval]] = (),
) -> Spec:
    """Offline lift against online lift. `readings` are the words for the same way, the opposite way and undecided.

    `band` has offline lifts, each with the online lift to expect and its interval.
    """
    points = [
        {**row, "offline_text": phrasing.lift(row["offline_lift"]), "online_text": phrasing.lift(row["online_lift"])}
        for row in rows
    ]
    wide, tall = (1.15 * max(0.01, *(abs(row[name]) for row in rows)) for name in ("offline_lift", "online_lift"))

    def axis(field: str, reach: float, title: str) -> Spec:
        scale: Spec = {"domain": [-reach, reach], "nice": False}
        labels: Spec = _LIFT_AXIS | {"title": title}
        # A few huge lifts would press all the others into one dot.
        if reach > 10 * (usual := max(median(abs(row[field]) for row in rows), 0.005)):
            ticks = [tick for tick in (0.01, 0.05, 0.2, 1, 5, 50) if usual / 2 <= tick <= reach]
            scale |= {"type": "symlog", "constant": usual}
            labels |= {"values": sorted([0, *ticks, *(-tick for tick in ticks)]), "tickCount": 20}
            labels["title"] = f"{title} (log scale)"
        return {"field": field, "type": "quantitative", "scale": scale, "axis": labels}

    x, y = (
        axis("offline_lift", wide, f"Offline gain in {offline}"),
        axis("online_lift", tall, f"Online gain in {online}"),
    )
    corners = [
        {"offline_lift": wide, "online_lift": -tall, "label": "Won offline, lost online", "side": 1},
        {"offline_lift": -wide, "online_lift": tall, "label": "Lost offline, won online", "side": -1},
    ]
    caption = {
        "type": "text",
        "color": FAINT,
        "fontSize": 12,
        "align": {"expr": "datum.side > 0 ? 'right' : 'left'"},
        "dx": {"expr": "-8 * datum.side"},
        "dy": {"expr": "-14 * datum.side"},
    }
    reading = {"field": "reading", "type": "nominal"}
    fitted = {
        "values": [
            {"offline_lift": at, "online_lift": mean, "low": low, "high": high} for at, mean, (low, high) in band
        ]
    }
    fit = [
        {
            "data": fitted,
            "mark": {"type": "area", "color": _ACCENT, "opacity": 0.12, "clip": True},
            "encoding": {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}},
        },
        {"data": fitted, "mark": {"type": "line", "color": _ACCENT, "clip": True}, "encoding": {"x": x, "y": y}},
    ]
    layers = [
        {
            "data": {"values": corners},
            "mark": {"type": "rect", "color": _TONES["worse"], "opacity": 0.08},
            "encoding": {"x": x, "y": y, "x2": {"datum": 0}, "y2": {"datum": 0}},
        },
        {"data": {"values": corners}, "mark": caption, "encoding": {"x": x, "y": y, "text": {"field": "label"}}},
        _zero("x"),
        _zero("y"),
        *(fit if band else []),
        {
            "mark": {"type": "point", "filled": True, "size": 110 if len(rows) < 150 else 45, "opacity": 0.85},
            "encoding": {
                "x": x,
                "y": y,
                "color": reading
                | {
                    "scale": {"domain": readings, "range": [_TONES["better"], _TONES["worse"], FAINT]},
                    "legend": {"columns": {"expr": "across"}},
                },
                "shape": reading | {"scale": {"domain": readings, "range": ["circle", "cross", "diamond"]}},
                "href": {"field": "link"},
                "tooltip": tooltip_of(
                    title="experiment", Offline="offline_text", Online="online_text", Reading="reading"
                ),
            },
        },
    ]
    return layered(points, layers, height=380)


def layered(rows: Sequence[Mapping[str, Any]], layers: list[Spec], params: Sequence[Spec] = (), **more: object) -> Spec:
    sizes = [
        {"name": "room", "expr": "min(containerSize()[0] * 0.28, 240)"},
        {"name": "across", "expr": "max(floor(containerSize()[0] / 150), 1)"},
    ]
    return {
        "data": {"values": rows},
        "layer": layers,
        "params": [*sizes, *params],
        "width": "container",
        "autosize": {"type": "fit-x", "contains": "padding"},
        "config": _CONFIG,
        **more,
    }


def _zero(channel: str) -> Spec:
    return {"data": {"values": [{}]}, "mark": {"type": "rule", "color": FAINT}, "encoding": {channel: {"datum": 0}}}


def tooltip_of(**fields: str) -> list[Spec]:
    return [{"field": field, "type": "nominal", "title": title} for title, field in fields.items()]
