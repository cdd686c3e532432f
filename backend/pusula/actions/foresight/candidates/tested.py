"""What users have already said about a candidate, and how that changes the advice."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import sqlalchemy as sa

from pusula.actions.analysis.inputs.offline_sources import find_sources
from pusula.actions.analysis.result import Analysis
from pusula.actions.analysis.stored import find_analysis
from pusula.actions.foresight.candidates.production import model_of, shares_a_surface
from pusula.actions.foresight.candidates.result import Assessment, Choices, EarlierTest, Finding
from pusula.data.store import experiments, results
from pusula.data.store.datasets import Dataset, split_reference
from pusula.methods.definition.lifecycle import Experiment
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.sides import Outcome

_ADVICE: dict[Finding, str] = {
    "running": "Wait for that result.",
    "lost": "Do not test it again unless it changes.",
    "turned_down": "Do not test it again unless it changes.",
    "replaced": "Do not test it again unless it changes.",
    "won": "It needs a decision, and no further test.",
    "unclear": "Only a larger test could say more.",
}


def with_earlier_tests(connection: sa.Connection, choices: Choices, spec: ExperimentSpec, now: datetime) -> Choices:
    """Give each candidate its latest valid test on these surfaces. `spec` is the test that is being considered."""
    runs = find_sources(connection, spec).results
    others = [
        each
        for each in experiments.every(connection)
        if each.spec.key != spec.key and each.has_started(now) and shares_a_surface(connection, each, choices.surfaces)
    ]
    others.sort(key=lambda each: each.spec.start or each.history[0].at, reverse=True)
    variants = {spec.labels[each.name]: each for each in spec.variants}
    production = model_of(spec.variants[0])
    candidates = []
    for each in choices.candidates:
        variant = variants[each.model]
        tests = _tests(connection, others, model_of(variant), production, runs.get(variant.name), now)
        candidates.append(_advised(each, next(tests, None)))
    return replace(choices, candidates=sorted(candidates, key=lambda each: each.design is None))


def tests_state(connection: sa.Connection, models: set[str], now: datetime) -> list[object]:
    """Changes when a test of these models starts, ends, is decided or gets another verdict."""
    verdicts = results.current_verdicts(connection)
    state: list[object] = []
    for each in experiments.every(connection):
        if each.has_started(now) and models & set(map(model_of, each.spec.variants)):
            verdict = verdicts[each.spec.key][0] if each.spec.key in verdicts else {}
            outcomes = [pair["online"]["outcome"] for pair in verdict.get("pairs", ())]
            harmed = verdict.get("harmed_guardrails")
            state.append((each.spec.key, each.status(now), len(each.history), verdict.get("state"), outcomes, harmed))
    return state


def _tests(
    connection: sa.Connection, others: list[Experiment], model: str, production: str, run: Dataset | None, now: datetime
) -> Iterator[EarlierTest]:
    for experiment in others:
        names = {model_of(variant): variant.name for variant in reversed(experiment.spec.variants)}
        if model not in names:
            continue
        analysis = find_analysis(connection, experiment.spec.key)
        if finding := _finding(experiment, analysis, names[model], names.get(production), now):
            yield EarlierTest(
                experiment=experiment.spec.key,
                design=experiment.spec.design,
                finding=finding,
                against=production if finding == "replaced" else model_of(experiment.spec.variants[0]),
                is_of_another_build=run is not None and _is_rebuilt(run, experiment, analysis),
            )


def _finding(
    experiment: Experiment, analysis: Analysis | None, own: str, production: str | None, now: datetime
) -> Finding | None:
    """How a variant did. A loss counts against any control, and another result only against the production model."""
    control = experiment.spec.names[0]
    decision = experiment.decision
    is_valid = analysis is not None and analysis.verdict.state is not State.INVALID
    outcomes = analysis.outcomes if analysis and is_valid else {}
    if own == control:
        has_lost = production is not None and outcomes.get(production) is Outcome.BETTER
        return "replaced" if has_lost else None
    guardrails = analysis.verdict.guardrails if analysis and is_valid else []
    if outcomes.get(own) is Outcome.WORSE or any(
        each.variant == own and each.status == "harmed" for each in guardrails
    ):
        return "lost"
    if not experiment.has_ended(now):
        return "running"
    if production is None or own not in outcomes or not (analysis and analysis.users):
        return None
    if decision and decision.action in ("keep_control", "ship") and decision.variant != own:
        return "turned_down"
    if production != control:
        return None
    if outcomes[own] is Outcome.BETTER:
        return None if decision and decision.action != "ab_test" else "won"
    return None if decision and decision.action == "abandon" else "unclear"


def _is_rebuilt(run: Dataset, experiment: Experiment, analysis: Analysis | None) -> bool:
    """Whether a run is known to come from another build of its model than the one that was tested."""
    if run.details.trained_until and experiment.end and run.details.trained_until > experiment.end:
        return True
    offline = experiment.spec.offline
    if analysis is None or offline is None or split_reference(offline.truth)[0] != run.name:
        return False
    used = [each for each in analysis.provenance.datasets if (each.kind, each.name) == ("run", run.model)]
    return bool(used) and all(each.digest != run.digest for each in used)


def _advised(candidate: Assessment, test: EarlierTest | None) -> Assessment:
    candidate = replace(candidate, tested=test)
    if test is None or test.is_of_another_build:
        return candidate
    if test.design == "interleaving" and test.finding == "won":
        return replace(candidate, advice=f"{test.describe()} Confirm that with an A/B test.", design="ab")
    if candidate.design is None and test.finding != "won":
        return candidate
    return replace(candidate, advice=f"{test.describe()} {_ADVICE[test.finding]}", design=None)
