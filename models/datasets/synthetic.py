"""Draws cracks, and the things that get mistaken for them, onto float RGB images."""

from collections.abc import Iterable
from itertools import pairwise

import cv2
import numpy as np
from numpy.random import Generator

Widths = np.ndarray | float
_SUBPIXEL_BITS = 4


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """Draw a number between two bounds, uniformly in its logarithm."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_noise(rng: Generator, shape: tuple[int, ...], grain_px: float) -> np.ndarray:
    """Return noise of about unit spread that varies over `grain_px`."""
    coarse = rng.standard_normal([int(side / grain_px) + 2 for side in shape[:2]], np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def crack_path(rng: Generator, start: np.ndarray, end: np.ndarray, roughness: float) -> np.ndarray:
    """Return (x, y) points about 2 px apart that wander at every scale, as a fracture does."""
    points = np.array([start, end], float)
    length = float(np.hypot(*(points[1] - points[0])))
    while length > 3:
        steps = np.diff(points, axis=0)
        spread = roughness * min(1.0, (40 / length) ** 0.35)
        sideways = steps[:, ::-1] * (1, -1) * rng.normal(0, spread, (len(steps), 1))
        points = np.insert(points, range(1, len(points)), points[:-1] + steps / 2 + sideways, 0)
        length /= 2
    return points


def meander(rng: Generator, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return a smoothly winding path, like a crack whose finer turns are worn or out of focus."""
    run, length = end - start, float(np.hypot(*(end - start)))
    along = np.linspace(0, 1, int(length / 3) + 2)
    wavelengths = np.exp(rng.uniform(np.log(30), np.log(400), (rng.integers(1, 5), 1)))
    phases = 2 * np.pi * (along * length / wavelengths + rng.random(wavelengths.shape))
    aside = (np.sin(phases) * wavelengths).sum(0) * log_uniform(rng, 0.008, 0.07)
    return start + np.outer(along, run) + np.outer(aside, run[::-1] * (1, -1) / length)


def crack_net(rng: Generator, side_px: int, panel_px: float) -> list[np.ndarray]:
    """Return the paths of map cracking that fills a square: the sides of uneven panels."""
    count = int(side_px / panel_px) + 3
    grid = np.indices((count, count)).reshape(2, -1).T - 1
    middles = (grid + rng.random((count**2, 2))) * panel_px
    panels = cv2.Subdiv2D((-2 * side_px, -2 * side_px, 6 * side_px, 6 * side_px))
    panels.insert(middles.tolist())
    sides = {
        tuple(sorted((tuple(a), tuple(b))))
        for corners in map(np.rint, panels.getVoronoiFacetList([])[0])
        for a, b in zip(corners.tolist(), np.roll(corners, 1, 0).tolist(), strict=True)
        if a != b and np.abs(np.subtract([a, b], side_px / 2)).max() < side_px / 2 + panel_px
    }
    return [crack_path(rng, np.array(a), np.array(b), 0.15) for a, b in sorted(sides)]


def stroke(shape: tuple[int, ...], lines: Iterable[tuple[np.ndarray, Widths]]) -> np.ndarray:
    """Return the share of each pixel that some lines cover. They may be finer than a pixel."""
    factor = 3
    canvas = np.zeros((shape[0] * factor, shape[1] * factor), np.uint8)
    for points, widths_px in lines:
        fine = np.rint(((points + 0.5) * factor - 0.5) * 2**_SUBPIXEL_BITS).astype(int).tolist()
        widths = np.broadcast_to(np.maximum(np.rint(widths_px * factor - 1), 1), len(points))
        for a, b, width in zip(fine, fine[1:], widths.astype(int).tolist(), strict=False):
            cv2.line(canvas, a, b, 255, width, cv2.LINE_8, _SUBPIXEL_BITS)
    return cv2.resize(canvas, shape[1::-1], interpolation=cv2.INTER_AREA).astype(np.float32) / 255


