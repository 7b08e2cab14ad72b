"""Varies a picture in ways that do not change what it shows."""

from collections.abc import Collection

import cv2
import numpy as np
from numpy.random import Generator

from ..datasets.synthetic import log_uniform
from .recipe import Augmentation


def augment_patch(rng: Generator, rgb: np.ndarray, kinds: Collection[Augmentation]) -> np.ndarray:
    """Apply these kinds of augmentation to a square patch that has one label."""
    if "flip" in kinds and rng.random() < 0.5:
        rgb = cv2.flip(rgb, 1)
    if "turn" in kinds:
        middle = (len(rgb) - 1) / 2
        angle = 90 * int(rng.integers(4)) + random_tilt_deg(rng)
        matrix = cv2.getRotationMatrix2D((middle, middle), angle, 1)
        rgb = cv2.warpAffine(rgb, matrix, rgb.shape[:2], borderMode=cv2.BORDER_REFLECT)
    if "noise" in kinds:
        noisy = rgb + rng.standard_normal(rgb.shape, np.float32) * rng.uniform(0, 6)
        rgb = np.clip(noisy, 0, 255).astype(np.uint8)
    return vary_camera(rng, rgb.astype(np.float32)) if "camera" in kinds else rgb


def random_tilt_deg(rng: Generator) -> float:
    """Draw a small rotation, which is none at all half of the time."""
    tilt = rng.normal(0, 12)
    return tilt if rng.random() < 0.5 else 0.0


def vary_camera(rng: Generator, rgb: np.ndarray) -> np.ndarray:
    """Vary exposure, colour, focus, noise and compression, so the camera is no clue."""
    saturation = 0.0 if rng.random() < 0.05 else rng.uniform(0.65, 1.35)
    contrast = log_uniform(rng, 0.65, 1.6)
    gains = log_uniform(rng, 0.6, 1.25) * rng.normal(1, 0.04, (3, 1))
    if rng.random() < 0.1:  # Under a deck, with the exposure set for the sky that lights it.
        shade = log_uniform(rng, 0.22, 0.7)
        gains *= shade * (1 + np.array([[-1], [0], [1]]) * rng.uniform(0, 0.18))
    mix = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    offset = np.full((3, 1), (1 - contrast) * rgb.mean())
    rgb = cv2.transform(rgb, gains * np.hstack([mix, offset]))
    focus = rng.random()
    if focus < 0.25:
        rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.4, 1.3))
    elif focus < 0.5:
        rgb += (rgb - cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.8, 2))) * rng.uniform(0.3, 1.8)
    if rng.random() < 0.4:
        rgb += rng.standard_normal((*rgb.shape[:2], 1), np.float32) * rng.uniform(1, 6)
    pixels = np.clip(rgb, 0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 96))]
        encoded = cv2.imencode(".jpg", pixels, quality)[1]
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return pixels
