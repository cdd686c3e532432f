"""The leader was trained on the answers."""

from pusula.actions.analysis.causes.check import Check, no_facts
from pusula.methods.causes.case import Case
from pusula.methods.causes.findings import CauseFinding, Figure, Needs
from pusula.methods.causes.rescoring import require_lists
from pusula.methods.ranking.leakage import trained_past_start
from pusula.times import DAY, to_micros


def _judge(case: Case, facts: None) -> CauseFinding:
    lists = require_lists(case)
    if lists.truth.period is None or lists.trained_until is None:
        raise Needs("timestamps in the ground truth, and the time until which the leader was trained")
    check = trained_past_start(lists.truth, case.leader, lists.trained_until)
    leaked = check.status == "found"
    start, end, trained = (time / DAY for time in (*lists.truth.period, to_micros(lists.trained_until)))
    overlap = (
        f" Its training reaches {trained - start:.3g} days into a ground truth of {end - start:.3g} days."
        if leaked and trained < end
        else ""
    )
    return CauseFinding(
        evidence=f"{case.leader} was {check.message[0].lower()}{check.message[1:]}{overlap}",
        figures=[Figure("Training ends", trained - start), Figure("Ground truth ends", end - start)],
        unit="days",
        material=leaked,
        p=0.0 if leaked else None,
    )


CHECK = Check(
    code="leakage",
    name="Leakage",
    place=10,
    question="Was the leader trained on data from the ground truth's period?",
    next_step="Train it again on data that ends before the ground truth starts, and evaluate that run.",
    caption="Days from the start of the ground truth.",
    voids=True,
    flatters_the_leader=True,
    spoils_the_record=True,
    gather=no_facts,
    judge=_judge,
)
