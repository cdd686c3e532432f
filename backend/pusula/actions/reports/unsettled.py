"""Offline comparisons that wait for labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlencode

from pusula.actions.leaderboards.leaderboard import current_leaderboard, read_boards
from pusula.actions.reports.document import Item
from pusula.data.store.datasets import split_reference
from pusula.data.workspace import Workspace
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.offline.wording import unsettled_note


@dataclass(frozen=True)
class UnsettledBoard:
    truth: str
    note: str

    def item(self, site: str | None) -> Item:
        link = site and f"{site.rstrip('/')}/leaderboard?{urlencode({'truth': self.truth})}"
        return Item(title=f"Leaderboard: {self.truth}", text=self.note, link=link, tone="care")


def truths_of(specs: Sequence[ExperimentSpec]) -> set[str]:
    return {split_reference(spec.offline.truth)[0] for spec in specs if spec.offline}


def unsettled_boards(
    workspace: Workspace, in_use: Collection[str], since: datetime, now: datetime
) -> list[UnsettledBoard]:
    """Of the ground truths that are `in_use` or have had an import `since`, those with an unsettled comparison."""
    with workspace.database.read() as connection:
        boards = [inputs.board for inputs in read_boards(connection).values()]
    found = []
    for board in boards:
        is_recent = any(dataset.created_at >= since for dataset in board.newest)
        if len(board.runs) < 2 or not (is_recent or board.name in in_use):
            continue
        leaderboard = current_leaderboard(workspace, board.name, now)
        comparisons = leaderboard.evaluation.comparisons if leaderboard.evaluation else []
        if note := unsettled_note(each for each in comparisons if each.metric == leaderboard.ranked_by):
            found.append(UnsettledBoard(board.name, note))
    return found
