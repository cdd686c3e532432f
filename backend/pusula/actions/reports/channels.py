"""Sending to one subscription. No message and no `target` holds any secret of its URL."""

import base64
import json
import logging
import re
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any, Protocol
from urllib.error import HTTPError
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import Request, build_opener

from pydantic import SecretStr

from pusula import phrasing
from pusula.actions.reports import chat
from pusula.actions.reports.destinations import USUAL_PORTS, MailServer, Service, checked_address
from pusula.actions.reports.mail_addresses import for_smtp, with_stand_ins
from pusula.data.store.reports import Message
from pusula.errors import InputError
from pusula.remote import NoRedirects

_WEBHOOKS = ("json", "form", "xml")
_CHART = re.compile(r'(?<=<img src=")data:image/png;base64,([^"]+)')
_SECONDS, _LONGEST_REASON = 15, 300
# Any other redirect turns a POST into a GET, which carries no message.
_KEEP_THE_POST = (307, 308)
_MOVED = "It redirects, so the message was not taken. Give the address that it leads to."
_FORMS = (
    "Write it as mailtos://USER:PASSWORD@HOST?from=ADDRESS&to=ADDRESS, "
    "or give the web address of a webhook, Slack or Teams."
)


class Channel(Protocol):
    @property
    def recipients(self) -> list[str]:
        """Each gets a message of its own, so one that is refused is tried again alone."""

    @property
    def target(self) -> str: ...

    def send(self, message: Message, recipient: str, site: str | None, *, is_alert: bool) -> str | None:
        """Returns why it did not arrive, if it did not."""


def open_channel(url: str) -> Channel:
    if named := re.fullmatch(r"(slack|teams)\+(http.+)", url):
        return Posted("slack" if named[1] == "slack" else "teams", checked_address(named[2]))
    plain_url, real_addresses = with_stand_ins(url)
    service = _apprise_service(plain_url)
    if url.startswith(("http://", "https://")):
        if service is None:
            return Posted("webhook", checked_address(url))
        if _is_teams(service):
            return Posted("teams", url)
        if service.service_name == "Slack" and re.fullmatch(r"[^?]+/services/[^?]+", url):
            return Posted("slack", url)
    if service is None:
        raise InputError(f"That is not an Apprise URL, or a part of it is missing. {_FORMS}")
    return Apprised(url, service, real_addresses)


@dataclass(frozen=True, repr=False)
class Posted:
    """JSON, posted to the address just as it was given."""

    service: Service
    address: str

    @property
    def recipients(self) -> list[str]:
        return [""]

    @property
    def target(self) -> str:
        host = urlsplit(self.address).netloc.rpartition("@")[2]
        return f"webhook at {host}" if self.service == "webhook" else self.service.capitalize()

    def send(self, message: Message, recipient: str, site: str | None, *, is_alert: bool) -> str | None:
        body: dict[str, Any] = {"version": "1.0", "title": message.subject, "message": message.digest["text"]}
        body["type"] = "warning" if is_alert else "info"
        if self.service != "webhook":
            body = (chat.for_slack if self.service == "slack" else chat.for_teams)(message, site)
        reason = _post(self.address, json.dumps(body).encode(), may_follow=True)
        return reason and _without_secrets(reason, self.address)


def _post(address: str, body: bytes, *, may_follow: bool) -> str | None:
    parts, headers = urlsplit(address), {"Content-Type": "application/json", "User-Agent": "Pusula"}
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
    bare = parts._replace(netloc=host).geturl()
    try:
        with build_opener(NoRedirects).open(Request(bare, body, headers), timeout=_SECONDS):
            return None
    except HTTPError as error:
        moved = urljoin(bare, error.headers.get("location", ""))
        if error.code in _KEEP_THE_POST and may_follow and moved.startswith((f"{parts.scheme}://", "https://")):
            return _post(moved, body, may_follow=False)
        said = _MOVED if error.code < 400 else error.read(_LONGEST_REASON).decode(errors="replace")
        return f"The server answered {error.code} {error.reason}. {said}"
    except (OSError, HTTPException, ValueError) as error:
        return f"No answer from {host}: {getattr(error, 'reason', error)}"


