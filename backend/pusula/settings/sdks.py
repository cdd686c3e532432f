"""Settings of the routes that outside SDKs use."""

from pydantic import BaseModel


class SdkSettings(BaseModel):
    pass
