"""Finds pictures that differ only in size, compression, exposure, a flip or a quarter turn."""

from dataclasses import dataclass

import cv2
import numpy as np

_SIDE_PX = 32
_MAX_DIFFERING_BITS = 10  # Of 64.
_MIN_CORRELATION = 0.9


@dataclass(frozen=True)
class Fingerprint:
    hashes: np.ndarray  # A perceptual hash for each of the eight ways up.
    detail: np.ndarray


def _ways_up(picture: np.ndarray) -> list[np.ndarray]:
    return [np.rot90(side, turns) for side in (picture, picture.T) for turns in range(4)]


def fingerprint(rgb: np.ndarray) -> Fingerprint:
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, (_SIDE_PX, _SIDE_PX), interpolation=cv2.INTER_AREA)
    waves = np.array([cv2.dct(way.copy())[:8, :8].ravel() for way in _ways_up(small)])
    bits = np.packbits(waves > np.median(waves, axis=1, keepdims=True), axis=1)
    detail = small - cv2.GaussianBlur(small, (0, 0), 2)
    detail /= np.linalg.norm(detail) + 1e-6
    return Fingerprint(bits.view(np.uint64)[:, 0], detail.astype(np.float16))


def first_copies(prints: list[Fingerprint]) -> list[int]:
    """For each picture, the index of its first copy, which may be itself.

    Plain concrete under like lighting gives like hashes, so the detail has to agree as well.
    """
    upright = np.array([each.hashes[0] for each in prints], np.uint64)
    firsts: list[int] = []
    for index, each in enumerate(prints):
        differing = np.bitwise_count(upright[:index, None] ^ each.hashes)
        ways = _ways_up(each.detail.astype(np.float32))
        matches = (
            firsts[other]
            for other, way in np.argwhere(differing <= _MAX_DIFFERING_BITS)
            if (ways[way] * prints[other].detail).sum() >= _MIN_CORRELATION
        )
        firsts.append(next(matches, index))
    return firsts
