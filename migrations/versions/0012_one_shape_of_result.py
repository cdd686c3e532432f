"""Stored results get the fields that later results have, so that the source reads one shape.

A result whose events have expired is never computed again, so it gets its advice here. The rules are a copy of
those at this revision. They import nothing from Pusula, since its source will change.
"""

import math
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

Document = dict[str, Any]
# The advice's code, the recommendation and its reason.
Answer = tuple[str, str, str]

_ANALYSES = sa.table(
    "analyses",
    sa.column("id", sa.BigInteger),
    sa.column("result", sa.JSON),
    sa.column("verdict", sa.JSON),
    sa.column("observation", sa.JSON(none_as_null=True)),
    sa.column("provenance", sa.JSON),
)
_SUMMARIES = sa.table("summaries", sa.column("kind", sa.Text), sa.column("name", sa.Text), sa.column("result", sa.JSON))

_FIRST_RULES = "Pusula 0.1.0 computed this. A metric with no surface of its own counts every surface."
_BOTS_ADVICE = "Look at the users that the health page lists. If they are bots, amend the experiment to exclude them."
_NOT_CHECKED = (
    "This leaderboard was computed before comparisons were checked for unjudged items. "
    "No run is named the winner until the worker has computed it again."
)
_DOUBTS_ON_A_WIN = ("novelty_effect", "objective_mismatch", "heavy_users", "cannibalisation")
_DOUBTS_ON_A_LOSS = ("position_mix", "heavy_users", "novelty_effect")
_CANDIDATES_RULES = 2
_TO_BE_COMPARED = "The worker will compare these runs again, by the rules of this version."


def upgrade() -> None:
    connection = op.get_bind()
    # One at a time, since a result can be large.
    for number in connection.scalars(sa.select(_ANALYSES.c.id)).all():
        is_it = _ANALYSES.c.id == number
        result = connection.execute(sa.select(_ANALYSES.c.result).where(is_it)).scalar_one()
        if not result["verdict"].get("advice"):
            _complete_analysis(result)
            parts = {name: result[name] for name in ("verdict", "observation", "provenance")}
            connection.execute(_ANALYSES.update().where(is_it).values(result=result, **parts))

    kinds = _SUMMARIES.c.kind.in_(["leaderboard", "candidates"])
    for kind, name, result in connection.execute(sa.select(_SUMMARIES).where(kinds)).all():
        is_it = sa.and_(_SUMMARIES.c.kind == kind, _SUMMARIES.c.name == name)
        if kind == "candidates" and result.get("rules") != _CANDIDATES_RULES:
            # Its advice may be wrong, and the worker makes it again from the stored runs.
            connection.execute(_SUMMARIES.update().where(is_it).values(result={"found": _TO_BE_COMPARED}))
        elif kind == "leaderboard" and result["evaluation"]:
            _complete_evaluation(result["evaluation"])
            connection.execute(_SUMMARIES.update().where(is_it).values(result=result))


def downgrade() -> None:
    """The earlier revision reads the completed results as they are."""


def _complete_evaluation(evaluation: Document) -> None:
    conventions = evaluation["conventions"]
    if conventions.get("corrected_for") is None:
        conventions["corrected_for"] = len(evaluation["runs"]) - 1
    unchecked = [each for each in evaluation["comparisons"] if each.get("outcome") is None]
    for comparison in unchecked:
        p = comparison["p_adjusted"]
        comparison["outcome"] = "unsettled" if p is not None and p < conventions["alpha"] else "unclear"
    if unchecked:
        evaluation["notes"].append(_NOT_CHECKED)


def _complete_analysis(result: Document) -> None:
    verdict = result["verdict"]
    verdict.setdefault("guardrails", [])
    verdict.setdefault("has_started", True)
    result.setdefault("counted", {"summary": _FIRST_RULES})
    result["provenance"].setdefault("expired_days", 0)
    if result["observation"] and "errors" not in result["observation"]:
        result["observation"]["errors"] = _errors(result["grid"])
    for check in result["health"]["checks"]:
        # Reports carry advice, and must name no user. The check's `exclude` still has the ids.
        if check["code"] == "likely_bots" and "user_id" in (check.get("advice") or ""):
            check["advice"] = _BOTS_ADVICE
    if _has_ended(result):
        verdict["summary"] = verdict["summary"].replace(" so far;", ";")
    verdict["advice"], verdict["recommendation"], verdict["reason"] = _answer(result)


def _errors(grid: Document | None) -> dict[str, float]:
    """The standard error of ln(1 + lift) for each online metric."""
    errors = {}
    for name, side in (grid["online"] if grid else {}).items():
        if side["lift"] is not None and side["lift"] > -1 and side["lift_se"] and math.isfinite(side["lift_se"]):
            errors[name] = side["lift_se"] / (1 + side["lift"])
    return errors


