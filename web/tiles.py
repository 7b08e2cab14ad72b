"""Map tiles: assets and defects as vectors from PostGIS, and the user's own orthomosaics."""

from typing import Annotated

import cv2
import numpy as np
import shapely
import sqlalchemy as sa
from fastapi import APIRouter, Depends, Path, Response

from ..schemas.tables import images
from ..tasks.publish.evidence.raster_tiles import paint_mosaic
from ..tasks.store.images import load_image
from ..tasks.store.queries import ASSET_PASSES, DEFECT_PASSES, Filters, MissingError
from .dependencies import Filtered, Reader, Site

router = APIRouter(prefix="/tiles")
_TILE_PX, _MOSAICS, _DEFECTS_FROM, _OUTLINES_FROM, _MOST_DEFECTS = 512, 6, 15, 19, 3000
_BOX = "ST_TileEnvelope(:z, :x, :y)"
_NEAR = "ST_Transform(ST_TileEnvelope(:z, :x, :y, margin => 0.03), 4326)"


def _in_tile(geometry: str) -> str:
    return f"ST_AsMVTGeom(ST_Transform({geometry}, 3857), {_BOX}, 4096, 128)"


def _colour(row: str, column: str) -> str:
    """As `wording.colour_state`."""
    return (
        f"CASE WHEN {row}.{column} > 1 OR {row}.possible_state = 1 THEN {row}.{column} ELSE 0 END"
    )


# Where assets would hide each other, the most urgent one stands for them.
_ASSETS = f"""WITH near AS (
        SELECT a.id, a.point, coalesce(a.name, a.asset_id) AS name, p.priority,
            CASE WHEN p.id IS NULL THEN -1
            WHEN p.defect_count + p.suspected_count + p.uncounted_count = 0 THEN 4
                ELSE {_colour("p", "worst_state")} END AS state
        FROM soffit_store.assets a LEFT JOIN soffit_store.plans p ON p.asset = a.id
        WHERE a.point && {_NEAR} AND {ASSET_PASSES}),
    thinned AS (
        SELECT DISTINCT ON (floor(ST_X(point) / :cell), floor(ST_Y(point) / :cell)) * FROM near
        ORDER BY floor(ST_X(point) / :cell), floor(ST_Y(point) / :cell), priority DESC NULLS LAST)
    SELECT (SELECT ST_AsMVT(t, 'assets') FROM (
            SELECT id, name, state, coalesce(priority, -1) AS priority,
                {_in_tile("point")} AS geom FROM thinned) t)
        || (SELECT ST_AsMVT(t, 'outlines') FROM (
            SELECT id, {_in_tile("geom")} AS geom FROM soffit_store.assets
            WHERE :z >= 14 AND reach && {_NEAR} AND ST_Dimension(geom) > 0) t)"""
_DEFECTS = f"""WITH near AS (
        SELECT d.id, d.consequence, n.geom, n.lon, n.lat,
            coalesce(CASE WHEN NOT d.suspected THEN {_colour("d", "state")} END, 0) AS state
        FROM soffit_store.findings n JOIN soffit_store.defects d ON d.best_finding = n.id
        JOIN soffit_store.surveys s ON s.id = d.survey
        WHERE n.geom && {_NEAR} AND d.gone_date IS NULL AND {DEFECT_PASSES}
        ORDER BY d.consequence DESC LIMIT {_MOST_DEFECTS})
    SELECT (SELECT ST_AsMVT(t, 'spots') FROM (
            SELECT id, state, consequence, {_in_tile("ST_Point(lon, lat, 4326)")} AS geom
                FROM near) t)
        || (SELECT ST_AsMVT(t, 'shapes') FROM (
            SELECT id, state, {_in_tile("geom")} AS geom FROM near
                WHERE :z >= {_OUTLINES_FROM}) t)"""


def _address(z: Annotated[int, Path(ge=0, le=25)], x: int, y: int) -> dict[str, int]:
    if not (0 <= x < 2**z and 0 <= y < 2**z):
        raise MissingError("There is no such tile")
    return {"z": z, "x": x, "y": y}


Address = Annotated[dict[str, int], Depends(_address)]


def _vectors(reader: sa.Connection, query: str, tile: dict[str, int], filters: Filters) -> Response:
    cell = 360 / 2 ** tile["z"] / 96 if tile["z"] < 14 else 1e-9
    data = reader.scalar(sa.text(query), tile | filters.parameters | {"cell": cell})
    return Response(bytes(data or b""), media_type="application/vnd.mapbox-vector-tile")


@router.get("/assets/{z}/{x}/{y}.pbf")
def assets(reader: Reader, tile: Address, filters: Filtered) -> Response:
    return _vectors(reader, _ASSETS, tile, filters)


@router.get("/defects/{z}/{x}/{y}.pbf")
def defects(reader: Reader, tile: Address, filters: Filtered) -> Response:
    if tile["z"] < _DEFECTS_FROM:
        return Response(status_code=204)
    return _vectors(reader, _DEFECTS, tile, filters)


@router.get("/imagery/{z}/{x}/{y}.webp")
def imagery(reader: Reader, settings: Site, tile: Address, filters: Filtered) -> Response:
    """The latest mosaic on top, among those of the dates asked for."""
    across, down = (
        np.add([(0, 0), (1, 0), (1, 1), (0, 1)], (tile["x"], tile["y"])).T / 2 ** tile["z"]
    )
    corners = np.column_stack(
        [360 * across - 180, np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * down))))]
    )
    ground, dates = sa.literal(shapely.Polygon(corners), images.c.reach.type), filters.parameters
    query = sa.select(images).where(images.c.method == "georeferenced")
    query = query.where(
        sa.func.ST_Intersects(images.c.footprint, ground),
        images.c.date.between(dates["since"], dates["until"]),
    )
    canvas = np.zeros((_TILE_PX, _TILE_PX, 4), np.uint8)
    for image in reader.execute(
        query.order_by(images.c.date.desc(), images.c.gsd_mm).limit(_MOSAICS)
    ).all():
        if not canvas[..., 3].all():
            paint_mosaic(reader, load_image(reader, image.id), settings, corners, canvas)
    if not canvas[..., 3].any():
        return Response(status_code=204)
    webp = cv2.imencode(
        ".webp", cv2.cvtColor(canvas, cv2.COLOR_RGBA2BGRA), [cv2.IMWRITE_WEBP_QUALITY, 85]
    )[1]
    return Response(webp.tobytes(), 200, {"Cache-Control": "private, max-age=600"}, "image/webp")
