"""Settings of the worker and the report."""

from pydantic import BaseModel, Field


class JobSettings(BaseModel):
    worker_seconds: float = Field(10, ge=0.1, description="How often the worker looks for new data.")
