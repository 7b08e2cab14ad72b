"""OpenDroneMap: `reconstruction.json`, `shots.geojson`, `cameras.json` and `coords.txt`."""

import datetime
import re
from typing import Any

import cv2
import numpy as np

from ....config.errors import BadInputError
from ....schemas.values import Lens
from ...geometry.crs import ProjectedCrs
from .types import DEGREES, Lenses, Origin, PoseFile, Shot, by_stem

Fields = dict[str, Any]
_MAKER = "OpenDroneMap"
_PROJECTIONS = {"perspective": False, "brown": False, "fisheye": True, "fisheye_opencv": True}


def camera_name(name: str) -> str:
    return name.removeprefix("v2 ")


def _lens(camera: Fields) -> Lens:
    kind = camera.get("projection_type", "perspective")
    if kind not in _PROJECTIONS:
        raise BadInputError(f"Its camera is {kind}; Soffit knows {', '.join(_PROJECTIONS)}")
    fx = float(camera.get("focal_x") or camera["focal"])
    cx, cy, p1, p2, *radial = (
        float(camera.get(name, 0)) for name in ("c_x", "c_y", "p1", "p2", "k1", "k2", "k3", "k4")
    )
    return Lens(
        fx,
        float(camera.get("focal_y", fx)),
        cx,
        cy,
        tuple(radial),
        (p1, p2),
        fisheye=_PROJECTIONS[kind],
        aspect=camera["width"] / camera["height"],
    )


def _date(shot: Fields) -> datetime.date | None:
    seconds = shot.get("capture_time")
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).date() if seconds else None


def _to_world(shot: Fields) -> np.ndarray:
    return cv2.Rodrigues(np.array(shot["rotation"], float).reshape(3))[0].T


def read_json(document: Any, name: str) -> PoseFile | Lenses | None:  # noqa: ANN401
    """None for any other JSON."""
    if isinstance(document, list):
        is_ours = document and isinstance(document[0], dict) and "shots" in document[0]
        return _reconstruction(document, name) if is_ours else None
    if not isinstance(document, dict) or not document:
        return None
    if all(isinstance(each, dict) and "projection_type" in each for each in document.values()):
        return Lenses({camera_name(key): _lens(camera) for key, camera in document.items()})
    first = next(iter(document.get("features") or [{}]))
    is_ours = isinstance(first, dict) and {"rotation", "filename"} <= set(
        first.get("properties") or {}
    )
    return _shots(document["features"]) if is_ours else None


def _reconstruction(parts: list[Fields], name: str) -> PoseFile:
    shots, logged = [], []
    for part in parts:
        lenses = {key: _lens(camera) for key, camera in part["cameras"].items()}
        for label, shot in part["shots"].items():
            rotation = _to_world(shot)
            position = -rotation @ np.array(shot["translation"], float)
            shots.append(Shot(label, position, rotation, lenses[shot["camera"]], None, _date(shot)))
            logged.append(shot.get("gps_position", (0, 0, 0)))
    reference = parts[0].get("reference_lla") or {}
    lon, lat, height = (float(reference.get(k, 0)) for k in ("longitude", "latitude", "altitude"))
    if not (lon or lat):
        raise BadInputError("It is not georeferenced: it has no reference_lla")

    # Newer versions write UTM less an offset, older ones metres east and north. Nothing says which,
    # but the GPS positions are always the latter.
    utm = ProjectedCrs.utm(lon, lat)
    east, north = utm.coordinates(np.array([[lon, lat]]))[0].tolist()
    shifted = ProjectedCrs(utm.crs, (east, north, height))
    local = ProjectedCrs(f"+proj=tmerc +lon_0={lon} +lat_0={lat} +datum=WGS84", (0, 0, height))
    solved, gps = np.array([shot.position for shot in shots]), np.array(logged, float)
    known = gps.any(axis=1)

    def misfit(grid: ProjectedCrs) -> float:
        return float((local.coordinates(grid.degrees(solved[known])) - gps[known, :2]).var(0).sum())

    is_local = "topocentric" in name or (known.sum() > 2 and misfit(local) < 0.7 * misfit(shifted))
    return PoseFile(_MAKER, by_stem(shots), local if is_local else shifted, mesh_grid=shifted)


def _shots(features: list[Fields]) -> PoseFile:
    shots, utm = [], ProjectedCrs.utm(*features[0]["geometry"]["coordinates"][:2])
    for feature in features:
        about, position = feature["properties"], np.array(feature["geometry"]["coordinates"], float)
        rotation = _to_world(about)
        if "translation" in about:  # Since that field came, angles are from UTM's grid north.
            rotation = utm.turn_at(utm.coordinates(position[None])[0]) @ rotation
        lens = None
        if focal := about.get("focal"):
            lens = Lens(focal, focal, calibrated=False, aspect=about["width"] / about["height"])
        camera = camera_name(about.get("camera") or "")
        shots.append(
            Shot(about["filename"], position.reshape(3), rotation, lens, camera, _date(about))
        )
    return PoseFile(_MAKER, by_stem(shots), DEGREES, mesh_grid=utm)


def read_coords(text: str) -> Origin | None:
    """The zone and the offset of a project's meshes."""
    found = re.match(r"WGS84 UTM (\d{1,2})([NS])\s+([\d.]+) ([\d.]+)", text)
    if not found:
        return None
    code = (32600 if found[2] == "N" else 32700) + int(found[1])
    return Origin(f"EPSG:{code}", (float(found[3]), float(found[4]), 0))
