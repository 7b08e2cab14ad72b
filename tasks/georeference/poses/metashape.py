"""Metashape's XML: exported cameras, one calibration, and the origin of an exported mesh."""

from xml.etree.ElementTree import Element, fromstring

import numpy as np
import pyproj

from ....config.errors import BadInputError
from ....schemas.values import Lens
from ...geometry.crs import ProjectedCrs
from .types import DEGREES, Lenses, Origin, PoseContent, PoseFile, Shot, by_stem, numbers


def read_xml(name: str, text: str) -> PoseContent | None:
    """Read Metashape's cameras, calibration or mesh origin, or return None for other XML."""
    root = fromstring(text.lstrip())
    if root.tag == "calibration" and root.find("width") is not None:
        size = (float(root.findtext(tag, "")) for tag in ("width", "height"))
        return Lenses({"": _lens(root, root.findtext("projection", "frame"), *size)})
    if root.tag == "ModelMetadata":
        x, y, z = numbers(root.findtext("SRSOrigin", "0 0 0").replace(",", " ")).tolist()
        return Origin(root.findtext("SRS"), (x, y, z))
    chunk = root if root.tag == "chunk" else root.find("chunk")
    return _cameras(chunk) if chunk is not None and chunk.find("cameras") is not None else None


def _lens(calibration: Element, projection: str, width: float, height: float) -> Lens:
    if projection not in ("frame", "fisheye"):
        raise BadInputError(f"Its camera is {projection}; Soffit knows frame and fisheye")

    def terms(*tags: str) -> list[float]:
        return [float(calibration.findtext(tag, "0")) for tag in tags]

    f, b1, b2, cx, cy = (term / max(width, height) for term in terms("f", "b1", "b2", "cx", "cy"))
    if f <= 0:
        raise BadInputError("Its calibration has no focal length 'f'")
    radial = tuple(terms("k1", "k2", "k3", "k4"))
    p1, p2 = terms("p2", "p1")  # Metashape's tangential terms are OpenCV's, swapped.
    fisheye = projection == "fisheye"
    return Lens(f + b1, f, cx, cy, radial, (p1, p2), b2, fisheye, aspect=width / height)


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
    # Metashape's world is geocentric, on the chunk's datum. This pipeline needs no grid file.
    ellipsoid = pyproj.CRS(crs).ellipsoid
    assert ellipsoid is not None
    to_degrees = pyproj.Transformer.from_pipeline(
        f"+proj=pipeline +step +inv +proj=cart +a={ellipsoid.semi_major_metre} "
        f"+b={ellipsoid.semi_minor_metre} +step +proj=unitconvert +xy_in=rad +xy_out=deg"
    )
    shots = []
    for camera in chunk.iterfind("cameras//camera[transform]"):
        frame = components.get(camera.get("component_id"))
        if frame is None:
            frame = chunk.find("transform")
        if frame is None:
            raise BadInputError("It is not georeferenced: its chunk has no transform")
        to_earth = numbers(frame.findtext("rotation")).reshape(3, 3)
        to_chunk = numbers(camera.findtext("transform")).reshape(4, 4)
        shift = numbers(frame.findtext("translation"))
        centre = float(frame.findtext("scale", "1")) * to_earth @ to_chunk[:3, 3] + shift
        position = np.array(to_degrees.transform(*centre.tolist()))
        lon, lat = np.radians(position[:2])
        up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
        east = np.array([-np.sin(lon), np.cos(lon), 0])
        rotation = np.array([east, np.cross(up, east), up]) @ to_earth @ to_chunk[:3, :3]
        lens = lenses[camera.get("sensor_id")]
        shots.append(Shot(camera.attrib["label"], position, rotation, lens))
    geodetic = pyproj.CRS(crs).geodetic_crs
    grid = ProjectedCrs(geodetic.to_2d().to_wkt()) if geodetic else DEGREES
    return PoseFile("Metashape", by_stem(shots), grid, mesh_grid=ProjectedCrs(crs))
