"""A backup that holds every event that was acknowledged before it began."""

import copy
from pathlib import Path

from pusula.actions.imports.waiting import store_waiting
from pusula.data.store import transfer
from pusula.data.workspace import Workspace


def back_up(workspace: Workspace, path: Path) -> None:
    """Batches that wait are stored into the backup itself, so it need not wait for a running import."""
    with transfer.new_backup(path) as partial:
        # The inbox comes first. A batch that leaves it meanwhile is then in both copies, and never in neither.
        inbox = workspace.inbox and workspace.inbox.copied(partial.with_name("inbox"))
        transfer.write_backup(workspace.database, partial)
        if inbox and inbox.tokens():
            backup = copy.copy(workspace)
            backup.inbox = inbox
            with transfer.opened(partial, workspace.database.keyring) as backup.database:
                store_waiting(backup)
