"""Files of User Behavior Insights."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pusula import phrasing
from pusula.actions.imports.events import UBI_SOURCE, EventOptions, import_events
from pusula.actions.imports.transaction import ImportOptions, Report
from pusula.data.readers.layouts import EVENTS
from pusula.data.readers.problems import Skipped
from pusula.data.readers.table import Reader
from pusula.data.readers.ubi import UbiTranslator
from pusula.data.workspace import Workspace


def import_ubi(workspace: Workspace, paths: Sequence[Path], naming: EventOptions, options: ImportOptions) -> Report:
    """The files are read twice, since a query's user may be named only by its events, in any of them."""
    protocol = UbiTranslator(workspace.settings.event_names | dict(naming.types), None, options.read.first_position)
    for path in filter(Path.is_file, paths):
        deque(Reader(EVENTS, path.name, replace(options.read, translate=protocol.learn), Skipped()).file(path), 0)
    options = replace(options, read=replace(options.read, translate=protocol))
    report = import_events(workspace, paths, EventOptions(naming.experiment, source=UBI_SOURCE), options)
    if protocol.nobodys:
        searches = phrasing.count(protocol.nobodys, "search names", "searches name")
        report.notes.append(f"{searches} no client, and no event says whose. Each counts as a user of its own.")
    return report
