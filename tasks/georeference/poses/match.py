"""Finds a photo's own pose. Names such as DJI_0001 come again in every survey."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np
from pyproj.exceptions import ProjError

from ....schemas.values import ImageMetadata, Lens
from ...geometry.crs import ProjectedCrs, metres_per_degree
from ...ingest.discovery import stem_of
from ..ancillary.catalog import Catalog, folder_of, nearness
from ..ancillary.identify import AncillaryFile
from ..camera import Pose, sensor_orientation
from .types import Lenses, Origin, PoseFile, Shot

_SAME_PLACE_M = 25.0  # Between a photo's GPS tags and its solved position.


@dataclass(frozen=True)
class Match:
    pose: Pose
    used: list[AncillaryFile]  # The pose file first.
    mesh_grid: ProjectedCrs
    rank: tuple[object, ...]


def companions(library: Catalog, document: AncillaryFile) -> list[AncillaryFile]:
    """Origins and calibrations in its folder, those named like it first; and ODM's one above."""
    folder = folder_of(document.uri)
    beside = library.in_folder("origin", folder) + library.in_folder("lenses", folder)
    above = library.in_folder("lenses", folder_of(folder))
    stem = PurePosixPath(document.uri).stem
    beside.sort(key=lambda d: (PurePosixPath(d.uri).stem != stem, not d.uri.endswith("wkt.prj")))
    return beside + [each for each in above if each.uri.endswith("/cameras.json")]


def stated_origin(
    library: Catalog, documents: Sequence[AncillaryFile]
) -> tuple[Origin, list[AncillaryFile]]:
    crs, offset, used = None, None, []
    for document in (each for each in documents if each.kind == "origin"):
        if (origin := library.content(document, Origin)) is None:
            continue
        if (origin.crs and not crs) or (origin.offset and not offset):
            crs, offset = crs or origin.crs, offset or origin.offset
            used.append(document)
    return Origin(crs, offset), used


@dataclass(frozen=True)
class Matcher:
    library: Catalog
    uri: str
    metadata: ImageMetadata
    crs: str | None  # From survey.toml.
    namesakes: Sequence[str]  # Other images with this one's stem.

    def best(self, documents: Sequence[AncillaryFile], remarks: list[str]) -> Match | None:
        results = [self._match(document) for document in documents]
        matches = [each for each in results if isinstance(each, Match)]
        if not matches:
            reasons = zip(documents, results, strict=True)
            remarks += [
                f"{PurePosixPath(d.uri).name} was not used: {why}" for d, why in reasons if why
            ]
        return max(matches, key=lambda match: match.rank, default=None)

    def _match(self, document: AncillaryFile) -> Match | str | None:
        """Or the reason, if the file might have been meant for this photo."""
        near = nearness(document.uri, self.uri)
        rivals = [nearness(document.uri, other) for other in self.namesakes]
        if max(rivals, default=0) > near:
            return None
        if (poses := self.library.content(document, PoseFile)) is None:
            return self.library.problems.get(document.uri)
        beside, tags = companions(self.library, document), self.metadata.camera
        origin, used = stated_origin(self.library, beside) if poses.grid is None else (Origin(), [])
        if poses.needs_offset and origin.offset is None:
            return "its offset.xyz is not beside it"
        # A guess of the zone is safe, since the position has to agree with the GPS tags.
        zone = (
            None
            if tags.lon is None or tags.lat is None
            else ProjectedCrs.utm(tags.lon, tags.lat).crs
        )
        if not (crs := (poses.grid and poses.grid.crs) or self.crs or origin.crs or zone):
            return "it names no CRS. Put a .prj beside it, or crs in survey.toml"
        grid = poses.grid or ProjectedCrs(crs, (poses.needs_offset and origin.offset) or (0, 0, 0))

        shot = self._shot(poses.shots.get(stem_of(self.uri), []), grid, near in rivals)
        if not isinstance(shot, Shot):
            return shot
        lon, lat, height_m = grid.world(shot.position[None])[0].tolist()
        rotation = (
            shot.rotation if poses.true_north else grid.turn_at(shot.position) @ shot.rotation
        )
        lens, calibration = self._lens(shot, beside)
        pose = Pose(lon, lat, height_m, rotation, lens, poses.solved)
        rank = (
            poses.solved,
            lens is not None,
            near,
            bool(shot.lens and shot.lens.calibrated),
            document.uri,
        )
        mesh_grid = poses.mesh_grid or ProjectedCrs(grid.crs, origin.offset or grid.offset)
        return Match(pose, [document, *used, *calibration], mesh_grid, rank)

    def _shot(self, shots: list[Shot], grid: ProjectedCrs, contested: bool) -> Shot | str:
        tags, taken_on = self.metadata.camera, self.metadata.captured_on
        if not shots:
            return "it has no pose for this photo"
        folder = PurePosixPath(self.uri).parent.name.casefold()
        by_path = [
            s for s in shots if s.label.casefold().replace("\\", "/").split("/")[-2:-1] == [folder]
        ]
        is_told_apart = bool(by_path) or len(shots) > 1 or bool(taken_on and shots[0].taken_on)
        shots = [
            s
            for s in by_path or shots
            if not (taken_on and s.taken_on) or abs((taken_on - s.taken_on).days) <= 1
        ]
        if not shots:
            return "its photo of this name is from another day"
        try:
            places = grid.degrees(np.array([shot.position for shot in shots]))
        except ProjError:
            return "its CRS is not tied to the Earth"
        if not (np.abs(places) <= (180, 90)).all():
            return "its positions are not in its CRS"
        if (contested and not is_told_apart) or (len(shots) > 1 and tags.lon is None):
            return "several photos have this name"
        if tags.lon is None or tags.lat is None:
            return shots[0]
        apart_m = np.hypot(*((places - (tags.lon, tags.lat)) * metres_per_degree(tags.lat)).T)
        if apart_m.min() > _SAME_PLACE_M:
            return "its photo of this name is from another place, or its CRS is wrong"
        return shots[int(apart_m.argmin())]

    def _lens(
        self, shot: Shot, beside: list[AncillaryFile]
    ) -> tuple[Lens | None, list[AncillaryFile]]:
        if shot.lens and shot.lens.calibrated:
            return shot.lens, []
        fitting = [
            (name, lens, document)
            for document in beside
            if document.kind == "lenses" and (lenses := self.library.content(document, Lenses))
            for name, lens in lenses.by_name.items()
            if sensor_orientation(self.metadata, lens) is not None
        ]
        named = [each for each in fitting if shot.camera and each[0] == shot.camera]
        if len(named or fitting) != 1:
            own = self.metadata.camera.lens
            return own if own and own.calibrated else shot.lens or own, []
        ((_, lens, document),) = named or fitting
        if shot.lens and not named:  # The focal length belongs with the pose it was solved with.
            lens = replace(lens, fx=shot.lens.fx, fy=shot.lens.fy)
        return lens, [document]
