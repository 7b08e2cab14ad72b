"""Chooses how to place an image, from its own metadata and what is known around it."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ...schemas.values import CameraTags, ImageMetadata
from .camera import Camera, Pose, sensor_orientation
from .camera_only import CameraOnlyPlacement
from .orthomosaic import OrthomosaicPlacement
from .raycast import RaycastPlacement
from .surfaces.plane import UP, Plane, Target
from .types import Placement, Scale

if TYPE_CHECKING:
    from .surfaces.dsm import Dsm
    from .surfaces.mesh import Mesh

# Allowances, since no file states its true error. Positions are in metres, angles in radians.
_GPS_ERROR_M, _SOLVED_ERROR_M, _RTK_ERROR_M = 3.0, 1.5, 0.2
_LOGGED_ANGLE_ERROR, _SOLVED_ANGLE_ERROR = 0.05, 0.002
_RELIEF = 0.25  # Of the flying height: how far ground and structure stand off any level plane.
_UNCHECKED_DATUM = 0.2  # Of the flying height: the most that is allowed for a DSM's datum.
_DATUM_TOLERANCE_M = 5.0
_STATED_GSD_ERROR, _STATED_DISTANCE_ERROR, _LASER_ERROR = 0.05, 0.10, 0.02


@dataclass(frozen=True)
class PlacementInputs:
    """What is known of an image besides its own metadata."""

    gsd_mm: float | None = None
    distance_m: float | None = None
    deck_height_m: float | None = None
    pose: Pose | None = None
    mesh: "Mesh | None" = None
    dsm: "Dsm | None" = None
    dsm_offset_m: float | None = None  # To add to its heights. Once stated, it is not checked.
    insisted: bool = False  # The user named this surface or height, so it outranks a laser.


@dataclass
class Placed:
    placement: Placement
    remarks: list[str] = field(default_factory=list)  # Why a better method was not used.
    uses_dsm: bool = False


def choose_placement(metadata: ImageMetadata, around: PlacementInputs) -> Placed:
    if mosaic := OrthomosaicPlacement.of(metadata):
        return Placed(mosaic)
    remarks = ["Its CRS is missing or is not tied to the Earth"] if metadata.georeference else []
    tags, pose = metadata.camera, around.pose or Pose.from_tags(metadata.camera)
    lens = pose.lens if pose else tags.lens
    focal_px = lens and lens.fx * max(metadata.width_px, metadata.height_px)
    scale, range_m = _stated_scale(around, focal_px, tags.laser_m)
    solved = pose is not None and pose.solved
    position_error_m = _RTK_ERROR_M if tags.rtk else _SOLVED_ERROR_M if solved else _GPS_ERROR_M
    uncast = CameraOnlyPlacement(pose, position_error_m, tags.laser_m or range_m, scale)
    if pose is None:
        return Placed(uncast, remarks)
    if pose.rotation is None or lens is None:
        missing = "camera angles" if pose.rotation is None else "usable focal length or calibration"
        return Placed(uncast, [*remarks, f"It has no {missing}"])
    if (orientation := sensor_orientation(metadata, lens)) is None:
        return Placed(uncast, [*remarks, "It was cropped or turned after its lens was calibrated"])

    camera = Camera(pose, pose.rotation, lens, (metadata.width_px, metadata.height_px), orientation)
    targets = _targets(camera, tags, around, range_m, remarks)
    if not targets:
        return Placed(uncast, [*remarks, "Nothing gives its range: state a distance or a height"])
    angle_error = _SOLVED_ANGLE_ERROR if solved else _LOGGED_ANGLE_ERROR
    stated = scale if around.gsd_mm else None
    cast = RaycastPlacement(camera, targets, position_error_m, angle_error, uncast, stated)
    return Placed(cast, remarks, any(target.name == "dsm" for target in targets))


def _stated_scale(
    around: PlacementInputs, focal_px: float | None, laser_m: float | None
) -> tuple[Scale | None, float | None]:
    """The scale of a surface that faces the camera, and the range that the user stated."""
    if around.gsd_mm:
        range_m = around.gsd_mm * focal_px / 1000 if focal_px else around.distance_m
        return Scale(np.eye(2) * around.gsd_mm, _STATED_GSD_ERROR), range_m
    if focal_px and (range_m := laser_m or around.distance_m):
        return Scale(np.eye(2) * 1000 * range_m / focal_px, 0.15), around.distance_m
    return None, around.distance_m


def _targets(
    camera: Camera,
    tags: CameraTags,
    around: PlacementInputs,
    range_m: float | None,
    remarks: list[str],
) -> list[Target]:
    pose, axis = camera.pose, camera.rotation[:, 2]
    # How far the camera may be off, as against a model or a stated height.
    slip_m = 0.03 if pose.solved else _RTK_ERROR_M if tags.rtk else _GPS_ERROR_M
    models, laser, planes, doubt_m = [], [], [], 0.0
    if pose.height_m is not None and around.mesh:
        models.append(Target("mesh", around.mesh, 0.05 + slip_m, slip_m, 0.1, measured=True))
    if pose.height_m is not None and around.dsm:
        target, doubt_m = _dsm_target(
            camera, tags, around.dsm, around.dsm_offset_m, slip_m, remarks
        )
        models += [target] if target else []

    def at_range(name: str, metres: float, share: float) -> Target:
        return Target(
            name, Plane.at_range(axis, metres), _RELIEF * metres, share * metres, ranged=True
        )

    if tags.laser_m:
        laser.append(at_range("laser", tags.laser_m, _LASER_ERROR))
    if around.deck_height_m is not None and pose.height_m is not None:
        drop_m = pose.height_m - around.deck_height_m
        error_m = slip_m + _RELIEF * abs(drop_m)
        planes.append(Target("deck_height", Plane(UP, -UP * drop_m, 2), error_m, slip_m + 0.2))
    if range_m:
        planes.append(at_range("stated_range", range_m, _STATED_DISTANCE_ERROR))
    if 0.5 <= (drop_m := tags.above_take_off_m or 0) <= 10_000:
        error_m = max(1 + _RELIEF * drop_m, doubt_m)
        planes.append(
            Target("take_off_plane", Plane(UP, -UP * drop_m, 10), error_m, None, guessed=True)
        )
    if around.insisted:
        return sorted([*models, *planes, *laser], key=lambda target: target.guessed)
    return [*models, *laser, *planes] if pose.solved else [*laser, *models, *planes]


@dataclass(frozen=True)
class _Raised:
    dsm: "Dsm"
    by_m: float

    def cast(self, pose: Pose, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.dsm.cast(replace(pose, height_m=(pose.height_m or 0) - self.by_m), rays)


def _dsm_target(
    camera: Camera,
    tags: CameraTags,
    dsm: "Dsm",
    offset_m: float | None,
    slip_m: float,
    remarks: list[str],
) -> tuple[Target | None, float]:
    """Or, if its heights do not fit the photo's, None and by how much."""
    pose, surface = camera.pose, _Raised(dsm, offset_m or 0)
    height_m, (low, high) = (pose.height_m or 0) - surface.by_m, dsm.span_m
    off_m, unchecked_m = 0.0, _UNCHECKED_DATUM * abs(height_m - (low + high) / 2)
    (on_axis_m,), _ = surface.cast(pose, camera.rotation[:, 2][None])
    if offset_m is not None:
        unchecked_m = 0.0
    elif tags.laser_m and np.isfinite(on_axis_m):
        gap_m, unchecked_m = (on_axis_m - tags.laser_m) * camera.rotation[2, 2], 0.0
        off_m = gap_m if abs(gap_m) > _DATUM_TOLERANCE_M else 0
    elif tags.above_take_off_m is not None:
        # The drone took off from the ground, so some of the DSM should be at that height.
        ground_m = height_m - tags.above_take_off_m
        unchecked_m = min(unchecked_m, max(ground_m - low, high - ground_m))
        if not low - _DATUM_TOLERANCE_M <= ground_m <= high + _DATUM_TOLERANCE_M:
            off_m = (low + high) / 2 - ground_m
    if off_m:
        remarks.append(
            f"The DSM was not used: it is about {5 * round(abs(off_m) / 5)} m "
            f"{'above' if off_m > 0 else 'below'} the ground that the photo's tags give. "
            "Set dsm_offset_m in survey.toml"
        )
        return None, abs(off_m)
    if dsm.height_under(pose) > height_m:
        remarks.append("The DSM was not used: the camera is under it")
        return None, 0
    # Poses and a DSM come out of one adjustment, so they share a datum. Tags and a DSM need not.
    error_m = slip_m + (0 if pose.solved else unchecked_m)
    cell_m = dsm.cell_m(pose)
    return Target("dsm", surface, error_m + 2 * cell_m, error_m + cell_m / 2, measured=True), 0
