"""Cuts crops of the false findings, the missed defects and the suspected ones, for the report."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
import shapely
from markupsafe import Markup

from ....models.evaluation.html_page import Picture, data_url
from ....models.inference.sliding_window import Pixels
from ....models.inference.tiling import Box
from ...raster.previews import fitted
from .labels import Labels
from .verdicts import Defect, ImageScore, Judged

Galleries = defaultdict[str, list[Picture]]  # By kind: "false", "missed" or "suspected".
Rings = Sequence[np.ndarray]
_MOST_PICTURES = 36  # In each gallery.
_LEAST_PICTURES = 3  # Of each kind, that one image may offer.
_SHOWN_PX, _LEAST_PX = 320, 240
_LABEL, _FINDING, _SUSPECTED = (0, 200, 255), (255, 70, 0), (255, 215, 0)


def keep_highest(galleries: Galleries, more: Galleries) -> None:
    """Add pictures to the galleries, keeping the most confident findings and largest defects."""
    for kind, new in more.items():
        galleries[kind] = sorted(galleries[kind] + new, key=lambda p: -p.rank)[:_MOST_PICTURES]


def cut_pictures(
    file: str, pixels: Pixels, labels: Labels, score: ImageScore, image_count: int
) -> Galleries:
    """Cut one image's share of the pictures, in a set of `image_count` images."""
    most = max(2 * _MOST_PICTURES // image_count, _LEAST_PICTURES)
    findings = sorted(score.findings, key=lambda each: -each.graded.finding.score)
    drawings = [([ring for defect in score.defects for ring in defect.rings], _LABEL)]
    drawings += [(_rings(f), _SUSPECTED if f.graded.suspected else _FINDING) for f in findings]
    pictures = Galleries(list)

    def add(kind: str, name: str, note: str, rank: float, rings: Rings) -> None:
        if len(pictures[kind]) < most:
            caption = Markup("<b>{}</b>: {}").format(name, note)
            pictures[kind].append(Picture(caption, file, *_crops(pixels, rings, drawings), rank))

    for each in findings:
        if each.graded.suspected or each.verdict == "false":
            kind = "suspected" if each.graded.suspected else "false"
            add(kind, each.name, _note(each, labels), each.graded.finding.score, _rings(each))
    for defect in sorted((d for d in score.defects if not d.found), key=_extent_px, reverse=True):
        extent_px = _extent_px(defect)
        note = f"{extent_px:,.0f} px across" if defect.rings else "somewhere in the picture"
        add("missed", defect.name, note, extent_px, defect.rings)
    return pictures


def _extent_px(defect: Defect) -> float:
    return float(np.ptp(np.vstack(defect.rings), axis=0).max()) if defect.rings else 0.0


def _rings(judged: Judged) -> Rings:
    rings = shapely.get_rings(shapely.get_parts(judged.graded.finding.outline))
    return [shapely.get_coordinates(ring) for ring in rings]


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
    pixels: Pixels, rings: Rings, drawings: Sequence[tuple[Rings, Sequence[int]]]
) -> tuple[str, str]:
    """Return the crop around some rings twice, plain and outlined: outlines hide fine cracks."""
    points = np.vstack(rings) if rings else np.array([(0, 0), pixels.size])
    low, high = points.min(axis=0), points.max(axis=0)
    sides = np.minimum(max(1.3 * (high - low).max(), _LEAST_PX), pixels.size).astype(int)
    corner = np.clip((low + high - sides) / 2, 0, pixels.size - sides).astype(int)
    box = Box(*corner.tolist(), *(corner + sides).tolist())
    size = fitted(box, _SHOWN_PX)
    plain = pixels.read(box, size)[0]
    outlined = plain.copy()
    for lines, colour in drawings:
        in_crop = ((ring - corner) * size / sides - 0.5 for ring in lines)
        sixteenths = [np.rint(16 * ring).astype(np.int32) for ring in in_crop]
        cv2.polylines(outlined, sixteenths, True, colour, 2, cv2.LINE_AA, 4)
    return data_url(plain), data_url(outlined)
