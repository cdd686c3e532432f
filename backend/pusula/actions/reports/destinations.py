"""Where a subscription sends, as fields and as the one URL that is stored.

That URL is Apprise's; or a web address, behind `slack+` or `teams+` if its messages need that service's format.
"""

import re
from typing import Annotated, Literal
from urllib.parse import quote, urlencode, urlsplit

from pydantic import AfterValidator, Field, SecretStr

from pusula.actions.reports.mail_addresses import ADDRESS, for_smtp
from pusula.errors import InputError
from pusula.methods.definition.fields import Definition, Name

Service = Literal["slack", "teams", "webhook"]
Security = Literal["starttls", "ssl", "none"]

USUAL_PORTS: dict[Security, int] = {"starttls": 587, "ssl": 465, "none": 25}


def _mail_address(text: str) -> str:
    if not re.fullmatch(ADDRESS, text):
        raise ValueError(f'"{text}" is not a mail address such as ada@example.com')
    for_smtp(text)
    return text


def _host(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+", text):
        raise ValueError("give only the server's name, such as smtp.example.com. The port has a field of its own")
    return text


_MailAddress = Annotated[Name, AfterValidator(_mail_address)]


class MailServer(Definition):
    to: list[_MailAddress] = Field(min_length=1, max_length=200, description="Each gets a message of its own.")
    sender: _MailAddress
    host: Annotated[Name, AfterValidator(_host)]
    port: int | None = Field(None, ge=1, le=65_535, description="By default 587, 465 for ssl, or 25 for none.")
    security: Security | None = Field(None, description="By default ssl on port 465, and otherwise starttls.")
    login: Name | None = None
    password: SecretStr | None = Field(None, max_length=1000)
    verify: bool = Field(True, description="Whether to check the server's certificate.")

    @property
    def url(self) -> str:
        password = self.password.get_secret_value() if self.password else ""
        if bool(self.login) != bool(password):
            raise InputError("Give both a login and a password, or neither.")
        security = self.security or ("ssl" if self.port == USUAL_PORTS["ssl"] else "starttls")
        login = f"{quote(self.login, safe='')}:{quote(password, safe='')}@" if self.login else ""
        query = {"smtp": self.host, "from": self.sender, "to": ",".join(self.to)}
        query |= {"mode": "insecure" if security == "none" else security, "verify": "yes" if self.verify else "no"}
        return f"mailto://{login}{self.host}:{self.port or USUAL_PORTS[security]}?{urlencode(query, quote_via=quote)}"


def posting_url(service: Service, address: str) -> str:
    return checked_address(address) if service == "webhook" else f"{service}+{checked_address(address)}"


def checked_address(address: str) -> str:
    try:
        parts = urlsplit(address := address.strip())
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or not re.fullmatch(r"[!-~]+", address) or "#" in address:
        raise InputError("That is not a web address. Paste the whole one, which starts with https://.")
    return address
