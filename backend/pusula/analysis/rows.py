"""Each variant against the control, corrected within its family."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from pusula.agreement.sides import FEWEST_NONZERO, Evidence, OnlineEvidence, decide
from pusula.analysis.result import Row
from pusula.experiments.spec import ExperimentSpec, Role
from pusula.stats.moments import total
from pusula.stats.multiplicity import Correction, adjusted, benjamini_hochberg, holm
from pusula.stats.procedure import Procedure

K = TypeVar("K")


def family_rows(
    family: Mapping[K, Evidence], variants: Sequence[str], correction: Correction, role: Role = "primary"
) -> dict[K, list[Row]]:
    """One correction over every member of the family and every variant."""
    control, *treatments = variants
    sides = {(key, v): evidence.compare(v, control) for key, evidence in family.items() for v in treatments}
    rows: dict[K, list[Row]] = {key: [] for key in family}
    for (key, variant), side in adjusted(sides, correction).items():
        rules = family[key].rules
        rows[key].append(Row(**vars(decide(side, rules, len(sides))), metric=rules.metric, variant=variant, role=role))
    return rows


def metric_rows(evidence: Evidence, variants: Sequence[str], role: Role = "primary") -> list[Row]:
    return family_rows({None: evidence}, variants, holm, role)[None]


def online_rows(
    evidence: Mapping[str, OnlineEvidence], roles: Mapping[str, Role], variants: Sequence[str]
) -> list[Row]:
    secondary = {name: evidence[name] for name, role in roles.items() if role == "secondary"}
    rows = family_rows(secondary, variants, benjamini_hochberg, "secondary")
    return [
        row for name, role in roles.items() for row in rows.get(name) or metric_rows(evidence[name], variants, role)
    ]


def harmed_guardrails(
    evidence: Mapping[str, OnlineEvidence], spec: ExperimentSpec, *, running: bool
) -> dict[str, list[str]]:
    """The variants that are significantly worse on each guardrail.

    Guardrails are watched every day, so while an experiment runs their test is sequential whatever its own is.
    One arm with enough non-zero users is enough here: a variant that breaks saving has no saves at all.
    """
    harmed: dict[str, list[str]] = {}
    for name in dict.fromkeys(spec.online.guardrails):
        guardrail = evidence[name]
        if running:
            guardrail = guardrail.tested_by(Procedure(spec.alpha, spec.sequential_users))
        for row in metric_rows(guardrail, spec.names):
            nonzero = max(total(guardrail.arms[variant]).nonzero for variant in (spec.names[0], row.variant))
            is_significant = row.p_adjusted is not None and row.p_adjusted < spec.alpha
            if is_significant and guardrail.rules.direction * (row.diff or 0) < 0 and nonzero >= FEWEST_NONZERO:
                harmed.setdefault(name, []).append(row.variant)
    return harmed
