"""The home that a command works on."""

from pusula.data.workspace import Workspace
from pusula.settings import load_settings


def open_workspace() -> Workspace:
    """The one that the environment's settings name, with the events stored that a stopped server left waiting."""
    workspace = Workspace(load_settings())
    if workspace.inbox and workspace.inbox.tokens():
        # Loaded only now, since most commands need no reader.
        from pusula.actions.imports.waiting import store_waiting_if_free

        store_waiting_if_free(workspace)
    return workspace
