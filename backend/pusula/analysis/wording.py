"""The words for verdicts and causes, the same on pages and in reports."""

from enum import StrEnum

from pusula.agreement.verdict import Verdict


class Kind(StrEnum):
    """A verdict as people sort them, in the order in which they need attention."""

    REVERSAL = "reversal"
    OFFLINE_ONLY = "offline_only"
    ONLINE_ONLY = "online_only"
    UNCONFIRMED = "unconfirmed"
    INVALID = "invalid"
    INCONCLUSIVE = "inconclusive"
    AGREE = "agree"
    WAITING = "waiting"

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
    def is_disagreement(self) -> bool:
        return self in (Kind.REVERSAL, Kind.OFFLINE_ONLY, Kind.ONLINE_ONLY)


_WORDS = {
    Kind.REVERSAL: ("⇄", "Reversal", "One model won offline, and the other won with users."),
    Kind.OFFLINE_ONLY: ("≠", "Offline only", "One model won offline, and users ruled out the gain that was hoped for."),
    Kind.ONLINE_ONLY: ("≠", "Online only", "The models were level offline, and one of them won with users."),
    Kind.UNCONFIRMED: (
        "?",
        "Offline win not confirmed",
        "One model won offline, and the online result is still unclear.",
    ),
    Kind.INVALID: ("✕", "Invalid", "A health check failed, so the online numbers cannot be trusted."),
    Kind.INCONCLUSIVE: ("?", "Inconclusive", "At least one side is unclear or missing, so the two cannot be compared."),
    Kind.AGREE: ("✓", "Agree", "Offline and online picked the same model, or both found them level."),
    Kind.WAITING: ("…", "Not analysed", "The experiment is registered, and has no analysis yet."),
}


def kind_of(verdict: Verdict | None) -> Kind:
    if verdict is None:
        return Kind.WAITING
    return Kind.UNCONFIRMED if verdict.offline_win_unconfirmed else Kind(verdict.state)


def cause_name(code: str) -> str:
    return code.replace("cutoff", "cut-off").replace("stale_truth", "stale ground truth").replace("_", " ").capitalize()
