"""Metashape's XML: exported cameras, one calibration, and the origin of an exported mesh."""

from xml.etree.ElementTree import Element

import numpy as np
import pyproj

from ....config.errors import BadInputError
from ....schemas.values import Lens
from ...geometry.crs import ProjectedCrs
from .types import DEGREES, Lenses, Origin, PoseFile, Shot, by_stem, numbers


def read_xml(root: Element) -> PoseFile | Lenses | Origin | None:
    """None for any other XML."""
    if root.tag == "calibration" and root.find("width") is not None:
        size = (float(root.findtext(name, "")) for name in ("width", "height"))
        return Lenses({"": _lens(root, root.findtext("projection", "frame"), *size)})
    if root.tag == "ModelMetadata":
        x, y, z = numbers(root.findtext("SRSOrigin", "0 0 0").replace(",", " ")).tolist()
        return Origin(root.findtext("SRS"), (x, y, z))
    chunk = root if root.tag == "chunk" else root.find("chunk")
    return _cameras(chunk) if chunk is not None and chunk.find("cameras") is not None else None


def _lens(calibration: Element, projection: str, width: float, height: float) -> Lens:
    if projection not in ("frame", "fisheye"):
        raise BadInputError(f"Its camera is {projection}; Soffit knows frame and fisheye")
    f, b1, b2, cx, cy = (
        float(calibration.findtext(name, "0")) / max(width, height)
        for name in ("f", "b1", "b2", "cx", "cy")
    )
    if f <= 0:
        raise BadInputError("Its calibration has no focal length 'f'")
    p1, p2, *radial = (
        float(calibration.findtext(n, "0")) for n in ("p1", "p2", "k1", "k2", "k3", "k4")
    )
    # Its two tangential terms are the other way round from OpenCV's.
    return Lens(
        f + b1,
        f,
        cx,
        cy,
        tuple(radial),
        (p2, p1),
        b2,
        projection == "fisheye",
        True,
        width / height,
    )


def _sensor_lens(sensor: Element) -> Lens | None:
    calibrations = sorted(sensor.findall("calibration"), key=lambda c: c.get("class") != "adjusted")
    size = sensor.find("resolution")
    if not calibrations or size is None:
        return None
    width, height = float(size.attrib["width"]), float(size.attrib["height"])
    return _lens(calibrations[0], sensor.get("type", "frame"), width, height)


def _cameras(chunk: Element) -> PoseFile:
    crs = chunk.findtext("reference") or "LOCAL_CS"
    if crs.startswith("LOCAL_CS"):
        raise BadInputError("It is in local coordinates: give the chunk a CRS, and export again")
    lenses = {each.get("id"): _sensor_lens(each) for each in chunk.findall("sensors/sensor")}
    components = {c.get("id"): c.find("transform") for c in chunk.findall("components/component")}
    # Its world is geocentric, on the datum of the chunk's CRS.
    ellipsoid = pyproj.CRS(crs).ellipsoid
    assert ellipsoid is not None
    to_degrees = pyproj.Transformer.from_pipeline(
        f"+proj=pipeline +step +inv +proj=cart +a={ellipsoid.semi_major_metre} "
        f"+b={ellipsoid.semi_minor_metre} +step +proj=unitconvert +xy_in=rad +xy_out=deg"
    )
    shots = []
    for camera in chunk.iterfind("cameras//camera[transform]"):
        frame = components.get(camera.get("component_id"))
        if frame is None and (frame := chunk.find("transform")) is None:
            raise BadInputError("It is not georeferenced: its chunk has no transform")
        turn = numbers(frame.findtext("rotation")).reshape(3, 3)
        own = numbers(camera.findtext("transform")).reshape(4, 4)
        centre = float(frame.findtext("scale", "1")) * turn @ own[:3, 3] + numbers(
            frame.findtext("translation")
        )
        position = np.array(to_degrees.transform(*centre.tolist()))
        lon, lat = np.radians(position[:2])
        up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
        east = np.array([-np.sin(lon), np.cos(lon), 0])
        rotation = np.array([east, np.cross(up, east), up]) @ turn @ own[:3, :3]
        shots.append(
            Shot(camera.attrib["label"], position, rotation, lenses[camera.get("sensor_id")])
        )
    geodetic = pyproj.CRS(crs).geodetic_crs
    grid = ProjectedCrs(geodetic.to_2d().to_wkt()) if geodetic else DEGREES
    return PoseFile("Metashape", by_stem(shots), grid, mesh_grid=ProjectedCrs(crs))
