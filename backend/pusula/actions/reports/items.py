"""One experiment, as reports and alerts tell of it."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from pusula import phrasing
from pusula.actions.analysis.answer.readings import cause_finding, lead
from pusula.actions.analysis.causes.registry import cause_name
from pusula.actions.analysis.result import Analysis
from pusula.actions.reports import chart
from pusula.actions.reports.document import Item, Tone
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.verdicts.sides import Hold
from pusula.methods.verdicts.summary import SCREENS
from pusula.methods.verdicts.verdict import Advice
from pusula.methods.verdicts.wording import PREFERENCE, VerdictKind, kind_of

_TONES: dict[VerdictKind, Tone] = {
    VerdictKind.REVERSAL: "bad",
    VerdictKind.OFFLINE_ONLY: "care",
    VerdictKind.ONLINE_ONLY: "care",
    VerdictKind.UNCONFIRMED: "care",
    VerdictKind.INVALID: "bad",
    VerdictKind.IN_DOUBT: "care",
    VerdictKind.HARMFUL: "bad",
    VerdictKind.AGREE: "good",
    VerdictKind.ONLINE_WIN: "good",
    VerdictKind.ONLINE_LOSS: "bad",
}
_LONGEST_SUBJECT = 180
_MOST_AMENDMENTS = 12
_MOST_VARIANTS = 4


def item(spec: ExperimentSpec, kind: VerdictKind, site: str | None, text: str, **more: Any) -> Item:
    link = site and f"{site.rstrip('/')}/experiments/{quote(spec.key, safe='')}"
    about = " · ".join(filter(None, [spec.title and spec.key, f"Owner: {spec.owner}" if spec.owner else "No owner"]))
    tone = _TONES.get(kind, "plain")
    return Item(title=spec.title or spec.key, about=about, text=text, link=link, tag=kind.label, tone=tone, **more)


def finding(analysis: Analysis) -> str:
    return lead(analysis.verdict, analysis.provenance.spec.labels)


def other_metrics(analysis: Analysis) -> list[tuple[str, str]]:
    """The guardrails and the secondary metrics, in one line for each treatment."""
    if analysis.verdict.advice is Advice.CHECK:
        return []
    told: dict[str, list[str]] = {}
    for row in analysis.online:
        if row.role != "primary" and row.lift is not None and row.hold is not Hold.FIXED_TEST_RUNNING:
            told.setdefault(row.variant, []).append(
                f"{row.metric} {phrasing.lift_with_interval(row.lift, row.lift_ci)}"
            )
    labels = analysis.provenance.spec.labels
    return [(f"Also with {labels[name]}", f"{'; '.join(each)}.") for name, each in list(told.items())[:_MOST_VARIANTS]]


def counted(analysis: Analysis) -> tuple[str, str]:
    return "Counted", analysis.counted.summary


def next_step(analysis: Analysis) -> list[tuple[str, str]]:
    return [("Next step", analysis.next_step)] if analysis.next_step else []


def amendments(experiment: Experiment) -> list[tuple[str, str]]:
    told = [replace(each, details=list(map(_in_words, each.details))).describe() for each in experiment.caveats]
    if more := told[_MOST_AMENDMENTS:]:
        told[_MOST_AMENDMENTS:] = [
            f"{phrasing.count(len(more), 'later change')} too. The experiment's page has them all."
        ]
    return [("After the start", each) for each in told]


def _in_words(detail: str) -> str:
    """A change of a setting, without the punctuation of the file that holds it."""
    name, _, change = detail.partition(": ")
    if " → " not in change:
        return detail
    before, after = (re.sub(r'[][{}"]', "", each.replace('":', " ")) for each in change.split(" → ", 1))
    return f"{name.replace('.', ' ')} went from {before} to {after}"


def disagreement(experiment: Experiment, analysis: Analysis, site: str | None) -> Item:
    """The chart's numbers are also in the text, for readers who see no images."""
    pair, labels = analysis.verdict.pairs[0], analysis.provenance.spec.labels
    numbers = "; ".join(
        f"{name[0].lower()}{name[1:].replace(', ', ' ', 1)} {chart.in_words(side)}"
        for name, side in chart.sides(analysis)
    )
    facts = [(f"{labels[pair.variant]} against {labels[pair.against]}", f"{numbers}."), counted(analysis)]
    facts += [("Interleaving", f"{SCREENS} {PREFERENCE}")] if pair.online.is_preference else []
    if cause := next((cause for cause in analysis.causes if cause.status == "found"), None):
        facts.append(("Likeliest cause", f"{cause_name(cause.code)}. {cause.evidence}"))
        facts += [] if experiment.decision else [("Next step", cause.next_step)]
    else:
        facts.append(("Likeliest cause", cause_finding(analysis)))
    text, kind = finding(analysis), kind_of(analysis.verdict)
    return item(experiment.spec, kind, site, text, chart=chart.draw(analysis), facts=facts)


def subject_line(text: str, simulated: bool) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    line = line if len(line) <= _LONGEST_SUBJECT else f"{line[: _LONGEST_SUBJECT - 1]}…"
    return f"[Simulated] {line}" if simulated else line
