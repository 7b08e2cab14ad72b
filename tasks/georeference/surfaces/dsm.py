"""Casts rays onto a digital surface model."""

import math
from pathlib import Path

import numpy as np
from pyproj.exceptions import ProjError
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from ....config.errors import BadInputError, first_line
from ....config.thresholds import placement
from ...geometry.crs import LocalFrame, ProjectedCrs
from ...raster.reader import gdal_options, georeference_of, open_raster
from ..camera import Pose
from .plane import Hits

MAX_CELLS = 36_000_000  # A larger DSM is downsampled to this.
_MAX_STEPS = 2000
_RAYS_AT_ONCE = 200
_MIN_DIP_SINE = math.sin(math.radians(placement.MIN_DSM_DIP_DEG))


class Dsm:
    """A digital surface model: a raster of heights, held in memory in metres."""

    def __init__(self, path: Path) -> None:
        try:
            with gdal_options(), open_raster(path) as dataset:
                georeference = georeference_of(dataset, path)
                if dataset.count > 2:
                    raise BadInputError("It is a picture, not a raster of heights")
                if georeference is None or not georeference.crs_wkt:
                    raise BadInputError("It has no CRS")
                step = math.ceil(math.sqrt(dataset.width * dataset.height / MAX_CELLS))
                shape = (math.ceil(dataset.height / step), math.ceil(dataset.width / step))
                values = dataset.read(1, out_shape=shape, masked=True).astype(np.float32)
                reduction = [[shape[1] / dataset.width], [shape[0] / dataset.height]]
                self._to_cells = np.reshape(tuple(~dataset.transform)[:6], (2, 3)) * reduction
                scale, offset, unit = dataset.scales[0], dataset.offsets[0], dataset.units[0]
            self._grid = ProjectedCrs(georeference.crs_wkt)
            unit_m = {"m": 1.0, "f": 0.3048}.get((unit or " ")[0].lower(), self._grid.height_unit_m)
        except (RasterioError, CPLE_BaseError, ProjError) as error:
            raise BadInputError(f"It cannot be read as a DSM: {first_line(error)}") from error
        self._heights = (values.filled(np.nan) * scale + offset) * np.float32(unit_m)
        self._heights[~(np.abs(self._heights) < 9000)] = np.nan  # Nodata that was not declared.
        sample = self._heights.ravel()[:: self._heights.size // 500_000 + 1]
        if np.isnan(sample).all():
            raise BadInputError("It holds no heights")
        self._low, self._high = float(np.nanmin(self._heights)), float(np.nanmax(self._heights))
        self.span_m = tuple(np.nanpercentile(sample, [0.5, 99.5]).tolist())  # Without spikes.

    def _camera_cell(self, pose: Pose) -> tuple[np.ndarray, np.ndarray]:
        """Return the camera's (column, row), and the matrix from metres east and north to cells."""
        corners = LocalFrame(pose.lon, pose.lat).degrees(np.array([[0, 0], [10, 0], [0, 10]]))
        cells = self._grid.coordinates(corners) @ self._to_cells[:, :2].T + self._to_cells[:, 2]
        return cells[0], (cells[1:] - cells[0]) / 10

    def _sample(self, cells: np.ndarray) -> np.ndarray:
        from scipy.ndimage import map_coordinates  # It is slow to import, and seldom needed.

        rows_and_columns = np.moveaxis(cells[..., ::-1] - 0.5, -1, 0)
        return np.asarray(map_coordinates(self._heights, rows_and_columns, order=1, cval=np.nan))

    def cell_m(self, pose: Pose) -> float:
        """Return the size of a cell near the camera."""
        return abs(float(np.linalg.det(self._camera_cell(pose)[1]))) ** -0.5

    def height_under(self, pose: Pose) -> float:
        """Return the height directly below the camera, or NaN outside the DSM."""
        return float(self._sample(self._camera_cell(pose)[0][None])[0])

    def is_near(self, pose: Pose, reach_m: float) -> bool:
        """Return whether the camera is over the DSM, or within `reach_m` of its edge."""
        with np.errstate(invalid="ignore"):
            origin, per_m = self._camera_cell(pose)
            outside = origin - np.clip(origin, 0, self._heights.shape[::-1])
            return bool(np.hypot(*outside) <= reach_m * np.abs(per_m).max())

    def cast(self, pose: Pose, rays: np.ndarray) -> Hits:
        origin, per_m = self._camera_cell(pose)
        height_m = pose.height_m or 0
        lengths = np.full(len(rays), np.nan)
        down = np.flatnonzero(rays[:, 2] < -_MIN_DIP_SINE)
        for start in range(0, len(down), _RAYS_AT_ONCE):
            batch = down[start : start + _RAYS_AT_ONCE]
            lengths[batch] = self._march(origin, rays[batch, :2] @ per_m, height_m, rays[batch, 2])

        hits = origin + np.nan_to_num(lengths)[:, None] * rays[:, :2] @ per_m
        reach_m = max(0.5, 1 / np.abs(per_m).max())
        slopes = [
            self._sample(hits - reach_m * axis) - self._sample(hits + reach_m * axis)
            for axis in per_m
        ]
        normals = np.column_stack([*np.nan_to_num(slopes), np.full(len(rays), 2 * reach_m)])
        return lengths, normals / np.linalg.norm(normals, axis=1, keepdims=True)

    def _march(
        self, origin: np.ndarray, runs: np.ndarray, height_m: float, dips: np.ndarray
    ) -> np.ndarray:
        """Step down each ray, half a cell at a time, and return its length to the first hit."""
        top = max(height_m - self._high - 0.1, 0)
        bottom = max(height_m - self._low + 0.1, 0)
        cells = (np.hypot(*runs.T) * (bottom - top) / -dips).max()
        drops = np.linspace(top, bottom, int(np.clip(2 * cells, 8, _MAX_STEPS)))
        lengths = drops / -dips[:, None]
        above = height_m - drops - self._sample(origin + lengths[..., None] * runs[:, None])
        each, first = np.arange(len(runs)), (above <= 0).argmax(1)
        before, after = above[each, first - 1], above[each, first]
        # A ray misses if it never goes under the surface, or enters from the side already under it.
        share = np.where((first > 0) & (after <= 0), before, np.nan) / (before - after + 1e-12)
        return lengths[each, first - 1] + share * (drops[1] - drops[0]) / -dips
