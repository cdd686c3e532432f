"""Logs of the server and the worker: one record a line, with its fields, and with no secret."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from urllib.parse import quote

from pusula.data.store.database import database_url
from pusula.settings import Settings
from pusula_jobs.cli.terminal import plain

_HIDDEN = "***"
_SECRETS = (
    # Any part of a URL may be a token, even its host.
    re.compile(r"(?<=://)[^\s\"'<>]+"),
    re.compile(r"(?<=/api/features/)[^\s\"'?]+"),
    re.compile(r"(?<=pusula_)[A-Za-z0-9_-]{24,}"),
    re.compile(r"(?<=password=)\S+"),
)
_BUILT_IN_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def without_secrets(text: str, settings: Settings) -> str:
    url = settings.database_url
    password = url and database_url(settings.home, url.get_secret_value()).password
    for pattern in _SECRETS:
        text = pattern.sub(_HIDDEN, text)
    client_secret = settings.oidc_client_secret.get_secret_value() if settings.oidc_client_secret else None
    for secret in filter(None, (password, client_secret)):
        for form in (quote(str(secret), safe=""), str(secret)):
            text = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", _HIDDEN, text)
    return text


class _Formatter(logging.Formatter):
    def __init__(self, settings: Settings, *, as_json: bool) -> None:
        super().__init__()
        self._settings, self._as_json = settings, as_json

    def format(self, record: logging.LogRecord) -> str:
        head = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self._safe(record.getMessage()),
        }
        fields = {name: self._safe(value) for name, value in vars(record).items() if name not in _BUILT_IN_FIELDS}
        trace = {"traceback": self._safe(self.formatException(record.exc_info))} if record.exc_info else {}
        if self._as_json:
            return json.dumps(head | fields | trace)
        words = [*head.values(), *(f"{name}={value!r}" for name, value in fields.items())]
        return plain("\n".join([" ".join(map(str, words)), *map(str, trace.values())]))

    def _safe(self, value: object) -> object:
        is_plain = value is None or isinstance(value, int | float)
        return value if is_plain else without_secrets(str(value), self._settings)


@contextmanager
def written(settings: Settings) -> Iterator[None]:
    """Log to standard error while the block runs."""
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings, as_json=as_json))
    logging.captureWarnings(True)
    # Libraries stay at warnings, since their debug lines quote what they send.
    logging.getLogger("pusula").setLevel(settings.log_level.upper())
    # A long job makes APScheduler warn about each tick that it skips, which is the intended behaviour.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        logging.captureWarnings(False)
