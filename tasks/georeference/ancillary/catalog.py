"""The documents of one source, fetched and read when they are first needed."""

import operator
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ....config.errors import BadInputError, TransientError, describe
from ....infra.storage import Source
from ...geometry.crs import ProjectedCrs
from ...ingest.discovery import download
from .identify import MAX_MESH_BYTES, AncillaryFile, read_content

if TYPE_CHECKING:
    from ..surfaces.dsm import Dsm
    from ..surfaces.mesh import Mesh

T = TypeVar("T")
Decode = Callable[..., Any]  # Calls a reader with a path and its other arguments, maybe elsewhere.


def folder_of(uri: str) -> str:
    return uri.rpartition("/")[0]


def nearness(a: str, b: str) -> int:
    """How many folders two files have in common."""
    pairs = zip(a.split("/")[:-1], b.split("/")[:-1], strict=False)
    return next((n for n, (x, y) in enumerate(pairs) if x != y), min(a.count("/"), b.count("/")))


class Catalog:
    def __init__(
        self,
        source: Source,
        documents: Iterable[AncillaryFile],
        scratch: Path,
        decode: Decode = operator.call,
    ) -> None:
        self._source, self._scratch, self._decode = source, scratch, decode
        self.problems: dict[str, str] = {}  # By URI: why a document could not be used.
        self.unreachable: set[str] = set()  # Those of them that are worth another try.
        self._in_folder: dict[tuple[str | None, str], list[AncillaryFile]] = defaultdict(list)
        self._of_kind: dict[str | None, list[AncillaryFile]] = defaultdict(list)
        self._listing: dict[str, list[AncillaryFile]] = defaultdict(list)
        for each in documents:
            self._in_folder[each.kind, folder_of(each.uri)].append(each)
            self._of_kind[each.kind].append(each)
            for name in each.names:
                self._listing[name].append(each)
            if each.problem:
                self.problems[each.uri] = each.problem
        # Images come folder by folder, so a few of each are enough.
        self._content = lru_cache(32)(lambda d: read_content(source, d.file, scratch))
        self._dsm, self._mesh = lru_cache(3)(self._read_dsm), lru_cache(2)(self._read_mesh)

    def in_folder(self, kind: str, folder: str) -> list[AncillaryFile]:
        return self._in_folder.get((kind, folder), [])

    def of_kind(self, kind: str) -> list[AncillaryFile]:
        return self._of_kind.get(kind, [])

    def listing(self, stem: str) -> list[AncillaryFile]:
        return self._listing.get(stem, [])

    def content(self, document: AncillaryFile, kind: type[T]) -> T | None:
        read = self._attempt(document, lambda: self._content(document))
        return read if isinstance(read, kind) else None

    def dsm(self, document: AncillaryFile) -> "Dsm | None":
        return self._attempt(document, lambda: self._dsm(document))

    def mesh(self, document: AncillaryFile, grid: ProjectedCrs) -> "Mesh | None":
        return self._attempt(document, lambda: self._mesh(document, grid))

    def _attempt(self, document: AncillaryFile, read: Callable[[], T]) -> T | None:
        if document.uri in self.problems:
            return None
        try:
            return read()
        except BadInputError as error:
            self.problems[document.uri] = str(error)
        except (TransientError, OSError) as error:
            self.problems[document.uri] = describe(error)
            self.unreachable.add(document.uri)
        return None

    def _read_dsm(self, document: AncillaryFile) -> "Dsm":
        from ..surfaces.dsm import Dsm

        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            return self._decode(Dsm, download(self._source, document.file, Path(folder)))

    def _read_mesh(self, document: AncillaryFile, grid: ProjectedCrs) -> "Mesh":
        from ..surfaces.mesh import Mesh

        if document.file.size > MAX_MESH_BYTES:
            raise BadInputError(
                f"It is past the limit of {MAX_MESH_BYTES // 2**30} GB: decimate it"
            )
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            return self._decode(Mesh, download(self._source, document.file, Path(folder)), grid)
