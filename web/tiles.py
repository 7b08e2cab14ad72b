"""Map tiles: assets and defects as vectors from PostGIS, and the user's own orthomosaics."""

from typing import Annotated

import cv2
import numpy as np
import shapely
from fastapi import APIRouter, Depends, Path, Response

from ..config.errors import MissingError
from ..tasks.publish.evidence.raster_tiles import paint_mosaics
from ..tasks.store.pictures import mosaics_over
from ..tasks.store.vector_tiles import Tile, asset_tile, defect_tile
from .dependencies import CACHED, Filtered, Reader, Site

router = APIRouter(prefix="/tiles")
_TILE_PX, _MAX_MOSAICS, _DEFECTS_FROM_ZOOM = 512, 6, 15
_VECTORS = "application/vnd.mapbox-vector-tile"


def _tile(z: Annotated[int, Path(ge=0, le=25)], x: int, y: int) -> Tile:
    if not (0 <= x < 2**z and 0 <= y < 2**z):
        raise MissingError("There is no such tile")
    return Tile(z, x, y)


Asked = Annotated[Tile, Depends(_tile)]


@router.get("/assets/{z}/{x}/{y}.pbf")
def assets(reader: Reader, tile: Asked, filters: Filtered) -> Response:
    """Serve a tile of assets."""
    return Response(asset_tile(reader, tile, filters), media_type=_VECTORS)


@router.get("/defects/{z}/{x}/{y}.pbf")
def defects(reader: Reader, tile: Asked, filters: Filtered) -> Response:
    """Serve a tile of defects, which is empty from too far away."""
    if tile.z < _DEFECTS_FROM_ZOOM:
        return Response(status_code=204)
    return Response(defect_tile(reader, tile, filters), media_type=_VECTORS)


@router.get("/imagery/{z}/{x}/{y}.webp")
def imagery(reader: Reader, settings: Site, tile: Asked, filters: Filtered) -> Response:
    """Serve a tile of the orthomosaics of the dates asked for, with the latest on top."""
    across, down = np.add([(0, 0), (1, 0), (1, 1), (0, 1)], (tile.x, tile.y)).T / 2**tile.z
    latitudes = np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * down))))
    corners = np.column_stack([360 * across - 180, latitudes])
    mosaics = mosaics_over(reader, shapely.Polygon(corners), filters, _MAX_MOSAICS)
    rgba = paint_mosaics(reader, mosaics, settings, corners, (_TILE_PX, _TILE_PX))
    if not rgba[..., 3].any():
        return Response(status_code=204)
    bgra = cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA)
    webp = cv2.imencode(".webp", bgra, [cv2.IMWRITE_WEBP_QUALITY, 85])[1]
    return Response(webp.tobytes(), 200, CACHED, "image/webp")
