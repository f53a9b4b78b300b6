"""What is read from the environment. docs/operations.md lists it for users."""

import os
import re
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from standwatch.fields import Duration
from standwatch.spec import env_files, secrets
from standwatch.spec.faults import StartupError

_MAY_BE_MOUNTED = ("STANDWATCH_TOKENS", "DATABASE_URL", "REDIS_URL", "PREFECT_API_AUTH_STRING")
_OWN_PATHS = ("agent", "api", "auth", "console", "docs", "health", "mcp", "metrics", "ws")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STANDWATCH_", env_ignore_empty=True, populate_by_name=False)

    home: Path | None = None
    """The state folder. Default: `.standwatch` beside the first spec."""
    runs_dir: Path | None = None
    tokens: str = Field("", repr=False)
    access: Path | None = None
    """The file of people and grants."""
    public_url: str | None = None
    """Where people reach the API and console, for links and for the `Origin` check."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"
    lease: Duration = Field(20, ge=1)
    """How long a silent executor keeps its runs."""
    drain: Duration = 25
    """How long a stopping process waits for changes that are under way."""
    work_pool: str | None = None
    """Leave flow runs to this Prefect work pool's workers."""
    metrics_port: int | None = Field(None, ge=1, le=65535)
    """Where a worker, which has no API, serves its counters. It asks for no token."""
    metrics_host: str = "127.0.0.1"
    retention: Duration = Field(30 * 86400, ge=1)
    """How long finished runs and their observations are kept."""
    prefect_retention: Duration = Field(3 * 86400, gt=3600)
    """How long the embedded Prefect server keeps finished flow runs."""
    database_url: str | None = Field(None, validation_alias="DATABASE_URL", repr=False)
    redis_url: str | None = Field(None, validation_alias="REDIS_URL", repr=False)
    prefect_api_url: str | None = Field(None, validation_alias="PREFECT_API_URL")
    prefect_ui_url: str | None = Field(None, validation_alias="PREFECT_UI_URL")
    prefect_auth: str | None = Field(None, validation_alias="PREFECT_API_AUTH_STRING", repr=False)

    @field_validator("public_url")
    @classmethod
    def _has_a_plain_path(cls, url: str | None) -> str | None:
        path = _path_of(url)
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", path, re.ASCII):
            raise ValueError("its path may hold only letters, digits and - _ . ~")
        if path and (first := path.split("/")[1]) in _OWN_PATHS:
            raise ValueError(f"its path cannot start with /{first}, as some of Standwatch's own routes do")
        return url

    @property
    def base_path(self) -> str:
        """The path of `public_url`, like `/standwatch`, or nothing."""
        return _path_of(self.public_url)

    @classmethod
    def read(cls, spec_folder: Path = Path()) -> Self:
        try:
            for name in _MAY_BE_MOUNTED:
                if (value := env_files.mounted(name, os.environ)) is not None:
                    os.environ[name] = value  # adapters and Prefect read some of them too
            settings = cls()
        except ValidationError as error:
            first = error.errors()[0]
            raise StartupError(f"STANDWATCH_{str(first['loc'][0]).upper()}: {first['msg']}") from None
        except ValueError as error:
            raise StartupError(str(error)) from None
        settings.home = (settings.home or spec_folder / ".standwatch").expanduser().absolute()
        settings.access = settings.access and settings.access.expanduser().absolute()
        for url in (settings.database_url, settings.redis_url, settings.prefect_api_url):
            secrets.register_url_password(url or "")
        secrets.register(settings.prefect_auth or "")
        return settings

    def state_folder(self) -> Path:
        """Made if need be, and closed to other users: it holds the audit trail and Prefect's password."""
        assert self.home is not None
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            if self.home.stat().st_mode & 0o077:
                self.home.chmod(0o700)
        except OSError as error:
            if not (
                isinstance(error, PermissionError) and self.home.is_dir()
            ):  # a mounted volume is not ours
                raise StartupError(f"cannot use {self.home}: {error.strerror}. Set STANDWATCH_HOME") from None
        return self.home

    def prefect_folder(self) -> Path:
        folder = self.state_folder() / "prefect"
        folder.mkdir(exist_ok=True)
        return folder

    @property
    def database_file(self) -> Path:
        """The database, unless `DATABASE_URL` names another."""
        assert self.home is not None
        return self.home / "standwatch.db"

    def store_url(self) -> str:
        if not self.database_url:
            self.state_folder()
        return self.database_url or f"sqlite:///{self.database_file}"


def _path_of(url: str | None) -> str:
    parts = urlsplit(url or "")
    return parts.path.rstrip("/") if parts.netloc else ""
