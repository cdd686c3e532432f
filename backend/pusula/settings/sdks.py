"""Settings of the routes that outside SDKs use."""

from pydantic import BaseModel, Field


class SdkSettings(BaseModel):
    event_names: dict[str, str] = Field(
        {}, description='Event names of Segment, UBI or the lake, to event types, as JSON: {"Song Played": "click"}.'
    )
