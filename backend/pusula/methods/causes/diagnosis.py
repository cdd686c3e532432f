"""Decide which findings count as causes, and put them in order."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pusula.methods.causes.findings import CauseFinding, Figure, Lead, Unit
from pusula.methods.stats.multiplicity import holm

OnlineOutcome = Literal["win", "loss"]

_MAY_BE_CHANCE = "It would matter if it were real, but it may be chance. It takes more data to tell."
_STATUSES = ("found", "clear", "not_checked")


@dataclass(frozen=True, kw_only=True)
class CauseDefinition:
    """A cause's words, and what follows when it is found."""

    code: str
    name: str
    # Orders causes that are otherwise equal. The more specific have the lower numbers.
    place: int
    # The glossary shows these two.
    question: str
    next_step: str
    # What its figures are, under their chart.
    caption: str = "The offline lead, before and after the correction."
    # The online results on which there is no advice to ship or keep while it is found.
    doubts: tuple[OnlineOutcome, ...] = ()
    # It voids the offline result, whatever users did, so it goes first and runs on an invalid experiment too.
    voids: bool = False
    # The offline lift says nothing of what an honest one predicts, so the track record leaves it out.
    spoils_the_record: bool = False
    # A health check has judged it too, with an error rate of its own, and the two must agree.
    stands_alone: bool = False
    # It makes the ground truth favour the leader.
    flatters_the_leader: bool = False
    # Any cause that flatters the leader makes this one appear too.
    follows_from_flattery: bool = False


@dataclass(frozen=True, kw_only=True)
class Cause:
    """`found` means consistent with the data, not proven."""

    code: str
    status: Literal["found", "clear", "not_checked"]
    evidence: str
    next_step: str
    question: str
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


@dataclass(frozen=True)
class Obstacle:
    """Why a check did not run."""

    need: str
    remedy: str | None = None


def diagnose(results: Mapping[CauseDefinition, CauseFinding | Obstacle], alpha: float) -> list[Cause]:
    """Found causes first: those that void the offline result, then by share of the lead, then the rest."""
    family = {
        definition: 1.0 if result.p is None else result.p
        for definition, result in results.items()
        if isinstance(result, CauseFinding) and not definition.stands_alone
    }
    p_values = dict(zip(family, holm(list(family.values())), strict=True))
    causes = {}
    for definition, result in results.items():
        if isinstance(result, Obstacle):
            causes[definition] = _not_checked(definition, result)
        else:
            causes[definition] = _checked(definition, result, p_values.get(definition, result.p), alpha)
    flattering = {each: cause for each, cause in causes.items() if each.flatters_the_leader and cause.status == "found"}
    for definition in causes:
        if definition.follows_from_flattery:
            causes[definition] = _unless_explained(causes[definition], flattering)

    def precedence(definition: CauseDefinition) -> tuple[int, bool, float, int]:
        cause = causes[definition]
        share = cause.share_explained if cause.status == "found" and not definition.voids else None
        return _STATUSES.index(cause.status), not definition.voids, -(share or 0), definition.place

    return [causes[definition] for definition in sorted(causes, key=precedence)]


def _not_checked(definition: CauseDefinition, obstacle: Obstacle) -> Cause:
    return Cause(
        code=definition.code,
        status="not_checked",
        evidence=f"Needs {obstacle.need}.",
        next_step=obstacle.remedy or f"Supply {obstacle.need}, and analyse again.",
        question=definition.question,
    )


def _checked(definition: CauseDefinition, finding: CauseFinding, p: float | None, alpha: float) -> Cause:
    is_found = finding.material and p is not None and (definition.stands_alone or p < alpha)
    within_chance = bool(finding.material and not is_found)
    otherwise = _MAY_BE_CHANCE if within_chance else "Nothing to do."
    return Cause(
        code=definition.code,
        status="found" if is_found else "clear",
        evidence=finding.evidence,
        next_step=definition.next_step if is_found else otherwise,
        question=definition.question,
        share_explained=finding.share_explained,
        p_adjusted=None if finding.p is None else p,
        before=finding.before,
        after=finding.after,
        figures=list(finding.figures),
        unit=finding.unit,
        within_chance=within_chance,
    )


def _unless_explained(cause: Cause, flattering: Mapping[CauseDefinition, Cause]) -> Cause:
    """Keep a cause only if no other accounts for it, or if it removes more of the lead than they do."""
    shares = [each.share_explained or 0 for each in flattering.values()]
    if cause.status != "found" or not flattering or (cause.share_explained or 0) > max(shares):
        return cause
    follows = f"This follows from {next(iter(flattering)).name.lower()}, so it is not a cause of its own."
    return replace(
        cause, status="clear", evidence=f"{cause.evidence} {follows}", next_step="Deal with that cause first."
    )
