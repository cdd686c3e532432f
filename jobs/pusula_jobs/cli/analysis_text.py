"""An analysis and a plan, written for the terminal: the answer first, then the numbers."""

from collections.abc import Sequence

from pusula import phrasing
from pusula.actions.analysis.answer import readings
from pusula.actions.analysis.headline import Headline
from pusula.actions.analysis.result import Analysis, HealthCheck, Period, Preference, Row
from pusula.actions.foresight.planning.rehearsal import Basis
from pusula.actions.foresight.planning.sizing import Plan
from pusula.actions.track_record.forecasts import Expectations
from pusula.actions.track_record.track_record import TrackRecord
from pusula.methods.track_record.stages import Stages, describe_records
from pusula.methods.verdicts.sides import Hold
from pusula.methods.verdicts.verdict import Advice
from pusula.methods.verdicts.wording import PREFERENCE, kind_of
from pusula_jobs.cli import terminal

_NUMBERS = ["control", "value", "lift", "interval", "p (adjusted)", "reading"]


def show_analysis(analysis: Analysis, stages: Stages | str | None, expected: Expectations) -> None:
    spec, verdict = analysis.provenance.spec, analysis.verdict
    if analysis.simulated:
        terminal.say(terminal.SIMULATED)
    terminal.say(f"{analysis.experiment}, as of {phrasing.moment(analysis.as_of)}: {kind_of(verdict).label.lower()}")
    terminal.say(f"{verdict.recommendation} {readings.answer(analysis)}")
    if verdict.advice is not Advice.CHECK and verdict.summary != verdict.reason and analysis.offline:
        terminal.say(verdict.summary)
    if analysis.next_step:
        terminal.say(analysis.next_step)
    if stages:
        terminal.say(stages if isinstance(stages, str) else stages.describe(spec.labels[stages.variant]))
    terminal.bullets(f"{spec.labels[each.variant or '']}: {each.summary}" for each in expected.shrunk)
    terminal.say(analysis.counted.summary)
    found = [cause for cause in analysis.causes if cause.status == "found"]
    terminal.bullets(
        f"Likely cause: {cause.code.replace('_', ' ')}. {readings.untold(cause, verdict)}" for cause in found
    )
    terminal.say()
    terminal.table(
        ["variant", "model", "users"],
        ([name, arm.model or "", f"{arm.users:,}"] for name, arm in analysis.variants.items()),
        left=2,
    )
    for title, rows in (("Offline", analysis.offline), (f"Online ({analysis.test} test)", analysis.online)):
        if rows:
            terminal.say(f'{title}, against "{spec.names[0]}", with {1 - spec.alpha:.0%} intervals:')
            terminal.table(
                ["metric", "variant", *_NUMBERS],
                ([_metric(r), r.variant, *_numbers(r)] for r in rows),
                left=2,
            )
    if analysis.health.with_bots:
        terminal.say("With the likely bots counted:")
        counted = ([_metric(r), r.variant, *_numbers(r)] for r in analysis.health.with_bots)
        terminal.table(["metric", "variant", *_NUMBERS], counted, left=2)
    if analysis.health.without_outliers:
        terminal.say("Without the outlier users:")
        rest = ([_metric(r), r.variant, *_numbers(r)] for r in analysis.health.without_outliers)
        terminal.table(["metric", "variant", *_NUMBERS], rest, left=2)
    if analysis.by_phase:
        terminal.say(f"{spec.online.metric} in each phase:")
        phases = (
            [phrasing.moment(r.start) + ("" if r.in_verdict else " (not in the verdict)"), r.variant, *_numbers(r)]
            for r in analysis.by_phase
        )
        terminal.table(["from", "variant", *_NUMBERS], phases, left=2)
    if any(check.code == "changed_over_time" and check.advice for check in analysis.health.checks):
        _show_periods(analysis.on_each_day, f"{spec.online.metric} on each day:")
    if analysis.by_surface:
        terminal.say(f"{spec.online.metric} on each surface:")
        surfaces = ([r.surface, r.variant, *_numbers(r)] for r in analysis.by_surface)
        terminal.table(["surface", "variant", *_NUMBERS], surfaces, left=2)
    if analysis.preference:
        terminal.say(
            f'Interleaving ({analysis.test} test), against "{spec.names[0]}", with {1 - spec.alpha:.0%} intervals:'
        )
        _show_preferences([*analysis.preference, *analysis.other_preferences])
    terminal.bullets([*filter(None, [readings.cuped_note(analysis.online)])])
    if verdict.guardrails:
        terminal.say(f"Guardrails: {readings.guardrail_finding(analysis)}.")
        terminal.bullets(each.describe(spec.labels[each.variant]) for each in verdict.guardrails)
    for segment in analysis.segments:
        differing = [f'{test.side} for "{test.variant}"' for test in segment.tests if test.differs]
        effect = "lift" if spec.test_design.has_groups else "effect"
        is_tested = any(t.p is not None for t in segment.tests)
        finding = f"no clear difference in {effect}" if is_tested else "too little data"
        finding = f"the {effect} differs {phrasing.listing(differing)}" if differing else finding
        terminal.say(f"By {segment.attribute} ({finding}):")
        lines = (
            [v.value, row.metric, row.variant, *_numbers(row)]
            for v in segment.values
            for row in (*v.offline, *v.online)
        )
        headings = [
            each if spec.test_design.has_groups else each.replace("lift", "lift or preference") for each in _NUMBERS
        ]
        terminal.table([segment.attribute, "metric", "variant", *headings], lines, left=3)
    if analysis.item_spread:
        terminal.say(f"Items listed. {readings.spread_note(analysis)}")
        spread = (
            [
                e.variant,
                e.side,
                f"{e.slots:,}",
                phrasing.percent(e.coverage),
                phrasing.number(e.gini, 3),
                phrasing.number(e.popularity),
            ]
            for e in analysis.item_spread
        )
        terminal.table(["variant", "lists", "slots", "coverage", "Gini", "popularity"], spread, left=2)

    troubles = [check for check in analysis.health.checks if check.advice]
    terminal.say(f"Health: {readings.health_finding(analysis)}")
    terminal.bullets(_trouble(check) for check in troubles if check.explanation not in verdict.reason or check.exclude)
    for status, title in (
        ("clear", "Causes not found"),
        ("unclear", "Causes that may be chance"),
        ("not_checked", "Causes not checked (--json says what each needs)"),
    ):
        if codes := [cause.code for cause in analysis.causes if cause.reading == status]:
            terminal.say(f"{title}: {', '.join(codes)}.")
    terminal.say(analysis.outlook.summary)
    terminal.bullets([*_reasons([*analysis.offline, *analysis.online]), *analysis.notes])