def _has_ended(result: Document) -> bool:
    provenance = result["provenance"]
    if any(dataset["kind"] == "outcomes" for dataset in provenance["datasets"]):
        return True
    end = provenance["end"]
    return end is not None and datetime.fromisoformat(end) <= datetime.fromisoformat(result["as_of"])


def _answer(result: Document) -> Answer:
    verdict = result["verdict"]
    summary = verdict["summary"]
    checks = result["health"]["checks"]
    alarms = [check for check in checks if check["status"] == "alarm"]
    questions = alarms or [check for check in checks if check.get("withholds_advice")]
    if not verdict["has_started"]:
        return "wait", "Wait for the test to start.", summary
    if questions:
        recommendation = "Do not act on this experiment." if alarms else "Do not decide until this is settled."
        return "check", recommendation, f"{questions[0]['explanation']} {questions[0].get('advice') or ''}".strip()
    if not any(arm["users"] for arm in result["variants"].values()):
        reason = "No user has entered it, so there is nothing to decide on."
        return (
            ("check", "Check that its events arrive.", reason)
            if _has_ended(result)
            else ("wait", "Wait for users.", reason)
        )
    if verdict["harmed_guardrails"] and not verdict["guardrails"]:
        # Nothing says which variant did the harm.
        return _harm(verdict)
    is_open = verdict["state"] == "inconclusive" and verdict["pairs"][0]["online"]["outcome"] == "unclear"
    if is_open and not verdict["harmed_guardrails"] and not _has_ended(result):
        return "wait", "Keep the test running.", summary
    if result["provenance"]["spec"].get("design") == "interleaving":
        return _after_interleaving(result)
    return _after_an_ab_test(result)


def _after_interleaving(result: Document) -> Answer:
    verdict = result["verdict"]
    labels = _labels(result)
    if all(pair["online"]["hold"] == "too_little_data" for pair in verdict["pairs"]):
        return "check", "Look at the health checks, or test with more users.", verdict["summary"]
    if winners := [labels[row["variant"]] for row in result["preference"] if row["outcome"] == "better"]:
        return "wait", f"Confirm {', '.join(winners)} with an A/B test before you ship.", verdict["summary"]
    return _keep(result)


def _after_an_ab_test(result: Document) -> Answer:
    verdict = result["verdict"]
    labels = _labels(result)
    rows = [row for row in result["online"] if row["role"] == "primary"]
    harmful = {each["variant"] for each in verdict["guardrails"] if each["status"] == "harmed"}
    winners = [row for row in rows if row["outcome"] == "better"]
    if safe := [row for row in winners if row["variant"] not in harmful]:
        best = max(safe, key=lambda row: abs(row["diff"] or 0))["variant"]
        pair = verdict["pairs"][0]
        is_deciding = {pair["variant"], pair["against"]} == {next(iter(labels)), best}
        if is_deciding and (doubt := _doubt(result, _DOUBTS_ON_A_WIN)):
            return "check", f"{labels[best]} won, but check it before you ship it.", doubt
        return "ship", f"Ship {labels[best]}.", verdict["summary"]
    if harmful and (winners or len(rows) == 1):
        return _harm(verdict)
    if len(rows) == 1 and rows[0]["outcome"] == "worse" and (doubt := _doubt(result, _DOUBTS_ON_A_LOSS)):
        return "check", f"{labels[rows[0]['variant']]} lost, but check it before you drop it.", doubt
    is_open = any(row["outcome"] == "unclear" and row["variant"] not in harmful for row in rows)
    if len(rows) > 1 and is_open and not _has_ended(result):
        return "wait", "Keep the test running.", verdict["summary"]
    return _keep(result)


def _keep(result: Document) -> Answer:
    control, *_ = _labels(result).values()
    return "keep", f"Keep {control}.", result["verdict"]["summary"]


def _harm(verdict: Document) -> Answer:
    harmed = ", ".join(verdict["harmed_guardrails"])
    return "keep", f"Do not ship before the harm to {harmed} is understood.", verdict["summary"]


def _doubt(result: Document, codes: tuple[str, ...]) -> str | None:
    found = (cause for cause in result["causes"] if cause["status"] == "found" and cause["code"] in codes)
    return next((f"{cause['evidence']} {cause['next_step']}" for cause in found), None)


def _labels(result: Document) -> dict[str, str]:
    """What sentences call each variant. The control is first."""
    variants = result["provenance"]["spec"]["variants"]
    labels = {variant["name"]: variant.get("model") or variant["name"] for variant in variants}
    return labels if len(set(labels.values())) == len(labels) else {name: name for name in labels}
