"""Settings, each read from an environment variable with the prefix PUSULA_."""

from pathlib import Path

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from pusula.errors import InputError
from pusula.settings.access import AccessSettings
from pusula.settings.engine import EngineSettings
from pusula.settings.jobs import JobSettings
from pusula.settings.sdks import SdkSettings


class Settings(BaseSettings, AccessSettings, EngineSettings, JobSettings, SdkSettings):
    model_config = SettingsConfigDict(env_prefix="PUSULA_", env_ignore_empty=True, frozen=True)

    home: Path = Field(Path("pusula-data"), description="The folder for the SQLite database and the columnar copy.")
    database_url: SecretStr | None = Field(None, description="postgresql://USER:PASSWORD@HOST/NAME selects PostgreSQL.")
    secret_key: SecretStr | None = Field(
        None, description="Encrypts stored addresses and hashes erased ids. By default, secret.key in the home."
    )
    model_key: SecretStr | None = Field(None, description="The key that `judge ask` sends to the server that you name.")
    upload_mb: int = Field(2048, ge=1, description="The largest file that the API and the upload page take.")
    public_url: str | None = Field(
        None,
        pattern=r"^https?://[^/\s]+/?$",
        description="Where people reach the dashboard, such as https://pusula.example.com.",
    )


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (f"PUSULA_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors())
        raise InputError(" ".join(faults)) from None
    except SettingsError as error:
        name = str(error).split('"')[1].upper()
        raise InputError(f'PUSULA_{name} must be a JSON object, such as {{"name": "value"}}.') from None
