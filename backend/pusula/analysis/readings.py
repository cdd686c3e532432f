"""What a stored analysis amounts to, in the words that the command line, the pages and the report share."""

from collections.abc import Iterable

from pusula import phrasing
from pusula.agreement.pairs import State
from pusula.agreement.sides import Hold, Outcome
from pusula.agreement.wording import cause_name, kind_of, needs_decision
from pusula.analysis.result import Analysis, HealthCheck, Row, Segment
from pusula.experiments.lifecycle import Status

# Causes that question the online result itself.
_DOUBTS_ON_A_WIN = ("novelty_effect", "objective_mismatch", "heavy_users", "cannibalisation")
_DOUBTS_ON_A_LOSS = ("position_mix", "heavy_users", "novelty_effect")


def is_ready(analysis: Analysis) -> bool:
    """For a decision, as of the analysis."""
    end = analysis.provenance.end
    has_ended = (end is not None and end <= analysis.as_of) or analysis.provenance.has_outcomes
    return needs_decision(Status.STOPPED if has_ended else Status.RUNNING, analysis.verdict)


def advice(analysis: Analysis) -> str:
    """What to do, for an experiment that is ready for a decision."""
    spec, verdict = analysis.provenance.spec, analysis.verdict
    labels, control = spec.labels, spec.labels[spec.names[0]]
    if verdict.state is State.INVALID:
        return "Do not act on it until the failed health check is dealt with."
    if question := open_question(analysis):
        return f"Do not decide on it yet. {question.advice}"
    if not analysis.users:
        return "No user has entered it, so there is nothing to decide on."
    if verdict.harmed_guardrails and not verdict.guardrails:
        # As release 0.1.0 stored it, with no word of which variant did the harm.
        return f"Do not ship before the harm to {phrasing.listing(verdict.harmed_guardrails)} is understood."
    primary = analysis.outcomes
    harms = {
        name: [each for each in verdict.guardrails if (each.variant, each.status) == (name, "harmed")]
        for name in primary
    }
    winners = [name for name, outcome in primary.items() if outcome is Outcome.BETTER]
    if spec.is_interleaved:
        return _after_interleaving(analysis, winners, [each.metric for name in winners for each in harms[name]])
    if safe := [name for name in winners if not harms[name]]:
        return _ship(analysis, safe, [labels[name] for name in winners if harms[name]])
    if set(primary.values()) == {Outcome.WORSE} and len(primary) == 1:
        treatment, doubt = labels[spec.names[1]], _doubt(analysis, _DOUBTS_ON_A_LOSS)
        if doubt and not any(harms.values()):
            return f"{treatment} lost on {spec.online.metric}, but weigh this before you drop it. {doubt}"
        return f"Keep {control}, and do not ship {treatment}."
    blocking = [each for name in winners or primary for each in harms[name]]
    if blocking and (winners or len(primary) == 1):
        sizes = phrasing.listing([f"{each.metric} ({phrasing.lift(each.lift)})" for each in blocking])
        names = phrasing.some(labels[name] for name in winners or primary)
        return f"Do not ship {names} before the harm to {sizes} is understood."
    if len(primary) > 1:
        return f"No variant clearly beat the control, {control}, with users."
    if set(primary.values()) == {Outcome.FLAT}:
        unknowns = _unknowns(analysis, list(primary))
        return f"Users see no difference that matters, so choose on cost and simplicity.{unknowns}"
    return "The test gives no ground to ship. Keep the control, or test again with more users."


def open_question(analysis: Analysis) -> HealthCheck | None:
    """What must be corrected or answered before there is any advice to ship or to keep."""
    return next((check for check in analysis.health.checks if check.withholds_advice), None)


def objections(analysis: Analysis | None, variant: str) -> list[str]:
    """What speaks against shipping a variant. An unclear result does not, since cost may decide."""
    if analysis is None or variant not in analysis.variants:
        return [f"There is no result for {variant} yet."]
    verdict, spec = analysis.verdict, analysis.provenance.spec
    if verdict.state is State.INVALID:
        return ["The experiment is invalid: a health check failed, so its numbers cannot be trusted."]
    winners = [spec.names[0]] if analysis.outcomes.get(variant) is Outcome.WORSE else []
    for pair in verdict.pairs:
        ranked = {Outcome.BETTER: (pair.variant, pair.against), Outcome.WORSE: (pair.against, pair.variant)}
        winner, loser = ranked.get(pair.online.outcome, ("", ""))
        winners += [winner] if loser == variant else []
    label, rivals = spec.labels[variant], phrasing.some(spec.labels[name] for name in dict.fromkeys(winners))
    harms = (each for each in verdict.guardrails if (each.variant, each.status) == (variant, "harmed"))
    lost = [f"{label} lost to {rivals} with users, on {spec.online.metric}."] if winners else []
    screened = ["Interleaving only screens models. Go by an A/B test."] if spec.is_interleaved else []
    unsettled = [question.explanation] if (question := open_question(analysis)) else []
    return [*lost, *(each.describe(label) for each in harms), *screened, *unsettled]


def _after_interleaving(analysis: Analysis, winners: list[str], harmed: list[str]) -> str:
    spec, outcomes = analysis.provenance.spec, set(analysis.outcomes.values())
    if all(pair.online.hold is Hold.TOO_LITTLE_DATA for pair in analysis.verdict.pairs):
        return "Too few actions were credited to decide on. Look at the health checks, or test with more users."
    if winners:
        watch = f", and watch {phrasing.listing(list(dict.fromkeys(harmed)))} there" if harmed else ""
        return (
            f"Confirm {phrasing.some(spec.labels[name] for name in winners)} with an A/B test before you ship{watch}."
        )
    if outcomes == {Outcome.WORSE}:
        others = phrasing.some(spec.labels[name] for name in spec.names[1:])
        return f"Keep {spec.labels[spec.names[0]]}. Users preferred it, so improve {others} before an A/B test."
    if outcomes == {Outcome.FLAT}:
        return "Users have no preference that matters, so an A/B test is unlikely to find a gain."
    return "Users have shown no clear preference for a new model. Keep the control, or test again with more users."


