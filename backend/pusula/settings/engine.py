"""Settings of the engine, and of the lake that it may read."""

from typing import Literal

from pydantic import BaseModel, Field

Engine = Literal["duckdb", "spark"]


class EngineSettings(BaseModel):
    memory_mb: int = Field(1024, ge=256, description="Memory for an analysis's queries; beyond it they use the disk.")
    lake: str | None = Field(None, description="Parquet, Delta or Iceberg events to read: a path, or s3://BUCKET/PATH.")
    lake_columns: dict[str, str] = Field(
        {}, description='Our column names, to the lake\'s, as JSON: {"user_id": "uid"}.'
    )
    engine: Engine = Field("duckdb", description="What reads the lake: duckdb or spark.")
    spark_master: str | None = Field(None, description="Such as yarn or spark://HOST:7077. By default Spark's own.")
    spark_config: dict[str, str] = Field({}, description="Further Spark settings, as JSON.")
