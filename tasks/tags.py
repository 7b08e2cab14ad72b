"""Reads a photo's EXIF and XMP tags. A tag that is missing or unreadable is None."""

import datetime
import math
import re
from collections.abc import Mapping

from ..schemas.values import CameraTags

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_NUMBER = re.compile(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d{1,2})?")


def read_xmp(packet: str) -> dict[str, str]:
    """Simple properties by prefixed name, whether written as attributes or as elements."""
    found = re.findall(r"""[<\s]([\w-]+:\w+)(?:=["']([^"'<]*)|>([^<]+))""", packet)
    return {name: attribute or text for name, attribute, text in found}


def _numbers(text: str | None) -> list[float]:
    return [float(number) for number in _NUMBER.findall(text or "")]


def _number(text: str | None) -> float | None:
    return next(iter(_numbers(text)), None)


def capture_date(exif: Mapping[str, str]) -> datetime.date | None:
    try:
        date = datetime.date.fromisoformat(exif["EXIF_DateTimeOriginal"][:10].replace(":", "-"))
    except (KeyError, ValueError):
        return None
    return date if date.year > 1980 else None  # A clock that was never set starts there.


def _degrees(exif: Mapping[str, str], name: str, limit: float) -> float | None:
    parts = _numbers(exif.get(f"EXIF_GPS{name}"))
    degrees = sum(part / 60**index for index, part in enumerate(parts))
    if not parts or abs(degrees) > limit:
        return None
    return -degrees if exif.get(f"EXIF_GPS{name}Ref", "").startswith(("S", "W")) else degrees


def camera_tags(
    exif: Mapping[str, str], xmp: Mapping[str, str], size: tuple[int, int]
) -> CameraTags:
    """`size` is of the pixels as stored, which may be a reduced copy of what the camera took."""
    lon, lat = _degrees(exif, "Longitude", 180), _degrees(exif, "Latitude", 90)
    if lon is None or lat is None or lon == lat == 0:  # 0, 0 means no fix.
        lon = lat = None

    def dji(name: str) -> float | None:
        return _number(xmp.get(f"drone-dji:{name}"))

    long_px, short_px = max(size), min(size)
    full_width_px = 2 * (dji("CalibratedOpticalCenterX") or 0)
    reduced = size[0] / (full_width_px or _number(exif.get("EXIF_PixelXDimension")) or size[0])
    focal_px = None
    if calibrated := dji("CalibratedFocalLength"):
        focal_px = calibrated * reduced
    elif equivalent_mm := _number(exif.get("EXIF_FocalLengthIn35mmFilm")):
        # The equivalent is by the sensor's diagonal, and a 16:9 photo is cut from a 4:3 sensor.
        sensor_short_px = 0.75 * long_px if long_px > 1.6 * short_px else short_px
        focal_px = equivalent_mm * math.hypot(long_px, sensor_short_px) / _FULL_FRAME_DIAGONAL_MM
    dewarp = _numbers(xmp.get("drone-dji:DewarpData", "").partition(";")[2])
    lens = None
    if len(dewarp) == 9 and min(dewarp[:2]) > 0 and not dji("DewarpFlag"):
        lens = (*(value * reduced for value in dewarp[:4]), *dewarp[4:])
    orientation = _number(exif.get("EXIF_Orientation"))
    return CameraTags(
        lon,
        lat,
        dji("RelativeAltitude"),
        dji("GimbalYawDegree"),
        dji("GimbalPitchDegree"),
        dji("GimbalRollDegree"),
        focal_px if focal_px and focal_px > 0 else None,
        lens,
        int(orientation) if orientation and 1 <= orientation <= 8 else 1,
    )
