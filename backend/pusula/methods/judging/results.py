"""What judging returns. The field names are those of `pusula judge result --json`."""

from dataclasses import dataclass

from pusula.methods.offline.results import OfflineOutcome


@dataclass(frozen=True, kw_only=True)
class JudgedComparison:
    """One run against the baseline, as if both lists were labelled in full.

    The `outcome` is `unsettled` while more labels could give an answer, and `unclear` once only more queries can.
    """

    baseline: str
    run: str
    metric: str
    diff: float
    # It allows for the spread over queries, for the missing grades, and for a look after each round.
    ci: tuple[float, float] | None
    baseline_mean: float
    p: float
    p_adjusted: float
    outcome: OfflineOutcome
    # About how many more labels would give an answer. It is 0 once there is one, and null if no number of them can.
    labels_needed: int | None
    # False while there are too few drawn labels. `ci` then spans all possible grades, and `diff` takes middling ones.
    is_estimated: bool
    # Whether it is worse, or more labels could well show that it is.
    may_be_worse: bool
    # Of the pairs in both lists: those drawn and labelled, those drawn and passed over, and all that have no grade.
    sampled: int
    skipped: int
    unjudged: int

    @property
    def lift(self) -> float | None:
        return self.diff / self.baseline_mean if self.baseline_mean > 0 else None

    @property
    def lift_ci(self) -> tuple[float, float] | None:
        """It takes the baseline's mean as known."""
        if self.ci is None or self.baseline_mean <= 0:
            return None
        return max(self.ci[0] / self.baseline_mean, -1), self.ci[1] / self.baseline_mean


@dataclass(frozen=True, kw_only=True)
class Card:
    """All that a rater sees of a pair. It has no run, no rank and no grade."""

    # Stands for both ids, in a form that no spreadsheet changes.
    pair: str
    query_id: str
    item_id: str
    # The query's id, if it has no text.
    query_text: str
    # For a query that is a user: the titles of their items, the latest first.
    recent_items: list[str]
    title: str | None
    text: str | None
    image_url: str | None