def show_headline(headline: Headline) -> None:
    if headline.simulated:
        terminal.say(terminal.SIMULATED)
    users = ", ".join(f"{arm.users:,} in {name}" for name, arm in headline.variants.items())
    terminal.say(f"{headline.experiment}, as of {phrasing.moment(headline.as_of)}. Users: {users}.")
    terminal.say(headline.counted.summary)
    if headline.preference:
        _show_preferences([*headline.preference, *headline.other_preferences])
    else:
        rows = ([_metric(r), r.variant, *_numbers(r)] for r in headline.online)
        terminal.table(["metric", "variant", *_NUMBERS], rows, left=2)
    terminal.bullets(_trouble(check) for check in headline.health.checks if check.advice)
    terminal.bullets(
        [*filter(None, [readings.cuped_note(headline.online)]), *_reasons(headline.online), *headline.notes]
    )


def show_track_record(track: TrackRecord) -> None:
    if track.simulated:
        terminal.say(terminal.SIMULATED)
    if not track.records:
        terminal.say("No experiment with both sides has ended yet. Load past ones with: pusula import history FILE")
    for record in track.records:
        terminal.say(record.summary)
        rows = (
            [
                each.metric,
                f"{each.right} of {each.decided}",
                " to ".join(map(phrasing.percent, each.interval or ())),
                f"{each.baseline_right} of {each.decided}",
                "" if each.kendall_tau is None else f"{each.kendall_tau:.2f}",
                "" if each.lift_lost is None else phrasing.percent(each.lift_lost),
            ]
            for each in record.predictors
        )
        terminal.table(["offline metric", "right", "95% interval", "always ship", "Kendall's τ", "lift lost"], rows)
    if track.forecasts:
        terminal.say(track.forecasts.summary)
    if track.stages:
        terminal.say(describe_records(track.stages))


