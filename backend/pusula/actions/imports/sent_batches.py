"""A batch of events as it was sent over HTTP, with all that it takes to read it the same way later."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self, cast

from pusula.actions.imports.aliases import join_users
from pusula.actions.imports.events import receive_events
from pusula.actions.imports.transaction import Report
from pusula.data.readers.limits import parse_body
from pusula.data.readers.problems import Problem
from pusula.data.readers.protocols import SegmentTranslator
from pusula.data.readers.raw import ReadOptions
from pusula.data.readers.ubi import UbiTranslator
from pusula.data.store.inbox import AlreadyStoredError
from pusula.data.workspace import Workspace
from pusula.errors import BusyError, ConflictError
from pusula.settings import Settings
from pusula.times import utc_now

ProtocolName = Literal["events", "segment", "ubi"]


@dataclass(frozen=True)
class SentBatch:
    """The inbox keeps these fields, so they are part of the stored format."""

    protocol: ProtocolName
    records: Sequence[object]
    source: str
    # In ISO 8601. It dates a message that gives no time, and shows how wrong a device's clock is.
    received: str
    # The settings of the server that received it.
    event_names: Mapping[str, str]
    first_position: int
    # See SegmentTranslator.
    shared: Mapping[str, Any] = field(default_factory=dict)
    is_relayed: bool = False

    @classmethod
    def arriving(cls, settings: Settings, protocol: ProtocolName, records: Sequence[object], source: str) -> Self:
        return cls(
            protocol=protocol,
            records=records,
            source=source,
            received=utc_now().isoformat(),
            event_names=dict(settings.event_names),
            first_position=settings.first_position,
        )

    @classmethod
    def unpacked(cls, content: bytes) -> Self:
        return cls(**cast(dict[str, Any], parse_body(content)))

    def packed(self) -> bytes:
        return json.dumps(vars(self), separators=(",", ":")).encode()

    def store(self, workspace: Workspace, put_off: Callable[[], None] | None = None) -> tuple[Report, list[Problem]]:
        """Store its events, and then its joins. If the database is busy, `put_off` must keep the batch for later."""
        translator = self._translator()
        try:
            outcome = receive_events(workspace, self.records, self.source, self._read(translator), put_off=put_off)
        except ConflictError:
            # A home with a lake takes no events, but its joins count.
            _join(workspace, translator, put_off)
            raise
        _join(workspace, translator, put_off)
        return outcome

    def store_once(self, workspace: Workspace, token: str) -> None:
        """For a batch from the inbox. A join that is stored again changes nothing."""
        translator = self._translator()
        with suppress(AlreadyStoredError):
            receive_events(workspace, self.records, self.source, self._read(translator), token=token)
        _join(workspace, translator)

    def _read(self, translator: SegmentTranslator | UbiTranslator | None) -> ReadOptions:
        return ReadOptions(translate=translator, first_position=self.first_position)

    def _translator(self) -> SegmentTranslator | UbiTranslator | None:
        received = datetime.fromisoformat(self.received)
        if self.protocol == "segment":
            return SegmentTranslator(self.event_names, received, self.shared, is_relayed=self.is_relayed)
        if self.protocol == "ubi":
            translator = UbiTranslator(self.event_names, received, self.first_position)
            for document in self.records:
                translator.learn(document)
            return translator
        return None


def _join(
    workspace: Workspace,
    translator: SegmentTranslator | UbiTranslator | None,
    put_off: Callable[[], None] | None = None,
) -> None:
    if not isinstance(translator, SegmentTranslator):
        return
    try:
        join_users(workspace, translator.joins)
    except BusyError:
        if put_off is None:
            raise
        put_off()
