"""Settings, from flags, `SOFFIT_*` variables and one TOML file, in that order of strength."""

import os
import tomllib
from pathlib import Path
from typing import Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
)

from .errors import BadInputError
from .fields import AbsolutePath, Cluster, Cron, PlainUrl, Port, SecretUrl, Sources, TimeZone, lines

_OPEN_STREET_MAP = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
_PREFIX = "SOFFIT_"


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def default_home() -> Path:
    # Root's PostgreSQL runs as `nobody`, who cannot enter root's own home.
    if is_root():
        return Path("/var/lib/soffit")
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "soffit"


class Settings(BaseModel):
    """docs/settings.md describes each field."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    home: AbsolutePath = Field(default_factory=default_home)
    cache_dir: AbsolutePath | None = None
    database_url: SecretStr | None = None
    s3_endpoint_url: PlainUrl | None = None
    prefect_api_url: PlainUrl | None = None
    bundle: AbsolutePath | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "float32"] = "auto"
    profile: AbsolutePath | None = None
    costs: AbsolutePath | None = None
    survey_days: int = Field(default=7, ge=0)
    host: str = "127.0.0.1"
    port: Port = 8470
    public_url: str | None = Field(default=None, pattern=r"^https?://[\w.:\[\]-]+/?$")
    base_map_url: str = Field(default=_OPEN_STREET_MAP, pattern=r"^$|^https?://[\w.:-]+/")
    sources: Sources = ()
    cron: Cron = "0 2 * * *"
    timezone: TimeZone | None = None
    prefect_port: Port | None = None
    webhook_url: SecretUrl | None = None
    dask: Cluster | None = None
    cores: int | None = Field(default=None, ge=1)
    retries: int = Field(default=4, ge=0, le=8)
    hang_s: float = Field(default=120, ge=1)

    def as_variables(self) -> dict[str, str]:
        """For a process of ours that is to have the same settings."""

        def text(value: object) -> str:
            if isinstance(value, SecretStr):
                return value.get_secret_value()
            return "\n".join(value) if isinstance(value, tuple) else str(value)

        given = {_PREFIX + name.upper(): text(value) for name, value in self if value is not None}
        return given | {f"{_PREFIX}CONFIG": os.devnull}  # Or the home's file would fill the gaps.

    @property
    def exact(self) -> bool:
        return self.precision == "float32"

    @property
    def cache(self) -> Path:
        """Downloads and compiled models, which every home of one user can share."""
        if self.cache_dir:
            return self.cache_dir
        if not os.access(Path.home(), os.W_OK):  # A service account.
            return self.home / "cache"
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "soffit"


def load_settings(config: Path | None = None, **flags: object) -> Settings:
    variables = {
        name.removeprefix(_PREFIX).lower(): value
        for name, value in os.environ.items()
        if name.startswith(_PREFIX) and not name.startswith("SOFFIT_TEST_") and value
    }
    named = variables.pop("config", None)
    given = variables | {name: value for name, value in flags.items() if value is not None}
    in_home = Path(str(given.get("home", default_home()))).expanduser() / "soffit.toml"
    path = config or (Path(named) if named else in_home if in_home.is_file() else None)
    written = read_toml(path) if path else {}
    for name in ("home", "cache_dir", "bundle", "profile", "costs"):
        if path and isinstance(value := written.get(name), str):
            written[name] = path.parent / Path(value).expanduser()
    if path and isinstance(sources := lines(written.get("sources")), list):
        written["sources"] = [
            str(path.parent / Path(each).expanduser()) if each and "://" not in each else each
            for each in map(str, sources)
        ]
    try:
        return Settings.model_validate(written | given)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        place = _PREFIX + name.upper() if name in variables else f"'{name}' in {path}"
        if problem["type"] == "extra_forbidden":
            known = ", ".join(Settings.model_fields)
            raise BadInputError(f"{place} is not a setting. The settings are: {known}") from None
        raise BadInputError(f"{place}: {problem['msg'].removeprefix('Value error, ')}") from None


def read_toml(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadInputError(f"Cannot read {path} as UTF-8 TOML: {error}") from error
