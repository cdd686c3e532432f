"""Offline, interleaving and A/B results for the same two models, and how often an earlier stage called the last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pusula import phrasing
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.verdicts.sides import Outcome, Side
from pusula.methods.verdicts.verdict import Verdict

_POINTED = (Outcome.BETTER, Outcome.WORSE)


@dataclass(frozen=True, kw_only=True)
class Stages:
    """Each stage's result for `variant` against `against`, which are variants of the A/B test."""

    experiment: str
    follows: str
    variant: str
    against: str
    offline: Side | None
    interleaving: Side
    ab: Side

    def describe(self, name: str) -> str:
        """`name` is what sentences call the variant."""
        won = {Outcome.BETTER: "won", Outcome.WORSE: "lost", Outcome.FLAT: "was level", Outcome.UNCLEAR: "is unclear"}
        places = (("offline", self.offline), ("in interleaving", self.interleaving), ("in the A/B test", self.ab))
        return f"{name} {phrasing.listing([f'{won[side.outcome]} {place}' for place, side in places if side])}."


@dataclass(frozen=True)
class StageRecord:
    """Over the ended A/B tests that followed an interleaving test and named a winner."""

    stage: str
    right: int
    wrong: int
    # The stage had no result, or named no winner.
    no_call: int


def stages_of(spec: ExperimentSpec, verdict: Verdict, earlier: ExperimentSpec, screened: Verdict) -> Stages | None:
    """For the first pair of the A/B test that the interleaving test also compared. None if there is none."""
    known = _same_variants(spec, earlier)
    for pair in verdict.pairs:
        names = known.get(pair.variant), known.get(pair.against)
        for before in screened.pairs:
            if names in ((before.variant, before.against), (before.against, before.variant)):
                is_turned = names[0] != before.variant
                offline = pair.offline or (before.offline if not is_turned else None)
                return Stages(
                    experiment=spec.key,
                    follows=earlier.key,
                    variant=pair.variant,
                    against=pair.against,
                    offline=offline,
                    interleaving=_turned(before.online) if is_turned else before.online,
                    ab=pair.online,
                )
    return None


def stage_records(every: Sequence[Stages]) -> list[StageRecord]:
    decided = [each for each in every if each.ab.outcome in _POINTED]
    records = []
    for stage in ("offline", "interleaving") if every else ():
        calls = [(side.outcome, each.ab.outcome) for each in decided if (side := getattr(each, stage))]
        said = [call is result for call, result in calls if call in _POINTED]
        records.append(StageRecord(stage, sum(said), len(said) - sum(said), len(decided) - len(said)))
    return records


def describe_records(records: Sequence[StageRecord]) -> str:
    if not (tests := sum((records[0].right, records[0].wrong, records[0].no_call))):
        return "No A/B test that followed an interleaving test has named a winner yet."
    calls = (f"{each.stage} called {each.right} right and {each.wrong} wrong" for each in records)
    return f"Of {phrasing.count(tests, 'decided A/B test')} after interleaving, {', and '.join(calls)}."


def _same_variants(spec: ExperimentSpec, earlier: ExperimentSpec) -> dict[str, str]:
    """The earlier test's name for each variant: by model, or where models are not named, by name or place."""
    models = [{v.model: v.name for v in each.variants if v.model} for each in (spec, earlier)]
    if len(models[0]) == len(spec.variants) and len(models[1]) == len(earlier.variants):
        return {name: models[1][model] for model, name in models[0].items() if model in models[1]}
    if len(spec.names) == len(earlier.names) == 2 and not set(spec.names) & set(earlier.names):
        return dict(zip(spec.names, earlier.names, strict=True))
    return {name: name for name in spec.names}


def _turned(side: Side) -> Side:
    outcome = {Outcome.BETTER: Outcome.WORSE, Outcome.WORSE: Outcome.BETTER}.get(side.outcome, side.outcome)
    return replace(
        side,
        control_value=side.value,
        value=side.control_value,
        diff=side.diff and -side.diff,
        diff_ci=side.diff_ci and (-side.diff_ci[1], -side.diff_ci[0]),
        outcome=outcome,
    )
