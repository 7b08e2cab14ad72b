"""Writes pixels as a photogrammetry package or a drone would."""

import datetime
from pathlib import Path

import numpy as np
import rasterio
from PIL import ExifTags, Image

_XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" {}/>'
    "</rdf:RDF></x:xmpmeta>"
)


def _exif_time(date: datetime.date) -> str:
    return f"{date:%Y:%m:%d} 10:30:00"


def write_mosaic(
    path: Path, rgb: np.ndarray, crs: str, transform: rasterio.Affine, date: datetime.date
) -> None:
    """Write a tiled GeoTIFF with a capture date."""
    height, width = rgb.shape[:2]
    options = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90}
    with rasterio.open(
        path, "w", "GTiff", width, height, 3, crs, transform, "uint8", **options
    ) as mosaic:
        mosaic.write(rgb.transpose(2, 0, 1))
        mosaic.update_tags(EXIF_DateTimeOriginal=_exif_time(date))


def write_photo(
    path: Path,
    rgb: np.ndarray,
    lonlat: tuple[float, float],
    date: datetime.date,
    dji: dict[str, float],
) -> None:
    """Write a JPEG with a GPS position, a capture date, and the XMP tags in `dji`."""
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = _exif_time(date)
    gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
    for name, degrees, signs in (("Longitude", lonlat[0], "EW"), ("Latitude", lonlat[1], "NS")):
        minutes, seconds = divmod(abs(degrees) * 3600, 60)
        gps[ExifTags.GPS[f"GPS{name}"]] = (*divmod(minutes, 60), round(seconds, 4))
        gps[ExifTags.GPS[f"GPS{name}Ref"]] = signs[int(degrees < 0)]
    xmp = _XMP.format(" ".join(f'drone-dji:{name}="{value:+.3f}"' for name, value in dji.items()))
    Image.fromarray(rgb).save(path, quality=90, exif=exif, xmp=xmp.encode())
