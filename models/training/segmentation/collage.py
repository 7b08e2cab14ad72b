"""Mixes real crops, so that a class does not go together with the set that it came from.

Each function changes a crop's float pixels, `rgb`, and its labels in place.
"""

import cv2
import numpy as np
from numpy.random import Generator

from . import labels
from .labels import Example

_SPALL = ("spalling", "exposed_rebar")
_LEAST_PASTED_PX = 60


def put_beside(rgb: np.ndarray, crop: Example, other: Example, where: np.ndarray) -> None:
    """Put another scene beside this one: an edge is no crack, and a deck has ground beside it."""
    rgb[where] = other.rgb[where]
    if crop.targets is not None:
        crop.targets[where[labels.TARGET_CELLS, labels.TARGET_CELLS]] = 0
    for role, plane in crop.surface.items():
        plane[where] = other.surface[role][where]
    for name, marks in crop.marks.items():
        theirs = other.marks[name][where]
        marks[where] = np.where(theirs == labels.SOMEWHERE, labels.UNKNOWN, theirs)


def lay_over(rng: Generator, rgb: np.ndarray, crop: Example, wall: Example) -> None:
    """Cast the shadows, the writing or the stains of a plain wall on this surface."""
    plain = np.percentile(wall.rgb[::4, ::4], 70, axis=(0, 1)).astype(np.float32) + 1
    rgb *= 1 + (np.clip(wall.rgb / plain, 0.15, 1.4) - 1) * rng.uniform(0.5, 1)
    for name, marks in crop.marks.items():
        doubt = (wall.marks[name] == labels.UNKNOWN) | (wall.marks[name] >= labels.PRESENT)
        marks[doubt & (marks <= labels.LIKELY_ABSENT)] = labels.UNKNOWN


def paste_spall(
    rgb: np.ndarray, crop: Example, donor: Example, mirrored: np.ndarray, materials: tuple[str, ...]
) -> None:
    """Move a spall on to this crop's concrete, in its light: as a drone sees one from afar."""
    if "concrete" not in materials or not set(_SPALL) <= set(crop.marks):
        return
    spall = np.any([donor.marks[name] == labels.PRESENT for name in _SPALL], 0) & ~mirrored
    concrete = crop.surface["materials"] == materials.index("concrete")
    with_rim = cv2.dilate(spall.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)
    where = with_rim & concrete & ~mirrored
    rim = where & ~spall
    if (where & spall).sum() < max(_LEAST_PASTED_PX, 0.6 * spall.sum()) or not rim.any():
        return
    gain = np.clip((rgb[rim].mean(0) + 1) / (donor.rgb[rim].mean(0) + 1), 0.4, 2)
    cover = np.clip(2 * cv2.GaussianBlur(where.astype(np.float32), (0, 0), 1.6) - 1, 0, 1)
    rgb += (np.minimum(donor.rgb * gain, 255) - rgb) * cover[..., None]
    if crop.targets is not None:
        crop.targets[where[labels.TARGET_CELLS, labels.TARGET_CELLS]] = 0
    for name, marks in crop.marks.items():
        marks[where] = donor.marks[name][where]