def draw_cracks(
    rng: Generator,
    rgb: np.ndarray,
    paths: Iterable[np.ndarray],
    width_px: float,
    darkness: float,
    unevenness: float = 1.0,
) -> np.ndarray:
    """Darken `rgb` along each path, and return the cracks' cover of each pixel."""

    def widths_px(count: int) -> np.ndarray:
        knots = rng.normal(0, 0.3 * unevenness, count // 6 + 2)
        swell = np.interp(np.linspace(0, len(knots) - 1, count), range(len(knots)), knots)
        return width_px * np.exp(swell)

    cover = stroke(rgb.shape, [(points, widths_px(len(points))) for points in paths])
    depth = np.clip(darkness * (1 + 0.25 * unevenness * smooth_noise(rng, rgb.shape, 9)), 0, 0.95)
    rgb *= 1 - cv2.GaussianBlur(cover * depth, (0, 0), rng.uniform(0.4, 0.9))[..., None]
    return cover


def random_chord(rng: Generator, side_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of a random line that crosses a good part of a square."""
    angle = rng.uniform(0, np.pi)
    reach = np.array([np.cos(angle), np.sin(angle)]) * side_px
    centre = rng.uniform(0.1, 0.9, 2) * side_px
    return centre - reach * rng.uniform(0.2, 1), centre + reach * rng.uniform(0.2, 1)


def _paint(rgb: np.ndarray, cover: np.ndarray, colour: np.ndarray) -> None:
    rgb += (colour.astype(np.float32) - rgb) * cover[..., None]


def beside_a_line(rng: Generator, side_px: int) -> np.ndarray:
    """Return each pixel's signed distance from a random line, which is often level or plumb."""
    angle = np.pi / 2 * rng.integers(4) if rng.random() < 0.3 else rng.uniform(0, 2 * np.pi)
    offsets = np.indices((side_px, side_px)).T - rng.uniform(0.1, 0.9, 2) * side_px
    return (offsets @ (np.cos(angle), np.sin(angle))).astype(np.float32)


def _ledge(rng: Generator, rgb: np.ndarray) -> None:
    """Draw a kerb or corner: a straight step in tone, with dirt or shade fading away from it."""
    across = beside_a_line(rng, len(rgb)) + smooth_noise(rng, rgb.shape, 8) * rng.uniform(0, 0.4)
    below = (1 + np.tanh(across / log_uniform(rng, 0.4, 3))) / 2
    dirt = np.exp(-np.abs(across) / log_uniform(rng, 3, 80)) * rng.uniform(0, 0.45)
    rgb *= (1 - below * (dirt + rng.uniform(-0.1, 0.35)))[..., None]


def _formwork(rng: Generator, rgb: np.ndarray) -> None:
    """Draw marks of boards and joints: a groove or ridge, often with a step in tone."""
    across = beside_a_line(rng, len(rgb))
    across += smooth_noise(rng, rgb.shape, 5) * rng.uniform(0, 0.35)
    if rng.random() < 0.5:
        spacing = rng.uniform(25, 160)
        across = (across + spacing / 2) % spacing - spacing / 2
    width = log_uniform(rng, 0.6, 5)
    patchy = np.clip(1 + smooth_noise(rng, rgb.shape, log_uniform(rng, 3, 30)) * rng.random(), 0, 2)
    groove = np.exp(-((across / width) ** 2)) * log_uniform(rng, 0.08, 0.7)
    ridge = np.exp(-((across / width - 1.6) ** 2)) * rng.uniform(0, 0.2)
    step = np.tanh(across) * rng.normal(0, 0.04)
    rgb *= np.clip(1 + (ridge - groove) * patchy + step, 0.05, 2)[..., None]


def _cable(rng: Generator, rgb: np.ndarray) -> None:
    """Draw a smooth curve of even width: a cable, or a line of chalk, pen or spray paint."""
    start, end = random_chord(rng, len(rgb))
    is_cable = rng.random() < 0.25  # It only sags. A dark line that winds is taken for a crack.
    bends = rng.normal(0, len(rgb) * rng.uniform(0.05, 0.5), (2, 2))
    bends = bends[[0, 0]] / 4 if is_cable else bends
    ink = rng.permutation([255, rng.uniform(0, 255), rng.uniform(0, 120)]) * rng.uniform(0.5, 1)
    t = np.linspace(0, 1, 48)[:, None]
    points = start + (end - start) * t + 3 * t * (1 - t) * ((1 - t) * bends[0] + t * bends[1])
    cover = stroke(rgb.shape, [(points, log_uniform(rng, 1, 12))])
    cover = cv2.GaussianBlur(cover, (0, 0), log_uniform(rng, 0.5, 2.5)) * rng.uniform(0.5, 1)
    _paint(rgb, cover, np.full(3, 30) if is_cable else ink)


def _marker(rng: Generator, rgb: np.ndarray) -> None:
    """Draw with an inspector's black pen: a few nearly straight strokes of even width."""
    corners = rng.uniform(-0.1, 1.1, (rng.integers(2, 5), 2)) * len(rgb)
    width_px, t = log_uniform(rng, 2.5, 14), np.linspace(0, 1, 16)[:, None]
    lines = [
        (a + (b - a) * t + np.sin(np.pi * t) * rng.normal(0, 4, 2), width_px)
        for a, b in pairwise(corners)
    ]
    cover = cv2.GaussianBlur(stroke(rgb.shape, lines), (0, 0), rng.uniform(0.6, 1.4))
    cover *= np.clip(0.9 + 0.1 * smooth_noise(rng, rgb.shape, 3), 0, 1)
    _paint(rgb, cover, np.array([1, 1, rng.uniform(1, 1.6)]) * rng.uniform(15, 55))


def _writing(rng: Generator, rgb: np.ndarray) -> None:
    cover = np.zeros(rgb.shape[:2], np.uint8)
    text = "".join(rng.choice(list("0123456789ABKMSWZaegmx.=/"), 6))
    corner = rng.integers((-20, 30), (len(rgb) // 2, len(rgb))).tolist()
    font, size, weight = int(rng.integers(8)), rng.uniform(0.6, 4), int(rng.integers(1, 5))
    cv2.putText(cover, text, corner, font, size, 255, weight, cv2.LINE_AA)
    colour = rng.uniform(0, 255, 3) * rng.random()
    _paint(rgb, cover.astype(np.float32) * (rng.uniform(0.4, 1) / 255), colour)


def _shadow(rng: Generator, rgb: np.ndarray) -> None:
    shade = (smooth_noise(rng, rgb.shape, log_uniform(rng, 25, 200)) > 0.4).astype(np.float32)
    shade = cv2.GaussianBlur(shade, (0, 0), log_uniform(rng, 0.8, 5))
    rgb *= 1 - shade[..., None] * rng.uniform(0.15, 0.55)


def _pores(rng: Generator, rgb: np.ndarray) -> None:
    """Draw air holes and dark stones, some in short rows that the eye joins up."""
    spots, size_px = np.zeros(rgb.shape[:2], np.uint8), log_uniform(rng, 0.8, 3)
    for centre in rng.random((int(log_uniform(rng, 5, 90)), 2)) * len(rgb):
        step = rng.normal(0, 3 * size_px, 2)
        for number in range(rng.integers(2, 6) if rng.random() < 0.2 else 1):
            place = (centre + number * step + rng.normal(0, size_px, 2)).astype(int).tolist()
            axes = (rng.exponential(0.5 * size_px) + size_px * rng.uniform(0.3, 1.3, 2)).astype(int)
            angle, darkness = rng.uniform(0, 180), rng.uniform(30, 190)
            cv2.ellipse(spots, place, axes.tolist(), angle, 0, 360, darkness, -1)
    blurred = cv2.GaussianBlur(spots.astype(np.float32), (0, 0), rng.uniform(0.5, 1.2))
    rgb *= 1 - blurred[..., None] / 255


def draw_look_alike(rng: Generator, rgb: np.ndarray) -> None:
    """Add one thing that is not a crack."""
    kinds = (_formwork, _formwork, _formwork, _ledge, _ledge, _cable, _cable, _writing, _shadow)
    kinds += (_pores, _pores, _pores, _marker)
    kinds[rng.integers(len(kinds))](rng, rgb)


def tree_against_sky(rng: Generator, side_px: int) -> np.ndarray:
    """Draw bare twigs, which look more like cracks than anything else beside a bridge."""
    blue, haze = np.array([rng.uniform(70, 140), rng.uniform(140, 180), 245]), rng.uniform(225, 255)
    cloud = rng.uniform(0, 0.9) + 0.15 * smooth_noise(rng, (side_px, side_px), 150)[..., None]
    rgb = (blue + (haze - blue) * np.clip(cloud, 0, 1)).astype(np.float32)
    cover, length = np.zeros((side_px, side_px), np.uint8), log_uniform(rng, 12, 70)
    thicket = rng.random() < 0.6  # Farther off: many fine branches, over scrub.
    if thicket:
        length, shape = log_uniform(rng, 7, 22), cover.shape
        leaves = sum(smooth_noise(rng, shape, grain) for grain in (1.5, 3, 8, 30))[..., None]  # pyright: ignore
        scrub = np.array([1, rng.uniform(0.85, 1.2), rng.uniform(0.5, 0.9)]) * rng.uniform(50, 130)
        height = np.linspace(-3, 3, side_px)[:, None, None] + rng.normal(0, 2)
        rgb += (scrub * (1 + 0.2 * leaves) - rgb) * np.clip(height + 0.6 * leaves, 0, 1)
    tips = [
        (rng.uniform(0, side_px, 2), rng.uniform(0, 2 * np.pi), length / rng.uniform(5, 14))
        for _ in range(rng.integers(1, 5))
    ]
    if thicket:
        roots = rng.uniform(0, side_px, (rng.integers(8, 30), 2))
        tips = [(root, rng.normal(-np.pi / 2, 0.3), rng.uniform(1.5, 4)) for root in roots]
    while tips:
        start, angle, width = tips.pop()
        end = start + length * rng.uniform(0.4, 1) * np.array([np.cos(angle), np.sin(angle)])
        ends = np.rint([start, end]).astype(int).tolist()
        cv2.line(cover, ends[0], ends[1], 255, max(1, round(width)), cv2.LINE_AA)
        if width > 0.8:
            tips.append((end, angle + rng.normal(0, 0.2), width * 0.8))
            tips.append((end, angle + rng.normal(0, 0.8), width * 0.5))
    blurred = cv2.GaussianBlur(cover.astype(np.float32) / 255, (0, 0), rng.uniform(0.5, 1.5))
    _paint(rgb, blurred, np.array([1, 0.9, 0.8]) * rng.uniform(20, 120))
    return rgb
