"""Settings of the routes that outside SDKs use."""

from pydantic import BaseModel, Field


class SdkSettings(BaseModel):
    first_position: int = Field(1, ge=0, le=1, description="The position of a list's top item over HTTP and in a lake.")
    event_names: dict[str, str] = Field(
        {}, description='Event names of Segment, UBI or the lake, to event types, as JSON: {"Song Played": "click"}.'
    )
