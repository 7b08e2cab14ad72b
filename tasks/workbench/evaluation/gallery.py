"""Crops of the false findings, the missed defects and the suspected ones, for the report."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
import shapely

from ....models.inference.sliding_window import Pixels
from ....models.inference.tiling import Box
from ...raster.previews import encode, fitted
from .labels import Labels
from .verdicts import Defect, ImageScore, Judged

KINDS = ("false", "missed", "suspected")
MOST_PICTURES = 36  # In each gallery.
_SHOWN_PX, _LEAST_PX = 320, 240
_LABEL, _FINDING, _SUSPECTED = (0, 200, 255), (255, 70, 0), (255, 215, 0)
_Drawing = tuple[list[np.ndarray], tuple[int, int, int]]  # Rings, and their colour.


@dataclass(frozen=True)
class Picture:
    """One finding or defect. The pictures are data URLs."""

    kind: str
    file: str
    name: str
    note: str
    rank: float  # The highest are shown.
    plain: str
    outlined: str


@dataclass
class Galleries:
    """Keeps the surest findings and the largest defects of all that it is given."""

    shown: dict[str, list[Picture]] = field(default_factory=lambda: {kind: [] for kind in KINDS})

    def add(self, pictures: Sequence[Picture]) -> None:
        """Add the pictures of one image."""
        for kind, kept in self.shown.items():
            kept += [each for each in pictures if each.kind == kind]
            kept[:] = sorted(kept, key=lambda each: -each.rank)[:MOST_PICTURES]


def cut_pictures(
    file: str, pixels: Pixels, labels: Labels, score: ImageScore, most: int
) -> list[Picture]:
    """Cut up to `most` pictures of each kind from one image."""
    findings = sorted(score.findings, key=lambda each: -each.graded.finding.score)
    false = [each for each in findings if each.verdict == "false" and not each.graded.suspected]
    suspected = [each for each in findings if each.graded.suspected]
    missed = sorted(
        (each for each in score.defects if not each.found), key=_extent_px, reverse=True
    )
    if not (false or suspected or missed):
        return []
    labelled = [ring for defect in score.defects for ring in defect.rings]
    drawings = [(labelled, _LABEL), *map(_drawing, findings)]
    pictures = []
    for kind, chosen in (("false", false), ("suspected", suspected)):
        for each in chosen[:most]:
            crops, rank = _crops(pixels, _drawing(each)[0], drawings), each.graded.finding.score
            pictures.append(Picture(kind, file, each.name, _note(each, labels), rank, *crops))
    for defect in missed[:most]:
        extent_px, crops = _extent_px(defect), _crops(pixels, defect.rings, drawings)
        note = f"{extent_px:,.0f} px across" if defect.rings else "somewhere in the picture"
        pictures.append(Picture("missed", file, defect.name, note, extent_px, *crops))
    return pictures


def _extent_px(defect: Defect) -> float:
    return float(np.ptp(np.vstack(defect.rings), axis=0).max()) if defect.rings else 0.0


def _drawing(judged: Judged) -> _Drawing:
    rings = shapely.get_rings(shapely.get_parts(judged.graded.finding.outline))
    colour = _SUSPECTED if judged.graded.suspected else _FINDING
    return [shapely.get_coordinates(ring) for ring in rings], colour


def _note(judged: Judged, labels: Labels) -> str:
    finding, state = judged.graded.finding, judged.graded.grade.state
    parts = [f"score {finding.score:.3f}"]
    if state:
        parts.append(f"CS{state}")
    if judged.graded.suspected:
        by_whom = "reviews" if labels.rules == "reviews" else "labels"
        parts.append(f"{judged.verdict} by the {by_whom}")
    x, y = finding.outline.centroid.coords[0]
    return f"{', '.join(parts)}, at ({x:.0f}, {y:.0f})"


def _crops(
    pixels: Pixels, rings: Sequence[np.ndarray], drawings: Sequence[_Drawing]
) -> tuple[str, str]:
    """Plain too, since an outline hides a fine crack."""
    points = np.vstack(rings) if rings else np.array([(0, 0), pixels.size])
    low, high = points.min(axis=0), points.max(axis=0)
    sides = np.minimum(max(1.3 * (high - low).max(), _LEAST_PX), pixels.size).astype(int)
    corner = np.clip((low + high - sides) / 2, 0, pixels.size - sides).astype(int)
    box = Box(*corner.tolist(), *(corner + sides).tolist())
    plain = pixels.read(box, size := fitted(box, _SHOWN_PX))[0]
    outlined = plain.copy()
    for lines, colour in drawings:
        sixteenths = [
            np.rint(16 * ((r - corner) * size / sides - 0.5)).astype(np.int32) for r in lines
        ]
        cv2.polylines(outlined, sixteenths, True, colour, 2, cv2.LINE_AA, 4)
    return _data_url(plain), _data_url(outlined)


def _data_url(rgb: np.ndarray) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(encode(rgb)).decode()}"