def show_plan(plan: Plan) -> None:
    show_basis(plan)
    if plan.extrapolated:
        terminal.say("That lies beyond the stored traffic, so last week's rate of new users is carried forward.")
    terminal.bullets([plan.designs[0].assumes, *(f"{each.summary} {each.assumes}" for each in plan.designs[1:])])
    terminal.say()
    sizes = [size for size in plan.sizes if size.days % 7 == 0 or size in (plan.sizes[0], plan.sizes[-1])]
    rows = ([str(size.days), f"{size.users:,}", phrasing.percent(size.detectable_lift)] for size in sizes)
    terminal.table(["days", "users", f"lift detectable with {plan.power:.0%} power"], rows, left=0)


def show_basis(result: Basis) -> None:
    if result.simulated:
        terminal.say(terminal.SIMULATED)
    terminal.say(result.summary)
    terminal.say(
        f"Based on {result.users:,} users from {phrasing.moment(result.start)} to {phrasing.moment(result.end)}, "
        f"whose {result.metric} was {phrasing.number(result.value)}. {result.counted}"
    )


def _trouble(check: HealthCheck) -> str:
    paste = f" In the file, that is: {check.exclude}" if check.exclude else ""
    return f"{check.status.capitalize()}: {check.explanation} {check.advice}{paste}"


def _show_periods(periods: Sequence[Period], title: str) -> None:
    lines = [
        [
            str(each.first_day),
            each.variant,
            each.model or "",
            *map(phrasing.number, (each.control_value, each.value)),
            phrasing.lift(each.lift),
            phrasing.lift_interval(each.lift_ci),
        ]
        for each in periods
    ]
    if lines:
        terminal.say(title)
        terminal.table(["day", "variant", "model", *_NUMBERS[:4]], lines, left=3)


def _show_preferences(rows: Sequence[Preference]) -> None:
    lines = (
        [
            _metric(row),
            row.variant,
            f"{row.control_credits:,}",
            f"{row.credits:,}",
            phrasing.lift(row.preference),
            phrasing.lift_interval(row.ci),
            phrasing.p_value(row.p_adjusted),
            row.outcome,
        ]
        for row in rows
    )
    terminal.table(
        ["metric", "variant", "control's credits", "its credits", "preference", *_NUMBERS[3:]], lines, left=2
    )
    terminal.bullets([PREFERENCE, *dict.fromkeys(f"{row.metric}: {row.note}." for row in rows if row.note)])


def _metric(row: Row | Preference) -> str:
    return row.metric + (" (guardrail)" if row.role == "guardrail" else "")


def _numbers(row: Row) -> list[str]:
    values = [
        f"{phrasing.percent(v)} of credits" if row.is_preference else phrasing.number(v)
        for v in (row.control_value, row.value)
    ]
    return [
        *values,
        phrasing.lift(row.effect),
        phrasing.lift_interval(row.effect_ci),
        phrasing.p_value(row.p_adjusted),
        "not read" if row.hold in (Hold.INVALID_EXPERIMENT, Hold.FIXED_TEST_RUNNING) else row.outcome,
    ]


def _reasons(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(f"{row.metric}: {row.reason.text}." for row in rows if row.reason))
