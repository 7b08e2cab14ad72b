"""Takes one file of the ledger from its source to stored findings, in one transaction."""

import hashlib
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import sqlalchemy as sa

from ..config.errors import BadInputError, PassingFaultError
from ..models.runtimes import Runtime
from ..schemas.locks import Lock, hold
from ..schemas.values import Outcome, Stated
from . import ledger, store
from .discover import SourceFile, stage
from .evidence.pictures import crop_of, encode, preview_of
from .examine import OnProgress, examine
from .overlap.landmarks import find_landmarks
from .read import NotImageryError, open_image
from .sources import Source


@dataclass(frozen=True)
class Taker:
    engine: sa.Engine
    source: Source
    runtime: Runtime
    stated: Stated
    update: bool
    scratch: Path
    rescan: bool = False

    def take(self, file_id: int, on_progress: OnProgress | None = None) -> None:
        """Record the file's outcome, unless a passing fault is raised."""
        file = ledger.source_file(self.engine, file_id)
        try:
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                self._take(file_id, file, stage(self.source, file, Path(folder)), on_progress)
        except NotImageryError as error:
            ledger.record(self.engine, file_id, Outcome.SKIPPED, str(error))
        except BadInputError as error:
            ledger.record(self.engine, file_id, Outcome.FAILED, str(error))
        except OSError as error:
            raise PassingFaultError(f"Cannot read it: {error.strerror}") from error

    def _take(
        self, file_id: int, file: SourceFile, path: Path, on_progress: OnProgress | None
    ) -> None:
        sha256 = _content_hash(path)
        with self.engine.begin() as connection:
            hold(connection, Lock.ASSESS)
            if (
                known := store.find_image(
                    connection, sha256, self.runtime.bundle.id if self.rescan else None
                )
            ) is not None:
                store.link_file(connection, file_id, known)
                ledger.restate(connection, [known], self.stated, self.update)
                return
        with open_image(path, PurePosixPath(file.uri).name) as image:
            valid_px = image.pixels.valid_region()
            found = examine(image.pixels, self.runtime, on_progress)
            crops = [crop_of(each.outline, image.pixels) for each in found]
            rgb, valid = preview_of(image.pixels)
        marks = find_landmarks(image.pixels.size, rgb, valid)
        scanned = store.Scanned(image.facts, valid_px, found, crops, encode(rgb, 75), marks)
        with self.engine.begin() as connection:
            hold(connection, Lock.ASSESS)
            stated = store.stated_before(connection, file_id, image.facts, self.stated)
            key = (sha256, self.runtime.bundle.id)
            added = store.add_image(connection, key, file, stated, scanned)
            store.link_file(connection, file_id, added)


def _content_hash(image: Path) -> str:
    """Of the image and then its sidecars: the same pixels somewhere else are another image."""
    digest = hashlib.sha256()
    for path in (image, *sorted(set(image.parent.iterdir()) - {image})):
        with path.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()
