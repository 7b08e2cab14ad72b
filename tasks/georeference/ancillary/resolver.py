"""Places an image with all that the files around it tell."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from ....schemas.values import ImageMetadata, Overrides
from ...geometry.crs import ProjectedCrs
from ...ingest.discovery import stem_of
from ..camera import Pose
from ..orthomosaic import OrthomosaicPlacement
from ..poses.match import Match, Matcher, companions, stated_origin
from ..strategy import PlacementInputs, choose_placement
from ..types import Placement
from .catalog import Catalog, folder_of, nearness
from .identify import AncillaryFile
from .survey_toml import Notes

if TYPE_CHECKING:
    from ..surfaces.dsm import Dsm
    from ..surfaces.mesh import Mesh

_DSM_REACH_M = 200  # From its edge, for a camera that looks in from outside.


@dataclass(frozen=True)
class Named:
    """What the user gave in place of what would be found."""

    poses: AncillaryFile | None = None
    surface: AncillaryFile | None = None
    height_m: float | None = None


@dataclass(frozen=True)
class Georeferenced:
    placement: Placement
    notes: Notes  # With the user's options over them.
    remarks: list[str]
    used: list[str]  # URIs.
    unread_notes: str | None  # Why it may have another asset, date or scale than it seems.


class Resolver:
    """`namesakes` gives the URIs of all known images with a stem."""

    def __init__(
        self,
        library: Catalog,
        namesakes: Callable[[str], Sequence[str]],
        named: Named | None = None,
    ) -> None:
        self.library, self._namesakes, self._named = library, namesakes, named or Named()
        self.lock = threading.Lock()  # For those who place from several threads.

    def versions(self, uri: str) -> dict[str, str]:
        """Of every document that may bear on an image. It reads none of them."""
        poses = self.library.listing(stem_of(uri))
        main = [*poses, *(d for kind in ("dsm", "mesh") for d in self._surfaces(kind, uri, poses))]
        beside = [each for document in main for each in companions(self.library, document)]
        return {each.uri: each.file.version for each in (*self._notes(uri), *main, *beside)}

    def _notes(self, uri: str) -> list[AncillaryFile]:
        """The outermost first."""
        parts = uri.split("/")
        folders = ("/".join(parts[:count]) for count in range(1, len(parts)))
        return [each for folder in folders for each in self.library.in_folder("notes", folder)]

    def _surfaces(self, kind: str, uri: str, poses: Sequence[AncillaryFile]) -> list[AncillaryFile]:
        """Those above the photo, in folders beside it, or in its poses' project. Nearest first."""
        if self._named.surface or self._named.height_m is not None:
            return [each for each in [self._named.surface] if each and each.kind == kind]

        def belongs(surface: str) -> bool:
            if (
                uri.startswith(folder_of(surface) + "/")
                or nearness(surface, uri) >= uri.count("/") - 1
            ):
                return True
            return any(
                nearness(surface, p.uri) >= max(nearness(p.uri, uri), p.uri.count("/") - 2)
                for p in poses
            )

        def order(document: AncillaryFile) -> tuple[int, bool, int, str]:
            near = max(nearness(document.uri, other) for other in (uri, *(p.uri for p in poses)))
            # ODM's "25d" meshes have no soffits.
            return -near, "25d" in document.uri, -document.file.size, document.uri

        return sorted((each for each in self.library.of_kind(kind) if belongs(each.uri)), key=order)

    def georeference(self, uri: str, metadata: ImageMetadata, stated: Overrides) -> Georeferenced:
        notes, unread, used, remarks = Notes(), None, [], []
        for document in self._notes(uri):
            if (read := self.library.content(document, Notes)) is None:
                unread = f"{document.uri} cannot be read: {self.library.problems[document.uri]}"
            else:
                notes, used = notes.under(read), [*used, document]
        said = Notes.model_construct(
            asset=stated.asset_id,
            date=stated.date,
            gsd_mm=stated.gsd_mm,
            distance_m=stated.distance_m,
            deck_height_m=self._named.height_m,
        )
        notes = notes.under(said)

        match = mesh = dsm = None
        if OrthomosaicPlacement.of(metadata) is None:
            match = self._match(uri, metadata, notes, remarks)
            used += match.used if match else []
            if (
                pose := match.pose if match else Pose.from_tags(metadata.camera)
            ) and pose.rotation is not None:
                mesh = self._mesh(uri, pose, match, notes, used, remarks)
                dsm = self._dsm(uri, pose, match, used, remarks)
        around = PlacementInputs(
            notes.gsd_mm,
            notes.distance_m,
            notes.deck_height_m,
            match and match.pose,
            mesh,
            dsm,
            notes.dsm_offset_m,
            self._named.height_m is not None or self._named.surface is not None,
        )
        placed = choose_placement(metadata, around)
        uris = [each.uri for each in used if each.kind != "dsm" or placed.uses_dsm]
        return Georeferenced(placed.placement, notes, remarks + placed.remarks, uris, unread)

    def _match(
        self, uri: str, metadata: ImageMetadata, notes: Notes, remarks: list[str]
    ) -> Match | None:
        named = self._named.poses
        if not (documents := [named] if named else self.library.listing(stem_of(uri))):
            return None
        others = [] if named else [each for each in self._namesakes(stem_of(uri)) if each != uri]
        return Matcher(self.library, uri, metadata, notes.crs, others).best(documents, remarks)

    def _refused(self, document: AncillaryFile, otherwise: str) -> str:
        why = self.library.problems.get(document.uri, otherwise)
        return f"{PurePosixPath(document.uri).name} was not used: {why}"

    def _dsm(
        self,
        uri: str,
        pose: Pose,
        match: Match | None,
        used: list[AncillaryFile],
        remarks: list[str],
    ) -> "Dsm | None":
        documents = self._surfaces("dsm", uri, match.used[:1] if match else [])
        for reach_m in (0, _DSM_REACH_M):
            for document in documents:
                if (dsm := self.library.dsm(document)) and dsm.is_near(pose, reach_m):
                    used.append(document)
                    return dsm
        refused = (d for d in documents if d.uri in self.library.problems or self._named.surface)
        remarks += [self._refused(document, "it is of another place") for document in refused]
        return None

    def _mesh(
        self,
        uri: str,
        pose: Pose,
        match: Match | None,
        notes: Notes,
        used: list[AncillaryFile],
        remarks: list[str],
    ) -> "Mesh | None":
        # With tags alone a camera is metres off, and its rays would hit the wrong members.
        if not (pose.solved or self._named.surface):
            return None
        refusals = []
        for document in self._surfaces("mesh", uri, match.used[:1] if match else []):
            odm = f"{folder_of(folder_of(document.uri))}/odm_georeferencing"
            beside = companions(self.library, document) + self.library.in_folder("origin", odm)
            origin, stating = stated_origin(self.library, beside)
            project = match.mesh_grid if match else ProjectedCrs.utm(pose.lon, pose.lat)
            grid = ProjectedCrs(
                origin.crs or notes.crs or project.crs, origin.offset or project.offset
            )
            if (mesh := self.library.mesh(document, grid)) and mesh.is_near(pose):
                used += [document, *stating]
                return mesh
            refusals.append(
                self._refused(document, "it is far from the camera, or lacks its offset")
            )
        remarks += refusals
        return None
