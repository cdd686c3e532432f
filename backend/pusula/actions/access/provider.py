"""Ask the company's OpenID provider who someone is, by the authorization code flow with PKCE."""

import ipaddress
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from pydantic import BaseModel
from requests import RequestException, Response

from pusula.errors import BusyError, InputError
from pusula.settings import Settings

log = logging.getLogger("pusula.web")

_TIMEOUT_SECONDS = 5
# How far the provider's clock may differ from ours.
_LEEWAY_SECONDS = 60


class Challenge(BaseModel):
    """What ties the provider's answer to the browser that asked for it."""

    state: str
    nonce: str
    code_verifier: str


@dataclass(frozen=True, kw_only=True)
class Identity:
    issuer: str
    subject: str
    # Only a label: people can often choose their own, so it never decides whose account this is.
    name: str
    groups: list[str]


class _Client(OAuth2Mixin[Response], OpenIDMixin, BaseApp[Response]):
    client_cls = OAuth2Session


def check_issuer(issuer: str) -> None:
    """The client secret and the tokens travel to it, so it needs TLS unless it is on this machine."""
    try:
        parts = urlsplit(issuer)
        host = parts.hostname or ""
        is_safe = parts.scheme == "https" or host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_safe = False
    if not is_safe:
        raise InputError("PUSULA_OIDC_ISSUER must start with https://.")


def begin(settings: Settings, callback: str) -> tuple[str, Challenge]:
    """The provider's address to send a browser to, and what the browser must bring back to `callback`."""
    with _talking():
        asked = _client(settings).create_authorization_url(callback)
    return asked["url"], Challenge.model_validate(asked)


def identify(settings: Settings, callback: str, code: str, challenge: Challenge) -> Identity:
    """Trade a code for an ID token, and check its signature, issuer, audience, expiry and nonce."""
    client = _client(settings)
    with _talking():
        token = client.fetch_access_token(callback, code=code, code_verifier=challenge.code_verifier)
        verified = client.parse_id_token(token, nonce=challenge.nonce, leeway=_LEEWAY_SECONDS)
        if not verified or not verified["sub"]:
            raise InputError("The provider sent no ID token that names you.")
        claims = dict(verified)
        # Some providers keep their ID tokens small, and give the groups only on request.
        if _claim(claims, settings.oidc_groups_claim) is None and "userinfo_endpoint" in client.server_metadata:
            claims = dict(client.userinfo(token={**token, "userinfo": verified})) | claims
    groups = _claim(claims, settings.oidc_groups_claim)
    return Identity(
        issuer=claims["iss"],
        subject=str(claims["sub"]),
        name=str(claims.get("email") or claims.get("preferred_username") or claims["sub"]),
        groups=[each for each in (groups if isinstance(groups, list) else [groups]) if isinstance(each, str)],
    )


def _client(settings: Settings) -> _Client:
    """A new one for each step, so that it always has the provider's present keys and endpoints."""
    issuer = settings.oidc_issuer or ""
    return _Client(
        FrameworkIntegration("provider"),
        client_id=settings.oidc_client_id,
        client_secret=settings.oidc_client_secret and settings.oidc_client_secret.get_secret_value(),
        issuer=issuer,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.split()])),
            "code_challenge_method": "S256",
            "default_timeout": _TIMEOUT_SECONDS,
        },
    )


def _claim(claims: Mapping[str, Any], path: str) -> object:
    """A claim by its name, which may have dots, or else by its path."""
    if path in claims:
        return claims[path]
    first, _, rest = path.partition(".")
    return _claim(claims[first], rest) if isinstance(claims.get(first), dict) else None


@contextmanager
def _talking() -> Iterator[None]:
    """Anyone can see the sign-in page, so it gets only an error's code. The log has the rest."""
    try:
        yield
    except RequestException as error:
        log.error("the sign-in provider does not answer", extra={"error": error})
        raise BusyError("The sign-in provider does not answer. Try again later.") from None
    except AuthlibBaseError as error:
        log.warning("a single sign-on failed", extra={"error": error})
        raise InputError(f"The provider's answer was refused ({error.error}). Try again, or tell an admin.") from None