def _ship(analysis: Analysis, safe: list[str], harmful: list[str]) -> str:
    spec = analysis.provenance.spec
    names, pair = [spec.labels[name] for name in safe], analysis.verdict.pairs[0]
    doubt = _doubt(analysis, _DOUBTS_ON_A_WIN) if {pair.variant, pair.against} == {spec.names[0], safe[0]} else None
    said = f"Ship {names[0]}."
    if doubt:
        said = f"{names[0]} won on {spec.online.metric}, but do not ship it until this is understood. {doubt}"
    if len(names) > 1:
        said = f"{phrasing.some(names)} beat the control, {spec.labels[spec.names[0]]}, with users. Choose among them."
    also = f" {phrasing.some(harmful)} also beat the control, but harmed a guardrail." if harmful else ""
    return said + also + _unknowns(analysis, safe)


def _unknowns(analysis: Analysis, variants: list[str]) -> str:
    labels, guardrails = analysis.provenance.spec.labels, analysis.verdict.guardrails
    unknown = [each for each in guardrails if each.variant in variants and each.status == "unknown"]
    return "".join(f" {each.describe(labels[each.variant])}" for each in unknown[:3])


def _doubt(analysis: Analysis, codes: Iterable[str]) -> str | None:
    return next((cause.evidence for cause in analysis.causes if cause.status == "found" and cause.code in codes), None)


def guardrail_finding(analysis: Analysis) -> str:
    """To follow "Guardrails:"."""
    verdict = analysis.verdict
    if verdict.harmed_guardrails:
        return f"{phrasing.listing(verdict.harmed_guardrails)} harmed"
    is_shown = bool(verdict.guardrails) and all(each.status == "within_margin" for each in verdict.guardrails)
    return "within their margins" if is_shown else "left to an A/B test" if analysis.preference else "not yet known"


def health_finding(analysis: Analysis) -> str:
    statuses = [check.status for check in analysis.health.checks]
    if analysis.verdict.state is State.INVALID:
        return "A health check failed, so the online numbers cannot be trusted."
    asking = phrasing.count(statuses.count("warning"), "check asks", "checks ask")
    if not analysis.users:
        return "No user has entered, so there is no result to check." + (
            f" {asking} for a look." if "warning" in statuses else ""
        )
    passed = f"{statuses.count('ok')} of {phrasing.count(len(statuses), 'check')} passed"
    rest = f", and {statuses.count('not_checked')} could not run" if "not_checked" in statuses else ""
    return f"{asking} for a look. {passed}{rest}." if "warning" in statuses else f"{passed}{rest}."


def cause_finding(analysis: Analysis) -> str:
    is_disagreement = kind_of(analysis.verdict).is_disagreement
    for cause in analysis.causes:
        if cause.status == "found":
            return (
                f"{cause_name(cause.code)} {'is the likeliest cause' if is_disagreement else 'may affect this result'}."
            )
    if analysis.verdict.state is State.INVALID:
        return "The experiment is invalid, so its causes cannot be looked for."
    if not (ran := sum(cause.status == "clear" for cause in analysis.causes)):
        return "No check had the data to run."
    which = (
        f"{ran} of {len(analysis.causes)} checks could run" if ran < len(analysis.causes) else f"All {ran} checks ran"
    )
    return f"{which}, and none {'explains the disagreement' if is_disagreement else 'found a cause'}."


def segment_finding(segments: Iterable[Segment], variant: str) -> str:
    """To follow "With X in place of Y,"."""
    tests = [
        (each.attribute, test)
        for each in segments
        for test in each.tests
        if (test.side, test.variant) == ("online", variant)
    ]
    if differing := [attribute for attribute, test in tests if test.differs]:
        return f"users' response differs by {phrasing.listing(differing)}"
    if tested := [attribute for attribute, test in tests if test.p is not None]:
        return f"users' response does not clearly differ by {phrasing.listing(tested)}"
    return "there is too little data to compare the segments"


def cuped_note(rows: Iterable[Row]) -> str | None:
    """Where a lift is not what the two values beside it give."""
    told = []
    for row in rows:
        if row.lift is not None and row.value is not None and row.control_value:
            plain = phrasing.lift((row.value - row.control_value) / abs(row.control_value))
            if plain != (adjusted := phrasing.lift(row.lift)):
                told.append(f'{row.metric} for "{row.variant}" is {plain} by the values alone, and {adjusted} adjusted')
    if not told:
        return None
    rule = "Lifts are adjusted for how the users differed before the test (CUPED), and the values are not"
    return f"{rule}: {'; '.join(told[:3])}."


def spread_note(analysis: Analysis) -> str:
    """How to read its `item_spread`."""
    first, depth = analysis.item_spread[0], next((each.depth for each in analysis.item_spread if each.depth), None)
    has_training = any(each.kind == "training" for each in analysis.provenance.datasets) and depth
    source = "of the training side and the ground truth" if has_training else "that were shown, listed or judged"
    runs = f" Runs are cut at {depth}, as the lists shown are." if depth else ""
    return (
        f"The catalogue is the {phrasing.count(first.catalogue, 'item')} {source}.{runs} "
        "Coverage grows with the number of slots, so compare rows that have about as many."
    )
