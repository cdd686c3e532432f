"""All of an analysis, for `pusula analyze --details`."""

from pusula import phrasing
from pusula.actions.analysis.answer import readings
from pusula.actions.analysis.causes.registry import cause_name
from pusula.actions.analysis.result import Analysis, Segment
from pusula_jobs.cli import terminal
from pusula_jobs.cli.text import results
from pusula_jobs.cli.text.analysis import attention, show_alternatives
from pusula_jobs.cli.text.results import NUMBERS, numbers

_CAUSES = {"clear": "Causes not found", "unclear": "Causes that may be chance", "not_checked": "Causes not checked"}
_CHECKS = {"ok": "Health checks that passed", "not_checked": "Health checks that could not run"}


def show_details(analysis: Analysis) -> None:
    _show_metrics(analysis)
    show_alternatives(analysis)
    _show_periods(analysis)
    for segment in analysis.segments:
        _show_segment(segment)
    _show_spread(analysis)
    if analysis.verdict.guardrails:
        terminal.say(f"Guardrails: {readings.guardrail_finding(analysis)}.")
    terminal.say(f"Health: {readings.health_finding(analysis)}")
    terminal.say(analysis.outlook.summary)
    terminal.bullets([*attention(analysis), *results.reasons([*analysis.offline, *analysis.online])])
    for status, title in _CHECKS.items():
        checks = (check for check in analysis.health.checks if check.status == status)
        _show_list(title, [f"{check.title}: {check.explanation}" for check in checks])
    for reading, title in _CAUSES.items():
        causes = (cause for cause in analysis.causes if cause.reading == reading)
        _show_list(title, [f"{cause_name(cause.code)}: {cause.evidence}" for cause in causes])


def _show_list(title: str, lines: list[str]) -> None:
    if lines:
        terminal.say()
        terminal.say(f"{title}:")
        terminal.bullets(lines)


def _show_metrics(analysis: Analysis) -> None:
    spec = analysis.provenance.spec
    terminal.say(analysis.counted.summary)
    arms = ([name, arm.model or "", f"{arm.users:,}"] for name, arm in analysis.variants.items())
    terminal.table(["variant", "model", "users"], arms, left=2)
    against = f'against "{spec.names[0]}", with {1 - spec.alpha:.0%} intervals:'
    results.show_rows(f"Offline, {against}", analysis.offline)
    results.show_rows(f"Online ({analysis.test} test), {against}", analysis.online)
    if analysis.preference:
        terminal.say(f"Interleaving ({analysis.test} test), {against}")
        results.show_preferences([*analysis.preference, *analysis.other_preferences])
    terminal.bullets(filter(None, [readings.cuped_note(analysis.online)]))


def _show_periods(analysis: Analysis) -> None:
    metric = analysis.provenance.spec.online.metric
    if analysis.by_phase:
        terminal.say(f"{metric} in each phase:")
        phases = (
            [
                phrasing.moment(row.start) + ("" if row.in_verdict else " (not in the verdict)"),
                row.variant,
                *numbers(row),
            ]
            for row in analysis.by_phase
        )
        terminal.table(["from", "variant", *NUMBERS], phases, left=2)
    if analysis.on_each_day:
        terminal.say(f"{metric} on each day:")
        days = (
            [
                str(day.first_day),
                day.variant,
                day.model or "",
                phrasing.number(day.control_value),
                phrasing.number(day.value),
                phrasing.lift(day.lift),
                phrasing.lift_interval(day.lift_ci),
            ]
            for day in analysis.on_each_day
        )
        terminal.table(["day", "variant", "model", *NUMBERS[:4]], days, left=3)


def _show_segment(segment: Segment) -> None:
    if differing := [f'{test.side} for "{test.variant}"' for test in segment.tests if test.differs]:
        finding = f"the effect differs {phrasing.listing(differing)}"
    elif any(test.p is not None for test in segment.tests):
        finding = "no clear difference in the effect"
    else:
        finding = "too little data"
    terminal.say(f"By {segment.attribute} ({finding}):")
    rows = [(value.value, row) for value in segment.values for row in (*value.offline, *value.online)]
    effect = "lift or preference" if any(row.is_preference for _, row in rows) else "lift"
    headings = [effect if heading == "lift" else heading for heading in NUMBERS]
    lines = ([value, row.metric, row.variant, *numbers(row)] for value, row in rows)
    terminal.table([segment.attribute, "metric", "variant", *headings], lines, left=3)


def _show_spread(analysis: Analysis) -> None:
    if not analysis.item_spread:
        return
    terminal.say(f"Items listed. {readings.spread_note(analysis)}")
    lines = (
        [
            each.variant,
            each.side,
            f"{each.slots:,}",
            phrasing.percent(each.coverage),
            phrasing.number(each.gini, 3),
            phrasing.number(each.popularity),
        ]
        for each in analysis.item_spread
    )
    terminal.table(["variant", "lists", "slots", "coverage", "Gini", "popularity"], lines, left=2)
