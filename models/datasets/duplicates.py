"""Finds pictures that differ only in size, compression, exposure, a flip or a quarter turn."""

from dataclasses import dataclass

import cv2
import numpy as np

_SIDE_PX = 32
_MAX_DIFFERING_BITS = 10  # Of 64.
_MIN_CORRELATION = 0.9


@dataclass(frozen=True)
class Fingerprint:
    """A picture's summary, for finding its copies."""

    hashes: np.ndarray  # A perceptual hash for each of the eight orientations.
    detail: np.ndarray


def _orientations(picture: np.ndarray) -> list[np.ndarray]:
    return [np.rot90(side, turns) for side in (picture, picture.T) for turns in range(4)]


def fingerprint(rgb: np.ndarray) -> Fingerprint:
    """Compute a picture's perceptual hashes and a thumbnail of its fine detail."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, (_SIDE_PX, _SIDE_PX), interpolation=cv2.INTER_AREA)
    frequencies = np.array([cv2.dct(way.copy())[:8, :8].ravel() for way in _orientations(small)])
    bits = np.packbits(frequencies > np.median(frequencies, axis=1, keepdims=True), axis=1)
    detail = small - cv2.GaussianBlur(small, (0, 0), 2)
    detail /= np.linalg.norm(detail) + 1e-6
    return Fingerprint(bits.view(np.uint64)[:, 0], detail.astype(np.float16))


def first_copies(fingerprints: list[Fingerprint]) -> list[int]:
    """Return the index of each picture's first copy, which may be the picture itself.

    Plain concrete under like lighting gives like hashes, so the detail has to agree as well.
    """
    upright = np.array([each.hashes[0] for each in fingerprints], np.uint64)
    firsts: list[int] = []
    for index, each in enumerate(fingerprints):
        differing = np.bitwise_count(upright[:index, None] ^ each.hashes)
        ways = _orientations(each.detail.astype(np.float32))
        matches = (
            firsts[other]
            for other, way in np.argwhere(differing <= _MAX_DIFFERING_BITS)
            if (ways[way] * fingerprints[other].detail).sum() >= _MIN_CORRELATION
        )
        firsts.append(next(matches, index))
    return firsts
