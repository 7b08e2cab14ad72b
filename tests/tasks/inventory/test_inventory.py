"""Inventories as people save them."""

import csv
import json
import zipfile

import geopandas
import openpyxl
import pyogrio
import pytest
import shapely
from support import UTM, Command, rows

from soffit.config.errors import BadInputError
from soffit.tasks.inventory import table
from soffit.tasks.inventory.load import load_inventory, read_inventory
from soffit.tasks.inventory.table import Hints
from soffit.tasks.store import assets as store

CLEAN = 'asset_id,name,lon,lat\n007,"Mill, upper",-93.5,45.25\nB2,Brücke,10.5,50.75\n'
EXPECTED = [("007", "Mill, upper", (-93.5, 45.25)), ("B2", "Brücke", (10.5, 50.75))]


def assets_in(inventory):
    frame = inventory.frame.astype(object)
    return list(frame.where(frame.notna(), None).itertuples())


@pytest.fixture
def read(tmp_path):
    def from_text(text, id_column=None, encoding="utf-8", **hints):
        (tmp_path / "assets.csv").write_bytes(text.encode(encoding))
        return read_inventory(tmp_path / "assets.csv", Hints(id_column, **hints))

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Bridges of the county,,,\n\n" + CLEAN.replace("\nB2", "\n,,,\nB2"),
        "Asset ID;Name;Longitude;Latitude\n007;Mill, upper;-93,5;45,25\nB2;Brücke;10,5;50,75\n",
        "LAT\tLON\tNAME\tID\n45.25 N\t93.5° W\tMill, upper\t 007 \n50.75\t10.5\tBrücke\tB2",
        CLEAN.replace("\n007", "\n(text),(text),°,°\n007") + "Total,2,,\n",
        CLEAN.replace("\n007", "\nNummer,Bauwerk,Länge,Breite\n007"),
        'id,name,"Latitude\n(deg)",Longitude (WGS84)\n'
        '007,"Mill, upper",45°15\'0"N,W 93 30\nB2,Brücke,50:45,10°30\'\n',
        'id,name,lon,lat\n007,"Mill, upper",45.25 N,93.5 W\nB2,Brücke,10.5,50.75\n',
        'id,name,WKT\n007,"Mill, upper",POINT (-93.5 45.25)\nB2,Brücke,POINT Z (10.5 50.75 3)\n',
    ],
)
def test_a_table_gives_the_same_assets_however_it_was_saved(text, read):
    assert [(a.asset_id, a.name, a.geom.coords[0]) for a in assets_in(read(text))] == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no table"),
        ("asset_id,lon,lat\n", "No row has an id"),
        ("number,lon,lat\n1,2,3\n", "give --id-column with one of number, lon, lat"),
        ("ref,REF,lon,lat\n1,2,3,4\n", "Several columns could be the id"),
        ("id,x,y\nA,500000,5000000\n", "give --crs"),
        ("id,lon,lat\nA,45.2,-93.5\n", "for swapped columns"),
        ("id,lon,long,lat\nA,1,2,3\n", "give --lon-column"),
        ("id,lon,lat\nA,10,5,50,7\n", "line 2 has 5 cells under 3 headings"),
        ('id,name,lon,lat\nA,"Mill,1,2\nB,Quarry,3,4\n', "line 2 opens a quote"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(text, message, read):
    with pytest.raises(BadInputError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_remedy(encoding, read):
    with pytest.raises(BadInputError, match="CSV UTF-8"):
        read(CLEAN, encoding=encoding)


def test_an_inventory_past_a_limit_is_refused_before_its_rows_are_read(read, tmp_path, monkeypatch):
    with pytest.raises(BadInputError, match="more rows than the limit of 2,000,000"):
        read("id\n" + "too,many,cells\n" * 2_000_001)
    with (tmp_path / "a.gpkg").open("wb") as sparse:
        sparse.truncate(2_500_000_000)
    with pytest.raises(BadInputError, match=r"2\.5 GB, over the limit of 2 GB"):
        read_inventory(tmp_path / "a.gpkg")

    monkeypatch.setattr(table, "MAX_ROWS", 2)
    assert len(assets_in(read(CLEAN))) == 2
    three = geopandas.GeoDataFrame(
        {"id": list("ABC")}, geometry=[shapely.Point(1, 2)] * 3, crs=4326
    )
    three.to_file(tmp_path / "a.geojson")
    three.to_wkt().to_excel(tmp_path / "a.xlsx")
    for name in ("a.geojson", "a.xlsx"):
        with pytest.raises(BadInputError, match="more rows than the limit of 2:"):
            read_inventory(tmp_path / name)

    monkeypatch.setattr(table, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as small:
        small.writestr("a.shp", bytes(20_000))
    with pytest.raises(BadInputError, match="over the limit"):
        read_inventory(tmp_path / "a.zip")


def test_a_second_import_changes_only_what_differs_and_keeps_any_text(
    engine, tmp_path, monkeypatch
):
    monkeypatch.setattr(table, "_PAGE", 2)
    monkeypatch.setattr(store, "_PAGE", 2)
    first = {"A": 'a "b", \\', "B": "NULL", "C": "", "D": "{x}\n\\.\n%s", "E": "橋"}
    second = {"F": "new", **dict(reversed(first.items())), "A": "other", "C": "\\N"}
    for notes, expected in ((first, (5, 0, 0)), (second, (1, 2, 3))):
        with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("id", "100% note"), *notes.items()])
        with engine.begin() as connection:
            loaded = load_inventory(connection, read_inventory(tmp_path / "a.csv"))
        assert (loaded.added, loaded.updated, loaded.unchanged) == expected
        query = "SELECT asset_id, value FROM soffit.asset_attributes WHERE name = '100% note'"
        assert dict(rows(engine, query)) == notes


@pytest.mark.parametrize("between", ",;")
def test_the_nbi_reads_the_same_from_a_spreadsheet(between, read):
    names = (
        "STATE_CODE_001",
        "STRUCTURE_NUMBER_008",
        "FACILITY_CARRIED_007",
        "LAT_016",
        "LONG_017",
    )
    cells = ("2", " 0176", "'O'HARA, 6\" RD'", "55300000.0", "131450000")
    (asset,) = assets_in(read(f"{between.join(names)}\n{between.join(cells)}"))
    assert (asset.asset_id, asset.name) == ("02-0176", "O'HARA, 6\" RD")
    assert asset.geom.coords[0] == (-131.75, 55.5)


def test_the_nbi_reads_the_same_with_every_cell_quoted_and_codes_as_floats(read):
    names = "STATE_CODE_001,STRUCTURE_NUMBER_008,FACILITY_CARRIED_007,STRUCTURE_KIND_043A"
    (asset,) = assets_in(read(f"""{names}\n"02","0176","'FERRY RT'","3.0"\n"""))
    assert (asset.name, asset.material) == ("FERRY RT", "steel")


@pytest.mark.parametrize("ids", [["1.10", 7, "1e5"], [2**60 + 1, 2**60 + 2, None]])
def test_a_layer_keeps_its_ids_exactly_and_a_column_named_geometry(ids, tmp_path):
    point = {"type": "Point", "coordinates": [1, 2]}
    features = [
        {"type": "Feature", "properties": {"asset_id": each, "geometry": "arch"}, "geometry": point}
        for each in ids
    ]
    layer = {"type": "FeatureCollection", "features": features}
    (tmp_path / "a.geojson").write_text(json.dumps(layer))
    inventory = read_inventory(tmp_path / "a.geojson")
    assert list(inventory.frame.asset_id) == [str(each) for each in ids if each]
    assert set(inventory.cells["geometry"]) == {"arch"}


def test_a_shapefile_that_states_no_encoding_is_latin_1(tmp_path):
    layer = geopandas.GeoDataFrame({"id": ["Brücke"]}, geometry=[shapely.Point(1, 2)], crs=4326)
    layer.to_file(tmp_path / "a.shp", encoding="cp1252")
    (tmp_path / "a.cpg").unlink()
    assert list(read_inventory(tmp_path / "a.shp").frame.asset_id) == ["Brücke"]


def test_each_row_of_a_postgis_table_is_read_in_its_own_crs(engine, database_url):
    with engine.begin() as connection:
        connection.exec_driver_sql(
            """CREATE TABLE bridges AS SELECT * FROM (VALUES ('A', ST_Point(1, 2, 4326)),
            ('B', NULL), ('C', ST_Point(500000, 0, 32615))) AS t (id, shape)"""
        )
    a, b, c = read_inventory(database_url, Hints(layer="bridges")).frame.geometry
    assert (a.coords[0], b, c.coords[0]) == ((1, 2), None, pytest.approx((-93, 0)))


def test_the_id_column_can_be_named(read):
    assert assets_in(read("ref,REF,lon,lat\n1,2,3,4\n", "REF"))[0].asset_id == "2"


def test_bad_positions_and_repeats_are_kept_and_flagged(read):
    inventory = read(
        "id,lon,lat\nA,,\nB,0,0\nC,500000,5000000\nD,x,1\nE,1,2\nE,1,3\nF,1,2\nF,1,2\n,1,2\n"
    )
    assert [a.asset_id for a in assets_in(inventory) if a.geom is None and a.flag] == list("ABCD")
    assert [bool(asset.flag) for asset in assets_in(inventory)[4:]] == [True, False]
    assert inventory.left_out == ["line 10: no id"]


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson"])
def test_a_layer_in_another_crs_is_brought_to_degrees(name, tmp_path):
    line = shapely.LineString([(500_000, 5_000_000), (500_030, 5_000_000)])
    geopandas.GeoDataFrame({"bridge_id": [12]}, geometry=[line], crs=UTM).to_file(tmp_path / name)
    (asset,) = assets_in(read_inventory(tmp_path / name))
    assert asset.asset_id == "12"
    assert asset.geom.coords[0] == pytest.approx((-93, 45.153477), abs=1e-6)


def test_all_alaskan_bridges_load_and_load_again_unchanged(engine, data):
    inventory = read_inventory(data / "survey/nbi/AK19.txt")
    for expected in ((1595, 0, 0), (0, 0, 1595)):
        with engine.begin() as connection:
            loaded = load_inventory(connection, inventory)
        assert (loaded.added, loaded.updated, loaded.unchanged) == expected
    query = "SELECT state, structure_number, ST_X(geom), ST_Y(geom) FROM soffit.assets "
    query += "WHERE asset_id = '02-0176'"
    assert tuple(rows(engine, query)[0]) == (
        "02",
        "0176",
        pytest.approx(-131.707358),
        pytest.approx(55.356575),
    )
    assert all(assets_in(inventory)[line - 2].flag for line in (1043, 1049))


def test_openstreetmap_lines_load(data):
    assets = assets_in(read_inventory(data / "survey/inventory_osm_yerevan/bridges.geojson"))
    assert (len(assets), assets[0].asset_id, assets[0].name) == (
        49,
        "way/41261034",
        "Կիևյան կամուրջ",
    )
    assert assets[0].geom.within(shapely.box(44, 40, 45, 41))


@pytest.mark.parametrize("text", ["ref,REF\nA,A\nB,B\n", "ref,REF\n,A\n7,B\n"])
def test_of_two_id_columns_the_one_that_can_be_an_id_is_taken(text, read):
    assert [asset.asset_id for asset in assets_in(read(text))] == ["A", "B"]


def test_named_columns_in_a_named_crs(read):
    text = "Nr;Rechts;Hoch;Length (ft)\nA;500 000,0;5.000.000;100\n"
    (asset,) = assets_in(read(text, "nr", lon_column="Rechts", lat_column="hoch", crs=UTM))
    assert asset.geom.coords[0] == pytest.approx((-93, 45.153477), abs=1e-6)
    assert asset.length_m == pytest.approx(30.48)


def test_a_workbook_gives_what_its_csv_gives(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Bridges")
    lines = [
        ["County bridges"],
        [],
        [None, "Asset ID", "Name", "Lat", "Lon"],
        [None, None, None, "deg", "deg"],
    ]
    for line in [
        *lines,
        *([None, id_, name, y, x] for id_, name, (x, y) in EXPECTED),
        [],
        [None, 12],
    ]:
        sheet.append(line)
    book.save(tmp_path / "a.xlsx")
    *placed, bare = assets_in(read_inventory(tmp_path / "a.xlsx"))
    assert [(a.asset_id, a.name, a.geom.coords[0]) for a in placed] == EXPECTED
    assert bare.asset_id == "12"
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(BadInputError, match="give --layer with one of Bridges, Bridges Copy"):
        read_inventory(tmp_path / "a.xlsx")


def test_a_postgis_table_loads_and_keeps_every_column_for_joins(
    engine, database_url, home, tmp_path
):
    with engine.begin() as connection:
        connection.exec_driver_sql(
            """CREATE TABLE "Our bridges" AS SELECT 'A' AS bridge_id, 'x' AS ref, '=y' AS "REF",
            -3 AS name, ST_Point(500000, 5000000, 32615) AS shape"""
        )
    soffit = Command(SOFFIT_HOME=home, SOFFIT_DATABASE_URL=database_url)
    soffit("inventory", "import", database_url, "--layer", "Our bridges")
    assert rows(engine, "SELECT value FROM soffit.asset_attributes WHERE name = 'REF'") == [("=y",)]
    soffit("export", "assets", tmp_path / "a.gpkg")
    ((_, asset),) = pyogrio.read_dataframe(tmp_path / "a.gpkg").iterrows()
    assert (asset.ref, asset.source_REF, asset.source_name, asset.outline_estimated) == (
        "x",
        "=y",
        "-3",
        True,
    )
    assert asset.geometry.coords[0] == pytest.approx((-93, 45.153477), abs=1e-6)

    for url, layer in (
        (database_url, "a; DROP TABLE x"),
        ("postgresql://u:hunter2@127.0.0.1:1/a", "a"),
    ):
        assert "hunter2" not in soffit.refusal("inventory", "import", url, "--layer", layer)


def test_element_xml_and_the_older_nbi_layout_load(engine, database_url, home, data):
    soffit = Command(SOFFIT_HOME=home, SOFFIT_DATABASE_URL=database_url)
    for _ in range(2):
        soffit("inventory", "import", data / "survey/nbi/nbe_2023_AZ.xml")
    query = "SELECT element, total_quantity, cs3 FROM soffit.elements "
    query += "WHERE asset_id = '04-00036' AND number = 38"
    assert rows(engine, query) == [("deck", 7558, 40)]
    alabama = assets_in(read_inventory(data / "survey/nbi/AL_older_layout_sample.csv"))
    assert all(a.asset_id.startswith("01-") for a in alabama)
    assert all(a.flag or a.geom.within(shapely.box(-89, 30, -84, 36)) for a in alabama)
