"""GeoPackage, GeoJSON and Shapefile."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.raw import read

from ....config.errors import BadInputError, first_line
from ..table import Cells, Hints, Row, Table, as_text, check_rows, distinct, in_degrees, indexed

_PAGE = 50_000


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
            described = pyogrio.read_info(path, layer, force_feature_count=True)
            check_rows(described["features"])
            about, ids, shapes, columns = read(
                path, layer, force_2d=True, return_fids=True, datetime_as_string=True
            )
    except (DataLayerError, DataSourceError) as error:
        raise BadInputError(f"Cannot read it as {path.suffix}: {first_line(error)}") from error
    geometries = np.full(len(ids), None)
    if shapes is not None:
        if not (crs := hints.crs or about["crs"]):
            raise BadInputError("It has no CRS: give --crs, such as --crs EPSG:32615")
        geometries = in_degrees(shapely.from_wkb(shapes, on_invalid="fix"), crs)
    names, columns, id_name = list(about["fields"]), list(columns), described["fid_column"]
    if {"id", "@id"} <= set(names) and np.array_equal(
        columns[names.index("id")], columns[names.index("@id")]
    ):
        # GDAL makes a column of GeoJSON's feature ids, which OpenStreetMap's @id repeats.
        del columns[names.index("id")]
        names.remove("id")
    if id_name and id_name not in names:  # A GeoPackage's own key may be the owner's id.
        names, columns = [*names, id_name], [*columns, ids]
    names = distinct(names)
    return Table(names, _rows(indexed(names), geometries, columns))


def _rows(index: dict[str, int], shapes: np.ndarray, columns: list[np.ndarray]) -> Iterator[Row]:
    for start in range(0, len(shapes), _PAGE):
        page = slice(start, start + _PAGE)
        texts = np.empty((len(shapes[page]), len(columns)), object, order="F")
        for number, column in enumerate(columns):
            texts[:, number] = _texts(column[page])
        for number, (cells, shape) in enumerate(zip(texts, shapes[page], strict=True), start + 1):
            yield Row(f"feature {number}", Cells(index, cells.tolist()), shape)


def _texts(column: np.ndarray) -> np.ndarray:
    """Most columns hold a few codes, so each value is put into words once."""
    try:
        coded = pa.array(column).dictionary_encode(null_encoding="encode")
        values, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    except (pa.ArrowException, OverflowError):  # Lists and objects, from GeoJSON.
        values, codes = column.tolist(), slice(None)
    return np.array(list(map(as_text, values)), object)[codes]
