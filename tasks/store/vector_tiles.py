"""Assets and defects as Mapbox vector tiles. A feature's `state` is a key in `styles.COLOURS`."""

from dataclasses import dataclass

import sqlalchemy as sa

from ...schemas.styles import defect_colour, record_colour
from .filters import ASSET_PASSES, DEFECT_PASSES, Filters

_NEVER_SURVEYED = -1
_ASSET_OUTLINES_FROM_ZOOM, _DEFECT_OUTLINES_FROM_ZOOM = 14, 19
_CELLS_ACROSS, _MAX_DEFECTS = 96, 3000
_NEAR = "ST_Transform(ST_TileEnvelope(:z, :x, :y, margin => 0.03), 4326)"


@dataclass(frozen=True)
class Tile:
    """A tile's zoom, column and row."""

    z: int
    x: int
    y: int


def _in_tile(geometry: str) -> str:
    return f"ST_AsMVTGeom(ST_Transform({geometry}, 3857), ST_TileEnvelope(:z, :x, :y), 4096, 128)"


# Where assets would hide each other, the most urgent one stands for them.
_ASSETS = f"""WITH near AS (
        SELECT a.id, a.point, coalesce(a.name, a.asset_id) AS name, p.priority,
            CASE WHEN p.id IS NULL THEN {_NEVER_SURVEYED} ELSE {record_colour("p.")} END AS state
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
            WHERE :z >= {_ASSET_OUTLINES_FROM_ZOOM} AND reach && {_NEAR}
                AND ST_Dimension(geom) > 0) t)"""
_DEFECTS = f"""WITH near AS (
        SELECT d.id, d.consequence, n.geom, n.lon, n.lat, {defect_colour("d.")} AS state
        FROM soffit_store.findings n JOIN soffit_store.defects d ON d.best_finding = n.id
        JOIN soffit_store.surveys s ON s.id = d.survey
        WHERE n.geom && {_NEAR} AND d.gone_date IS NULL AND {DEFECT_PASSES}
        ORDER BY d.consequence DESC LIMIT {_MAX_DEFECTS})
    SELECT (SELECT ST_AsMVT(t, 'spots') FROM (
            SELECT id, state, consequence, {_in_tile("ST_Point(lon, lat, 4326)")} AS geom
                FROM near) t)
        || (SELECT ST_AsMVT(t, 'shapes') FROM (
            SELECT id, state, {_in_tile("geom")} AS geom FROM near
                WHERE :z >= {_DEFECT_OUTLINES_FROM_ZOOM}) t)"""


def asset_tile(connection: sa.Connection, tile: Tile, filters: Filters) -> bytes:
    """Return the layers `assets` and `outlines`."""
    cell_deg = 360 / 2**tile.z / _CELLS_ACROSS if tile.z < _ASSET_OUTLINES_FROM_ZOOM else 1e-9
    values = vars(tile) | filters.parameters | {"cell": cell_deg}
    return bytes(connection.scalar(sa.text(_ASSETS), values) or b"")


def defect_tile(connection: sa.Connection, tile: Tile, filters: Filters) -> bytes:
    """Return the layers `spots` and `shapes`."""
    return bytes(connection.scalar(sa.text(_DEFECTS), vars(tile) | filters.parameters) or b"")
