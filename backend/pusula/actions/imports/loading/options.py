"""What a load of events is told, beside its rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

DEFAULT_SOURCE = "default"
UBI_SOURCE = "ubi"


@dataclass(frozen=True)
class EventOptions:
    # For rows that name none.
    experiment: str | None = None
    # The file's name for an event type, to ours.
    types: Mapping[str, str] = field(default_factory=dict)
    source: str = DEFAULT_SOURCE


@dataclass(frozen=True)
class Rereading:
    """For a source whose rows come again, and may have changed since."""

    # The imports that hold its events.
    import_ids: Sequence[int]
    # Called before changed rows are left out. If it raises, nothing is stored.
    on_changes: Callable[[], None] = lambda: None
    # Gets the numbers of the stored events that came again, changed or not.
    repeated: list[NDArray[np.int64]] | None = None

    def note_repeated(self, stored: NDArray[np.int64]) -> None:
        if self.repeated is not None:
            self.repeated.append(stored)
