"""Spots that two images share, and the way from one image's pixels to the other's."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from ...schemas.values import Keypoints

_CLEARLY_NEAREST = 0.8
_LEAST_TIES, _MOST_TIES, _MOST_PLANES = 15, 200, 3
_NEIGHBOURS = 5


@dataclass(frozen=True)
class TiePoints:
    here: np.ndarray
    there: np.ndarray
    planes: np.ndarray  # Which flat face each lies on.

    @classmethod
    def from_bytes(cls, stored: bytes) -> "TiePoints":
        table = np.frombuffer(stored, "<f4").reshape(-1, 5).astype(float)
        return cls(table[:, :2], table[:, 2:4], table[:, 4])

    def to_bytes(self) -> bytes:
        return np.column_stack([self.here, self.there, self.planes]).astype("<f4").tobytes()

    def reversed(self) -> "TiePoints":
        return TiePoints(self.there, self.here, self.planes)

    def warp(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's place there, the pixels there to one here, and how far its nearest tie is.

        It goes by the face of its nearest tie, and is nudged as that tie's neighbours are, which
        takes up lens distortion and slight relief.
        """
        away_px, nearest = KDTree(self.here).query(points)
        placed, ratios = np.full(points.shape, np.nan), np.zeros(len(points))
        for plane in np.unique(self.planes[nearest]):
            on, chosen = self.planes == plane, self.planes[nearest] == plane
            matrix = cv2.findHomography(self.here[on], self.there[on])[0]
            if matrix is None:
                continue
            misses = self.there[on] - _through(matrix, self.here[on])[0]
            distances, around = KDTree(self.here[on]).query(points[chosen], _NEIGHBOURS)
            weights = 1 / (np.asarray(distances)[..., None] + 1)
            placed[chosen], ratios[chosen] = _through(matrix, points[chosen])
            placed[chosen] += (misses[around] * weights).sum(axis=1) / weights.sum(axis=1)
        return np.where(ratios[:, None] > 0, placed, np.nan), ratios, np.asarray(away_px)


def _through(matrix: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the stretch at each point, which is 0 where the face would be seen from behind."""
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    depth = np.where(np.abs(moved[:, 2]) < 1e-9, 1e-9, moved[:, 2])
    return moved[:, :2] / depth[:, None], np.sqrt(np.maximum(np.linalg.det(matrix) / depth**3, 0))


def find_tie_points(a: Keypoints, b: Keypoints, slack_px: float) -> TiePoints | None:
    """`slack_px` is in the pixels of `b`."""
    ours, theirs = (
        np.frombuffer(each.descriptors, np.uint8).reshape(-1, 128).astype(np.float32)
        for each in (a, b)
    )
    if min(len(ours), len(theirs)) < _LEAST_TIES:
        return None
    apart, each = -2 * ours @ theirs.T, np.arange(len(ours))
    apart += (theirs**2).sum(axis=1)
    best, own = apart.argmin(axis=1), (ours**2).sum(axis=1)
    least = apart[each, best] + own
    apart[each, best] = np.inf
    clear = np.flatnonzero(least < _CLEARLY_NEAREST**2 * (apart.min(axis=1) + own))
    here, there = (np.frombuffer(each.points, "<f4").reshape(-1, 2) for each in (a, b))
    # Many spots that all pick one would fit any plane.
    clear = clear[np.unique(there[best[clear]], axis=0, return_index=True)[1]]
    here, there, planes = here[clear], there[best[clear]], np.full(len(clear), -1)

    for plane in range(_MOST_PLANES):
        if len(free := np.flatnonzero(planes < 0)) < _LEAST_TIES:
            break
        matrix, fits = cv2.findHomography(here[free], there[free], cv2.USAC_FAST, slack_px)
        if matrix is None or len(on := free[fits.ravel() > 0]) < _LEAST_TIES:
            break
        ratios = _through(matrix, here[on])[1]
        if ratios.min() < 0.1 or ratios.max() > 10:
            break
        planes[on] = plane
    if not len(kept := np.flatnonzero(planes >= 0)):
        return None
    faces = [kept[planes[kept] == plane] for plane in np.unique(planes[kept])]
    kept = np.concatenate([face[:: -(-len(face) // _MOST_TIES)] for face in faces])
    return TiePoints(here[kept], there[kept], planes[kept])
