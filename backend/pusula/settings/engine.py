"""Settings of the engine."""

from pydantic import BaseModel, Field


class EngineSettings(BaseModel):
    memory_mb: int = Field(1024, ge=256, description="Memory for an analysis's queries; beyond it they use the disk.")
