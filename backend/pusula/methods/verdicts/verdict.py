"""The verdict on an experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

from pusula import phrasing
from pusula.methods.stats.difference import Interval, Reason
from pusula.methods.verdicts.guardrails import Guardrail
from pusula.methods.verdicts.pairs import Pair, State, deciding_pairs
from pusula.methods.verdicts.sides import Evidence, Outcome, leader
from pusula.methods.verdicts.summary import Narrator


class Advice(StrEnum):
    SHIP = "ship"
    KEEP = "keep"
    WAIT = "wait"
    CHECK = "check"


@dataclass(frozen=True, kw_only=True)
class Impact:
    """What a variant changes, in things that can be counted, if all the experiment's users have it."""

    variant: str
    # Such as "clicks".
    what: str
    per: Literal["week", "1,000 users"]
    change: float
    ci: Interval

    def describe(self, name: str) -> str:
        change, low, high = map(phrasing.signed, (self.change, *self.ci))
        size = f"about {change} {self.what} {'a week' if self.per == 'week' else f'per {self.per}'} ({low} to {high})"
        return f"With {name} for all the test's users, expect {size}."


@dataclass(frozen=True, kw_only=True)
class Verdict:
    state: State
    offline_leader: str | None
    online_leader: str | None
    offline_interval: bool
    harmed_guardrails: list[str]
    summary: str
    pairs: list[Pair]
    # Inconclusive, with a winner offline and an online side that is still unclear.
    offline_win_unconfirmed: bool
    guardrails: list[Guardrail]
    has_started: bool
    # The one answer: as a code, as a sentence, and why. They rest on the whole analysis, which adds them.
    advice: Advice | None = None
    recommendation: str = ""
    reason: str = ""
    impact: Impact | None = None


def judge(
    labels: Mapping[str, str],
    offline: Evidence | None,
    online: Evidence,
    *,
    invalid: str | None = None,
    guardrails: Sequence[Guardrail] = (),
    has_started: bool = True,
    has_ended: bool = False,
) -> Verdict:
    """Decide between the variants, the first of which is the control.

    `labels` gives each variant's name in sentences, and `invalid` the fault that voids the experiment.
    """
    pairs = deciding_pairs(list(labels), offline, online)
    if invalid:
        pairs = [replace(pair, state=State.INVALID) for pair in pairs]
    first = pairs[0]
    narrator = Narrator(
        labels=labels, offline=offline.rules if offline else None, online=online.rules, has_ended=has_ended
    )

    def named_leader(evidence: Evidence | None) -> str | None:
        if invalid or evidence is None or len(set(evidence.values().values())) < 2:
            return None
        return leader(evidence)

    return Verdict(
        state=first.state,
        offline_leader=named_leader(offline),
        online_leader=named_leader(online),
        offline_interval=first.offline is not None and first.offline.reason not in (Reason.MEANS_ONLY, Reason.NO_DATA),
        harmed_guardrails=list(dict.fromkeys(each.metric for each in guardrails if each.status == "harmed")),
        summary=narrator.summary(pairs, invalid, guardrails) if has_started else narrator.before_the_start(first),
        guardrails=list(guardrails),
        pairs=pairs,
        has_started=has_started,
        offline_win_unconfirmed=has_started
        and first.state is State.INCONCLUSIVE
        and first.offline is not None
        and first.offline.outcome in (Outcome.BETTER, Outcome.WORSE),
    )
