"""Settings of signing in."""

from typing import Literal

from pydantic import BaseModel, Field, SecretStr


class AccessSettings(BaseModel):
    oidc_issuer: str | None = Field(
        None, description="Turns single sign-on on. The OpenID provider's issuer, such as https://login.example.com."
    )
    oidc_client_id: str | None = Field(None, description="Pusula's client id at that provider.")
    oidc_client_secret: SecretStr | None = Field(None, description="Pusula's client secret at that provider.")
    oidc_roles: dict[str, str] = Field(
        {}, description='The role of each group, as JSON: {"analysts": "viewer"}. People in no such group are refused.'
    )
    oidc_groups_claim: str = Field(
        "groups", description="The claim that lists a person's groups. A path such as realm_access.roles also works."
    )
    oidc_scopes: str = Field("profile email", description="The scopes to ask for, besides openid.")
    oidc_session_hours: float = Field(
        8, gt=0, le=336, description="How long a single sign-on lasts. A changed group takes effect within this time."
    )
    passwords: Literal["everyone", "admins"] = Field(
        "everyone", description="Which local accounts may sign in with a password: everyone or admins."
    )
