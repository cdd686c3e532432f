"""Run every check, and put the causes in order. To add one, write its function and list it in CHECKS."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pusula.agreement.causes import online, rescoring, serving
from pusula.agreement.causes.case import Case
from pusula.agreement.causes.findings import Finding, Lead, Needs
from pusula.stats.multiplicity import holm


@dataclass(frozen=True)
class Check:
    code: str
    run: Callable[[Case], Finding]
    question: str
    next_step: str
    # It voids the offline result, whatever users did, so it goes first and runs on an invalid experiment too.
    voids: bool = False
    # What a chart calls a cause's `before` and `after`, and whether they are online lifts or offline differences.
    leads: tuple[str, str] = ("As measured", "Corrected")
    online: bool = False


@dataclass(frozen=True, kw_only=True)
class Cause:
    """`found` means consistent with the data, not proven."""

    code: str
    status: Literal["found", "clear", "not_checked"]
    evidence: str
    next_step: str
    question: str = ""
    # Above 1 when the correction turns the lead around.
    share_explained: float | None = None
    p_adjusted: float | None = None
    # The lead without and with the correction: a difference offline, a lift online.
    before: Lead | None = None
    after: Lead | None = None


# Among causes with no share of the lead, the more specific come first.
CHECKS = (
    Check(
        "leakage",
        serving.leakage,
        "Was the leader trained on data from the ground truth's period?",
        "Train it again on data that ends before the ground truth starts, and evaluate that run.",
        voids=True,
    ),
    Check(
        "serving_mismatch",
        serving.serving_mismatch,
        "Were the lists served those that were evaluated?",
        "Find what changes the lists (fallbacks, filters, caches). Mend it, or evaluate what is served.",
        voids=True,
    ),
    Check(
        "population_shift",
        rescoring.population_shift,
        "Does the lead survive weighting the ground truth's users like the traffic?",
        "Draw the ground truth from the users who will see the model, or serve it only where it leads.",
        leads=("As measured", "Weighted like the traffic"),
    ),
    Check(
        "popularity_bias",
        rescoring.popularity_bias,
        "Does the lead survive on less popular items?",
        "Score on the long tail as well, or on a ground truth from randomised exposure.",
        leads=("As measured", "Popularity discounted"),
    ),
    Check(
        "cutoff_mismatch",
        rescoring.cutoff_mismatch,
        "Does the lead survive at the depth that users were shown?",
        "Set the offline metric's cut-off to the number of items that the product shows.",
        leads=("As measured", "At the depth shown"),
    ),
    Check(
        "seen_items",
        rescoring.seen_items,
        "Does the lead survive without items that the user had already clicked or saved?",
        "Leave a user's earlier items out of both the lists and the ground truth; pusula split does the latter.",
        leads=("As measured", "Without seen items"),
    ),
    Check(
        "stale_truth",
        serving.stale_truth,
        "Do clicks go to items newer than the ground truth?",
        "Make a newer ground truth (pusula split), and score both models on it.",
    ),
    Check(
        "novelty_effect",
        online.novelty_effect,
        "Does the online effect fade with days since a user's first exposure?",
        "Judge by users' later days, and run long enough for most users to get there.",
        leads=("First days", "Later days"),
        online=True,
    ),
    Check(
        "objective_mismatch",
        online.objective_mismatch,
        "Do clicks, saves and returns point different ways?",
        "Agree on which of them the product is for, and grade the ground truth by that one.",
    ),
    Check(
        "heavy_users",
        online.heavy_users,
        "Does the online result survive without the most active 1% of users?",
        "Look at those users. If they are bots, cap the metric; if not, decide for them apart.",
        leads=("All users", "Without the top 1%"),
        online=True,
    ),
    Check(
        "metric_conflict",
        rescoring.metric_conflict,
        "Do other offline metrics pick the other model?",
        "Choose the offline metric that fits how the list is used; pusula track-record shows how each has done.",
    ),
    Check(
        "unjudged_items",
        serving.unjudged_items,
        "Does the lead survive on judged items only? Are users clicking what the ground truth lacks?",
        "Judge a sample of both models' lists, or build a ground truth from clicks (pusula truth-from-clicks).",
        leads=("As measured", "Judged items only"),
    ),
)


def diagnose(case: Case, *, invalid: bool = False) -> list[Cause]:
    """Found causes first: those that void the offline result, then by share of the lead, then the rest."""
    findings: dict[Check, Finding] = {}
    causes = {}
    for check in CHECKS:
        try:
            if invalid and not check.voids:
                raise Needs("a valid experiment")
            findings[check] = check.run(case)
        except Needs as need:
            causes[check] = Cause(
                code=check.code,
                status="not_checked",
                evidence=f"Needs {need}.",
                next_step=f"Supply {need}, and analyse again.",
                question=check.question,
            )
    p_values = holm([1.0 if finding.p is None else finding.p for finding in findings.values()])
    for (check, finding), p in zip(findings.items(), p_values, strict=True):
        is_found = finding.material and p is not None and p < case.procedure.alpha
        causes[check] = Cause(
            code=check.code,
            status="found" if is_found else "clear",
            evidence=finding.evidence,
            next_step=check.next_step if is_found else "Nothing to do.",
            question=check.question,
            share_explained=finding.share_explained,
            p_adjusted=None if finding.p is None else p,
            before=finding.before,
            after=finding.after,
        )

    def place(check: Check) -> tuple[int, bool, float]:
        cause = causes[check]
        share = cause.share_explained if cause.status == "found" else None
        return ("found", "clear", "not_checked").index(cause.status), not check.voids, -(share or 0)

    return [causes[check] for check in sorted(CHECKS, key=place)]
