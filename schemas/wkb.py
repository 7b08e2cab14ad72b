"""The geometry column type: shapely values in and out."""

from typing import Any

import numpy as np
import shapely
from geoalchemy2 import Geometry, WKBElement
from shapely.geometry.base import BaseGeometry
from sqlalchemy import Dialect, TypeDecorator

NO_SRID = -1


def as_hex(shapes: np.ndarray, srid: int) -> list[str | None]:
    """Return shapes as hex EWKB. Python's hex is many times quicker than that of GEOS."""
    binary = shapely.to_wkb(shapely.set_srid(shapes, srid), include_srid=True)
    return [wkb and wkb.hex() for wkb in binary]


class Shape(TypeDecorator[BaseGeometry]):
    """A PostGIS geometry column whose values are Shapely geometries."""

    impl = Geometry
    cache_ok = True

    def __init__(self, kind: str, srid: int) -> None:
        super().__init__(kind, srid, spatial_index=False, from_text="geometry")
        self.kind, self.srid = kind, srid

    def process_bind_param(self, value: BaseGeometry | None, dialect: Dialect) -> Any:  # noqa: ANN401
        if value is None:
            return None
        return shapely.to_wkb(
            shapely.set_srid(value, max(self.srid, 0)), hex=True, include_srid=True
        )

    def process_result_value(
        self, value: WKBElement | None, dialect: Dialect
    ) -> BaseGeometry | None:
        return None if value is None else shapely.from_wkb(value.desc)
