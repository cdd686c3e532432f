"""Each variant against the control, corrected within its family."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from pusula.actions.analysis.result import Arm, Preference, Row
from pusula.data.engine.users.cohort import Enrolment
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.definition.looks import TestInForce
from pusula.methods.definition.spec import ExperimentSpec, Role
from pusula.methods.stats.moments import DENOMINATOR, total
from pusula.methods.stats.multiplicity import Adjustment, adjusted, benjamini_hochberg, holm
from pusula.methods.verdicts.guardrails import Guardrail, judge_guardrail
from pusula.methods.verdicts.sides import Evidence, Hold, OnlineEvidence, decide

K = TypeVar("K")


def family_rows(
    family: Mapping[K, Evidence], variants: Sequence[str], correction: Adjustment, role: Role = "primary"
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


def online_rows(evidence: Mapping[str, OnlineEvidence], experiment: Experiment) -> list[Row]:
    roles = experiment.watching(evidence).roles
    variants = experiment.spec.names
    secondary = {name: evidence[name] for name, role in roles.items() if role == "secondary"}
    rows = family_rows(secondary, variants, benjamini_hochberg, "secondary")
    return [
        row for name, role in roles.items() for row in rows.get(name) or metric_rows(evidence[name], variants, role)
    ]


def preferences(
    rows: Sequence[Row], evidence: Mapping[str, OnlineEvidence]
) -> tuple[list[Preference], list[Preference]]:
    """Those of the `rows` that come from interleaving: the primary metric's, and the others'."""
    found = []
    for row in (row for row in rows if row.is_preference):
        users = total(evidence[row.metric].arms[row.variant])
        credits = users.users * float(users.mean[DENOMINATOR])
        found.append(
            Preference(
                variant=row.variant,
                metric=row.metric,
                role=row.role,
                credited=evidence[row.metric].rules.credited or "",
                users=row.observations,
                control_credits=round(credits * (row.control_value or 0)),
                credits=round(credits * (row.value or 0)),
                preference=row.diff,
                ci=row.diff_ci,
                p=row.p,
                p_adjusted=row.p_adjusted,
                outcome=row.outcome,
                note=row.hold.text if row.hold in (Hold.INVALID_EXPERIMENT, Hold.FIXED_TEST_RUNNING) else row.doubt,
            )
        )
    return [each for each in found if each.role == "primary"], [each for each in found if each.role != "primary"]


def arms(spec: ExperimentSpec, enrolment: Enrolment) -> dict[str, Arm]:
    dealt = spec.test_design.users_seeing({name: enrolment.users(name) for name in spec.names})
    users = dealt if enrolment.people is None else enrolment.people
    return {
        variant.name: Arm(
            users=users[variant.name], model=variant.model, units=dealt[variant.name] if spec.has_units else None
        )
        for variant in spec.variants
    }


def guardrails(
    evidence: Mapping[str, OnlineEvidence], experiment: Experiment, test: TestInForce, *, trusted: bool
) -> list[Guardrail]:
    return [
        each
        for name, margin in experiment.watching(evidence).guardrails.items()
        for each in judge_guardrail(evidence[name].tested_by(test.for_guardrails), margin, trusted=trusted)
    ]
