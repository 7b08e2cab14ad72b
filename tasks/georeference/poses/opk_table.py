"""Tables with a photo, a position and three angles on each row, as most packages export them."""

import csv
import re

import numpy as np
import pyproj
from pyproj.exceptions import CRSError

from ....config.errors import BadInputError
from ...geometry.crs import ProjectedCrs
from ...inventory.number_parsing import read_number
from ..camera import from_omega_phi_kappa, from_yaw_pitch_roll
from .odm import camera_name
from .types import DEGREES, PoseFile, Shot, by_stem

_LABELS = ("label", "photoid", "imagename", "filename", "image", "name", "photo", "file")
_SAME = {"easting": "x", "northing": "y", "altitude": "z", "alt": "z", "height": "z"}
_SAME |= {"longitude": "lon", "latitude": "lat", "long": "lon"}
_ANGLES = (("omega", "phi", "kappa"), ("yaw", "pitch", "roll"))
_HEADER_LINES = 10


def _cells(line: str, delimiter: str) -> list[str]:
    quote = "'" if line.lstrip().startswith("'") else '"'
    line = line.strip() if delimiter == " " else line
    (cells,) = csv.reader([line], delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    return [cell.strip() for cell in cells]


def _delimiter(line: str) -> str:
    return next((each for each in "\t;," if line.count(each) >= 6), " ")


def _role(heading: str) -> str:
    """`X/Easting`, `X [m]` and `x` are all x."""
    name = re.sub(r"\s*[\[(].*|[\s#]", "", heading.casefold())
    if "/" in name:
        name = "lon" if "longitude" in name else "lat" if "latitude" in name else name.split("/")[0]
    return _SAME.get(name, name)


def _columns(roles: list[str]) -> tuple[list[int], bool, bool] | None:
    """Where the six values are, whether they are solved, and whether the angles are yaw first."""
    for suffix in ("_est", ""):  # Metashape gives the logged values, and then its estimates.
        for angles in _ANGLES:
            for place in (("x", "y", "z"), ("lon", "lat", "z")):
                names = [name + suffix for name in (*place, *angles)]
                if set(names) <= set(roles):
                    by_yaw = angles[0] == "yaw"
                    return list(map(roles.index, names)), bool(suffix) or not by_yaw, by_yaw
    return None


def read_crs(text: str) -> str:
    # A table with spaces between its cells may have lost the commas of its WKT too.
    codes = re.findall(r'"EPSG"[\s,]*"?(\d+)"?\]\]\s*$', text)
    for candidate in (text.strip(), *(f"EPSG:{code}" for code in codes)):
        try:
            crs = pyproj.CRS(candidate)
        except CRSError:
            continue
        if crs.is_projected or crs.is_geographic:
            return candidate
    raise BadInputError(f"'{text.strip()[:40]}' is not a CRS that is tied to the Earth")


def read_table(text: str) -> PoseFile | None:
    """None for any other text."""
    lines = [line for line in text.splitlines() if line.strip(" \t,;")]
    for header in lines[:_HEADER_LINES]:
        roles = [_role(cell) for cell in _cells(header.lstrip("# "), _delimiter(header))]
        label = next((roles.index(name) for name in _LABELS if name in roles), None)
        if label is not None and (found := _columns(roles)):
            break
    else:
        return None
    (columns, solved, by_yaw), number = found, lines.index(header)
    stated = re.search(r"CoordinateSystem:(.*)", "\n".join(lines[:number]))
    grid = ProjectedCrs(read_crs(stated[1])) if stated else DEGREES if "lon" in roles else None

    shots = []
    for line in lines[number + 1 :]:
        if line.startswith("#") or (cells := _row(line, roles, columns)) is None:
            continue
        if cells[label].casefold() in ("", "total", "total error"):
            continue
        read = {cells[column]: read_number(cells[column]) for column in columns}
        if bad := [text for text in read if read[text] is None and text.casefold() != "nan"]:
            raise BadInputError(f"The row of '{cells[label]}' has '{bad[0]}' for a number")
        values = np.array([read[cells[column]] for column in columns], float)
        a, b, c = values[3:].tolist()
        rotation = from_yaw_pitch_roll(a, b, c, True) if by_yaw else from_omega_phi_kappa(a, b, c)
        camera = camera_name(cells[roles.index("camera")]) if "camera" in roles else None
        shots.append(Shot(cells[label], values[:3], rotation, None, camera))
    return PoseFile("a table", by_stem(shots), grid, solved=solved, true_north=by_yaw)


def _row(line: str, roles: list[str], columns: list[int]) -> list[str] | None:
    """A cell for each heading, or None for a photo that was not aligned."""
    cells = _cells(line, delimiter := _delimiter(line))
    if delimiter == " " and len(cells) < len(roles):
        # Empty cells leave no trace between spaces. That is safe only if the last six are wanted.
        if len(cells) < 7 or min(columns) != len(roles) - 6:
            return None
        cells = [cells[0], *[""] * (len(roles) - 7), *cells[-6:]]
    cells += [""] * (len(roles) - len(cells))
    return cells if all(cells[column] for column in columns) else None
