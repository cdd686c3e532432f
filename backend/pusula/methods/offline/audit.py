"""How far an offline result can be trusted: leakage, and the quality of the ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from pusula import phrasing
from pusula.methods.offline.second_truth import Agreement
from pusula.methods.offline.wording import WAY_ON
from pusula.methods.ranking import leakage
from pusula.methods.ranking.catalogue import build_catalogue, gini
from pusula.methods.ranking.judged import JudgedRun
from pusula.methods.ranking.leakage import LeakageCheck, Releases
from pusula.methods.ranking.lists import GroundTruth, Interactions
from pusula.times import DAY, from_micros, to_micros

DEPTH = 10
_HEAD = 0.1
_CONCENTRATED = 0.5
_OLD_DAYS = 90
_JUDGED_GAP = 0.1


@dataclass(frozen=True, kw_only=True)
class Audit:
    leakage: list[LeakageCheck]
    # The share of each run's top 10 that has a grade.
    judged_share: dict[str, float | None]
    # The share of relevant judgments that fall on the most popular tenth of the items.
    popular_share: float | None
    gini: float | None
    first: datetime | None
    last: datetime | None
    age_days: float | None
    notes: list[str]
    agreements: list[Agreement]


class Auditor:
    """Is shown the runs one at a time, so that they need not be in memory together."""

    def __init__(self, truth: GroundTruth, training: Interactions | None, releases: Releases | None) -> None:
        self._truth = truth
        self._training = training
        self._releases = releases or leakage.first_seen(truth, training)
        self._checks = leakage.training_checks(truth, training)
        self._judged: dict[str, float | None] = {}

    def add(self, name: str, lists: JudgedRun, trained_until: datetime | None) -> None:
        self._checks.append(leakage.trained_past_start(self._truth, name, trained_until))
        self._checks.append(leakage.unreleased_items(lists, name, self._releases, DEPTH))
        listed = int(np.minimum(lists.lengths, DEPTH).sum())
        self._judged[name] = int(((lists.grade >= 0) & (lists.rank <= DEPTH)).sum()) / listed if listed else None

    def report(self, now: datetime, agreements: Sequence[Agreement]) -> Audit:
        truth = self._truth
        catalogue = build_catalogue(truth, self._training)
        judgments = build_catalogue(truth).audience_of(catalogue.items).astype(np.int64)
        head = np.argsort(-catalogue.audience, kind="stable")[: max(round(len(judgments) * _HEAD), 1)]
        popular = float(judgments[head].sum() / judgments.sum()) if judgments.sum() else None
        age = (to_micros(now) - truth.period[1]) / DAY if truth.period else None
        return Audit(
            leakage=self._checks,
            judged_share=self._judged,
            popular_share=popular,
            gini=gini(judgments),
            first=from_micros(truth.period[0]) if truth.period else None,
            last=from_micros(truth.period[1]) if truth.period else None,
            age_days=age,
            notes=self._notes(popular, age),
            agreements=list(agreements),
        )

    def _notes(self, popular: float | None, age: float | None) -> list[str]:
        notes = []
        judged = {name: share for name, share in self._judged.items() if share is not None}
        # Where only relevant items are listed, the judged share is just precision again.
        if self._truth.has_rejections and judged and max(judged.values()) - min(judged.values()) > _JUDGED_GAP:
            most = max(judged, key=judged.__getitem__)
            least = min(judged, key=judged.__getitem__)
            notes.append(
                f"{phrasing.percent(judged[least])} of {least}'s top {DEPTH} is judged, against "
                f"{phrasing.percent(judged[most])} of {most}'s. Unjudged items count as misses, which favours "
                f"{most}. {WAY_ON}"
            )
        if popular is not None and popular > _CONCENTRATED:
            notes.append(
                f"The most popular tenth of the items holds {phrasing.percent(popular)} of the relevant "
                "judgments, which favours models that recommend popular items."
            )
        if age is not None and age > _OLD_DAYS:
            notes.append(f"The newest judgment is {age:,.0f} days old. Tastes and the catalogue may have moved.")
        return notes
