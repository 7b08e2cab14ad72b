"""Reads GeoPackage, GeoJSON and Shapefile."""

import warnings
from pathlib import Path
from typing import Any

import geopandas
import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from ....config.errors import BadInputError, first_line
from ..table import Hints, Table, check_rows, in_degrees, table_of_columns


def read_vector(path: Path, hints: Hints) -> Table:
    """Read the layer that is named, or else the only one with shapes."""
    try:
        with warnings.catch_warnings(action="ignore"):
            layer = _layer_name(path, hints.layer)
            about = pyogrio.read_info(path, layer, force_feature_count=True)
            check_rows(about["features"])
            names, columns = _read_fields(path, layer, about)
            shapes = None
            if about["geometry_type"]:
                if not (crs := hints.crs or about["crs"]):
                    raise BadInputError("It has no CRS: give --crs, such as --crs EPSG:32615")
                located = geopandas.read_file(
                    path, layer=layer, columns=[], force_2d=True, on_invalid="fix"
                )
                shapes = in_degrees(located.geometry, crs)
    except (DataLayerError, DataSourceError) as error:
        raise BadInputError(f"Cannot read it as {path.suffix}: {first_line(error)}") from error
    places = [f"feature {number}" for number in range(1, about["features"] + 1)]
    return table_of_columns(names, columns, places, shapes)


def _read_fields(
    path: Path, layer: str, about: dict[str, Any]
) -> tuple[list[str], list[pa.ChunkedArray]]:
    """Read the fields. geopandas would turn the id "1.10" into 1.1 in a column of mixed types."""
    names, key = list(about["fields"]), about["fid_column"]
    with_key = bool(key) and key not in names  # A GeoPackage's own key may be the owner's id.
    # GDAL recodes a Shapefile that states its encoding, and must be told that of any other.
    unstated = about["driver"] == "ESRI Shapefile" and about["encoding"] != "UTF-8"
    encoding = about["encoding"] if unstated else None
    _, values = pyogrio.read_arrow(
        path, layer, encoding, read_geometry=False, return_fids=with_key, datetime_as_string=True
    )
    if with_key:
        values = values.select([*names, key])
    if "id" in names and "@id" in names and values["id"].equals(values["@id"]):
        # GDAL makes a column of GeoJSON's feature ids, which OpenStreetMap's @id repeats.
        values = values.drop_columns("id")
    return values.column_names, values.columns


def _layer_name(path: Path, wanted: str | None) -> str:
    layers = dict(pyogrio.list_layers(path))
    choices = [name for name, kind in layers.items() if kind] or list(layers)
    if wanted in layers or (not wanted and len(choices) == 1):
        return wanted or choices[0]
    raise BadInputError(f"Give --layer with one of {', '.join(choices)}")
