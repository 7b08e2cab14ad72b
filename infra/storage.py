"""Where imagery comes from: a folder, or a prefix in any S3-compatible store."""

import datetime
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any, Protocol

from ..config.errors import BadInputError, TransientError, first_line
from ..config.fields import source_uri
from ..config.settings import Settings
from ..config.telemetry import disable_telemetry


class RefusedError(TransientError):
    """The store denied access. A later run may succeed, but retrying now is of no use."""


@dataclass(frozen=True)
class Entry:
    """One file in the listing of a source."""

    uri: str
    version: str  # It changes whenever the content may have changed.
    modified_on: datetime.date
    problem: str | None = None  # Why it cannot even be opened.
    size: int = 0


class Source(Protocol):
    """A folder, a bucket's prefix or a single file, to read imagery from."""

    uri: str

    def check(self) -> None:
        """Raise the error that listing the source would raise, if any."""

    def entries(self) -> Iterator[Entry]:
        """Yield every file, in order of name within each folder."""
        ...

    def is_file(self) -> bool:
        """Return whether the source is one file, and not a folder or a prefix."""
        ...

    def list_siblings(self, start: str) -> Iterator[Entry]:
        """Yield one folder's files with this URI prefix, even outside the source, if allowed."""
        ...

    def version(self, uri: str) -> str | None:
        """Return a file's current version, as a listing gives it, or None if it is gone."""

    def fetch(self, uri: str, to: Path) -> None:
        """Make the file readable at `to`."""

    def for_gdal(self, uri: str) -> str:
        """Return a name for GDAL's range reads. It may hold a signature: never show it."""
        ...


def open_source(text: str, settings: Settings) -> Source:
    """Open the folder, file or `s3://` prefix that `text` names."""
    uri = source_uri(text)
    if uri.startswith("s3://"):
        return Bucket(uri.removeprefix("s3://"), settings.s3_endpoint_url)
    return Folder(Path(uri), ignore=settings.home)


def stored_uri(text: str) -> str:
    """Return the URI under which the ledger knows a file, folder or prefix that a user names."""
    return text.rstrip("/") if "://" in text else Folder(Path(text)).uri


class Folder:
    """A folder with all below it, or one file with its sidecars."""

    def __init__(self, path: Path, ignore: Path | None = None) -> None:
        path = path.expanduser()
        self.path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        self.uri = str(self.path)
        self._ignore = ignore

    def check(self) -> None:
        if not self.path.exists():
            raise BadInputError(f"There is no folder or file {self.path}")
        if not os.access(self.path, os.R_OK):
            raise BadInputError(f"No permission to read {self.path}")

    def entries(self) -> Iterator[Entry]:
        if self.path.is_dir():
            yield from self._walk(self.path, {self._ignore})
        else:
            beside = (str(path) for path in self.path.parent.iterdir())
            yield from (_entry(Path(uri)) for uri in sorted(beside) if _is_part_of(uri, self.uri))

    def _walk(self, folder: Path, ancestors: set[Path | None]) -> Iterator[Entry]:
        try:
            children = sorted(os.scandir(folder), key=lambda child: child.name)
        except OSError as error:
            yield _entry(folder, f"Cannot list this folder: {error.strerror}")
            return
        yield from (_entry(Path(child)) for child in filterfalse(os.path.isdir, children))
        ancestors = ancestors | {folder.resolve()}
        for path in map(Path, filter(os.path.isdir, children)):
            if path.resolve() not in ancestors:  # A link may lead back up.
                yield from self._walk(path, ancestors)

    def is_file(self) -> bool:
        return not self.path.is_dir()

    def list_siblings(self, start: str) -> Iterator[Entry]:
        with suppress(OSError):
            paths = sorted(Path(start.rpartition("/")[0] or "/").iterdir())
            yield from (_entry(p) for p in paths if str(p).startswith(start) and p.is_file())

    def version(self, uri: str) -> str | None:
        return _entry(Path(uri)).version or None

    def fetch(self, uri: str, to: Path) -> None:
        to.symlink_to(uri)

    def for_gdal(self, uri: str) -> str:
        return uri


def _entry(path: Path, problem: str | None = None) -> Entry:
    uri = os.fsencode(path).decode(errors="backslashreplace")
    if uri != str(path):
        problem = "Its name is not UTF-8: rename it"
    try:
        found = path.stat()
    except OSError as error:
        return Entry(uri, "", datetime.date.today(), f"Cannot open it: {error.strerror}")
    if not stat.S_ISREG(found.st_mode):
        problem = problem or "It is not a regular file"
    # A copy can keep size and modification time, but not the time of the last change.
    version = f"{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}"
    return Entry(uri, version, datetime.date.fromtimestamp(found.st_mtime), problem, found.st_size)


