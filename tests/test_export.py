"""The published layers, and files written from them."""

import csv

import geopandas
import pyogrio
import pytest
from support import plain, rows, save, save_mosaic, take_folder

from soffit.config.errors import BadInputError
from soffit.config.progress import Progress
from soffit.schemas.layers import LAYERS
from soffit.tasks import export as exporting
from soffit.tasks.export import export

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


def test_a_file_holds_what_the_database_holds_over_several_pages(filled, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "_PAGE", 2)
    for _ in range(2):  # A second export replaces the first.
        export(filled, "findings", tmp_path / "a.gpkg", Progress())
    written = geopandas.read_file(tmp_path / "a.gpkg")
    stored = geopandas.read_postgis("SELECT * FROM soffit.findings ORDER BY id", filled)
    assert (len(written), written.crs, set(written.asset_id)) == (5, "EPSG:4326", {"=1+1"})
    for column in ("id", "length_m", "condition_state"):
        assert list(written[column]) == pytest.approx(list(stored[column]), nan_ok=True)
    assert list(written.geometry.isna()) == [False] * 3 + [True] * 2
    assert written.geometry[0].equals_exact(stored.geom[0], 1e-9)
    assert str(written.date[0].date()) == str(stored.date[0])


def test_text_stays_text_in_a_spreadsheet(filled, tmp_path):
    export(filled, "worklist", tmp_path / "a.csv", Progress())
    (row,) = csv.DictReader((tmp_path / "a.csv").open())
    assert (row["asset_id"], row["defect_count"]) == ("'=1+1", "5")


def test_a_file_that_is_not_a_geopackage_is_left_alone(engine, tmp_path):
    (tmp_path / "a.gpkg").write_text("my notes")
    with pytest.raises(BadInputError, match="not a GeoPackage"):
        export(engine, "assets", tmp_path / "a.gpkg", Progress())
    assert (tmp_path / "a.gpkg").read_text() == "my notes"
