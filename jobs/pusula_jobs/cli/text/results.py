"""Tables of metrics and of preferences."""

from collections.abc import Sequence

from pusula import phrasing
from pusula.actions.analysis.result import HealthCheck, Preference, Row
from pusula.methods.verdicts.sides import Hold
from pusula.methods.verdicts.wording import PREFERENCE
from pusula_jobs.cli import terminal

NUMBERS = ["control", "value", "lift", "interval", "p (adjusted)", "reading"]


def show_rows(title: str, rows: Sequence[Row]) -> None:
    if rows:
        terminal.say(title)
        terminal.table(["metric", "variant", *NUMBERS], ([metric(r), r.variant, *numbers(r)] for r in rows), left=2)


def show_preferences(rows: Sequence[Preference]) -> None:
    lines = (
        [
            metric(row),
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
    terminal.table(["metric", "variant", "control's credits", "its credits", "preference", *NUMBERS[3:]], lines, left=2)
    terminal.bullets([PREFERENCE, *dict.fromkeys(f"{row.metric}: {row.note}." for row in rows if row.note)])


def metric(row: Row | Preference) -> str:
    return row.metric + (" (guardrail)" if row.role == "guardrail" else "")


def numbers(row: Row) -> list[str]:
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


def reasons(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(f"{row.metric}: {row.reason.text}." for row in rows if row.reason))


def trouble(check: HealthCheck, key: str) -> str:
    return f"{check.status.capitalize()}: {check.explanation} {check.advice}{next_step(check, key)}"


def next_step(check: HealthCheck, key: str) -> str:
    """What to type, if anything."""
    paste = f" To amend the file, add: {check.exclude}" if check.exclude else ""
    accept = f" To accept it, run: pusula experiment accept {key} --reason TEXT" if check.awaits_acceptance else ""
    return paste + accept
