"""The geometry column type: shapely values in and out."""

from typing import Any

import shapely
from geoalchemy2 import Geometry, WKBElement
from shapely.geometry.base import BaseGeometry
from sqlalchemy import Dialect, TypeDecorator

NO_SRID = -1


class Shape(TypeDecorator[BaseGeometry]):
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
