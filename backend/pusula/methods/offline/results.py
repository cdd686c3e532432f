"""What an offline evaluation returns. The field names are those of `pusula eval --json`."""

from dataclasses import dataclass
from typing import Literal

from pusula.methods.ranking.raters import Raters

Test = Literal["t", "randomisation"]
OfflineOutcome = Literal["better", "worse", "unclear", "unsettled"]


@dataclass(frozen=True)
class Score:
    """A metric's mean over the ground truth's queries, and its 95% interval. None where it is withheld."""

    mean: float | None
    ci: tuple[float, float] | None


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """One run's metrics, and the counts that say how far to trust them."""

    queries: int
    metrics: dict[str, Score]
    # Queries that score 0: the run has no list for them, or they have no relevant item.
    missing: int
    without_relevant: int
    # Queries that only the run has.
    ignored: int
    # Down to the deepest cut-off: items listed, those with no grade, and lists with a tie.
    listed: int
    unjudged: int
    tied: int


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One run against the baseline on one metric, paired by query. Missing numbers have a `reason`.

    The `outcome` is `unsettled` if the difference is significant, but may come from unjudged items. It is `unclear` if
    the difference could be chance, or if the metric picks no winner.
    """

    baseline: str
    run: str
    metric: str
    diff: float | None
    diff_ci: tuple[float, float] | None
    lift: float | None
    lift_ci: tuple[float, float] | None
    p: float | None
    p_adjusted: float | None
    wins: int
    ties: int
    losses: int
    reason: str | None
    outcome: OfflineOutcome
    # Above 0 if the numbers are estimates from so many drawn labels, and so differ from the gap between the means.
    sampled: int = 0


@dataclass(frozen=True)
class Finding:
    """Two ways of scoring that put different runs first. `decided` when both leads are significant."""

    kind: Literal["metrics", "cutoff"]
    decided: bool
    message: str


@dataclass(frozen=True, kw_only=True)
class Conventions:
    min_grade: float | None
    judged_only: bool
    test: Test
    alpha: float
    weighted: bool = False
    # On each metric, `p_adjusted` corrects for this many comparisons.
    corrected_for: int


@dataclass(frozen=True, kw_only=True)
class Summary:
    runs: dict[str, RunResult]
    comparisons: list[Comparison]
    findings: list[Finding]
    conventions: Conventions
    notes: list[str]
    # If the ground truth's file names its raters.
    raters: Raters | None = None
