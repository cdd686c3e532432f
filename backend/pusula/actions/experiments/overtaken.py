"""An interleaving test that still has no decision after the A/B test that follows it has started."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from pusula.data.store import experiments
from pusula.methods.definition.lifecycle import Experiment, Status


@dataclass(frozen=True, kw_only=True)
class OvertakenTest:
    experiment: Experiment
    follower: str
    is_running: bool
    # Its variant with the model that the A/B test has shipped.
    shipped: str | None

    def describe(self) -> str:
        spec = self.experiment.spec
        news = f"has shipped {spec.labels[self.shipped]}" if self.shipped else "has started"
        state = "still mixes both models into its users' lists" if self.is_running else "has no decision"
        step = "Stop it by recording its decision." if self.is_running else "Record one."
        return f"The interleaving test {spec.key} {state}, though its A/B test {self.follower} {news}. {step}"


def find_overtaken(connection: sa.Connection, experiment: Experiment, now: datetime) -> OvertakenTest | None:
    """From either of the two tests."""
    spec = experiment.spec
    earlier = experiments.find(connection, spec.follows) if spec.follows else experiment
    if earlier is None or not earlier.spec.test_design.only_screens:
        return None
    if earlier.status(now) in (Status.DRAFT, Status.DECIDED):
        return None
    keys = [spec.key] if spec.follows else experiments.followers(connection).get(spec.key, [])
    started = [each for key in keys if (each := experiments.get(connection, key)).has_started(now)]
    if not started:
        return None
    follower = started[-1]
    chosen = follower.decision and follower.decision.variant
    model = follower.spec.labels.get(chosen) if chosen else None
    return OvertakenTest(
        experiment=earlier,
        follower=follower.spec.key,
        is_running=not earlier.has_ended(now),
        shipped=next((name for name, label in earlier.spec.labels.items() if label == model), None),
    )


def overtaken_warnings(connection: sa.Connection, experiment: Experiment, now: datetime) -> list[str]:
    found = find_overtaken(connection, experiment, now)
    return [found.describe()] if found and found.is_running else []
