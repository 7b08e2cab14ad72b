"""The published layers, and files written from them."""

import csv
import datetime
import json

import geopandas
import openpyxl
import pyarrow.parquet
import pyogrio
import pytest
import python_calamine
import shapely
from support import plain, rows, save, save_mosaic, take_folder

from soffit.config.errors import BadInputError
from soffit.config.progress import Progress
from soffit.schemas.layers import LAYERS
from soffit.schemas.tables import assets
from soffit.tasks.publish.export.layer import export
from soffit.tasks.store import layers

LINES = [((x, 50), (x, 350)) for x in (100, 200, 300)]


@pytest.fixture
def filled(engine, tmp_path):
    save_mosaic(tmp_path / "in" / "a.tif", plain(500, 400, LINES))
    save(tmp_path / "in" / "b.png", plain(500, 400, LINES[:2]))
    take_folder(engine, tmp_path / "in", asset_id="=1+1")
    return engine


def test_every_layer_has_an_integer_id_an_asset_id_and_one_typed_geometry(engine):
    columns = rows(
        engine,
        "SELECT table_name, column_name, udt_name FROM information_schema.columns "
        "WHERE table_schema = 'soffit' AND ordinal_position <= 2 "
        "AND table_name <> 'asset_attributes'",
    )
    assert set(columns) == {(n, *c) for n in LAYERS for c in (("id", "int4"), ("asset_id", "text"))}
    shapes = rows(
        engine,
        "SELECT f_table_name, srid, type FROM geometry_columns WHERE f_table_schema = 'soffit'",
    )
    assert sorted(
        name for name, srid, kind in shapes if srid == 4326 and kind != "GEOMETRY"
    ) == sorted(LAYERS)


def test_empty_layers_share_one_geopackage(engine, tmp_path):
    for layer in (*LAYERS, "assets"):
        assert export(engine, layer, tmp_path / "all.gpkg", Progress()) == 0
    assert sorted(pyogrio.list_layers(tmp_path / "all.gpkg")[:, 0]) == sorted(LAYERS)
    assert "asset_id" in geopandas.read_file(tmp_path / "all.gpkg", layer="findings")


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".parquet"])
def test_a_file_holds_what_the_database_holds(suffix, filled, tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "_PAGE_BYTES", 2)
    path = tmp_path / f"a{suffix}"
    read = geopandas.read_parquet if suffix == ".parquet" else geopandas.read_file
    for layer in (*LAYERS, "findings"):  # A second export replaces the first.
        count = export(filled, layer, path, Progress())
        assert len(read(path, layer=layer) if suffix == ".gpkg" else read(path)) == count
    written = read(path, layer="findings") if suffix == ".gpkg" else read(path)
    stored = geopandas.read_postgis("SELECT * FROM soffit.findings ORDER BY id", filled)
    assert (len(written), set(written.asset_id)) == (5, {"=1+1"})
    assert written.crs.equals("EPSG:4326", ignore_axis_order=True)
    for column in ("id", "length_m", "condition_state"):
        assert list(written[column]) == pytest.approx(list(stored[column]), nan_ok=True)
    assert list(written.geometry.isna()) == [False] * 3 + [True] * 2
    assert written.geometry[0].hausdorff_distance(stored.geom[0]) < 1e-9
    assert str(written.date[0])[:10] == str(stored.date[0])


def test_a_layer_is_read_with_the_same_types_when_empty_or_in_pages(filled, monkeypatch):
    monkeypatch.setattr(layers, "_PAGE_BYTES", 2)
    with filled.connect() as connection:
        found = layers.read_layer(connection, "findings", "=1+1")
        none = layers.read_layer(connection, "findings", "100%")
        with pytest.raises(BadInputError, match="no layer 'finding': choose one of assets, "):
            layers.read_layer(connection, "finding")
    assert list(found.id) == [
        n for (n,) in rows(filled, "SELECT id FROM soffit.findings ORDER BY 1")
    ]
    assert (found.geometry.name, found.crs.to_epsg(), len(none)) == ("geometry", 4326, 0)
    assert dict(none.dtypes) == dict(found.dtypes)
    assert (found.condition_state.dtype, type(found.date[0])) == ("Int32", datetime.date)


def test_text_stays_text_in_a_spreadsheet(filled, tmp_path):
    export(filled, "worklist", tmp_path / "a.csv", Progress())
    (row,) = csv.DictReader((tmp_path / "a.csv").open())
    assert (row["asset_id"], row["defect_count"]) == ("'=1+1", "5")
    export(filled, "worklist", tmp_path / "a.xlsx", Progress())
    names, cells = openpyxl.load_workbook(tmp_path / "a.xlsx")["worklist"].rows
    row = {
        name.value: (cell.value, cell.data_type) for name, cell in zip(names, cells, strict=True)
    }
    assert (row["asset_id"], row["defect_count"], row["date"][1]) == (("=1+1", "s"), (5, "n"), "d")
    assert rows(filled, "SELECT date FROM soffit.worklist") == [(row["date"][0].date(),)]


def test_any_text_and_any_number_comes_back_from_every_format(engine, tmp_path):
    names = ['a "b", \\ <&>', "two\r\nlines\x01", "_x0041_ 橋", " NA ", "null", None]
    lengths = [2.0, 1e-7, 1 / 3, 1e22, None, -5.5]
    with engine.begin() as connection:
        for number, (name, length_m) in enumerate(zip(names, lengths, strict=True)):
            connection.execute(
                assets.insert().values(asset_id=number, name=name, length_m=length_m)
            )
    for suffix in ("csv", "geojson", "parquet", "xlsx"):
        export(engine, "assets", tmp_path / f"a.{suffix}", Progress())

    features = json.loads((tmp_path / "a.geojson").read_bytes())["features"]
    assert [each["properties"]["name"] for each in features] == names
    assert [repr(each["properties"]["length_m"]) for each in features] == list(map(repr, lengths))
    table = pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pydict()
    assert (table["name"], table["length_m"]) == (names, lengths)
    head, *sheet = (
        python_calamine.load_workbook(tmp_path / "a.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        for read in (list(csv.DictReader(file)), [dict(zip(head, r, strict=True)) for r in sheet]):
            assert [row["name"] or None for row in read] == names
            assert [float(row["length_m"] or 0) or None for row in read] == lengths


def test_geojson_rings_run_anticlockwise(filled, tmp_path):
    export(filled, "findings", tmp_path / "a.geojson", Progress())
    outline = shapely.from_geojson(
        json.dumps(json.loads((tmp_path / "a.geojson").read_text())["features"][0])
    )
    assert outline.geoms[0].exterior.is_ccw


def test_a_file_that_is_not_a_geopackage_is_left_alone(engine, tmp_path):
    (tmp_path / "a.gpkg").write_text("my notes")
    with pytest.raises(BadInputError, match="not a GeoPackage"):
        export(engine, "assets", tmp_path / "a.gpkg", Progress())
    assert (tmp_path / "a.gpkg").read_text() == "my notes"
