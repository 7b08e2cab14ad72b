"""Pix4D: `calibrated_camera_parameters.txt`, and the `offset.xyz` that its positions lack."""

from ....schemas.values import Lens
from .types import Origin, PoseFile, Shot, by_stem, numbers

_LINES_PER_SHOT = 10


def read_cameras(name: str, text: str) -> PoseFile | None:
    """Read Pix4D's calibrated camera parameters, or return None for any other text."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not lines or not lines[0].startswith("fileName imageWidth imageHeight"):
        return None
    body = lines[1 + next(n for n, line in enumerate(lines) if line.startswith("camera model")) :]
    shots = []
    for start in range(0, len(body), _LINES_PER_SHOT):
        label, width, height = body[start].rsplit(None, 2)
        values = numbers(" ".join(body[start + 1 : start + _LINES_PER_SHOT])).reshape(26)
        size = (float(width), float(height))
        fx, skew, cx, _, fy, cy = (values[:6] / max(size)).tolist()
        k1, k2, k3, p1, p2 = values[9:14].tolist()
        middle = (cx - size[0] / 2 / max(size), cy - size[1] / 2 / max(size))
        lens = Lens(fx, fy, *middle, (k1, k2, k3), (p1, p2), skew, aspect=size[0] / size[1])
        # `t` is the camera's centre, not a translation.
        shots.append(Shot(label, values[14:17], values[17:].reshape(3, 3).T, lens))
    return PoseFile("Pix4D", by_stem(shots), None, needs_offset=True)


def read_offset(name: str, text: str) -> Origin | None:
    """Read Pix4D's offset, or return None for any other `.xyz` file."""
    if not name.endswith("offset.xyz"):
        return None
    x, y, z = numbers(text).tolist()
    return Origin(offset=(x, y, z))
