"""A digital surface model: a raster of heights."""

import math
from pathlib import Path

import numpy as np
from pyproj.exceptions import ProjError
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from scipy.ndimage import map_coordinates

from ....config.errors import BadInputError, first_line
from ...geometry.crs import LocalFrame, ProjectedCrs
from ...raster.reader import gdal_options, georeference_of, open_raster
from ..camera import Pose
from .plane import Hits

MAX_CELLS = 36_000_000  # A finer one is thinned to this.
_MAX_STEPS = 2000
_RAYS_AT_ONCE = 200
# A DSM has a wall under every edge of a deck, so a level ray would stop short of the pier.
_LEAST_DIP = math.sin(math.radians(10))


class Dsm:
    def __init__(self, path: Path) -> None:
        try:
            with gdal_options(), open_raster(path) as dataset:
                place = georeference_of(dataset, path)
                if dataset.count > 2:
                    raise BadInputError("It is a picture, not a raster of heights")
                if place is None or not place.crs_wkt:
                    raise BadInputError("It has no CRS")
                step = math.ceil(math.sqrt(dataset.width * dataset.height / MAX_CELLS))
                shape = (math.ceil(dataset.height / step), math.ceil(dataset.width / step))
                values = dataset.read(1, out_shape=shape, masked=True).astype(np.float32)
                thinned = [[shape[1] / dataset.width], [shape[0] / dataset.height]]
                self._to_cells = np.reshape(tuple(~dataset.transform)[:6], (2, 3)) * thinned
                scale, offset, unit = dataset.scales[0], dataset.offsets[0], dataset.units[0]
            self._grid = ProjectedCrs(place.crs_wkt)
            unit_m = {"m": 1.0, "f": 0.3048}.get((unit or " ")[0].lower(), self._grid.height_unit_m)
        except (RasterioError, CPLE_BaseError, ProjError) as error:
            raise BadInputError(f"It cannot be read as a DSM: {first_line(error)}") from error
        self._heights = (values.filled(np.nan) * scale + offset) * np.float32(unit_m)
        self._heights[~(np.abs(self._heights) < 9000)] = np.nan  # Nodata that was not declared.
        some = self._heights.ravel()[:: self._heights.size // 500_000 + 1]
        if np.isnan(some).all():
            raise BadInputError("It holds no heights")
        self._low, self._high = float(np.nanmin(self._heights)), float(np.nanmax(self._heights))
        self.span_m = tuple(np.nanpercentile(some, [0.5, 99.5]).tolist())  # Without its spikes.

    def _around(self, pose: Pose) -> tuple[np.ndarray, np.ndarray]:
        """The camera's (column, row), and the matrix that takes metres east and north to cells."""
        corners = LocalFrame(pose.lon, pose.lat).degrees(np.array([[0, 0], [10, 0], [0, 10]]))
        cells = self._grid.coordinates(corners) @ self._to_cells[:, :2].T + self._to_cells[:, 2]
        return cells[0], (cells[1:] - cells[0]) / 10

    def _at(self, cells: np.ndarray) -> np.ndarray:
        rows_and_columns = np.moveaxis(cells[..., ::-1] - 0.5, -1, 0)
        return np.asarray(map_coordinates(self._heights, rows_and_columns, order=1, cval=np.nan))

    def cell_m(self, pose: Pose) -> float:
        return abs(float(np.linalg.det(self._around(pose)[1]))) ** -0.5

    def height_under(self, pose: Pose) -> float:
        """NaN outside it."""
        return float(self._at(self._around(pose)[0][None])[0])

    def is_near(self, pose: Pose, reach_m: float) -> bool:
        with np.errstate(invalid="ignore"):
            origin, per_m = self._around(pose)
            outside = origin - np.clip(origin, 0, self._heights.shape[::-1])
            return bool(np.hypot(*outside) <= reach_m * np.abs(per_m).max())

    def cast(self, pose: Pose, rays: np.ndarray) -> Hits:
        (origin, per_m), height = self._around(pose), pose.height_m or 0
        lengths, down = np.full(len(rays), np.nan), np.flatnonzero(rays[:, 2] < -_LEAST_DIP)
        for start in range(0, len(down), _RAYS_AT_ONCE):
            some = down[start : start + _RAYS_AT_ONCE]
            lengths[some] = self._march(origin, rays[some, :2] @ per_m, height, rays[some, 2])

        hits = origin + np.nan_to_num(lengths)[:, None] * rays[:, :2] @ per_m
        reach_m = max(0.5, 1 / np.abs(per_m).max())
        slopes = [
            self._at(hits - reach_m * axis) - self._at(hits + reach_m * axis) for axis in per_m
        ]
        normals = np.column_stack([*np.nan_to_num(slopes), np.full(len(rays), 2 * reach_m)])
        return lengths, normals / np.linalg.norm(normals, axis=1, keepdims=True)

    def _march(
        self, origin: np.ndarray, runs: np.ndarray, height: float, dips: np.ndarray
    ) -> np.ndarray:
        """Down through the range of heights, half a cell at a time, to the first crossing."""
        top, bottom = max(height - self._high - 0.1, 0), max(height - self._low + 0.1, 0)
        cells = (np.hypot(*runs.T) * (bottom - top) / -dips).max()
        drops = np.linspace(top, bottom, int(np.clip(2 * cells, 8, _MAX_STEPS)))
        lengths = drops / -dips[:, None]
        above = height - drops - self._at(origin + lengths[..., None] * runs[:, None])
        each, first = np.arange(len(runs)), (above <= 0).argmax(1)
        before, after = above[each, first - 1], above[each, first]
        # No hit if it never goes under, or comes in from the side already under.
        share = np.where((first > 0) & (after <= 0), before, np.nan) / (before - after + 1e-12)
        return lengths[each, first - 1] + share * (drops[1] - drops[0]) / -dips
