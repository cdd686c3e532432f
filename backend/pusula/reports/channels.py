"""The services that Apprise reaches: what may be said of one, and sending to it."""

import base64
import logging
import re
from typing import Any
from urllib.parse import unquote

from pusula import phrasing
from pusula.errors import InputError
from pusula.store.reports import Message

_WEBHOOKS = ("json", "form", "xml")
_CHART = re.compile(r'(?<=<img src=")data:image/png;base64,([^"]+)')
# Apprise holds Teams to 1,000 characters, and Teams takes 28 KB.
_TEAMS_LENGTH = 15_000
_FORMS = (
    "Write it as mailtos://USER:PASSWORD@HOST?from=ADDRESS&to=ADDRESS, jsons://HOST/PATH for a webhook, "
    "or the webhook address that Slack or Teams gave you."
)


class Channel:
    """One subscription's URL. No message or attribute but `service` holds any secret of it."""

    def __init__(self, url: str) -> None:
        import apprise

        # Apprise logs the URLs that it cannot use.
        logging.getLogger("apprise").propagate = False
        try:
            service = None if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", url) else apprise.Apprise.instantiate(url)
        except Exception:
            # Each service has a parser of its own, and their errors are of every kind and may quote the URL.
            service = None
        if service is None:
            raise InputError(f"That is not an Apprise URL, or a part of it is missing. {_FORMS}")
        self._url = url
        self.service: Any = service
        self.is_mail = self.service.protocol == "mailto"
        if self.is_mail and not self.recipients:
            raise InputError("The mail URL has no valid recipient. Add to=ADDRESS.")
        if not self.is_mail and len(self.service) > 1:
            raise InputError("Give each destination a subscription of its own, so that a retry reaches no one twice.")

    @property
    def recipients(self) -> list[str]:
        """Each gets a message of its own, so one that is refused is tried again alone."""
        if not self.is_mail:
            return [""]
        direct = [address for _, address in self.service.targets]
        return list(dict.fromkeys([*direct, *sorted(self.service.cc), *sorted(self.service.bcc)]))

    @property
    def target(self) -> str:
        """Built from what is known to be safe: Apprise's own masking shows a webhook's path and query."""
        if self.is_mail:
            return f"mail to {phrasing.some(self.recipients)}"
        if self.service.protocol in _WEBHOOKS:
            return f"webhook at {self.service.host}" + (f":{self.service.port}" if self.service.port else "")
        return "Teams" if self._is_teams else str(self.service.service_name)

    def send(self, message: Message, recipient: str, *, is_alert: bool) -> str | None:
        """Returns why it did not arrive, if it did not."""
        import apprise

        sender, said = apprise.Apprise(), list[str]()
        sender.add(self.service)
        content = self._as_mail(message, recipient) if self.is_mail else self._as_text(message)
        arrived = sender.notify(
            title=message.subject,
            notify_type=apprise.NotifyType.WARNING if is_alert else apprise.NotifyType.INFO,
            log_callback=lambda entry, _: said.append(entry.message),
            log_level=logging.WARNING,
            **content,
        )
        return None if arrived else self._without_secrets(said[0] if said else "The service did not take the message.")

    @property
    def _is_teams(self) -> bool:
        return "workflows" in (self.service.secure_protocol or ())

    def _as_mail(self, message: Message, recipient: str) -> dict[str, Any]:
        """Mail programs hide images that are written into the page, and show those that come as parts."""
        from apprise.attachment.memory import AttachMemory

        charts: list[Any] = []

        def as_part(found: re.Match[str]) -> str:
            name = f"chart-{len(charts) + 1}.png"
            charts.append(AttachMemory(base64.b64decode(found[1]), name, "image/png"))  # type: ignore[no-untyped-call]
            return f"cid:{name}"

        self.service.targets, self.service.cc, self.service.bcc = [(False, recipient)], set(), set()
        self.service.inline = True
        return {"body": _CHART.sub(as_part, message.html), "body_format": "html", "attach": charts or None}

    def _as_text(self, message: Message) -> dict[str, Any]:
        room = _TEAMS_LENGTH if self._is_teams else self.service.body_maxlen
        text = message.digest["text"] if len(message.digest["text"]) <= room else message.digest["brief"]
        return {"body": text if len(text) <= room else f"{text[: room - 1]}…", "body_format": "text"}

    def _without_secrets(self, text: str) -> str:
        parts = {part for url in (self._url, unquote(self._url)) for part in re.split(r"[/:@?&=]", url)}
        for part in sorted(parts - {self.service.host}, key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", "…", text) if len(part) > 5 else text
        return text
