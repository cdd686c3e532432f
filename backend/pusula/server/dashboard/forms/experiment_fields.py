"""The fields of the experiment form: each one's place in the definition, its words, and how it is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pusula.methods.definition.design import designs
from pusula.methods.definition.metric_type import metric_types
from pusula.server.dashboard.forms import typed


@dataclass(frozen=True)
class Field:
    name: str
    path: str
    label: str
    hint: str = ""
    read: Callable[[str], object] = str
    write: Callable[[Any], str] = str
    # What an empty field means.
    default: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    # The names to suggest.
    known: str | None = None
    control: Literal["line", "lines", "day"] = "line"
    span: Literal["", "double", "whole"] = ""

    @property
    def is_percent(self) -> bool:
        return self.read in (typed.percent, typed.margins, typed.share)


def _instant(moment: datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")


def _number(value: float) -> str:
    return f"{value:.15g}"


def _flag(value: bool) -> str:
    return str(value).lower()


_PERCENT: dict[str, Any] = {"read": typed.percent, "write": typed.as_percent}
_NAMES: dict[str, Any] = {"read": typed.names, "write": typed.as_names}
_SURFACES: dict[str, Any] = {"read": typed.surfaces, "write": typed.as_names, "known": "surfaces"}
_DIRECTION: dict[str, Any] = {"write": _flag, "default": "Higher", "options": {"true": "Lower"}}

# fmt: off
SECTIONS = {
    "The experiment": (
        Field("key", "key", "Key", "As your events name it. It cannot be changed later."),
        Field("title", "title", "Title", span="double"),
        Field("owner", "owner", "Owner", known="owners"),
        Field("start", "start", "Start", "In UTC. With none it stays a draft.", write=_instant, control="day"),
        Field("end", "end", "End", "The first day without it. The final look comes then.",
              write=_instant, control="day"),
        Field("surface", "surface", "Surfaces", "What it changes, with commas between. Or write all.",
              default="From the events", **_SURFACES),
        Field("design", "design", "Design", "Interleaving needs fewer users, and shows only a preference.",
              default="A/B test", options={name: each.label for name, each in designs().items() if name != "ab"}),
        Field("follows", "follows", "Follows", "The interleaving test that this A/B test confirms.",
              known="interleaved"),
        Field("unit", "unit", "Unit", "What variants are dealt by, such as account_id.", default="user_id"),
        Field("hypothesis", "hypothesis", "Hypothesis", control="lines", span="whole"),
    ),
    "Offline": (
        Field("truth", "offline.truth", "Ground truth", "Leave it empty for a test with no offline side.",
              known="truths"),
        Field("offline_metric", "offline.metric", "Offline metric", default="nDCG@10", known="offline"),
        Field("offline_margin", "offline.margin", "Offline margin, in %", default="1", **_PERCENT),
        Field("query", "offline.query", "A query is", default="Told from the events",
              options={"user": "A user", "item": "An item", "search": "A search"}),
        Field("query_weights", "offline.weights", "Queries count", default="Equally",
              options={"traffic": "By their traffic"}),
        Field("offline_lower", "offline.lower_is_better", "A better score is", "Lower, for one such as RMSE.",
              **_DIRECTION),
    ),
    "Online": (
        Field("metric", "online.metric", "Online metric", "The one that decides.", default="ctr", known="online"),
        Field("expected_lift", "online.expected_lift", "Lift hoped for, in %", "It sets the duration.", **_PERCENT),
        Field("margin", "online.margin", "Margin, in %", "A smaller change does not matter.", default="1", **_PERCENT),
        Field("guardrails", "online.guardrails", "Guardrails", "They must not get worse. Put commas between them.",
              known="online", **_NAMES),
        Field("secondary", "online.secondary", "Other metrics", "Shown, and never decisive.", known="online", **_NAMES),
        Field("segments", "segments", "Segments", "Properties to split by, such as platform or new_user.", **_NAMES),
    ),
    "Leave out": (
        Field("exclude_users", "exclude.users", "Users to leave out",
              "One condition on each line, such as traffic=bot,staff. All must hold. A line with the word or starts "
              "another group.", typed.filters, typed.as_filters, control="lines", span="double"),
        Field("exclude_dates", "exclude.dates", "Days to leave out", "UTC days, such as 2026-11-10, 2026-11-11.",
              typed.days, lambda days: ", ".join(map(str, days))),
        Field("exclude_bots", "exclude.bots", "Likely bots", "By default, Pusula asks if they decide the result.",
              write=_flag, default="Leave out, or ask", options={"true": "Leave out", "false": "Keep"}),
    ),
    "The test": (
        Field("test", "test", "Test", "With no end, a hybrid test is sequential.", default="Hybrid", span="double",
              options={"sequential": "Sequential: no final look", "fixed": "Fixed: read only at its end"}),
        Field("alpha", "alpha", "Error rate (alpha)", "How often chance may name a winner.", typed.share,
              lambda alpha: f"{typed.as_percent(alpha)}%", default="5%"),
        Field("sequential_users", "sequential_users", "Users expected", "The daily looks are tightest there.",
              typed.whole, default="From the traffic"),
        Field("guardrail_margins", "online.guardrail_margins", "Harm accepted in each guardrail",
              "Such as saves_per_user=5%. By default the margin.", typed.margins, typed.as_margins, control="lines"),
        Field("cuped", "cuped", "Use the 14 days before (CUPED)", write=_flag, default="Yes", options={"false": "No"}),
        Field("allowance_seconds", "allowance_seconds", "Seconds before exposure", "Events this early count.",
              typed.whole, default="60"),
    ),
}
FIELDS = [each for section in SECTIONS.values() for each in section]
# The controls that an edit has beside the definition.
REVISION_LABELS = {
    "amend": "Reason for the change",
    "phase_start": "Weights held from",
    "correct_weights": "The earlier weights were wrong",
}

VARIANT = (
    Field("variant_name", "name", "name"),
    Field("variant_model", "model", "model", known="models"),
    Field("variant_weight", "weight", "weight", write=_number, default="Equal"),
)
METRIC = (
    Field("own_name", "name", "Name", "To use it, name it under Online."),
    Field("own_type", "type", "Type", default="Choose…", span="double",
          options={name: each.label for name, each in metric_types().items()}),
    Field("own_of", "of", "Of", "An event type such as order, or a sum such as value(order) - value(refund)."),
    Field("own_per", "per", "Per", "For a ratio, such as impression."),
    Field("own_lower", "lower_is_better", "Better when", **_DIRECTION),
    Field("own_days", "days", "Days", "For retention.", typed.whole),
    Field("own_percentile", "percentile", "Percentile", "For a percentile, such as 90.", typed.bare, _number),
    Field("own_cap", "cap", "Cap", "Limit each user's total to this percentile.", typed.bare, _number),
    Field("own_where", "where", "Only where", "One condition on each line, such as platform=ios.", typed.conditions,
          typed.as_filters, control="lines"),
    Field("own_surface", "surface", "On surfaces", **_SURFACES),
    Field("own_window", "window", "Window", "After exposure, such as 24h or 7d."),
    Field("own_description", "description", "Description", span="whole"),
)
# fmt: on
