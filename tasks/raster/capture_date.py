"""The day on which a photo was taken, from a camera's clock that may be wrong."""

import datetime
import re

from .exif import Tags

_DAY = datetime.timedelta(1)  # GPS keeps universal time, and a camera local time.
_GPS_ROLLOVER = datetime.timedelta(weeks=1024)  # An old receiver's date falls back by this.
_FIRST_YEAR, _FIRST_DRONE_YEAR = 2001, 2011  # Clocks start in 1970, 1980 or 2000.
_JUST_RESET = re.compile(r"\d{4}.01.01.0[0-2]")  # Others start as some later year begins.


def capture_date(
    exif: Tags, xmp: Tags, today: datetime.date
) -> tuple[datetime.date | None, str | None]:
    """Return a photo's date if a tag gives a possible one, and why the clock's was not taken."""
    # In a mosaic, and in any edited picture without a camera, XMP's date is that of the file.
    created = xmp.get("xmp:CreateDate", "") if "EXIF_Make" in exif else ""
    original = exif.get("EXIF_DateTimeOriginal", "")
    text = original if _parse(original) else created
    is_drone = any(name.startswith("drone") for name in xmp)
    first = datetime.date(_FIRST_DRONE_YEAR if is_drone else _FIRST_YEAR, 1, 1)

    clock, gps = _parse(text), _parse(exif.get("EXIF_GPSDateStamp", ""))
    if gps and clock and abs(clock - gps - _GPS_ROLLOVER) <= _DAY and clock <= today + _DAY:
        gps = None
    if gps and first <= gps <= today + _DAY:
        if clock and abs(clock - gps) > _DAY:
            return gps, f"The camera's clock says {clock}, so the date is the GPS's"
        return clock or gps, None
    if clock and (not first <= clock <= today + _DAY or _JUST_RESET.match(text)):
        return None, f"The camera's clock says {clock}, which cannot be right: state the date"
    return clock, None


def _parse(text: str) -> datetime.date | None:
    try:
        return datetime.date.fromisoformat(text[:10].replace(":", "-"))
    except ValueError:
        return None
