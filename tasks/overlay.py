"""Draws findings on a reduced copy of their image."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ..models.scan import Pixels
from ..models.windows import Box
from ..schemas.values import Finding

_MAX_SIDE_PX = 2400
_COLOURS = {
    "crack": (255, 40, 40),
    "spalling": (255, 170, 0),
    "delamination": (190, 90, 255),
    "exposed_rebar": (255, 60, 200),
    "efflorescence": (0, 220, 220),
    "leakage": (60, 120, 255),
    "corrosion": (240, 240, 0),
}
_OTHER = (80, 220, 80)


def draw_outline(picture: np.ndarray, outline: BaseGeometry, name: str, weight: int) -> None:
    """A little outside it, so that the defect itself stays in view."""
    rings = shapely.get_rings(shapely.get_parts(outline.buffer(2 * weight, 2)))
    lines = [np.rint(shapely.get_coordinates(ring) - 0.5).astype(np.int32) for ring in rings]
    cv2.polylines(picture, lines, True, _COLOURS.get(name, _OTHER), weight, cv2.LINE_AA)


def draw_scale_bar(picture: np.ndarray, px_per_m: float) -> tuple[int, int]:
    """In the bottom left corner. Returns the middle of its right edge."""
    sizes = (first * 10.0**power for power in range(-3, 6) for first in (1, 2, 5))
    metres = max((m for m in sizes if m * px_per_m < picture.shape[1] / 6), default=0.001)
    end, y = 24 + round(metres * px_per_m), len(picture) - 32
    label = f"{metres:g} m" if metres >= 1 else f"{1000 * metres:g} mm"
    cv2.rectangle(picture, (12, y - 20), (end + 105, y + 20), (255, 255, 255), -1)
    cv2.line(picture, (24, y), (end, y), (40, 48, 60), 3)
    cv2.putText(
        picture,
        label,
        (end + 10, y + 7),
        cv2.FONT_HERSHEY_SIMPLEX,
        0.7,
        (40, 48, 60),
        1,
        cv2.LINE_AA,
    )
    return end + 105, y


def write_overlay(pixels: Pixels, findings: Sequence[Finding], path: Path) -> None:
    factor = min(_MAX_SIDE_PX / max(pixels.size), 1)
    size = (max(1, round(pixels.size[0] * factor)), max(1, round(pixels.size[1] * factor)))
    picture = pixels.read(Box(0, 0, *pixels.size), size)[0].copy()
    weight = max(1, round(max(size) / 1200))
    for finding in findings:
        outline = shapely.transform(finding.outline, lambda points: points * factor)
        draw_outline(picture, outline, finding.defect_class, weight)

    for row, name in enumerate(sorted({finding.defect_class for finding in findings})):
        style = (cv2.FONT_HERSHEY_SIMPLEX, 0.5 * weight)
        width = cv2.getTextSize(name, *style, weight)[0][0] + 10 * weight
        top = 20 * weight * row
        cv2.rectangle(picture, (0, top), (width, top + 20 * weight), (20, 20, 20), -1)
        corner = (5 * weight, top + 15 * weight)
        cv2.putText(picture, name, corner, *style, _COLOURS.get(name, _OTHER), weight, cv2.LINE_AA)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes())
