"""The kinds of value that settings have, each with its check."""

import datetime
import re
import zoneinfo
from pathlib import Path
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from .errors import BadInputError


def _without_password(url: str) -> str:
    if "@" in url:
        raise ValueError("it must not hold a user or password, since it is shown and stored")
    return url


def source_uri(text: str) -> str:
    """A source as it is listed and stored. An error never repeats it: it may hold a key."""
    scheme, marker, rest = text.partition("://")
    if not text.strip():
        raise BadInputError("The source is empty: give s3://bucket/prefix or a folder")
    if not marker:
        return str(Path(text).expanduser().absolute())
    if scheme.lower() != "s3":
        raise BadInputError(
            f"Cannot read {scheme}:// addresses: give s3://bucket/prefix or a folder"
        )
    if not re.fullmatch(r"[\w.-]+", rest.partition("/")[0], re.A) or "?X-Amz-" in rest:
        raise BadInputError(
            "That is not a bucket's name: give s3://bucket/prefix, and keys in AWS_* variables"
        )
    return f"s3://{rest}"


def lines(value: object) -> object:
    return [*filter(None, map(str.strip, value.splitlines()))] if isinstance(value, str) else value


def _cron(text: str) -> str:
    try:
        if len(text.split()) not in (5, 6):
            raise CronSimError
        CronSim(" ".join(text.split()[:5]), datetime.datetime.now())
    except CronSimError:
        raise ValueError('give minute, hour, day, month and weekday, as in "0 2 * * *"') from None
    return text


def _time_zone(name: str) -> str:
    if name not in zoneinfo.available_timezones():
        raise ValueError("give a time zone's name, such as America/Chicago")
    return name


def _web_address(url: SecretStr) -> SecretStr:
    if not re.match(r"https?://[^/\s]+\S*$", url.get_secret_value()):
        raise ValueError("give an https:// or http:// address")
    return url


def _cluster(value: object) -> object:
    if not re.fullmatch(r"[1-9]\d{0,2}|(tcp|tls)://[\w.:\[\]-]+:\d+", str(value)):
        raise ValueError("give a number of workers, or a scheduler as tcp://host:8786")
    return str(value)


PlainUrl = Annotated[str, AfterValidator(_without_password)]
Port = Annotated[int, Field(ge=0, le=65535)]
Sources = Annotated[tuple[Annotated[str, AfterValidator(source_uri)], ...], BeforeValidator(lines)]
AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Cron = Annotated[str, AfterValidator(_cron)]
TimeZone = Annotated[str, AfterValidator(_time_zone)]
SecretUrl = Annotated[SecretStr, AfterValidator(_web_address)]
Cluster = Annotated[str, BeforeValidator(_cluster)]
