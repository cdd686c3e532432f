"""Settings, each read from an environment variable with the prefix PUSULA_."""

from pathlib import Path

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from pusula.errors import InputError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PUSULA_", env_ignore_empty=True, frozen=True)

    home: Path = Field(Path("pusula-data"), description="The folder for the SQLite database and the columnar copy.")
    database_url: SecretStr | None = Field(None, description="postgresql://USER:PASSWORD@HOST/NAME selects PostgreSQL.")
    worker_seconds: float = Field(10, ge=0.1, description="How often the worker looks for new data.")
    memory_mb: int = Field(1024, ge=256, description="Memory for an analysis's queries; beyond it they use the disk.")


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (f"PUSULA_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors())
        raise InputError(" ".join(faults)) from None
