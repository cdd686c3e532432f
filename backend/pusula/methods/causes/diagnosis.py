"""Run every check, and put the causes in order. To add one, write its function and list it in CHECKS."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from pusula.methods.causes import drift, online, rescoring, serving
from pusula.methods.causes.case import Case
from pusula.methods.causes.findings import Figure, Finding, Lead, Needs, Unit
from pusula.methods.stats.multiplicity import holm


@dataclass(frozen=True)
class Check:
    code: str
    run: Callable[[Case], Finding]
    question: str
    next_step: str
    # It voids the offline result, whatever users did, so it goes first and runs on an invalid experiment too.
    voids: bool = False
    # It compares the two variants' users, or the lists that each was served.
    needs_groups: bool = False
    # It needs users' response to both models, from a test of either design.
    needs_a_test: bool = False
    # A health check has judged it too, with an error rate of its own, and the two must agree.
    stands_alone: bool = False
    # What its figures are, under their chart.
    caption: str = "The offline lead, before and after the correction."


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
    # The numbers in `evidence`.
    figures: list[Figure] = field(default_factory=list)
    unit: Unit = "difference"
    # Not found, though large enough to matter: the data cannot yet tell it from chance.
    within_chance: bool = False

    @property
    def reading(self) -> str:
        return "unclear" if self.within_chance else self.status


_IN_THE_AB_TEST = "An A/B test of the two will check it."
_LOOK_AGAIN = "It would matter if it were real, but it may be chance. Look again with more data."
# With any of these the ground truth favours the leader, and so the rival's unjudged items are bound to do better.
_FLATTERING = (
    "leakage",
    "serving_mismatch",
    "popularity_bias",
    "cutoff_mismatch",
    "seen_items",
    "stale_truth",
    "metric_conflict",
)

# Among causes with no share of the lead, the more specific come first.
CHECKS = (
    Check(
        "leakage",
        serving.leakage,
        "Was the leader trained on data from the ground truth's period?",
        "Train it again on data that ends before the ground truth starts, and evaluate that run.",
        caption="Days from the start of the ground truth.",
        voids=True,
    ),
    Check(
        "serving_mismatch",
        drift.serving_mismatch,
        "Did the evaluated model serve, and do its served lists keep the lead?",
        "Find what changes the lists (fallbacks, filters, caches). Fix it, or evaluate what is served.",
        caption="What was served, beside what was evaluated.",
        needs_groups=True,
        voids=True,
    ),
    Check(
        "population_shift",
        rescoring.population_shift,
        "Does the lead survive weighting the ground truth's users or queries like the traffic?",
        "Make the ground truth like the traffic (offline.weights: traffic), or serve the model only where it leads.",
        caption="The ground truth, beside the traffic.",
    ),
    Check(
        "popularity_bias",
        rescoring.popularity_bias,
        "Does the lead survive on less popular items?",
        "Score on the long tail as well, or on a ground truth from randomised exposure.",
    ),
    Check(
        "cutoff_mismatch",
        rescoring.cutoff_mismatch,
        "Does the lead survive at the depth that users were shown?",
        "Set the offline metric's cut-off to the number of items that the product shows.",
    ),
    Check(
        "seen_items",
        rescoring.seen_items,
        "Does the lead survive without items that the user had already clicked or saved?",
        "Leave a user's earlier items out of both the lists and the ground truth; pusula split does the latter.",
    ),
    Check(
        "stale_truth",
        serving.stale_truth,
        "Do clicks go to items newer than the ground truth?",
        "Make a newer ground truth (pusula split), and score both models on it.",
        caption="The share of clicks on new items.",
        needs_groups=True,
    ),
    Check(
        "changed_over_time",
        online.changed_over_time,
        "Did the online effect change on some date, for new and older users alike?",
        "Find what changed on that day, such as a build of the model or its data. Fix it, and test again.",
        caption="The online effect, before and after that day.",
        needs_a_test=True,
        stands_alone=True,
    ),
    Check(
        "novelty_effect",
        online.novelty_effect,
        "Does the online effect fade with days since a user's first exposure?",
        "Judge by users' later days, and run long enough for most users to get there.",
        caption="The online lift, early and late.",
        needs_groups=True,
    ),
    Check(
        "objective_mismatch",
        online.objective_mismatch,
        "Do clicks, saves and returns point different ways?",
        "Agree on which of them the product is for. Judge by that one, offline too.",
        caption="The lift in each.",
        needs_groups=True,
    ),
    Check(
        "heavy_users",
        online.heavy_users,
        "Does the online result survive without the most active 1% of users?",
        "Look at those users. If they are bots, exclude them; if not, decide for them apart.",
        caption="The online lift, with and without them.",
        needs_groups=True,
    ),
    Check(
        "position_mix",
        online.position_mix,
        "Is the loss per impression only that users scroll deeper, where fewer click?",
        "Judge a feed by clicks per user or by click_mrr, which do not fall when users scroll further.",
        caption="The online lift, three ways.",
        needs_groups=True,
    ),
    Check(
        "cannibalisation",
        online.cannibalisation,
        "Are the clicks that it gains lost on other surfaces?",
        "Judge it by clicks per user in the whole product, or by saves or revenue.",
        caption="The change in clicks per user.",
        needs_groups=True,
    ),
    Check(
        "metric_conflict",
        rescoring.metric_conflict,
        "Do other offline metrics pick the other model?",
        "Choose the offline metric that fits how the list is used; pusula track-record shows how each has done.",
        caption="The offline lift in each.",
    ),
    Check(
        "unjudged_items",
        serving.unjudged_items,
        "Does the lead survive on judged items only? Are users clicking what the ground truth lacks?",
        "Judge a sample of both models' lists, or build a ground truth from clicks (pusula truth-from-clicks).",
        caption="Judged items, beside unjudged ones.",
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
            if check.needs_groups and not case.has_groups:
                raise Needs("an A/B test")
            findings[check] = check.run(case)
        except Needs as need:
            causes[check] = Cause(
                code=check.code,
                status="not_checked",
                evidence=f"Needs {need}.",
                next_step=_IN_THE_AB_TEST
                if check.needs_groups and not case.has_groups
                else f"Supply {need}, and analyse again.",
                question=check.question,
            )
    family = {check: 1.0 if each.p is None else each.p for check, each in findings.items() if not check.stands_alone}
    p_values = dict(zip(family, holm(list(family.values())), strict=True))
    for check, finding in findings.items():
        p = p_values.get(check, finding.p)
        is_found = finding.material and p is not None and (check.stands_alone or p < case.procedure.alpha)
        within_chance = bool(finding.material and not is_found)
        causes[check] = Cause(
            code=check.code,
            status="found" if is_found else "clear",
            evidence=finding.evidence,
            next_step=check.next_step if is_found else _LOOK_AGAIN if within_chance else "Nothing to do.",
            question=check.question,
            share_explained=finding.share_explained,
            p_adjusted=None if finding.p is None else p,
            before=finding.before,
            after=finding.after,
            figures=list(finding.figures),
            unit=finding.unit,
            within_chance=within_chance,
        )
    unjudged = next(check for check in CHECKS if check.code == "unjudged_items")
    causes[unjudged] = _unless_explained(causes[unjudged], causes.values())

    def place(check: Check) -> tuple[int, bool, float]:
        cause = causes[check]
        share = cause.share_explained if cause.status == "found" and not check.voids else None
        return ("found", "clear", "not_checked").index(cause.status), not check.voids, -(share or 0)

    return [causes[check] for check in sorted(CHECKS, key=place)]


def _unless_explained(unjudged: Cause, causes: Iterable[Cause]) -> Cause:
    """`unjudged_items` adds something only if no other cause accounts for it, or if it removes more of the lead."""
    others = [cause for cause in causes if cause.status == "found" and cause.code in _FLATTERING]
    shares = [cause.share_explained or 0 for cause in others]
    if unjudged.status != "found" or not others or (unjudged.share_explained or 0) > max(shares):
        return unjudged
    follows = f"This follows from {others[0].code.replace('_', ' ')}, so it is not a cause of its own."
    return replace(
        unjudged, status="clear", evidence=f"{unjudged.evidence} {follows}", next_step="Deal with that cause first."
    )
