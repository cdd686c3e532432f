"""The services that Apprise reaches: what may be said of one, and sending to it."""

import logging
import re
from typing import Any

from pusula import phrasing
from pusula.errors import InputError

_WEBHOOKS = ("json", "form", "xml")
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
        return "Teams" if "workflows" in (self.service.secure_protocol or ()) else str(self.service.service_name)
