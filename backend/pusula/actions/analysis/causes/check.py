"""What a cause's module declares."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pusula.actions.analysis.causes.inquiry import Inquiry
from pusula.actions.analysis.sides.online_data import FactPlan
from pusula.data.engine.sums.facts import Fact
from pusula.methods.causes.case import Case
from pusula.methods.causes.diagnosis import CauseDefinition
from pusula.methods.causes.findings import CauseFinding

F = TypeVar("F")


@dataclass(frozen=True, kw_only=True)
class Check(CauseDefinition, Generic[F]):
    """A cause, with the three steps that look for it."""

    # The sums for each user that it needs. They are added up in the same pass as the metrics.
    declare: Callable[[FactPlan], Iterable[Fact]] = lambda plan: ()
    # Reads those sums, and runs any query of its own.
    gather: Callable[[Inquiry], F]
    # Judges what was gathered, or raises `Needs`. It runs on another thread, so it must not query.
    judge: Callable[[Case, F], CauseFinding]
    # It compares the two variants' users, or the lists that each was served.
    needs_groups: bool = False
    # It needs users' response to both models, from a test of any design.
    needs_a_test: bool = False


def no_facts(inquiry: Inquiry) -> None:
    """The `gather` of a cause that needs only the Case."""
