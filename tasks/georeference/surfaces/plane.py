"""What a camera's rays are cast onto. Here are the planes; DSMs and meshes have their own files."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..camera import Pose

UP = np.array([0.0, 0.0, 1.0])
Hits = tuple[np.ndarray, np.ndarray]  # Each ray's length, NaN for a miss, and the normal there.


class Surface(Protocol):
    def cast(self, pose: Pose, rays: np.ndarray) -> Hits: ...


@dataclass(frozen=True)
class Plane:
    normal: np.ndarray
    through_m: np.ndarray  # A point on it, from the camera.
    least_angle: float  # In degrees. A ray that grazes it says nothing of a place.

    def cast(self, pose: Pose, rays: np.ndarray) -> Hits:
        away, along = self.normal @ self.through_m, rays @ self.normal
        steep = along * np.sign(away) > np.sin(np.radians(self.least_angle))
        return away / np.where(steep, along, np.nan), np.broadcast_to(self.normal, rays.shape)

    @classmethod
    def at_range(cls, axis: np.ndarray, range_m: float) -> "Plane":
        """With only a range, steep views are taken for decks or soffits, the rest for faces."""
        facing = axis * (1, 1, 0)
        normal = UP if abs(axis[2]) >= 0.5 else facing / np.linalg.norm(facing)
        return cls(normal, axis * range_m, 10)


@dataclass(frozen=True)
class Target:
    """A surface, and how far it is to be trusted."""

    name: str
    surface: Surface
    error_m: float  # How far the real surface may be from it.
    range_error_m: float | None  # The part that bears on scale; None if it settles no grade.
    tilt_error: float = 0.25  # Of the stretch that a slanting view gives.
    measured: bool = False  # Its heights are those of a model of the structure.
    ranged: bool = False  # It is known at the middle of the picture, and guessed from there out.
    guessed: bool = False  # The structure may be anywhere between the camera and it.