class Apprised:
    """Mail, and every other service that Apprise reaches."""

    def __init__(self, url: str, service: Any, real_addresses: dict[str, str]) -> None:
        self._url, self.service = url, service
        self._real = real_addresses
        self.is_mail = service.protocol == "mailto"
        if self.is_mail and service.from_addr[1] in real_addresses:
            service.from_addr = (service.from_addr[0], real_addresses[service.from_addr[1]])
        if self.is_mail and not self.recipients:
            raise InputError("The mail URL has no valid recipient. Add to=ADDRESS.")
        if not self.is_mail and len(service) > 1:
            raise InputError("Give each destination a subscription of its own, so that a retry reaches no one twice.")
        if self.is_mail and service.port == USUAL_PORTS["ssl"] and "mode=" not in url:
            service.secure_mode = "ssl"

    @property
    def recipients(self) -> list[str]:
        if not self.is_mail:
            return [""]
        direct = [address for _, address in self.service.targets]
        every = [*direct, *sorted(self.service.cc), *sorted(self.service.bcc)]
        return list(dict.fromkeys(self._real.get(each, each) for each in every))

    @property
    def target(self) -> str:
        """Built from what is known to be safe: Apprise's own masking shows a webhook's path and query."""
        if self.is_mail:
            return f"mail to {phrasing.some(self.recipients)}"
        if self.service.protocol in _WEBHOOKS:
            return f"webhook at {self.service.host}" + (f":{self.service.port}" if self.service.port else "")
        return "Teams" if _is_teams(self.service) else str(self.service.service_name)

    @property
    def mail_server(self) -> MailServer:
        """As Apprise has read the URL."""
        service = self.service
        return MailServer.model_construct(
            to=self.recipients,
            sender=service.from_addr[1],
            host=service.smtp_host,
            port=service.port,
            security="none" if service.secure_mode == "insecure" else service.secure_mode,
            login=service.user,
            password=service.password and SecretStr(service.password),
            verify=service.verify_certificate,
        )

    def send(self, message: Message, recipient: str, site: str | None, *, is_alert: bool) -> str | None:
        try:
            content = self._as_mail(message, recipient) if self.is_mail else self._as_text(message)
        except ValueError as error:
            return f"{error}."
        content["notify_type"] = "warning" if is_alert else "info"
        reason = self._notify(content, follow=False)
        status = int(code[1]) if (code := re.search(r"error=(\d{3})", reason or "")) else 0
        if status in _KEEP_THE_POST:
            reason = self._notify(content, follow=True)
        elif status // 100 == 3:
            reason = f"The server answered {status}. {_MOVED}"
        return reason and _without_secrets(reason, self._url, self.service.password)

    def _notify(self, content: dict[str, Any], *, follow: bool) -> str | None:
        """Apprise's warning says only that it failed. What the server said is among its debug lines."""
        import apprise

        sender, warnings, details = apprise.Apprise(), list[str](), list[str]()
        self.service.redirects = follow
        sender.add(self.service)

        def hear(entry: Any, _: object) -> None:
            if said := re.fullmatch(r"(?s)(?:Socket Exception|Response Details):\s*(.+)", entry.message):
                details.append(said[1])
            elif entry.level in ("WARNING", "ERROR"):
                warnings.append(entry.message)

        if sender.notify(log_callback=hear, log_level=logging.DEBUG, **content):
            return None
        if self.is_mail and details:
            answer = re.search(r"""\((\d{3}), b['"](.*?)['"][,)]""", details[0])
            who = f"The mail server {self.service.smtp_host}"
            return f"{who} answered {answer[1]} {answer[2]}" if answer else f"{who} could not be used: {details[0]}"
        told = [*warnings[:1], *(re.sub(r"""^b['"](.*)['"]$""", r"\1", each) for each in details[:1])]
        return " ".join(told) or "The service did not take the message."

    def _as_mail(self, message: Message, recipient: str) -> dict[str, Any]:
        """Mail programs hide images that are written into the page, and show those that come as parts."""
        from apprise.attachment.memory import AttachMemory

        charts: list[Any] = []

        def as_part(found: re.Match[str]) -> str:
            name = f"chart-{len(charts) + 1}.png"
            charts.append(AttachMemory(base64.b64decode(found[1]), name, "image/png"))  # type: ignore[no-untyped-call]
            return f"cid:{name}"

        self.service.from_addr = (self.service.from_addr[0], for_smtp(self.service.from_addr[1]))
        self.service.targets, self.service.cc, self.service.bcc = [(False, for_smtp(recipient))], set(), set()
        self.service.inline, body = True, _CHART.sub(as_part, message.html)
        return {"title": message.subject, "body": body, "body_format": "html", "attach": charts or None}

    def _as_text(self, message: Message) -> dict[str, Any]:
        service = self.service
        if _is_teams(service):
            # Apprise's title would not wrap.
            service.wrap = True
            return {"body": f"{chat.inert(message.subject)}\n\n{chat.teams_text(message)}"}
        if service.service_name == "Slack":
            service.use_blocks = True
        shares_room = service.overflow_amalgamate_title or service.title_maxlen <= 0
        room = service.body_maxlen - (len(message.subject) + len("# \r\n")) * shares_room
        return {"title": message.subject, "body": chat.fitted(message, max(room, 1)), "body_format": "text"}


def _apprise_service(url: str) -> Any:
    import apprise

    # Its lines hold secrets, so they reach no log. Sending listens to all of them for a failure's reason.
    logging.getLogger("apprise").propagate = False
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    try:
        return None if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", url) else apprise.Apprise.instantiate(url)
    except Exception:
        # Each service has a parser of its own, and their errors are of every kind and may quote the URL.
        return None


def _is_teams(service: Any) -> bool:
    return "workflows" in (service.secure_protocol or ())


def _without_secrets(text: str, url: str, password: str | None = None) -> str:
    """Any part of the login, the path or the query may be one. A mail URL has only its password."""
    login, _, place = url.partition("//")[2].partition("?")[0].rpartition("@")
    parts = [*login.split(":"), *place.split("/")[1:], *re.findall(r"=([^&]+)", url)]
    secrets = {
        each for part in parts if len(part) > 5 and not url.startswith("mailto") for each in (part, unquote(part))
    }
    # A password is hidden however short it is, and so is the header that carries it.
    secrets |= {password or "", unquote(login.partition(":")[2]), base64.b64encode(unquote(login).encode()).decode()}
    for part in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", "…", text)
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())[: 2 * _LONGEST_REASON]
