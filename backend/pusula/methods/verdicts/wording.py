"""The words for verdicts, the same on pages and in reports."""

from collections.abc import Mapping
from enum import StrEnum

from pusula.methods.definition.lifecycle import Status
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.sides import Outcome
from pusula.methods.verdicts.verdict import Advice, Verdict

PREFERENCE = "A preference is the new model's credits less the control's, over all credits. It is not a lift."


class VerdictKind(StrEnum):
    """A verdict as people sort them, in the order in which they need attention."""

    REVERSAL = "reversal"
    OFFLINE_ONLY = "offline_only"
    ONLINE_ONLY = "online_only"
    HARMFUL = "harmful"
    UNCONFIRMED = "unconfirmed"
    INVALID = "invalid"
    IN_DOUBT = "in_doubt"
    INCONCLUSIVE = "inconclusive"
    ONLINE_LOSS = "online_loss"
    ONLINE_WIN = "online_win"
    ONLINE_FLAT = "online_flat"
    ONLINE_UNCLEAR = "online_unclear"
    AGREE = "agree"
    WAITING = "waiting"
    NOT_STARTED = "not_started"

    @property
    def symbol(self) -> str:
        """Shown beside its colour, so that colour is never the only signal."""
        return _WORDS[self][0]

    @property
    def label(self) -> str:
        return _WORDS[self][1]

    @property
    def meaning(self) -> str:
        return _WORDS[self][2]

    @property
    def says_nothing(self) -> bool:
        return self in (
            VerdictKind.INCONCLUSIVE,
            VerdictKind.ONLINE_UNCLEAR,
            VerdictKind.WAITING,
            VerdictKind.NOT_STARTED,
        )

    @property
    def is_disagreement(self) -> bool:
        return self in (VerdictKind.REVERSAL, VerdictKind.OFFLINE_ONLY, VerdictKind.ONLINE_ONLY)


_WORDS = {
    VerdictKind.REVERSAL: ("⇄", "Reversal", "One model won offline, and the other won with users."),
    VerdictKind.OFFLINE_ONLY: (
        "≠",
        "Offline only",
        "One model won offline, and users ruled out the gain that was hoped for.",
    ),
    VerdictKind.ONLINE_ONLY: ("≠", "Online only", "The models were level offline, and one of them won with users."),
    VerdictKind.UNCONFIRMED: (
        "?",
        "Offline win not confirmed",
        "One model won offline, and the online result is unclear.",
    ),
    VerdictKind.INVALID: ("✕", "Invalid", "A health check failed, so the online numbers cannot be trusted."),
    VerdictKind.HARMFUL: ("!", "Guardrail harmed", "A new variant made a metric worse that must not get worse."),
    VerdictKind.IN_DOUBT: ("!", "Needs a check", "Something must be looked into before anyone acts on the result."),
    VerdictKind.INCONCLUSIVE: (
        "?",
        "Inconclusive",
        "At least one side is unclear, so the two cannot be compared.",
    ),
    VerdictKind.ONLINE_LOSS: (
        "▼",
        "Online loss",
        "Users did better with the control. There is no clear offline result.",
    ),
    VerdictKind.ONLINE_WIN: (
        "▲",
        "Online win",
        "Users did better with a new variant. There is no clear offline result.",
    ),
    VerdictKind.ONLINE_FLAT: ("=", "Online level", "Users did as well with either. There is no clear offline result."),
    VerdictKind.ONLINE_UNCLEAR: (
        "?",
        "Online unclear",
        "Users have given no clear result, and there is no offline one.",
    ),
    VerdictKind.AGREE: ("✓", "Agree", "Offline and online picked the same model, or both found them level."),
    VerdictKind.WAITING: ("…", "Not analysed", "The experiment is registered, and has no analysis yet."),
    VerdictKind.NOT_STARTED: (
        "…",
        "Not started",
        "The experiment has not started, so there is nothing from users yet.",
    ),
}
_ONLINE_ALONE = {
    Outcome.BETTER: VerdictKind.ONLINE_WIN,
    Outcome.WORSE: VerdictKind.ONLINE_LOSS,
    Outcome.FLAT: VerdictKind.ONLINE_FLAT,
    Outcome.UNCLEAR: VerdictKind.ONLINE_UNCLEAR,
}


def kind_of(verdict: Verdict | None) -> VerdictKind:
    if verdict is None:
        return VerdictKind.WAITING
    if not verdict.has_started:
        return VerdictKind.NOT_STARTED
    pair = verdict.pairs[0]
    if verdict.advice is Advice.CHECK and verdict.state in (State.AGREE, State.INCONCLUSIVE):
        return VerdictKind.IN_DOUBT
    does_harm = verdict.harmed_guardrails and verdict.advice is Advice.KEEP
    if does_harm and verdict.state in (State.AGREE, State.INCONCLUSIVE):
        return VerdictKind.HARMFUL
    if verdict.state is State.INCONCLUSIVE:
        if verdict.advice is Advice.SHIP:
            return VerdictKind.ONLINE_WIN
        if pair.offline is None or (len(verdict.pairs) == 1 and pair.online.outcome is not Outcome.UNCLEAR):
            return _ONLINE_ALONE[pair.online.outcome]
    return VerdictKind.UNCONFIRMED if verdict.offline_win_unconfirmed else VerdictKind(verdict.state)


def needs_decision(status: Status, verdict: Verdict | None) -> bool:
    """It has ended with nothing recorded, or running longer would settle nothing or do harm."""
    if status is not Status.RUNNING or verdict is None:
        return status is Status.STOPPED
    return is_settled(verdict) or verdict.advice is Advice.CHECK


def is_settled(verdict: Verdict) -> bool:
    is_decided = verdict.state is not State.INCONCLUSIVE or verdict.pairs[0].online.outcome is not Outcome.UNCLEAR
    return is_decided or bool(verdict.harmed_guardrails)


def headline(verdict: Verdict, labels: Mapping[str, str]) -> str:
    """The deciding pair with no statistics. What users did comes first, since that is what a team acts on."""
    if verdict.state is State.INVALID:
        return "Do not act on this experiment"
    if not verdict.has_started:
        return "The test with users has not started"
    pair = verdict.pairs[0]
    names = labels[pair.variant], labels[pair.against]
    order = {Outcome.BETTER: names, Outcome.WORSE: (names[1], names[0])}
    offline = order.get(pair.offline.outcome) if pair.offline else None
    if online := order.get(pair.online.outcome):
        words = "Users preferred {} to {}" if pair.online.is_preference else "Users did better with {} than with {}"
        finding = words.format(*online)
    elif pair.online.outcome is Outcome.FLAT and pair.online.is_preference:
        finding = f"Users had no preference between {names[0]} and {names[1]}"
    elif pair.online.outcome is Outcome.FLAT:
        finding = f"Users did as well with {names[0]} as with {names[1]}"
    elif offline:
        rest = "users ruled out the gain" if pair.state is State.OFFLINE_ONLY else "users have not confirmed it"
        return f"{offline[0]} {'won' if len(labels) == 2 else f'beat {offline[1]}'} offline, but {rest}"
    else:
        return (
            "Neither side has a clear result"
            if pair.offline and pair.offline.outcome is Outcome.UNCLEAR
            else ("There is no clear result from users")
        )
    if pair.state is State.AGREE:
        return f"{finding}, as the offline result said"
    if pair.state is State.ONLINE_ONLY:
        return f"{finding}, though they were level offline"
    return f"{finding}, though {offline[0]} won offline" if offline else finding
