"""A disagreement as a picture: the offline and the online result, each on its own scale."""

import base64
from typing import Any

from pusula import phrasing
from pusula.actions.analysis.result import Analysis
from pusula.actions.reports.document import Chart
from pusula.methods.verdicts.sides import Outcome, Side

_COLOURS = {Outcome.BETTER: "#0d7048", Outcome.WORSE: "#b7282e"}
_GREY = "#586274"
_LONGEST_METRIC = 22


def sides(analysis: Analysis) -> list[tuple[str, Side]]:
    pair, spec = analysis.verdict.pairs[0], analysis.provenance.spec
    offline = [(f"Offline, {spec.offline.metric}", pair.offline)] if pair.offline and spec.offline else []
    return [*offline, (f"Online, {'preference' if pair.online.is_preference else spec.online.metric}", pair.online)]


def in_words(side: Side) -> str:
    if side.effect is None:
        return "no figure"
    return phrasing.lift(side.effect) + (f" ({phrasing.lift_interval(side.effect_ci)})" if side.effect_ci else "")


def draw(analysis: Analysis) -> Chart | None:
    import vl_convert

    drawn = [(name, side) for name, side in sides(analysis) if side.effect is not None]
    if not drawn:
        return None
    spec = {
        "hconcat": [_panel(name, side) for name, side in drawn],
        "spacing": 44,
        "padding": 8,
        "config": {"view": {"stroke": None}, "font": "Inter, Liberation Sans, sans-serif"},
    }
    png = vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])
    description = "; ".join(f"{name}: {in_words(side)}" for name, side in drawn)
    return Chart(base64.b64encode(png).decode(), description)


def _panel(name: str, side: Side) -> dict[str, Any]:
    low, high = side.effect_ci or (side.effect or 0, side.effect or 0)
    reach, colour = max(abs(low), abs(high), 0.001) * 1.15, _COLOURS.get(side.outcome, _GREY)
    axis = {"format": "+~%", "tickCount": 4, "title": None, "grid": False, "labelColor": _GREY, "labelFontSize": 11}
    axis |= {"domainColor": "#c9ced8", "tickColor": "#c9ced8", "labelExpr": "datum.value ? datum.label : '0'"}
    scale = {"type": "quantitative", "scale": {"domain": [-reach, reach], "nice": False}, "axis": axis}
    short = name if len(name) <= _LONGEST_METRIC + 9 else f"{name[: _LONGEST_METRIC + 8]}…"
    return {
        "title": {
            "text": f"{short}: {phrasing.lift(side.effect)}",
            "anchor": "start",
            "fontSize": 13,
            "fontWeight": 600,
            "color": colour,
        },
        "width": 250,
        "height": 34,
        "data": {"values": [{"zero": 0, "lift": side.effect, "low": low, "high": high}]},
        "layer": [
            {
                "mark": {"type": "rule", "color": _GREY, "strokeDash": [3, 3]},
                "encoding": {"x": {"field": "zero", **scale}},
            },
            {
                "mark": {"type": "bar", "color": colour, "opacity": 0.3, "height": 12, "cornerRadius": 6},
                "encoding": {"x": {"field": "low", **scale}, "x2": {"field": "high"}},
            },
            {
                "mark": {"type": "circle", "color": colour, "opacity": 1, "size": 90},
                "encoding": {"x": {"field": "lift", **scale}},
            },
        ],
    }
