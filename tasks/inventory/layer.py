"""GeoPackage, GeoJSON and Shapefile."""

import warnings
from pathlib import Path

import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.raw import read

from ...config.errors import BadInputError, first_line
from .table import Hints, Row, Table, as_text, distinct, in_degrees


def _layer_name(path: Path, wanted: str | None) -> str:
    layers = dict(pyogrio.list_layers(path))
    choices = [name for name, kind in layers.items() if kind] or list(layers)
    if wanted in layers or (not wanted and len(choices) == 1):
        return wanted or choices[0]
    raise BadInputError(f"Give --layer with one of {', '.join(choices)}")


def read_layer(path: Path, hints: Hints) -> Table:
    try:
        with warnings.catch_warnings(action="ignore"):
            layer = _layer_name(path, hints.layer)
            about, ids, shapes, columns = read(
                path, layer, force_2d=True, return_fids=True, datetime_as_string=True
            )
            id_name = pyogrio.read_info(path, layer)["fid_column"]
    except (DataLayerError, DataSourceError) as error:
        raise BadInputError(f"Cannot read it as {path.suffix}: {first_line(error)}") from error
    geometries = [None] * len(ids)
    if shapes is not None:
        if not (crs := hints.crs or about["crs"]):
            raise BadInputError("It has no CRS: give --crs, such as --crs EPSG:32615")
        geometries = in_degrees(shapely.from_wkb(shapes, on_invalid="fix"), crs)
    names, columns = list(about["fields"]), [column.tolist() for column in columns]
    if {"id", "@id"} <= set(names) and columns[names.index("id")] == columns[names.index("@id")]:
        # GDAL makes a column of GeoJSON's feature ids, which OpenStreetMap's @id repeats.
        del columns[names.index("id")]
        names.remove("id")
    if id_name and id_name not in names:  # A GeoPackage's own key may be the owner's id.
        names, columns = [*names, id_name], [*columns, ids.tolist()]
    names = distinct(names)
    rows = (
        Row(f"feature {number}", dict(zip(names, map(as_text, values), strict=True)), shape)
        for number, (shape, *values) in enumerate(zip(geometries, *columns, strict=True), 1)
    )
    return Table(names, rows)
