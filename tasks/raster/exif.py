"""Reads a photo's EXIF and XMP tags. A tag that is missing or unreadable is None."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...schemas.values import CameraTags, Lens

Tags = Mapping[str, str]
_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_WIDEST_PLAIN_LENS = 0.33  # Focal length over the long side. Wider ones are fisheyes or panoramas.
_MM_PER_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
_NUMBER = re.compile(r"([-+]?\d+\.?\d*(?:[eE][-+]?\d{1,2})?)(?:/(\d+))?")
_RTK_FIXED, _RTK_ACCURACY_M = 50, 0.1  # DJI's flag for a fixed solution, and other makers' limit.
_DJI_LONGITUDES = ("drone-dji:GpsLongitude", "drone-dji:GpsLongtitude", "drone-dji:Longitude")
_DJI_LATITUDES = ("drone-dji:GpsLatitude", "drone-dji:Latitude")
_MOST_OFF_CENTRE = 0.02  # Of the long side. A principal point further out is of another crop.
_STRUCTURES = (
    "CameraOrientationNED",
    "CameraPositionFLU",
    "CalibratedFocalLength",
    "CalibratedOpticalCenter",
)


@dataclass(frozen=True)
class _Maker:
    make: str  # A pattern for EXIF's make and model.
    angle: str  # The XMP name, with {} for Yaw, Pitch or Roll.
    level_looks_down: bool
    above_take_off: str = ""


# The first one whose angles are in the photo is used.
_MAKERS = (
    _Maker("", "drone-dji:Gimbal{}Degree", False, "drone-dji:RelativeAltitude"),
    _Maker("", "drone:Gimbal{}Degree", False, "drone:RelativeAltitude"),
    _Maker("", "CameraOrientationNED/{}", False, "CameraPositionFLU/Z"),
    _Maker("", "drone-parrot:Camera{}Degree", False, "Camera:AboveGroundAltitude"),
    _Maker("bebop|disco", "Camera:{}", False, "Camera:AboveGroundAltitude"),
    # senseFly, Autel and others follow Pix4D. Autel's height above ground may be its GPS height.
    _Maker("", "Camera:{}", True),
)


def read_xmp(packet: str) -> dict[str, str]:
    """Read XMP's attributes and elements by prefixed name, and Skydio's nested as `Outer/Inner`."""

    def simple(text: str) -> dict[str, str]:
        found = re.findall(r"""[<\s]([\w-]+:\w+)(?:\s*=\s*["']([^"'<]*)|>([^<]+))""", text)
        return {name: attribute or text for name, attribute, text in found}

    # A list's items become one value with commas.
    packet = re.sub(r" ?</rdf:li> ?<rdf:li>", ",", " ".join(packet.split()))
    properties = simple(re.sub(r" ?</?rdf:(?:Seq|li)> ?", "", packet))
    for name in _STRUCTURES:
        tag = f"drone-skydio:{name}"
        if inside := re.search(rf"<{tag}\b(.*?)(/>|</{tag}>)", packet, re.S):
            properties |= {f"{name}/{k.partition(':')[2]}": v for k, v in simple(inside[1]).items()}
    return properties


def _numbers(text: str | None) -> list[float]:
    pairs = _NUMBER.findall(text or "")
    return [float(top) / int(bottom or 1) for top, bottom in pairs if int(bottom or 1)]


def _number(tags: Tags, *names: str) -> float | None:
    return next((number for name in names for number in _numbers(tags.get(name))), None)


def is_thermal(exif: Tags, xmp: Tags, name: str) -> bool:
    """Tell from its tags and its file name whether a photo is thermal."""
    said = " ".join(xmp.get(key, "") for key in ("drone-dji:ImageSource", "Camera:BandName"))
    make = exif.get("EXIF_Make", "")
    if re.search(r"(?i)(_T|_THRM)\.\w+$|^IRX_", name) and re.search("(?i)dji|autel", make):
        return True
    return "FLIR" in make.upper() or bool(re.search("(?i)infraredcamera|lwir|thermal", said))


def _degrees(exif: Tags, name: str) -> float | None:
    parts = _numbers(exif.get(f"EXIF_GPS{name}"))
    degrees = sum(part / 60**index for index, part in enumerate(parts))
    negative = exif.get(f"EXIF_GPS{name}Ref", "").upper().startswith(("S", "W"))
    if not parts:
        return None
    return -abs(degrees) if negative else degrees


def _position(exif: Tags, xmp: Tags) -> tuple[float, float] | None:
    written = (
        (_degrees(exif, "Longitude"), _degrees(exif, "Latitude")),
        (_number(xmp, *_DJI_LONGITUDES), _number(xmp, *_DJI_LATITUDES)),
        (_number(xmp, "drone-skydio:Longitude"), _number(xmp, "drone-skydio:Latitude")),
    )
    for lon, lat in written:
        if lon is None or lat is None or lon == lat == 0:  # 0, 0 means no fix.
            continue
        if abs(lon) <= 180 and abs(lat) < 90:
            return lon, lat
    return None


def _height_m(exif: Tags, xmp: Tags) -> float | None:
    height = _number(xmp, "drone-dji:AbsoluteAltitude", "drone-skydio:AbsoluteAltitude")
    if height is None and (height := _number(exif, "EXIF_GPSAltitude")):
        return -height if exif.get("EXIF_GPSAltitudeRef") in ("0x01", "1") else height
    return height


def camera_tags(exif: Tags, xmp: Tags, size: tuple[int, int]) -> CameraTags:
    """Read a photo's position, angles and lens. `size` is as stored, which may be reduced."""
    lon, lat = _position(exif, xmp) or (None, None)
    orientation = _number(exif, "EXIF_Orientation") or 1
    laser_m = _number(xmp, "drone-dji:LRFTargetDistance") or 0
    accuracy_m = _number(xmp, "Camera:GPSXYAccuracy") or 0
    tags = CameraTags(
        lon,
        lat,
        _height_m(exif, xmp),
        lens=_lens(exif, xmp, size),
        laser_m=laser_m if laser_m > 0 and xmp.get("drone-dji:LRFStatus") == "Normal" else None,
        rtk=_number(xmp, "drone-dji:RtkFlag") == _RTK_FIXED or 0 < accuracy_m < _RTK_ACCURACY_M,
        orientation=int(orientation) if 1 <= orientation <= 8 else 1,
    )
    camera = f"{exif.get('EXIF_Make')} {exif.get('EXIF_Model')}"
    for maker in (maker for maker in _MAKERS if re.search(maker.make, camera, re.IGNORECASE)):
        yaw, pitch, roll = (_number(xmp, maker.angle.format(n)) for n in ("Yaw", "Pitch", "Roll"))
        if yaw is not None and pitch is not None:
            # A gimbal that is not reporting writes three zeros.
            known = maker.level_looks_down or yaw or pitch or roll
            return replace(
                tags,
                angles=(yaw, pitch, roll or 0) if known else None,
                level_looks_down=maker.level_looks_down,
                above_take_off_m=_number(xmp, maker.above_take_off),
            )
    return tags


def _lens(exif: Tags, xmp: Tags, size: tuple[int, int]) -> Lens | None:
    stated = (_number(exif, f"EXIF_Pixel{axis}Dimension") or 0 for axis in "XY")
    # Calibrations are in pixels of the full sensor, whose middle tells its size.
    middle = _number(xmp, "drone-dji:CalibratedOpticalCenterX", "CalibratedOpticalCenter/X")
    full_px = max(*stated, *size)
    if middle and abs(2 * middle / full_px - 1) > 0.05:
        full_px = 2 * middle
    lens = (
        _dji_lens(xmp, full_px) or _skydio_lens(xmp, full_px) or _nominal_lens(exif, full_px, size)
    )
    if lens is None or lens.fx < _WIDEST_PLAIN_LENS or xmp.get("Camera:ModelType") == "fisheye":
        return None
    lens = _with_pix4d_tags(lens, exif, xmp, min(size) / max(size))
    # Phones count a digital zoom into the equivalent focal length. Drones do not.
    zoom = _number(exif, "EXIF_DigitalZoomRatio") or 1
    if zoom > 1 and any(name.startswith("drone") for name in xmp):
        return replace(lens, fx=lens.fx * zoom, fy=lens.fy * zoom, calibrated=False)
    return lens


def _dji_lens(xmp: Tags, full_px: float) -> Lens | None:
    dewarp = _numbers(xmp.get("drone-dji:DewarpData", "").partition(";")[2])
    if len(dewarp) == 9 and min(dewarp[:2]) > 0 and not _number(xmp, "drone-dji:DewarpFlag"):
        fx, fy, cx, cy = (value / full_px for value in dewarp[:4])
        k1, k2, p1, p2, k3 = dewarp[4:]
        return Lens(fx, fy, cx, cy, (k1, k2, k3), (p1, p2))
    focal_px = _number(xmp, "drone-dji:CalibratedFocalLength")
    return Lens(focal_px / full_px, focal_px / full_px, calibrated=False) if focal_px else None


def _skydio_lens(xmp: Tags, full_px: float) -> Lens | None:
    fx, fy = (_number(xmp, f"CalibratedFocalLength/{axis}") for axis in "XY")
    if not fx:
        return None
    x, y = ((_number(xmp, f"CalibratedOpticalCenter/{axis}") or 0) / full_px for axis in "XY")
    # Its centre is on the 4:3 sensor, also when the photo is cut to 16:9.
    cx, cy = (off if abs(off) < _MOST_OFF_CENTRE else 0 for off in (x - 0.5, y - 0.375))
    radial = tuple(_numbers(xmp.get("drone-skydio:DewarpData")))
    return Lens(fx / full_px, (fy or fx) / full_px, cx, cy, radial if len(radial) == 3 else ())


def _nominal_lens(exif: Tags, full_px: float, size: tuple[int, int]) -> Lens | None:
    shape = min(size) / max(size)
    unit = int(_number(exif, "EXIF_FocalPlaneResolutionUnit") or 2)
    resolution = _number(exif, "EXIF_FocalPlaneXResolution")
    sensor_mm = full_px / resolution * _MM_PER_RESOLUTION_UNIT.get(unit, 0) if resolution else 0
    focal_mm = _number(exif, "EXIF_FocalLength")
    if equivalent_mm := _number(exif, "EXIF_FocalLengthIn35mmFilm"):
        # The equivalent is by the sensor's diagonal, and a 16:9 photo is cut from a 4:3 sensor.
        diagonal = math.hypot(1, shape if shape > 0.625 else 0.75)
        focal = equivalent_mm * diagonal / _FULL_FRAME_DIAGONAL_MM
    elif focal_mm and 3 < sensor_mm < 60:
        focal = focal_mm / sensor_mm
    else:
        return None
    return Lens(focal, focal, calibrated=False)


def _with_pix4d_tags(lens: Lens, exif: Tags, xmp: Tags, shape: float) -> Lens:
    """Add the calibration that Parrot and others give in millimetres on the sensor."""
    terms = _numbers(xmp.get("Camera:PerspectiveDistortion"))
    middle = _numbers(xmp.get("Camera:PrincipalPoint"))
    if lens.calibrated or len(terms) != 5:
        return lens
    lens = replace(lens, radial=tuple(terms[:3]), tangential=(terms[3], terms[4]))
    focal_mm = _number(xmp, "Camera:PerspectiveFocalLength")
    nominal_mm = _number(exif, "EXIF_FocalLength")
    if not focal_mm or not nominal_mm or not 0.8 < focal_mm / nominal_mm < 1.25:
        return lens
    per_mm = lens.fx / nominal_mm
    if len(middle) == 2:
        cx, cy = middle[0] * per_mm - 0.5, middle[1] * per_mm - shape / 2
        if max(abs(cx), abs(cy)) < _MOST_OFF_CENTRE:
            lens = replace(lens, cx=cx, cy=cy)
    return replace(lens, fx=focal_mm * per_mm, fy=focal_mm * per_mm)
