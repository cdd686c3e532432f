"""Offline results, written for the terminal."""

import sys
from collections.abc import Mapping

import typer

from pusula import phrasing
from pusula.methods.offline import formats, wording
from pusula.methods.offline.audit import Audit
from pusula.methods.offline.evaluation import Evaluation
from pusula.methods.offline.gate import Gate
from pusula.methods.offline.results import Summary
from pusula.methods.offline.wording import decimal
from pusula.methods.ranking.explain import Explanation
from pusula_jobs.cli import terminal

_MISSED_SHOWN = 10


def show_evaluation(evaluation: Evaluation, *, per_query: bool) -> None:
    if per_query:
        rows = ([run, query, *map(decimal, values)] for run, query, *values in formats.per_query_rows(evaluation))
        terminal.table(evaluation.per_query.column_names, rows, left=2)
    show_summary(evaluation)


def show_summary(summary: Summary) -> None:
    leading = (wording.unsettled_note(summary.comparisons), wording.sampled_note(summary.comparisons))
    for note in filter(None, leading):
        terminal.say(note)
        terminal.say()
    terminal.table(*wording.summary_table(summary), left=2)
    terminal.table(
        ["run", "queries", "missing", "none relevant", "only in run", "unjudged items", "tied lists"],
        (
            [
                name,
                *(f"{n:,}" for n in (r.queries, r.missing, r.without_relevant, r.ignored)),
                f"{r.unjudged:,} of {r.listed:,}",
                f"{r.tied:,}",
            ]
            for name, r in summary.runs.items()
        ),
    )
    terminal.say(wording.method(summary))
    terminal.bullets(finding.message for finding in summary.findings)
    terminal.bullets(note for note in summary.notes if note not in leading)


def show_explanations(explanations: Mapping[str, Explanation]) -> None:
    for name, walk in explanations.items():
        terminal.say(f'{name}, query "{walk.query}", with {phrasing.count(walk.relevant, "relevant item")}')
        if walk.steps:
            terminal.say("Under each metric is what that rank adds to its sum.")
            terminal.table(
                [
                    "rank",
                    "item",
                    "grade",
                    "hit",
                    "precision",
                    "discount",
                    "gain",
                    *(w.metric for w in walk.workings),
                ],
                (
                    [f"{step.rank}{' (tie)' if step.tied else ''}", step.item]
                    + ["unjudged" if step.grade is None else f"{step.grade:g}", "yes" if step.hit else ""]
                    + [decimal(step.precision), decimal(step.discount), f"{step.gain:g}"]
                    + [decimal(term) if term else "" for term in step.terms.values()]
                    for step in walk.steps
                ),
                left=2,
            )
        else:
            terminal.say("This run has no list for the query, so it scores 0.")
        terminal.bullets(
            f"{w.metric} = {w.total:.6g} / {w.divisor:.6g} = {decimal(w.value)}. {w.definition}"
            if w.divisor
            else f"{w.metric} = 0, as there is nothing to divide by. {w.definition}"
            for w in walk.workings
        )
        if walk.missed:
            terminal.say(f"Relevant, and not above: {phrasing.some(walk.missed, _MISSED_SHOWN)}.")
        terminal.say()


def show_audit(audit: Audit) -> None:
    for agreement in audit.agreements:
        tau = (
            "" if agreement.kendall_tau is None else f" Kendall's τ between the orders is {agreement.kendall_tau:.2f}."
        )
        terminal.say(agreement.message + tau)
        terminal.say()
    terminal.say("Leakage")
    checks = sorted(audit.leakage, key=lambda check: ("found", "clear", "not_checked").index(check.status))
    terminal.bullets(
        f"{check.status.replace('_', ' ').capitalize()}, {check.code.replace('_', ' ')}"
        f"{f' ({check.run})' if check.run else ''}: {check.message}"
        for check in checks
    )
    terminal.say()
    terminal.say("Ground truth")
    facts = [f"{phrasing.percent(share)} of {run}'s top 10 is judged." for run, share in audit.judged_share.items()]
    facts.append(
        f"The most popular tenth of the items holds {phrasing.percent(audit.popular_share)} of the relevant "
        f"judgments (Gini {phrasing.number(audit.gini, 2)})."
    )
    if audit.age_days is None:
        facts.append("It has no timestamps, so its age is unknown.")
    else:
        facts.append(
            f"It runs from {phrasing.moment(audit.first)} to {phrasing.moment(audit.last)}, "
            f"{audit.age_days:,.0f} days ago."
        )
    terminal.bullets([*facts, *audit.notes])


def pass_or_fail(gate: Gate) -> None:
    """It writes to standard error, so the result stays fit for a program."""
    terminal.warn(*gate.warnings)
    for sentence in gate.failures:
        print(f"Failed: {terminal.plain(sentence)}", file=sys.stderr)
    if gate.status:
        raise typer.Exit(gate.status)