def _is_part_of(uri: str, image_uri: str) -> bool:
    return uri == image_uri or uri.lower() in sidecar_names(image_uri)


def sidecar_names(image_uri: str) -> set[str]:
    """Return the URIs, in lower case, of the files that may hold an image's georeferencing."""
    stem, _, extension = image_uri.lower().rpartition(".")
    short = f"{extension[:1]}{extension[-1:]}w"
    return {
        f"{stem}.{end}" for end in (short, f"{extension}w", "wld", "prj", f"{extension}.aux.xml")
    }


def _key(uri: str) -> str:
    return uri.split("/", 3)[3]


class Bucket:
    """A prefix in an S3-compatible store, or one object with its sidecars."""

    def __init__(self, location: str, endpoint_url: str | None) -> None:
        disable_telemetry()  # Otherwise boto3 asks the cloud metadata address for credentials.
        import boto3
        from botocore.config import Config

        self.bucket, _, prefix = location.partition("/")
        self.prefix = prefix.rstrip("/")
        self._folder = f"{self.prefix}/" if self.prefix else ""  # `2024` must not match `2024-old`.
        self.uri = f"s3://{self.bucket}/{self.prefix}".rstrip("/")
        config = Config(
            signature_version="s3v4",
            connect_timeout=5,
            max_pool_connections=64,
            retries={"mode": "standard", "total_max_attempts": 3},
        )
        try:
            with self._explained(self.uri):
                session = boto3.Session()
                self._client: Any = session.client("s3", endpoint_url=endpoint_url, config=config)
        except ValueError as error:
            raise BadInputError("The S3 endpoint is not of the form https://host:port") from error

    def check(self) -> None:
        with self._explained(self.uri):
            self._client.list_objects_v2(Bucket=self.bucket, Prefix=self._folder, MaxKeys=1)

    def entries(self) -> Iterator[Entry]:
        is_folder = False
        for entry in self._list(self._folder):
            is_folder = True
            yield entry
        if not is_folder and (stem := self.prefix.rpartition(".")[0]):
            yield from (e for e in self._list(f"{stem}.") if _is_part_of(e.uri, self.uri))

    def is_file(self) -> bool:
        return next(self._list(self._folder, PaginationConfig={"PageSize": 1}), None) is None

    def list_siblings(self, start: str) -> Iterator[Entry]:
        try:
            yield from self._list(start.removeprefix(f"s3://{self.bucket}/"), Delimiter="/")
        except RefusedError:  # A key's rights may end at the source's prefix.
            return

    def _list(self, prefix: str, **options: object) -> Iterator[Entry]:
        pages = self._client.get_paginator("list_objects_v2")
        with self._explained(self.uri):
            for page in pages.paginate(Bucket=self.bucket, Prefix=prefix, **options):
                for item in page.get("Contents", []):
                    if not item["Key"].endswith("/"):
                        uri = f"s3://{self.bucket}/{item['Key']}"
                        version = f"{item['Size']}-{item['ETag']}"
                        yield Entry(uri, version, item["LastModified"].date(), None, item["Size"])

    def version(self, uri: str) -> str | None:
        # Use a listing, since some stores write an ETag differently in a HEAD response.
        one = {"PageSize": 1, "MaxItems": 1}
        first = next(self._list(_key(uri), PaginationConfig=one), None)
        return first.version if first and first.uri == uri else None

    def fetch(self, uri: str, to: Path) -> None:
        with self._explained(uri):
            self._client.download_file(self.bucket, _key(uri), str(to))

    def for_gdal(self, uri: str) -> str:
        names = {"Bucket": self.bucket, "Key": _key(uri)}
        with self._explained(uri):
            return f"/vsicurl/{self._client.generate_presigned_url('get_object', names)}"

    @contextmanager
    def _explained(self, uri: str) -> Iterator[None]:
        """Turn boto3's errors into Soffit's."""
        from boto3.exceptions import Boto3Error
        from botocore import exceptions

        try:
            yield
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError) as error:
            raise BadInputError(
                f"No credentials for {uri}: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
                "AWS_PROFILE (for an instance role, AWS_EC2_METADATA_DISABLED=false)"
            ) from error
        except exceptions.ParamValidationError as error:
            raise BadInputError("That is not a bucket's name: give s3://bucket/prefix") from error
        except exceptions.ClientError as error:
            code, message = (error.response["Error"].get(key, "") for key in ("Code", "Message"))
            if code == "NoSuchBucket":
                store = self._client.meta.endpoint_url.rpartition("@")[2]
                raise BadInputError(f"There is no bucket '{self.bucket}' at {store}") from None
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            kind = RefusedError if status == 403 else TransientError
            raise kind(f"The store refused {uri}: {code}: {message}") from None
        except (exceptions.BotoCoreError, Boto3Error) as error:
            raise TransientError(f"Cannot read {uri}: {first_line(error)}") from None
