"""An analysis in one screen: the answer, the table, and what needs attention."""

from collections.abc import Iterator

from pusula import phrasing
from pusula.actions.analysis.answer import readings
from pusula.actions.analysis.causes.registry import cause_name
from pusula.actions.analysis.headline import Headline
from pusula.actions.analysis.result import Analysis
from pusula.actions.track_record.forecasts import Expectations
from pusula.methods.definition import units
from pusula.methods.track_record.stages import Stages
from pusula.methods.verdicts.verdict import Advice
from pusula.methods.verdicts.wording import kind_of
from pusula_jobs.cli import terminal
from pusula_jobs.cli.text import by_query, results


def show_answer(analysis: Analysis, stages: Stages | str | None, expected: Expectations) -> None:
    verdict = analysis.verdict
    labels = analysis.provenance.spec.labels
    terminal.say_if_simulated(analysis.simulated)
    terminal.say(f"{analysis.experiment}, as of {phrasing.moment(analysis.as_of)}: {kind_of(verdict).label.lower()}")
    terminal.say(f"{verdict.recommendation} {readings.answer(analysis)}")
    if verdict.advice is not Advice.CHECK and analysis.offline and (background := readings.background(verdict)):
        terminal.say(background)
    if analysis.next_step:
        terminal.say(analysis.next_step)
    if stages:
        terminal.say(stages if isinstance(stages, str) else stages.describe(labels[stages.variant]))
    for each in expected.shrunk:
        terminal.say(f"{labels[each.variant or '']}: {each.summary}")
    terminal.say()


def show_brief(analysis: Analysis) -> None:
    """The metrics that decide, and all that a reader should not miss."""
    spec = analysis.provenance.spec
    users = ", ".join(f"{arm.users:,} in {name}" for name, arm in analysis.variants.items())
    title = f'Against "{spec.names[0]}", with {1 - spec.alpha:.0%} intervals ({analysis.test} test). Users: {users}.'
    if spec.has_units:
        dealt = ", ".join(f"{arm.units:,} in {name}" for name, arm in analysis.variants.items())
        title += f" {units.plural(spec.unit).capitalize()}: {dealt}."
    deciding = [row for row in analysis.online if row.role != "secondary"]
    results.show_rows(title, [*analysis.offline, *deciding])
    if analysis.preference:
        terminal.say("Interleaving:" if analysis.offline or deciding else title)
        results.show_preferences(analysis.preference)
    if adjusted := readings.cuped_note(deciding):
        terminal.say(adjusted)
        terminal.say()
    show_alternatives(analysis)
    by_query.show_summary(analysis)
    if findings := [*attention(analysis), *results.reasons([*analysis.offline, *deciding])]:
        terminal.say("Needs attention:")
        terminal.bullets(findings)
        terminal.say()
    unchecked = sum(cause.status == "not_checked" for cause in analysis.causes)
    causes = f" {unchecked} of {len(analysis.causes)} causes were not checked." if unchecked else ""
    terminal.say(f"Health: {readings.health_finding(analysis)}{causes} For the rest, add --details.")


def show_alternatives(analysis: Analysis) -> None:
    """The other readings, where the result rests on an open question."""
    results.show_rows("With the likely bots counted:", analysis.health.with_bots)
    results.show_rows("Without the outlier users:", analysis.health.without_outliers)
    if analysis.by_surface:
        terminal.say(f"{analysis.provenance.spec.online.metric} on each surface:")
        lines = ([row.surface, row.variant, *results.numbers(row)] for row in analysis.by_surface)
        terminal.table(["surface", "variant", *results.NUMBERS], lines, left=2)


def attention(analysis: Analysis) -> Iterator[str]:
    """What the answer has not already said."""
    verdict = analysis.verdict
    labels = analysis.provenance.spec.labels
    for check in analysis.health.checks:
        if check.advice and check.explanation not in verdict.reason:
            yield results.trouble(check, analysis.experiment)
        elif check.advice and (step := results.next_step(check, analysis.experiment)):
            yield f"{check.title}.{step}"
    for guardrail in verdict.guardrails:
        sentence = guardrail.describe(labels[guardrail.variant])
        if guardrail.status != "within_margin" and sentence not in verdict.reason:
            yield sentence
    for cause in analysis.causes:
        if cause.status == "found":
            yield f"Likely cause: {cause_name(cause.code).lower()}. {readings.untold(cause, verdict)}"
    if differing := [each.attribute for each in analysis.segments if any(test.differs for test in each.tests)]:
        yield f"The effect differs by {phrasing.listing(differing)}."
    yield from analysis.notes


def show_headline(headline: Headline) -> None:
    terminal.say_if_simulated(headline.simulated)
    users = ", ".join(f"{arm.users:,} in {name}" for name, arm in headline.variants.items())
    terminal.say(f"{headline.experiment}, as of {phrasing.moment(headline.as_of)}. Users: {users}.")
    if headline.preference:
        terminal.say(headline.counted.summary)
        results.show_preferences([*headline.preference, *headline.other_preferences])
    else:
        results.show_rows(headline.counted.summary, headline.online)
    terminal.bullets(results.trouble(check, headline.experiment) for check in headline.health.checks if check.advice)
    terminal.bullets(filter(None, [readings.cuped_note(headline.online)]))
    terminal.bullets([*results.reasons(headline.online), *headline.notes])
